//! Gaussian mixtures.

pub mod maximize;
pub mod model;
