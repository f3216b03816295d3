//! Quantized rows, reordered so that the 16 rows of a tile are near each other.

pub mod axes;
pub mod order;
pub mod rows;
