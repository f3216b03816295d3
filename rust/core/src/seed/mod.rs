//! Chooses the initial centers.

pub mod block;
pub mod bradley_fayyad;
pub mod candidate_pool;
pub mod init;
pub mod local_rows;
pub mod plusplus;
pub mod potential;
pub mod random;
pub mod scalable;
pub mod seed_rows;
