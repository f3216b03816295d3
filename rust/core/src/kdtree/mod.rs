//! k-d trees over rows of few columns.

pub mod dimensions;
pub mod forest;
pub mod morton;
