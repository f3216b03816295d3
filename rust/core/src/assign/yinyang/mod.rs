//! Yinyang k-means: a lower bound for each row and group of centers.

pub mod assigned_centers;
pub mod block_assigner;
pub mod candidates;
pub mod grouping;
pub mod screen;
pub mod state;
