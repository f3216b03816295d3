//! The sweep for large problems. All threads screen a window of consecutive blocks, and then one
//! thread processes its movable rows in order. The window ends early if a mean exceeds its drift
//! limit.

use std::time::Instant;

use fearless_simd::prelude::*;

use crate::algorithms::hartigan::drift_monitor::DriftMonitor;
use crate::algorithms::hartigan::partition::Partition;
use crate::algorithms::hartigan::sweep::{Sweep, sweep_rows};
use crate::assign::yinyang::screen::MovableRows;
use crate::error::Result;
use crate::kernel::quantized::rows::QuantizedRows;
use crate::runtime::simd::with_simd;

/// Limits the memory for a window's movable rows, and the time to process them.
const MAX_WINDOW_ROWS: usize = 1 << 16;
/// The target work between two early ends of a window, at which repeating a screening is a small
/// fraction of the total.
const CYCLES_PER_RESCREENING: f32 = 4e6;
/// The number of movable rows by which prefetching runs ahead.
const PREFETCH_DISTANCE: usize = 6;

pub struct WindowSweep<'a> {
    monitor: DriftMonitor<'a>,
    blocks_per_window: usize,
    /// By cluster: the expected drift of its mean during one window, times its row count.
    expected_drift: Vec<f32>,
    /// The multiple of `expected_drift` that a screening allows for.
    drift_factor: f32,
    /// The number of float64 distances to candidates that were not chosen, since the anchors last
    /// moved.
    wasted_distances: usize,
    other_clusters: Vec<u32>,
    /// After this time, no window starts.
    deadline: Option<Instant>,
}

impl<'a> WindowSweep<'a> {
    /// Creates the pass for large problems, which prunes a window of consecutive rows in parallel
    /// by bounds from `quantized`, and then moves the remaining rows in order.
    pub fn new(quantized: &'a QuantizedRows<'a>, partition: &Partition) -> Result<Self> {
        let monitor = DriftMonitor::new(quantized, partition)?;
        let expected_drift = vec![0.0; partition.means.k];
        Ok(Self {
            monitor,
            blocks_per_window: 1,
            expected_drift,
            drift_factor: 4.0,
            wasted_distances: 0,
            other_clusters: Vec::new(),
            deadline: None,
        })
    }

    /// Moves each of `movable_rows` from `first_row` on to the cluster where it costs least. If a
    /// mean exceeds its drift limit, it stops and returns the next row to process; otherwise
    /// `None`.
    #[inline(always)]
    fn sweep_movable_rows<S: Simd>(
        &mut self,
        simd: S,
        partition: &mut Partition,
        movable_rows: &MovableRows,
        first_row: usize,
    ) -> Result<Option<usize>> {
        let mut distance_count = 0;
        let mut resume_row = None;
        let rows = partition.data.rows;
        let first_index =
            movable_rows.rows.partition_point(|movable_row| (movable_row.row as usize) < first_row);
        for (index, movable_row) in movable_rows.rows.iter().enumerate().skip(first_index) {
            if let Some(next) = movable_rows.rows.get(index + PREFETCH_DISTANCE) {
                let next_label = partition.labels[next.row as usize];
                let candidates = movable_rows.row_candidates(next);
                if rows.d <= 8
                    || self.monitor.filter_candidates(next_label, next, candidates).next().is_some()
                {
                    rows.prefetch_row(next.row as usize);
                }
            }
            let row = movable_row.row as usize;
            let candidates = movable_rows.row_candidates(movable_row);
            self.other_clusters.clear();
            self.other_clusters.extend(self.monitor.filter_candidates(
                partition.labels[row],
                movable_row,
                candidates,
            ));
            // An empty candidate list means that every cluster is a candidate.
            if candidates.is_empty() {
                partition.engine.check_interrupt()?;
                partition.list_other_clusters(row, &mut self.other_clusters);
            }
            if self.other_clusters.is_empty() {
                continue;
            }
            distance_count += self.other_clusters.len() + 1;
            self.wasted_distances += self.other_clusters.len();
            if let Some(transfer) = partition.choose_transfer(simd, row, &self.other_clusters)? {
                partition.apply_transfer(simd, transfer)?;
                self.wasted_distances -= 1;
                if !self.monitor.record_transfer(simd, partition, &transfer) {
                    resume_row = Some(row + 1);
                    break;
                }
            }
        }
        partition.engine.counters.float64_distances.add(distance_count);
        Ok(resume_row)
    }

    /// Finds the rows that may change cluster in a window of consecutive rows from `first_row`, and
    /// moves them in order. Adapts the drift limits and the window size, and returns the index of
    /// the first unprocessed row.
    fn sweep_window(&mut self, partition: &mut Partition, first_row: usize) -> Result<usize> {
        let n = partition.labels.len();
        let block_size = self.monitor.quantized.block_size;
        let blocks = first_row / block_size
            ..n.div_ceil(block_size).min(first_row / block_size + self.blocks_per_window);
        let get_row_count = |partition: &Partition, cluster: usize| {
            partition.clusters[cluster].row_count.max(1) as f32
        };
        let drifts_before = self.monitor.current_drifts.clone();
        let extra_drift = |cluster| {
            self.drift_factor * self.expected_drift[cluster] / get_row_count(partition, cluster)
        };
        let mut resume_row = None;
        let mut cycles = 0;
        for movable_rows in
            &self.monitor.find_movable_rows(partition, blocks.clone(), extra_drift)?
        {
            cycles += 150 * movable_rows.rows.len()
                + movable_rows.pair_count * (32 + partition.means.d) / 32;
            if resume_row.is_none() {
                resume_row = with_simd!(partition.engine.isa, |simd| {
                    self.sweep_movable_rows(simd, partition, movable_rows, first_row)
                })?;
            }
        }
        let next_row = resume_row.unwrap_or(n.min(blocks.end * block_size));
        let decay = 1.0 - 0.5 * (next_row - first_row) as f32 / n as f32;
        for (cluster, expected) in self.expected_drift.iter_mut().enumerate() {
            let observed = (self.monitor.current_drifts[cluster].radius
                - drifts_before[cluster].radius)
                * get_row_count(partition, cluster);
            *expected = (*expected * decay).max(if observed < 1e30 { observed } else { 0.0 });
        }
        // An early end increases `drift_factor`; work on movable rows and pairs decreases it.
        let feedback = f32::from(resume_row.is_some()) - cycles as f32 / CYCLES_PER_RESCREENING;
        self.drift_factor = (self.drift_factor * (1.0 + 0.2 * feedback).max(0.7)).clamp(0.05, 1e3);
        self.blocks_per_window = match resume_row {
            Some(_) => self.blocks_per_window.div_ceil(2),
            None => (self.blocks_per_window + self.blocks_per_window.div_ceil(4))
                .min(MAX_WINDOW_ROWS / block_size),
        };
        Ok(next_row)
    }
}

impl Sweep for WindowSweep<'_> {
    /// Moves each row, in order, to the cluster where it costs least, and prunes by distance bounds
    /// one window of consecutive rows at a time.
    fn run_pass(&mut self, partition: &mut Partition) -> Result<()> {
        let n = partition.labels.len();
        let engine = partition.engine;
        // Moving the anchors takes time and loosens every bound, but avoids float64 distances.
        let max_wasted_distances = engine.select_size(8 * partition.means.k + n / 100, 9);
        let min_progress = self.monitor.quantized.block_size / 16;
        let mut row = 0;
        self.wasted_distances = usize::MAX;
        while row < n && self.deadline.is_none_or(|deadline| Instant::now() < deadline) {
            if self.wasted_distances > max_wasted_distances {
                self.monitor.move_anchors(partition)?;
                self.wasted_distances = 0;
            }
            let next_row = self.sweep_window(partition, row)?;
            // If nearly every transfer invalidates the screening, brute force is faster.
            let is_unstable = next_row - row < min_progress && self.blocks_per_window == 1;
            row = next_row;
            if is_unstable {
                row = n.min(next_row + min_progress);
                sweep_rows(partition, next_row..row)?;
                self.wasted_distances = usize::MAX;
            }
        }
        Ok(())
    }

    /// Makes later passes end at the first window after `deadline`.
    fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.deadline = deadline;
    }
}
