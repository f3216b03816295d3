//! The filters for sparse rows: distance bounds from float32 dot products.

pub mod centers_by_column;
pub mod hyperplane;
pub mod packed_rows;
