//! The k-means++ potential: each row's weighted squared distance to its nearest seed.

pub mod brute_force;
pub mod kdtree;
pub mod local;
pub mod pruner;
pub mod quantized;
pub mod sampler;
