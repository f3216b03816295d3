//! Optimal classes of one column, in float64, for classes of few values. With a penalty for each
//! class, one pass finds the best partition of any size. If that has k classes, it is the best of
//! size k, so this searches for such a penalty. `docs/numerics.md` bounds the rounding errors.
//!
//! Grønlund and others, "Fast exact k-means, k-medians and Bregman divergence clustering in 1D"
//! (2017), arXiv:1701.07204.

use fearless_simd::{f64x8, mask64x8, prelude::*};

use crate::error::Result;
use crate::kernel::distance::F64_ROUNDOFF;
use crate::numeric::dyadic::power_of_two;
use crate::optimal::prefix_sums::SortedValues;
use crate::runtime::engine::Engine;
use crate::runtime::simd::{load_f64x8, load_line, with_simd};

/// The time for each value grows with the size of the classes.
const MAX_MEAN_CLASS_SIZE: usize = 100;
const MAX_WINDOW_LEN: usize = 512;
const MAX_ROWS: usize = 1 << 18;
const MAX_PASSES: usize = 24;
/// Totals that differ by more than this fraction are in the order of the exact totals.
const TOLERANCE: f64 = power_of_two(-30);

/// The break position at the end of each of the `k` classes of `sorted`, if float64 proves that
/// partition to be the only optimum. Otherwise, or if the classes are large, returns `None`.
pub fn try_solve_by_penalty(
    engine: &Engine,
    sorted: &SortedValues,
    k: usize,
) -> Result<Option<Vec<usize>>> {
    let n = sorted.rows_before.len() - 1;
    if !(2..n).contains(&k)
        || n > k * engine.select_size(MAX_MEAN_CLASS_SIZE, 0)
        || sorted.values.len() > MAX_ROWS
    {
        return Ok(None);
    }
    let Some(mut program) = PenalizedProgram::new(sorted) else { return Ok(None) };
    let mut penalty = program.estimate_penalty(k);
    // The closest results so far with too few classes, and with too many.
    let (mut fewer, mut more): (Option<Partition>, Option<Partition>) = (None, None);
    for _ in 0..MAX_PASSES {
        engine.check_interrupt()?;
        if !(power_of_two(-500)..power_of_two(700)).contains(&penalty)
            || !with_simd!(engine.isa, |simd| program.run_pass(simd, penalty))
        {
            break;
        }
        let class_count = program.iter_ends().count();
        if class_count == k {
            let mut ends: Vec<_> = program.iter_ends().collect();
            ends.reverse();
            return Ok(ends.iter().all(|&end| program.is_unique(end)).then_some(ends));
        }
        let cost = program.totals[n] - class_count as f64 * penalty;
        let closest = if class_count < k { &mut fewer } else { &mut more };
        let previous = closest.replace(Partition { class_count, cost, penalty });
        let is_repeated = previous.is_some_and(|previous| previous.class_count == class_count);
        // The cost falls about as 1/k², and so its slope as 1/k³.
        let estimate =
            penalty * (class_count as f64 / k as f64).powi(if is_repeated { 6 } else { 3 });
        penalty = match (fewer, more) {
            (Some(fewer), Some(more))
                if is_repeated || !(more.penalty < estimate && estimate < fewer.penalty) =>
            {
                // At this slope the two tie, so an optimum of any size between theirs beats both.
                let slope =
                    (fewer.cost - more.cost) / (more.class_count - fewer.class_count) as f64;
                if slope == penalty { break } else { slope }
            }
            _ => estimate,
        };
    }
    Ok(None)
}

/// The result of one pass.
#[derive(Clone, Copy)]
struct Partition {
    class_count: usize,
    cost: f64,
    penalty: f64,
}

/// The dynamic program over n distinct values. A *total* is a sum of costs and penalties.
struct PenalizedProgram {
    n: usize,
    row_count: usize,
    /// The distinct values and their weights. The last is repeated to fill a vector.
    values: Vec<f64>,
    weights: Vec<f64>,
    /// By position: the minimum total of the values before it, the start of the last class in
    /// that partition, and the minimum total with any other start.
    totals: Vec<f64>,
    starts: Vec<f64>,
    second_totals: Vec<f64>,
    /// By start: its total for the last end of the current vector.
    last_lane_totals: Vec<f64>,
}

/// For eight consecutive ends, sums over a class that grows downward. Distances are measured from
/// the last value of the class, so that the cost cancels little.
struct GrowingClasses<S: Simd> {
    last_values: f64x8<S>,
    weight: f64x8<S>,
    sum: f64x8<S>,
    sum_of_squares: f64x8<S>,
}

impl<S: Simd> GrowingClasses<S> {
    /// Adds `value` with each lane's `weight`, and returns the classes' costs.
    #[inline(always)]
    fn add_value(&mut self, value: f64, weight: f64x8<S>) -> f64x8<S> {
        let distance = self.last_values - value;
        let product = weight * distance;
        self.weight += weight;
        self.sum += product;
        self.sum_of_squares = product.mul_add(distance, self.sum_of_squares);
        self.sum_of_squares - self.sum * self.sum / self.weight
    }
}

/// For eight ends: the minimum total so far, its start, and the second smallest total.
struct BestStarts<S: Simd> {
    total: f64x8<S>,
    start: f64x8<S>,
    second_total: f64x8<S>,
}

impl<S: Simd> BestStarts<S> {
    /// Takes into account the `total` for a last class from `start`.
    #[inline(always)]
    fn add_start(&mut self, start: usize, total: f64x8<S>) {
        let start = f64x8::splat(total.token(), f64::from(start as u32));
        self.start = total.simd_lt(self.total).select(start, self.start);
        self.second_total = self.second_total.min(self.total.max(total));
        self.total = self.total.min(total);
    }
}

impl PenalizedProgram {
    /// Merges the equal values of `sorted`. Returns `None` if a cost could overflow.
    fn new(sorted: &SortedValues) -> Option<Self> {
        let n = sorted.rows_before.len() - 1;
        let positions = (0..n.next_multiple_of(8)).map(|position| position.min(n - 1));
        let sum_weights = |position: usize| {
            let rows =
                sorted.rows_before[position] as usize..sorted.rows_before[position + 1] as usize;
            sorted.weights.map_or(rows.len() as f64, |weights| weights[rows].iter().sum())
        };
        let values: Vec<_> =
            positions.clone().map(|position| sorted.value_after(position)).collect();
        let weights: Vec<_> = positions.map(sum_weights).collect();
        let is_in_range = values[n - 1] - values[0] < power_of_two(200)
            && weights
                .iter()
                .all(|weight| (power_of_two(-100)..power_of_two(100)).contains(weight));
        let [totals, starts, second_totals, last_lane_totals] =
            std::array::from_fn(|_| vec![0.0; values.len() + 1]);
        let row_count = sorted.values.len();
        is_in_range.then_some(Self {
            n,
            row_count,
            values,
            weights,
            totals,
            starts,
            second_totals,
            last_lane_totals,
        })
    }

    /// A penalty that gives about `k` classes. For a density p, their cost is near (∫ ∛p)³ / 12k².
    fn estimate_penalty(&self, k: usize) -> f64 {
        let step = (self.n / k).max(2);
        let integrate = |start: usize| {
            let end = (start + step).min(self.n - 1);
            let width = self.values[end] - self.values[start];
            (self.weights[start..end].iter().sum::<f64>() * width * width).cbrt()
        };
        ((0..self.n - 1).step_by(step).map(integrate).sum::<f64>() / k as f64).powi(3) / 7.0
    }

    /// Fills `totals`, `starts` and `second_totals` for `penalty`, eight ends at a time. Returns
    /// whether their errors are within a quarter of `TOLERANCE`.
    #[inline(always)]
    fn run_pass<S: Simd>(&mut self, simd: S, penalty: f64) -> bool {
        let Self { values, weights, totals, last_lane_totals, .. } = self;
        let (zero, infinity) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, f64::INFINITY));
        let mut max_cancellation = zero;
        // No earlier start is optimal for the current end or for any later one.
        let mut min_start = 0;
        for first in (0..values.len()).step_by(8) {
            let window_len = first + 8 - min_start;
            if window_len > MAX_WINDOW_LEN {
                return false;
            }
            let last_values = load_f64x8(simd, values, first);
            let mut classes =
                GrowingClasses { last_values, weight: zero, sum: zero, sum_of_squares: zero };
            let mut inner_costs = [[0.0; 8]; 8];
            for lane in (0..8).rev() {
                let is_member = mask64x8::from_bitmask(simd, 0xff << lane & 0xff);
                let weight = is_member.select(f64x8::splat(simd, weights[first + lane]), zero);
                let cost = classes.add_value(values[first + lane], weight);
                inner_costs[lane] = *is_member.select(cost, infinity);
            }
            let mut best = BestStarts { total: infinity, start: zero, second_total: infinity };
            for start in (min_start..first).rev() {
                let cost = classes.add_value(values[start], f64x8::splat(simd, weights[start]));
                let total = cost + (totals[start] + penalty);
                last_lane_totals[start] = total[7];
                best.add_start(start, total);
            }
            for (lane, start) in (first..first + 8).enumerate() {
                let total = load_line(simd, &inner_costs[lane]) + (totals[start] + penalty);
                last_lane_totals[start] = total[7];
                best.add_start(start, total);
                totals[start + 1] = best.total[lane];
            }
            best.start.store_slice(&mut self.starts[first + 1..first + 9]);
            best.second_total.store_slice(&mut self.second_totals[first + 1..first + 9]);
            let weight_ratio = classes.weight / load_f64x8(simd, weights, first);
            max_cancellation = max_cancellation.max(weight_ratio * (window_len + 3) as f64);
            let threshold = totals[first + 8] * (1.0 + TOLERANCE);
            while min_start < first + 7 && last_lane_totals[min_start] > threshold {
                min_start += 1;
            }
        }
        (8.0 * max_cancellation.reduce_max() + 3.0 * self.row_count as f64) * F64_ROUNDOFF
            <= TOLERANCE / 4.0
    }

    /// The end position of each class of the last pass, descending.
    fn iter_ends(&self) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(self.n), |&end| {
            Some(self.starts[end] as usize).filter(|&start| start > 0)
        })
    }

    /// Whether only one start is optimal for the class that ends at `end`.
    fn is_unique(&self, end: usize) -> bool {
        self.second_totals[end] > self.totals[end] * (1.0 + TOLERANCE)
    }
}
