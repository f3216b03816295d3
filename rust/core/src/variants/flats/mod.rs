//! k q-flats: Tseng (2000), doi:10.1023/A:1004678431677.

pub mod least_squares;
pub mod model;
