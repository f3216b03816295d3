//! Objectives other than the sum of squares.

pub mod flats;
pub mod fuzzy;
pub mod hard_assignment;
pub mod kpod;
pub mod medians;
pub mod medoids;
pub mod minkowski;
pub mod mixture;
pub mod modes;
pub mod objective;
pub mod som;
pub mod spherical;
