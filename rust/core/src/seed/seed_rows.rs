//! The interface between the seeding methods and the rows.
//!
//! The rows are stored in consecutive blocks; a local fit has one block. Row indices refer to the
//! whole data set.

use serde::{Deserialize, Serialize};

use crate::data::centers::Centers;
use crate::data::owned_rows::OwnedRows;
use crate::data::rows::Shape;
use crate::error::Result;
use crate::exact::sums::ClusterSums;
use crate::numeric::dyadic::Dyadic;
use crate::numeric::interval::Interval;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;

/// A block index, and a target (a rank, a row or a cumulative sum) to locate in that block.
pub type BlockTarget<T> = (usize, T);

/// The queries that seeding makes of local or distributed rows.
pub trait SeedRows {
    /// The engine that provides threads, counters and interrupt checks for the seeding.
    fn engine(&self) -> &Engine;

    /// The row count, column count and precision of the rows.
    fn shape(&self) -> Shape;

    /// Copies the rows with the indices `rows`, and their weights.
    fn gather_rows(&self, rows: &[usize]) -> Result<OwnedRows>;

    /// Copies the rows with the indices `rows` as centers.
    fn gather_centers(&self, rows: &[usize]) -> Result<Centers> {
        Centers::new(&self.gather_rows(rows)?.as_data().rows)
    }

    /// For each block of rows: its exact total weight, and its count of rows of positive weight.
    fn sum_block_weights(&self) -> Result<Vec<(Dyadic, usize)>>;

    /// The index of the first row at which the cumulative weight within the target's block of rows
    /// exceeds the target's value.
    fn find_row_by_weight(&self, target: BlockTarget<Dyadic>) -> Result<usize>;

    /// For each (block index, rank) in `targets`, the index of the row with that rank among the
    /// block's rows of positive weight.
    fn find_rows_by_rank(&self, targets: &[BlockTarget<usize>]) -> Result<Vec<usize>>;

    /// Each column's `(min, max)` over the rows of positive weight.
    fn compute_bounding_box(&self) -> Result<Vec<(f64, f64)>>;

    /// Adds each row to one of the `k` clusters of `sums`, drawn with the random `key`.
    fn draw_random_partition(&self, k: usize, key: u64, sums: &ClusterSums) -> Result<()>;

    /// Starts tracking each row's squared distance to its nearest k-means++ seed, from `first_seed`
    /// alone, with capacity for `k` seeds.
    fn create_potential(&self, k: usize, first_seed: &Centers) -> Result<Box<dyn Potential + '_>>;

    /// An empty pool of k-means|| candidates.
    fn create_candidate_pool(&self) -> Result<Box<dyn CandidatePool + '_>>;
}

/// Rows that may become the next seed.
pub struct Trials {
    pub rows: Vec<usize>,
    pub centers: Centers,
}

/// Tracks each row's mass: its weight times its squared distance to the nearest seed so far. The
/// potential is the sum of the masses, and a trial's gain is the amount by which it would lower the
/// potential.
pub trait Potential {
    /// Bounds on the total mass (weighted squared distance to the nearest seed) of each block of
    /// rows. `recompute` tightens them with a pass over the rows.
    fn bound_totals(&mut self, recompute: bool) -> Result<Vec<Interval>>;

    /// For each (block index, mass) in `targets`, the row at which the cumulative mass within that
    /// block reaches it, as a possible next seed. Returns `None` if rounding errors leave any of
    /// the rows uncertain.
    fn locate_trials(&mut self, targets: &[BlockTarget<Interval>]) -> Result<Option<Trials>>;

    /// The exact total mass (weighted squared distance to the nearest seed) of each block of rows.
    fn compute_exact_totals(&mut self) -> Result<Vec<Dyadic>>;

    /// For each (block index, mass) in `targets`, the index of the row at which the exact
    /// cumulative mass within that block reaches it. `compute_exact_totals` must have been called
    /// since the last seed was added.
    fn locate_rows_exactly(&mut self, targets: &[BlockTarget<Dyadic>]) -> Result<Vec<usize>>;

    /// The row of positive weight that is farthest from its nearest seed, and its exact squared
    /// distance. The lowest index wins a tie.
    fn find_farthest_row(&mut self) -> Result<Option<(usize, Dyadic)>>;

    /// For each possible seed in `trials`, an upper bound on how much it would lower the potential.
    /// NaN means unknown.
    fn screen_trials(&mut self, trials: &Centers) -> Result<Vec<f64>>;

    /// Bounds on how much `trial`, an index into the `trials` last given to `screen_trials`, would
    /// lower the potential. Its effect on the rows is stored in buffer `slot`, which is 0 or 1.
    fn evaluate_trial(&mut self, trials: &Centers, trial: usize, slot: usize) -> Result<Interval>;

    /// The exact decrease in potential from the trial that `evaluate_trial` stored in buffer
    /// `slot`.
    fn compute_exact_gain(&mut self, slot: usize) -> Result<Dyadic>;

    /// Makes the trial that `evaluate_trial` stored in buffer `slot` the next seed.
    fn accept_trial(&mut self, slot: usize) -> Result<()>;

    /// Each row's nearest seed, or `None` if recomputing the labels is cheaper than returning them.
    fn into_labels(self: Box<Self>) -> Result<Option<Buffer<u32>>>;
}

/// One round of k-means||, which draws each row with uniform × potential < k × mass. `key`, `round`
/// and the row index determine the uniform random number.
#[derive(Clone, Serialize, Deserialize)]
pub struct SamplingRound {
    pub key: u64,
    pub round: u64,
    pub k: usize,
    pub potential: Interval,
    pub exact_potential: Option<Dyadic>,
}

/// The candidates of k-means||, and each row's nearest candidate.
pub trait CandidatePool {
    /// Adds `new_candidates`, and returns bounds on the new potential.
    fn add_candidates(&mut self, new_candidates: &Centers) -> Result<Interval>;

    /// The exact weighted sum of squared distances from the rows to their nearest candidates.
    fn compute_exact_potential(&mut self) -> Result<Dyadic>;

    /// The indices of the rows that one k-means|| `round` draws as new candidates. Returns `None`
    /// if a draw is uncertain and `round.exact_potential` is not set.
    fn draw_candidates(&mut self, round: &SamplingRound) -> Result<Option<Vec<usize>>>;

    /// For each candidate, the total weight of the rows nearest to it.
    fn sum_candidate_weights(&mut self) -> Result<Vec<Dyadic>>;
}

/// Finds the block of rows that contains `target`, a cumulative sum over `block_totals`. Returns
/// the index of the first block for which `is_reached(block_total, remainder)` holds, with that
/// remainder: `target` minus the totals of all earlier blocks.
pub fn locate_block<T: Clone + std::ops::Sub<Output = T>>(
    block_totals: impl IntoIterator<Item = T>,
    mut target: T,
    is_reached: impl Fn(&T, &T) -> bool,
) -> Option<BlockTarget<T>> {
    for (block, block_total) in block_totals.into_iter().enumerate() {
        if is_reached(&block_total, &target) {
            return Some((block, target));
        }
        target = target - block_total;
    }
    None
}

/// The index of the first row whose cumulative weight exceeds `fraction` of the total, for
/// `fraction` in [0, 1).
pub fn draw_by_weight(seed_rows: &dyn SeedRows, fraction: f64) -> Result<usize> {
    let weights = seed_rows.sum_block_weights()?.into_iter().map(|(weight, _)| weight);
    let target = weights.clone().sum::<Dyadic>() * fraction;
    seed_rows.find_row_by_weight(
        locate_block(weights, target, Dyadic::gt).expect("`fraction` is below 1"),
    )
}

/// The lowest index, in the whole data set, of a row whose weight is not zero.
pub fn find_first_positive_weight_row(seed_rows: &dyn SeedRows) -> Result<usize> {
    draw_by_weight(seed_rows, 0.0)
}
