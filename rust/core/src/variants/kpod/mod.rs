//! k-means on dense rows in which NaN marks a missing cell, which adds nothing to a distance.
//!
//! This is the objective of k-POD: Chi, Chi and Baraniuk (2016), doi:10.1080/00031305.2015.1086685.

mod assigner;
mod distance;
pub mod fit;
pub mod inference;
mod sums;
