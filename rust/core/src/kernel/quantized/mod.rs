//! The filter for dense rows: distance bounds from integer dot products.

pub mod center_lanes;
pub mod centering;
pub mod centers;
pub mod dot;
#[cfg(target_arch = "aarch64")]
mod dot_neon;
pub mod encode;
pub mod error_bound;
pub mod frame;
pub mod pairs;
pub mod panel;
pub mod row_lanes;
pub mod rows;
pub mod tile;

#[cfg(test)]
mod tests;
