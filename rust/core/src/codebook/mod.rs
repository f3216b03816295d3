//! The parts of codebook training: many small fits at once, and steps among neighboring centers.

pub mod batch;
pub mod neighbor_steps;
pub mod scalar;
