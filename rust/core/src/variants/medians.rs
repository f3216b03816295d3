//! K-medians: Manhattan distances, and centers that are the median of each column.
//!
//! Bradley, Mangasarian and Street, "Clustering via concave minimization" (NIPS 1996).

use crate::error::Result;
use crate::kernel::row_tile::{CenterColumns, RowTile};
use crate::numeric::digits::two_sum;
use crate::numeric::dyadic::Dyadic;
use crate::numeric::exact_sum::{ExactSum, sum_terms_exactly};
use crate::runtime::heap::collect_vec;
use crate::variants::hard_assignment::{ClusterColumn, DistanceRule, HardAssignment};
use crate::variants::objective::{Objective, VariantJob};

/// Builds the k-medians objective: Manhattan distances, and centers that are column medians.
pub fn build_medians_objective() -> impl Objective {
    HardAssignment::new(MediansRule { centers: CenterColumns::default() })
}

struct MediansRule {
    centers: CenterColumns<1>,
}

impl DistanceRule for MediansRule {
    /// Stores the k × d centers in `state`, transposed for the Manhattan distance kernel.
    fn set_state(&mut self, job: &VariantJob, state: &[f64]) -> Result<()> {
        let d = job.data.rows.d;
        self.centers =
            CenterColumns::new(job.k, d, |cluster, column| [state[cluster * d + column]])?;
        Ok(())
    }

    /// Writes each tile row's Manhattan distance to each center into `tile.scores`.
    fn write_distances(&self, tile: &mut RowTile) {
        self.centers.write_manhattan_distances(tile.isa, &tile.columns, 0, &mut tile.scores);
    }

    /// Returns the exact Manhattan distance from `row` to `center`.
    fn compute_exact_distance(
        &self,
        row: impl Iterator<Item = f64>,
        center: &[f64],
    ) -> Option<ExactSum> {
        let mut distance = ExactSum::default();
        for (x, &c) in row.zip(center) {
            let (difference, error) = two_sum(x.max(c), -x.min(c));
            distance.add(difference);
            if error != 0.0 {
                distance.add(error);
            }
        }
        Some(distance)
    }

    /// Returns, as the first element, the weighted median of a cluster's values in `column`: the
    /// midpoint of the lower and the upper median.
    fn compute_center_coordinate(
        &self,
        job: &VariantJob,
        column: ClusterColumn,
    ) -> Result<[f64; 2]> {
        let (lower, upper) = match column.weights {
            Some(weights) => find_weighted_medians(column.values, weights)?,
            None => find_medians(column.values, column.center),
        };
        Ok([job.data.rows.precision().round((lower + upper) / 2.0), 0.0])
    }
}

/// Returns the lower and the upper median of `values`, whose contents it may overwrite. Selection
/// is skipped if `guess` is both medians.
fn find_medians(values: &mut [f64], guess: f64) -> (f64, f64) {
    let n = values.len();
    let count_below = values.iter().filter(|&&value| value < guess).count();
    let count_above = values.iter().filter(|&&value| value > guess).count();
    if 2 * count_below.max(count_above) < n {
        return (guess, guess);
    }
    // Maps float bits to integers with the same order, which compare faster. The map is its own
    // inverse.
    let flip_order = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
    let keys: &mut [i64] = bytemuck::cast_slice_mut(values);
    keys.iter_mut().for_each(|key| *key = flip_order(*key));
    let (lower_half, &mut upper, _) = keys.select_nth_unstable(n / 2);
    let lower =
        if n % 2 == 1 { upper } else { lower_half.iter().copied().fold(i64::MIN, i64::max) };
    (f64::from_bits(flip_order(lower) as u64), f64::from_bits(flip_order(upper) as u64))
}

/// Returns the lower and the upper weighted median: the smallest value whose cumulative weight is
/// at least half of the total, and the smallest whose cumulative weight exceeds half.
fn find_weighted_medians(values: &[f64], weights: &[f64]) -> Result<(f64, f64)> {
    let mut pairs = collect_vec(values.iter().copied().zip(weights.iter().copied()))?;
    let half_weight = sum_terms_exactly(weights.iter().copied()) * 0.5;
    let mut start = 0;
    let mut end = pairs.len();
    let mut weight_before = Dyadic::default();
    while end - start > 1 {
        let middle = (start + end) / 2;
        pairs[start..end].select_nth_unstable_by(middle - start, |(a, _), (b, _)| a.total_cmp(b));
        let cumulative_weight = weight_before.clone()
            + sum_terms_exactly(pairs[start..middle].iter().map(|&(_, weight)| weight));
        if cumulative_weight >= half_weight {
            end = middle;
        } else {
            (start, weight_before) = (middle, cumulative_weight);
        }
    }
    let (lower, weight) = pairs[start];
    let next_value = pairs[end..].iter().map(|&(value, _)| value).fold(f64::INFINITY, f64::min);
    Ok((lower, if weight_before + weight.into() == half_weight { next_value } else { lower }))
}
