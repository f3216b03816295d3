//! Exact distances, sums and means of rows. `docs/numerics.md` has the proofs.

pub mod cluster_sum;
pub mod distance;
pub mod inertia;
pub mod mean;
pub mod row_adder;
pub mod running_sums;
pub mod sum_of_squares;
pub mod sums;
pub mod unit_weights;

#[cfg(test)]
mod tests;
