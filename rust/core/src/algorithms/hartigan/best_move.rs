//! Finds the move with the largest gain among all rows. Movable rows are sorted by an upper bound
//! on their gain until the next screening, so only the first few are evaluated.

use fearless_simd::prelude::*;

use crate::algorithms::hartigan::drift_monitor::DriftMonitor;
use crate::algorithms::hartigan::partition::{Partition, Transfer};
use crate::assign::yinyang::screen::{MovableRow, MovableRows};
use crate::error::Result;
use crate::kernel::distance::F64_UNDERFLOW_ERROR;
use crate::kernel::quantized::rows::QuantizedRows;
use crate::numeric::dyadic::power_of_two;
use crate::numeric::ratio::Ratio;
use crate::runtime::heap::{collect_vec, reserve_additional, reserve_capacity};
use crate::runtime::memory_budget::require_memory;
use crate::runtime::simd::with_simd;

/// The most that the allocator and the row's own cluster add to a `QueueEntry::clusters`.
const BOX_OVERHEAD_BYTES: usize = 32;

/// A row that the last screening could not exclude from moving.
struct QueueEntry {
    /// An upper bound on the row's gain, valid until the next screening.
    gain_upper_bound: f64,
    row: u32,
    /// The row's candidate clusters and its cluster at the screening. Empty means all clusters.
    clusters: Box<[u32]>,
    /// The row's best move at the clock value `evaluated_at`, or `None` if no move had a gain.
    best_move: Option<MoveGain>,
    evaluated_at: u64,
}

/// A destination cluster, with bounds on the decrease in inertia from moving a row there.
#[derive(Clone, Copy)]
struct MoveGain {
    to: u32,
    lower: f64,
    upper: f64,
}

/// The movable rows, by decreasing upper bound on their gain.
pub struct BestMoveQueue<'a> {
    /// `None` without quantized rows; every row is then an entry.
    monitor: Option<DriftMonitor<'a>>,
    entries: Vec<QueueEntry>,
    is_screening_valid: bool,
    /// An estimate of how far the last move shifted a mean, times that cluster's row count.
    expected_drift: f32,
    /// The number of moves of `expected_drift` that a screening allows for.
    drift_factor: f32,
    /// The estimated work spent on evaluating entries since the last screening.
    work_since_screening: usize,
    other_clusters: Vec<u32>,
}

impl<'a> BestMoveQueue<'a> {
    /// Creates an empty queue of rows that may change cluster; the first `find_best_move` fills it.
    /// Without `quantized` rows, no row is pruned.
    pub fn new(quantized: Option<&'a QuantizedRows<'a>>, partition: &Partition) -> Result<Self> {
        let monitor =
            quantized.map(|quantized| DriftMonitor::new(quantized, partition)).transpose()?;

        Ok(Self {
            monitor,
            entries: Vec::new(),
            is_screening_valid: false,
            expected_drift: 0.0,
            drift_factor: 4.0,
            work_since_screening: 0,
            other_clusters: Vec::new(),
        })
    }

    /// Refills the queue with the rows that distance bounds cannot exclude from changing cluster,
    /// sorted by decreasing upper bound on the inertia that their move would save.
    fn rebuild_entries(&mut self, partition: &Partition) -> Result<()> {
        // Adapt `drift_factor` so that evaluating entries takes about as long as screening.
        let screening_work = partition.labels.len() / 2 + 40 * self.entries.len() + 1000;
        let adjustment =
            if std::mem::take(&mut self.work_since_screening) < screening_work { 1.3 } else { 0.7 };
        self.drift_factor = (self.drift_factor * adjustment).clamp(1.5, 1e4);
        let extra_drift = |cluster: usize| {
            self.drift_factor * self.expected_drift
                / partition.clusters[cluster].row_count.max(1) as f32
        };
        let task_results = match &mut self.monitor {
            Some(monitor) => {
                monitor.move_anchors(partition)?;
                monitor.find_movable_rows(
                    partition,
                    0..partition.labels.len().div_ceil(monitor.quantized.block_size),
                    extra_drift,
                )?
            }
            None => vec![MovableRows::from_all_rows(partition.data.positive_weight_rows())?],
        };
        self.entries.clear();
        let entry_count: usize =
            task_results.iter().map(|movable_rows| movable_rows.rows.len()).sum();
        reserve_capacity(&mut self.entries, entry_count)?;
        for movable_rows in &task_results {
            partition.engine.check_interrupt()?;
            require_memory(
                movable_rows.rows.len() * BOX_OVERHEAD_BYTES
                    + movable_rows.candidates.len() * size_of::<u32>(),
            )?;
            for movable_row in &movable_rows.rows {
                let current_label = partition.labels[movable_row.row as usize];
                let candidates = movable_rows.row_candidates(movable_row);
                let clusters = candidates
                    .iter()
                    .map(|&(cluster, _)| cluster)
                    .chain(candidates.first().map(|_| current_label))
                    .collect();
                let gain_upper_bound = self.bound_gain(partition, movable_row, candidates);
                self.entries.push(QueueEntry {
                    gain_upper_bound,
                    row: movable_row.row,
                    clusters,
                    best_move: None,
                    evaluated_at: 0,
                });
            }
        }
        self.entries.sort_unstable_by(|a, b| b.gain_upper_bound.total_cmp(&a.gain_upper_bound));
        self.is_screening_valid = true;
        Ok(())
    }

    /// Returns an upper bound on the decrease in inertia from moving `movable_row` to any of
    /// `candidates`, valid while all means stay within their drift limits. Each candidate is a
    /// cluster and a lower bound on the distance to its anchor.
    fn bound_gain(
        &self,
        partition: &Partition,
        movable_row: &MovableRow,
        candidates: &[(u32, f32)],
    ) -> f64 {
        let Some(monitor) = self.monitor.as_ref().filter(|_| !candidates.is_empty()) else {
            return f64::INFINITY;
        };
        let row = movable_row.row as usize;
        let weight_fraction = movable_row.weight_fraction;
        let scale = monitor.quantized.frame.scale;
        let current_root_cost = monitor.drift_limits[partition.labels[row] as usize]
            .compute_root_cost_upper_bound(movable_row.upper_bound, weight_fraction);
        let bound_root_cost = |&(cluster, lower): &(u32, f32)| {
            monitor.drift_limits[cluster as usize]
                .compute_root_cost_lower_bound(lower, weight_fraction)
        };
        let min_root_cost = candidates.iter().map(bound_root_cost).fold(f32::INFINITY, f32::min);
        let gain_per_weight =
            (f64::from(current_root_cost).powi(2) - f64::from(min_root_cost).powi(2)).max(0.0)
                / scale
                / scale;
        (gain_per_weight + F64_UNDERFLOW_ERROR)
            * partition.data.weight(row)
            * (1.0 + power_of_two(-40))
            + F64_UNDERFLOW_ERROR
    }

    /// Returns the (row, destination cluster) whose move decreases the inertia most, or `None` if
    /// no move decreases it. The lowest row wins a tie. The caller must apply the move: the row's
    /// entry has already lost its gain bound and moved to the front of the queue.
    pub fn find_best_move(&mut self, partition: &mut Partition) -> Result<Option<(usize, u32)>> {
        partition.engine.check_interrupt()?;
        if !self.is_screening_valid {
            self.rebuild_entries(partition)?;
        }
        let mut best_moves =
            with_simd!(partition.engine.isa, |simd| self.collect_best_moves(simd, partition))?;
        best_moves.sort_unstable_by_key(|&(entry_index, _)| self.entries[entry_index].row);
        let get_row = |entry_index: usize| self.entries[entry_index].row as usize;
        let data = &partition.data;
        let labels = &partition.labels;
        // Duplicate rows in one cluster have equal gains, so only the first needs an exact gain.
        best_moves.dedup_by(|&mut (left, _), &mut (right, _)| {
            let (a, b) = (get_row(left), get_row(right));
            (labels[a], data.weight(a)) == (labels[b], data.weight(b))
                && data.rows.has_equal_rows(a, b)
        });
        let best = if best_moves.len() > 1 {
            partition.sync_exact_sums()?;
            let compute_gain = |&(entry_index, to): &(usize, u32)| {
                let row = get_row(entry_index);
                let current_cost = partition.compute_exact_cost(row, partition.labels[row]);
                let Ratio { numerator, denominator } =
                    current_cost - partition.compute_exact_cost(row, to);
                let gain = Ratio { numerator: numerator * partition.data.weight(row), denominator };
                (gain, (entry_index, to))
            };
            best_moves
                .iter()
                .map(compute_gain)
                .min_by(|(left, _), (right, _)| right.cmp(left))
                .map(|(_, best_move)| best_move)
        } else {
            best_moves.pop()
        };
        Ok(best.map(|(entry_index, to)| {
            // The move invalidates the row's gain bound, so its entry goes to the front.
            self.entries[entry_index].gain_upper_bound = f64::INFINITY;
            self.entries[..=entry_index].rotate_right(1);
            (self.entries[0].row as usize, to)
        }))
    }

    /// Returns (queue index, destination cluster) for each queued row whose move, by its float64
    /// bounds, may be the one that decreases the inertia most.
    #[inline(always)]
    fn collect_best_moves<S: Simd>(
        &mut self,
        simd: S,
        partition: &mut Partition,
    ) -> Result<Vec<(usize, u32)>> {
        let mut gains = Vec::new();
        let mut best_lower = 0.0;
        for (entry_index, entry) in self.entries.iter_mut().enumerate() {
            if entry.gain_upper_bound < best_lower {
                break;
            }
            self.work_since_screening += 1;
            let has_changed = |&cluster: &u32| {
                partition.clusters[cluster as usize].modified_at > entry.evaluated_at
            };
            if entry.clusters.is_empty() || entry.clusters.iter().any(has_changed) {
                let row = entry.row as usize;
                self.other_clusters.clear();
                self.other_clusters.extend(
                    entry.clusters.iter().filter(|&&cluster| cluster != partition.labels[row]),
                );
                if entry.clusters.is_empty() {
                    partition.engine.check_interrupt()?;
                    partition.list_other_clusters(row, &mut self.other_clusters);
                }
                self.work_since_screening +=
                    (1 + self.other_clusters.len()) * (3 + partition.means.lines_per_center() / 2);
                let weight = partition.data.weight(row);
                entry.best_move = partition.choose_transfer(simd, row, &self.other_clusters)?.map(
                    |Transfer { from, to, .. }| MoveGain {
                        to: to.cluster,
                        lower: (weight * (from.lower - to.upper)).min(f64::MAX / 2.0)
                            - F64_UNDERFLOW_ERROR,
                        upper: weight * (from.upper - to.lower) + F64_UNDERFLOW_ERROR,
                    },
                );
                entry.evaluated_at = partition.clock;
            }
            if let Some(gain) = entry.best_move.filter(|gain| gain.upper >= best_lower) {
                best_lower = gain.lower.max(best_lower);
                reserve_additional(&mut gains, 1)?;
                gains.push((entry_index, gain));
            }
        }
        collect_vec(
            gains
                .iter()
                .filter(|(_, gain)| gain.upper >= best_lower)
                .map(|(entry_index, gain)| (*entry_index, gain.to)),
        )
    }

    /// Moves `row` to cluster `to`, and marks the queue for a rebuild if a mean exceeds its drift
    /// limit.
    pub fn apply_move(&mut self, partition: &mut Partition, (row, to): (usize, u32)) -> Result<()> {
        with_simd!(partition.engine.isa, |simd| {
            let transfer = Transfer {
                row,
                from: partition.bound_current_cost(simd, row),
                to: partition.bound_cost(simd, row, to),
            };
            partition.apply_transfer(simd, transfer)?;
            if let Some(monitor) = &mut self.monitor {
                self.expected_drift =
                    monitor.quantized.frame.distance_upper_bound(transfer.from.squared_distance);
                self.is_screening_valid = monitor.record_transfer(simd, partition, &transfer);
            }
            Ok(())
        })
    }
}
