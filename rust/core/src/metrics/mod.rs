//! Pairwise distances, and measures of a finished clustering.

pub mod haversine;
pub mod metric;
pub mod pairwise;
pub mod silhouette;
pub mod sparse_pairwise;
pub mod variance;
