//! The inner loops, each written once over portable SIMD vectors.

pub mod box_pruning;
pub mod distance;
pub mod float_filter;
pub mod near_ties;
pub mod quantized;
pub mod row_tile;
pub mod sparse;
