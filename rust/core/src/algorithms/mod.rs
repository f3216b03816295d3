//! The algorithms that minimize the sum of squares.

pub mod bisecting;
pub mod empty_clusters;
pub mod empty_columns;
pub mod fit;
pub mod hartigan;
pub mod lbg;
pub mod lloyd;
pub mod minibatch;
pub mod random_swap;
pub mod restarts;
pub mod unit_scale;
