//! Solvers that prove their answer. `docs/optimal.md` has the proofs.

pub mod branch_and_bound;
pub mod breaks;
pub mod penalized;
pub mod prefix_sums;
pub mod sdp_cuts;
pub mod stratify;
