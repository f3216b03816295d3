//! One pass that moves each row, in order, to its cheapest cluster.

use std::ops::Range;
use std::time::Instant;

use crate::algorithms::hartigan::partition::Partition;
use crate::error::Result;
use crate::runtime::simd::with_simd;

/// A strategy for one pass over the rows. All give the same result, and differ in the distances
/// that they skip.
pub trait Sweep {
    /// Moves each row of positive weight, in order, to the cluster where it costs least. The means
    /// are updated after each move.
    fn run_pass(&mut self, partition: &mut Partition) -> Result<()>;

    /// Makes later passes end early once `deadline` has passed. Only the sweep for large problems
    /// needs this.
    fn set_deadline(&mut self, _deadline: Option<Instant>) {}
}

/// The sweep that computes the cost of every row in every cluster.
pub struct BruteForceSweep;

impl Sweep for BruteForceSweep {
    /// Moves each row, in order, to the cluster where it costs least, evaluating every cluster.
    fn run_pass(&mut self, partition: &mut Partition) -> Result<()> {
        sweep_rows(partition, 0..partition.labels.len())
    }
}

/// Moves each of `rows` that has positive weight, in order, to the cluster where it costs least,
/// without pruning.
pub fn sweep_rows(partition: &mut Partition, rows: Range<usize>) -> Result<()> {
    let engine = partition.engine;
    let data = partition.data;
    let mut candidates = Vec::new();
    engine.counters.float64_distances.add(rows.len() * partition.means.k);
    with_simd!(engine.isa, |simd| {
        for row in rows.filter(|&row| data.weight(row) > 0.0) {
            engine.check_interrupt()?;
            partition.list_other_clusters(row, &mut candidates);
            if let Some(transfer) = partition.choose_transfer(simd, row, &candidates)? {
                partition.apply_transfer(simd, transfer)?;
            }
        }
        Ok(())
    })
}
