//! Draws a row in proportion to its mass: by cumulative float64 sums where their rounding error
//! cannot change the result, and by exact sums otherwise.

use crate::data::dataset::Data;
use crate::error::Result;
use crate::kernel::distance::{DistanceError, F64_ROUNDOFF, F64_UNDERFLOW_ERROR};
use crate::numeric::dyadic::Dyadic;
use crate::numeric::interval::Interval;
use crate::runtime::engine::Engine;
use crate::runtime::ranges::split_range;

/// The number of rows in a block, and of blocks in a group.
pub const FANOUT: usize = 128;

/// `weight` times the squared `distance`. It is 0 for a zero weight, even at infinite distance.
#[inline(always)]
pub fn compute_mass(weight: f64, distance: f64) -> f64 {
    if weight > 0.0 { weight * distance } else { 0.0 }
}

/// The sum of `values`, accumulated in eight independent lanes.
pub fn sum_masses(values: &[f64]) -> f64 {
    let (lines, tail) = values.as_chunks::<8>();
    let lane_sums =
        lines.iter().fold([0.0; 8], |sum, line| std::array::from_fn(|lane| sum[lane] + line[lane]));
    lane_sums.iter().chain(tail).sum()
}

/// Float64 sums of the row masses by block and by group of blocks, with a bound on their error.
pub struct MassSampler {
    row_count: usize,
    pub block_sums: Vec<f64>,
    group_sums: Vec<f64>,
    pub total: f64,
    /// A recomputed partial sum has an error of at most `relative_error * total + absolute_error`.
    relative_error: f64,
    absolute_error: f64,
    /// The error that subtractions have added since the last `recompute_sums`.
    accumulated_error: f64,
}

impl MassSampler {
    /// Creates zeroed partial sums for drawing rows of `data` in proportion to their mass, and the
    /// bound on their rounding error. `recompute_sums` fills them.
    pub fn new(data: &Data) -> Self {
        let row_count = data.rows.n;
        let block_sums = vec![0.0; row_count.div_ceil(FANOUT)];
        let group_sums = vec![0.0; row_count.div_ceil(FANOUT * FANOUT)];
        let addition_count = 4 * FANOUT + 2 * group_sums.len() + 8;
        let relative_error =
            DistanceError::new(data.rows.d).relative + addition_count as f64 * F64_ROUNDOFF;
        let total_weight = data.weights.map_or(row_count as f64, sum_masses);
        let absolute_error = (total_weight + row_count as f64) * F64_UNDERFLOW_ERROR;
        Self {
            row_count,
            block_sums,
            group_sums,
            total: 0.0,
            relative_error,
            absolute_error,
            accumulated_error: 0.0,
        }
    }

    /// Rebuilds all partial sums of the rows' masses from `get_mass(row)`, which resets the
    /// accumulated rounding error.
    pub fn recompute_sums(
        &mut self,
        engine: &Engine,
        get_mass: impl Fn(usize) -> f64 + Sync,
    ) -> Result<()> {
        let row_count = self.row_count;
        engine.map_chunks(&mut self.block_sums, 3 * FANOUT, |first_block, block_sums| {
            let mut masses = [0.0; FANOUT];
            for (block_sum, rows) in
                block_sums.iter_mut().zip(split_range(first_block * FANOUT..row_count, FANOUT))
            {
                masses.iter_mut().zip(rows.clone()).for_each(|(mass, row)| *mass = get_mass(row));
                *block_sum = sum_masses(&masses[..rows.len()]);
            }
            Ok(())
        })?;
        self.update_totals();
        self.accumulated_error = 0.0;
        Ok(())
    }

    /// Updates the total mass and its error bound, after the caller has subtracted from
    /// `block_sums` at most one term per row.
    pub fn commit_subtractions(&mut self) {
        self.accumulated_error +=
            (2 * FANOUT + 8) as f64 * F64_ROUNDOFF * (self.total.abs() + self.error());
        self.update_totals();
    }

    /// Recomputes the mass of each group of `FANOUT` blocks of rows, and the total, from
    /// `block_sums`.
    fn update_totals(&mut self) {
        self.group_sums
            .iter_mut()
            .zip(self.block_sums.chunks(FANOUT))
            .for_each(|(group_sum, block_sums)| *group_sum = sum_masses(block_sums));
        self.total = sum_masses(&self.group_sums);
    }

    /// A bound on the absolute rounding error of the total mass, and of the cumulative mass up to
    /// any row. May be NaN.
    pub fn error(&self) -> f64 {
        self.relative_error * self.total.abs() + self.absolute_error + 2.0 * self.accumulated_error
    }

    /// Whether incremental updates have added rounding error to the sums since `recompute_sums`.
    pub fn has_accumulated_error(&self) -> bool {
        self.accumulated_error != 0.0
    }

    /// The index of the row at which the cumulative mass reaches `target`, or `None` if rounding
    /// errors leave it uncertain.
    pub fn locate_row(&self, target: Interval, get_mass: impl Fn(usize) -> f64) -> Option<usize> {
        let margin = self.error();
        let mut sum_before = 0.0;
        // The index and value of the term that reaches `target`. Adds earlier ones to `sum_before`.
        let mut find_crossing = |terms: &mut dyn Iterator<Item = f64>| {
            for (index, term) in terms.enumerate() {
                if sum_before + term >= target.upper {
                    return Some((index, term));
                }
                sum_before += term;
            }
            None
        };
        let (group, _) = find_crossing(&mut self.group_sums.iter().copied())?;
        let block_sums = &self.block_sums[FANOUT * group..];
        let (block_offset, _) = find_crossing(&mut block_sums.iter().copied().take(FANOUT))?;
        let block = FANOUT * group + block_offset;
        let rows = (FANOUT * block..self.row_count).take(FANOUT);
        let (index, row_mass) = find_crossing(&mut rows.map(get_mass))?;
        let sum_after = Interval::around(sum_before + row_mass, margin);
        let sum_before = Interval::around(sum_before, margin);
        (sum_before.is_below(target) && target.is_below(sum_after))
            .then_some(FANOUT * block + index)
    }
}

/// Consecutive ranges of rows, each with the exact sum of its masses.
#[derive(Default)]
pub struct ExactMassSampler(Vec<(std::ops::Range<usize>, Dyadic)>);

impl ExactMassSampler {
    /// Sums `get_mass(row)` exactly over consecutive ranges of the rows of `data`, in parallel.
    pub fn new(
        engine: &Engine,
        data: &Data,
        get_mass: impl Fn(usize) -> Dyadic + Sync,
    ) -> Result<Self> {
        let cycles_per_row = 2000 + 20 * data.rows.d;
        engine
            .map_ranges(data.rows.n, cycles_per_row, |rows| {
                Ok((rows.clone(), rows.map(&get_mass).sum()))
            })
            .map(Self)
    }

    /// The exact sum of all rows' masses.
    pub fn total(&self) -> Dyadic {
        self.0.iter().map(|(_, sum)| sum.clone()).sum()
    }

    /// The index of the first row whose exact cumulative mass satisfies `is_reached`, which the
    /// total must satisfy.
    pub fn locate_row(
        &self,
        get_mass: impl Fn(usize) -> Dyadic,
        is_reached: impl Fn(&Dyadic) -> bool,
    ) -> usize {
        let mut cumulative = Dyadic::default();
        for (rows, sum) in &self.0 {
            let sum_after = cumulative.clone() + sum.clone();
            if is_reached(&sum_after) {
                let mut add_row = |row| {
                    cumulative += get_mass(row);
                    is_reached(&cumulative)
                };
                return rows.clone().find(|&row| add_row(row)).unwrap_or(rows.start);
            }
            cumulative = sum_after;
        }
        unreachable!("the total mass reaches any fraction of it below 1")
    }
}
