//! Random swap search for a better local optimum: perturb the partition, run Hartigan-Wong on it,
//! and keep the result if its inertia is lower. Bounds and sums persist between trials, so the work
//! of a trial is proportional to what it changes.
//!
//! A swap moves all rows of one cluster to the other clusters, and restarts it from a single row.

use std::time::{Duration, Instant};

use crate::algorithms::fit::{seed_problem, solve_problem};
use crate::algorithms::hartigan::fit::{
    LazyQuantizedRows, build_initial_partition, build_sweep, finish_partition,
};
use crate::algorithms::hartigan::partition::{CostRule, Partition};
use crate::algorithms::hartigan::sweep::Sweep;
use crate::algorithms::lloyd::{Clustering, StopReason};
use crate::data::dataset::Data;
use crate::error::Result;
use crate::numeric::random::{draw_uniform, scale_to_index};
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::runtime::heap::collect_vec;
use crate::runtime::simd::with_simd;
use crate::seed::init::{Init, InitialState};

/// A swapped cluster restarts at the row with the highest cost among this many random rows.
const TOURNAMENT_SIZE: usize = 4;
/// The maximum number of swaps in one trial. Larger values gave worse results in measurements.
const MAX_SWAPS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Perturbation {
    /// Each trial swaps one random cluster.
    Swap,
    /// Variable neighborhood search: the number of swaps cycles up to `MAX_SWAPS` while trials
    /// fail, and two in five swaps take the new row's best other cluster instead of a random one.
    Vns,
    /// Each trial adds the last cluster at a new row, to the same partition into k − 1 clusters.
    Incremental,
}

#[derive(Clone, Copy)]
pub struct SwapOptions {
    pub perturbation: Perturbation,
    pub trial_count: usize,
    /// The maximum number of Hartigan-Wong passes after one perturbation.
    pub max_passes: usize,
    /// After this time no trial starts, and the current trial ends within its current pass.
    pub timeout_seconds: f64,
}

/// Runs one random swap search for each (seeding, random key) in `chains`, and returns the
/// clustering with the lowest inertia. Its `n_iter` is that search's number of trials, and its stop
/// reason is `MaxIter` after a timeout.
pub fn run_random_swap(
    engine: &Engine,
    data: Data,
    k: usize,
    chains: Vec<(Init, u64)>,
    options: SwapOptions,
) -> Result<Clustering> {
    let timeout = Duration::try_from_secs_f64(options.timeout_seconds.max(0.0)).ok();
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let positive_weight_rows = collect_vec(data.positive_weight_rows())?;
    let has_time_left = || deadline.is_none_or(|deadline| Instant::now() < deadline);
    let lazy_quantized = LazyQuantizedRows::new(engine, data.rows);
    solve_problem(engine, data, k, chains, true, |problem, (init, key)| {
        let InitialState { centers, labels, .. } = seed_problem(problem, k, init)?;
        let partition = build_initial_partition(problem, CostRule::Hartigan, centers, labels)?;
        let mut search = SwapSearch {
            best_labels: Buffer::from_slice(&partition.labels)?,
            sweep: build_sweep(problem, &partition, &lazy_quantized)?,
            partition,
            positive_weight_rows: &positive_weight_rows,
            key,
            trial: 0,
            draw_count: 0,
            other_clusters: Vec::new(),
        };
        search.sweep.set_deadline(deadline);
        let trial_count = search.run_trials(options, &has_time_left)?;
        for cluster in search.partition.find_empty_clusters() {
            search.partition.means.copy_row(cluster as usize, &data.rows, positive_weight_rows[0]);
        }
        let stop_reason =
            if has_time_left() { StopReason::FixedPoint } else { StopReason::MaxIter };
        finish_partition(problem, search.partition, trial_count, stop_reason)
    })
}

/// The state of one chain of trials.
struct SwapSearch<'a> {
    partition: Partition<'a>,
    sweep: Box<dyn Sweep + 'a>,
    /// The labels of the best partition so far.
    best_labels: Buffer<u32>,
    positive_weight_rows: &'a [usize],
    /// The next random draw is determined by `key`, `trial` and `draw_count`.
    key: u64,
    trial: u64,
    /// The number of draws so far in this trial.
    draw_count: usize,
    /// A reused buffer for the candidate clusters of a row.
    other_clusters: Vec<u32>,
}

impl SwapSearch<'_> {
    /// Runs up to `options.trial_count` trials, each of which perturbs the partition, runs
    /// Hartigan-Wong and keeps the result only if the inertia is lower. Leaves the best partition
    /// in `self.partition`, and returns the number of trials run.
    fn run_trials(
        &mut self,
        options: SwapOptions,
        has_time_left: &dyn Fn() -> bool,
    ) -> Result<usize> {
        let last_cluster = self.partition.k() - 1;
        let mut swap_count = 1;
        if last_cluster == 0 {
            return Ok(0);
        }
        let mut labels_without_last = Buffer::default();
        if options.perturbation == Perturbation::Incremental {
            let labels_with_last = Buffer::from_slice(&self.partition.labels)?;
            self.dissolve_cluster(last_cluster)?;
            labels_without_last = Buffer::from_slice(&self.partition.labels)?;
            restore_labels(&mut self.partition, &labels_with_last)?;
        }
        self.run_local_search(options.max_passes, has_time_left)?;
        self.accept_partition();
        for trial in 0..options.trial_count {
            if !has_time_left() {
                return Ok(trial);
            }
            self.trial = trial as u64;
            self.draw_count = 0;
            if options.perturbation == Perturbation::Incremental {
                restore_labels(&mut self.partition, &labels_without_last)?;
            }
            for _ in 0..swap_count {
                self.swap_cluster(options.perturbation)?;
            }
            self.run_local_search(options.max_passes, has_time_left)?;
            if self.is_improvement()? {
                self.accept_partition();
                swap_count = 1;
            } else {
                restore_labels(&mut self.partition, &self.best_labels)?;
                self.partition.gain_bounds = [0.0; 2];
                swap_count = if options.perturbation == Perturbation::Vns {
                    swap_count % MAX_SWAPS + 1
                } else {
                    1
                };
            }
        }
        Ok(options.trial_count)
    }

    /// Moves all rows of the cluster that `perturbation` selects to other clusters, and restarts it
    /// from one random row of high cost.
    fn swap_cluster(&mut self, perturbation: Perturbation) -> Result<()> {
        let row = self.draw_high_cost_row()?;
        let k = self.partition.k();
        let cluster = if perturbation == Perturbation::Incremental {
            k - 1
        } else if perturbation == Perturbation::Vns && self.draw_index(5) < 2 {
            let Self { partition, other_clusters, .. } = self;
            partition.list_other_clusters(row, other_clusters);
            let transfer = with_simd!(partition.engine.isa, |simd| {
                partition.choose_forced_transfer(simd, row, other_clusters)
            })?;
            transfer.to.cluster
        } else {
            self.draw_index(k as usize) as u32
        };
        self.dissolve_cluster(cluster)?;
        self.partition.move_row(row, cluster)
    }

    /// Records the current labels as the best so far, and measures later changes in inertia from
    /// them.
    fn accept_partition(&mut self) {
        self.best_labels.copy_from_slice(&self.partition.labels);
        self.partition.gain_bounds = [0.0; 2];
    }

    /// Returns a uniformly random integer below `count`, from this trial's next draw.
    fn draw_index(&mut self, count: usize) -> usize {
        let uniform = draw_uniform(self.key, self.trial, self.draw_count);
        self.draw_count += 1;
        scale_to_index(count, uniform)
    }

    /// Draws `TOURNAMENT_SIZE` rows and returns the one with the highest cost in its current
    /// cluster. The earliest draw wins a tie.
    fn draw_high_cost_row(&mut self) -> Result<usize> {
        let mut best_row =
            self.positive_weight_rows[self.draw_index(self.positive_weight_rows.len())];
        for _ in 1..TOURNAMENT_SIZE {
            let row = self.positive_weight_rows[self.draw_index(self.positive_weight_rows.len())];
            let bound_costs = |partition: &Partition| {
                [row, best_row].map(|row| {
                    with_simd!(partition.engine.isa, |simd| partition.bound_current_cost(simd, row))
                })
            };
            let [mut cost, mut best_cost] = bound_costs(&self.partition);
            // Overlapping bounds are decided by the exact sums.
            if cost.upper >= best_cost.lower && best_cost.upper >= cost.lower {
                self.partition.sync_exact_sums()?;
                [cost, best_cost] = bound_costs(&self.partition);
            }
            if self.partition.compare_costs((row, cost), (best_row, best_cost)).is_gt() {
                best_row = row;
            }
        }
        Ok(best_row)
    }

    /// Empties `cluster` by moving each of its rows, in order, to the other cluster where it costs
    /// least.
    fn dissolve_cluster(&mut self, cluster: u32) -> Result<()> {
        let Self { partition, other_clusters, positive_weight_rows, .. } = self;
        other_clusters.clear();
        other_clusters.extend((0..partition.k()).filter(|&other| other != cluster));
        with_simd!(partition.engine.isa, |simd| {
            for &row in *positive_weight_rows {
                if partition.labels[row] == cluster {
                    partition.engine.check_interrupt()?;
                    let transfer = partition.choose_forced_transfer(simd, row, other_clusters)?;
                    partition.apply_transfer(simd, transfer)?;
                }
            }
            Ok(())
        })
    }

    /// Runs Hartigan-Wong passes until one moves no row, `max_passes` is reached or time runs out.
    /// On a small problem, the first pass ignores the timeout.
    fn run_local_search(
        &mut self,
        max_passes: usize,
        has_time_left: &dyn Fn() -> bool,
    ) -> Result<()> {
        for _ in (0..max_passes).take_while(|&pass| pass == 0 || has_time_left()) {
            let clock_before = self.partition.clock;
            self.sweep.run_pass(&mut self.partition)?;
            if self.partition.clock == clock_before {
                break;
            }
        }
        Ok(())
    }

    /// Whether the current partition has a lower exact inertia than the best so far. If not, the
    /// partition may be left with either set of labels.
    fn is_improvement(&mut self) -> Result<bool> {
        let [gain_lower, gain_upper] = self.partition.gain_bounds;
        if gain_lower.is_finite()
            && gain_upper.is_finite()
            && (gain_lower > 0.0 || gain_upper < 0.0)
        {
            return Ok(gain_lower > 0.0);
        }
        // Most trials return to the same clusters, possibly with permuted labels. In the two label
        // maps, k means not yet mapped.
        let k = self.partition.k();
        let current_labels = Buffer::from_slice(&self.partition.labels)?;
        let mut forward_map = vec![k; k as usize];
        let mut backward_map = vec![k; k as usize];
        let is_permutation = self.positive_weight_rows.iter().all(|&row| {
            let from = self.best_labels[row];
            let to = current_labels[row];
            let mapped_to = std::mem::replace(&mut forward_map[from as usize], to);
            let mapped_from = std::mem::replace(&mut backward_map[to as usize], from);
            (mapped_to == k || mapped_to == to) && (mapped_from == k || mapped_from == from)
        });
        if is_permutation {
            return Ok(false);
        }
        let mut is_changed = vec![false; k as usize];
        for (&from, &to) in
            self.best_labels.iter().zip(current_labels.iter()).filter(|(from, to)| from != to)
        {
            (is_changed[from as usize], is_changed[to as usize]) = (true, true);
        }
        let changed_clusters: Vec<usize> =
            (0..is_changed.len()).filter(|&cluster| is_changed[cluster]).collect();
        let current_inertia = self.partition.compute_reduced_inertia(&changed_clusters)?;
        restore_labels(&mut self.partition, &self.best_labels)?;
        let is_better =
            current_inertia < self.partition.compute_reduced_inertia(&changed_clusters)?;
        if is_better {
            restore_labels(&mut self.partition, &current_labels)?;
        }
        Ok(is_better)
    }
}

/// Moves each row of `partition` whose label differs from `labels` to the cluster given there.
fn restore_labels(partition: &mut Partition, labels: &[u32]) -> Result<()> {
    for (chunk_index, chunk) in labels.chunks(32).enumerate() {
        if *chunk != partition.labels[32 * chunk_index..][..chunk.len()] {
            for (row, &label) in (32 * chunk_index..).zip(chunk) {
                if partition.labels[row] != label {
                    partition.move_row(row, label)?;
                }
            }
        }
    }
    Ok(())
}
