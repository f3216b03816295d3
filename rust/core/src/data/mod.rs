//! The types that hold rows, weights and centers.

pub mod centers;
pub mod column_map;
pub mod dataset;
pub mod element;
pub mod half_floats;
pub mod owned_rows;
pub mod rescale;
pub mod rows;
pub mod sparse;
pub mod sparsify;
pub mod transpose;
