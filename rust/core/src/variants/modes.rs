//! k-modes and k-prototypes: Huang (1998), doi:10.1023/A:1009769707641.

use crate::error::{Result, require};
use crate::kernel::row_tile::{CenterColumns, RowTile, TILE_ROWS, fold_columns};
use crate::numeric::digits::two_sum;
use crate::numeric::exact_sum::{ExactSum, sum_terms_exactly};
use crate::runtime::heap::{allocate_zeroed, collect_vec};
use crate::variants::hard_assignment::{ClusterColumn, DistanceRule, HardAssignment};
use crate::variants::objective::{Objective, VariantJob};

/// Builds the k-modes or k-prototypes objective, for rows whose first `numeric_count` columns are
/// numeric and whose other columns are zero-based category codes. Each mismatched category adds
/// `gamma` to the distance.
pub fn build_modes_objective(numeric_count: usize, gamma: f64) -> impl Objective {
    HardAssignment::new(ModesRule {
        numeric_count,
        gamma,
        means: CenterColumns::default(),
        modes: CenterColumns::default(),
    })
}

struct ModesRule {
    numeric_count: usize,
    gamma: f64,
    /// The centers' numeric columns.
    means: CenterColumns<1>,
    /// The centers' categorical columns.
    modes: CenterColumns<1>,
}

impl DistanceRule for ModesRule {
    /// One scratch column per cluster, for the tile rows' counts of mismatched categories.
    fn workspace_columns(&self, job: &VariantJob) -> usize {
        job.k
    }

    /// Stores the centers in `state`, split into numeric means and categorical modes and transposed
    /// for the distance kernels. Fails for an invalid `numeric_count` or `gamma`.
    fn set_state(&mut self, job: &VariantJob, state: &[f64]) -> Result<()> {
        let d = job.data.rows.d;
        let numeric_count = self.numeric_count;
        require!(
            numeric_count <= d,
            "the model has {numeric_count} numeric columns, but X has only {d} columns"
        );
        require!(self.gamma.is_finite(), "gamma must be finite, but is {}", self.gamma);
        self.means = CenterColumns::new(job.k, numeric_count, |cluster, column| {
            [state[cluster * d + column]]
        })?;
        self.modes = CenterColumns::new(job.k, d - numeric_count, |cluster, column| {
            [state[cluster * d + numeric_count + column]]
        })?;
        Ok(())
    }

    /// Writes each tile row's distance to each center into `tile.scores`: the squared numeric
    /// distance plus `gamma` per mismatched category. Uses no fused multiply-add, so the distances
    /// are bit-identical to the reference's.
    fn write_distances(&self, tile: &mut RowTile) {
        let (numeric_columns, categorical_columns) = tile.columns.split_at(self.numeric_count);
        fold_columns!(
            tile.isa,
            self.means,
            numeric_columns,
            0,
            &mut tile.scores,
            |simd, sum, x, [c]| { sum + (x - c) * (x - c) }
        );
        self.modes.write_mismatch_counts(tile.isa, categorical_columns, 0, &mut tile.workspace);
        for (scores, counts) in tile.scores.iter_mut().zip(tile.workspace.iter()) {
            (0..TILE_ROWS).for_each(|lane| scores[lane] += self.gamma * counts[lane]);
        }
    }

    /// Whether all columns are categorical, so that the float64 distances order exactly.
    fn has_exact_order(&self) -> bool {
        self.numeric_count == 0
    }

    /// Returns the exact squared distance over the numeric columns, plus `gamma` per mismatched
    /// category.
    fn compute_exact_distance(
        &self,
        row: impl Iterator<Item = f64>,
        center: &[f64],
    ) -> Option<ExactSum> {
        let mut distance = ExactSum::default();
        let mut pairs = row.zip(center);
        for (x, &c) in pairs.by_ref().take(self.numeric_count) {
            let (difference, error) = two_sum(x, -c);
            distance.add_product(difference, difference);
            distance.add_product(2.0 * difference, error);
            distance.add_product(error, error);
        }
        distance.add_product(self.gamma, pairs.filter(|&(x, &c)| x != c).count() as f64);
        Some(distance)
    }

    /// Returns the exactly rounded weighted mean of a numeric column, or the weighted mode of a
    /// categorical one. The lowest code wins a tie.
    fn compute_center_coordinate(
        &self,
        job: &VariantJob,
        column: ClusterColumn,
    ) -> Result<[f64; 2]> {
        let ClusterColumn { values, weights, .. } = column;
        let get_weight = |index: usize| weights.map_or(1.0, |weights| weights[index]);
        if column.index < self.numeric_count {
            let mut sum = ExactSum::default();
            values.iter().enumerate().for_each(|(index, &x)| sum.add_product(get_weight(index), x));
            let total_weight = weights.map_or((values.len() as f64).into(), |weights| {
                sum_terms_exactly(weights.iter().copied())
            });
            return Ok([
                sum.into_dyadic().divide_rounded(&total_weight, job.data.rows.precision()),
                0.0,
            ]);
        }
        let iter_codes = || values.iter().map(|&code| code as u32 as usize);
        let category_count = iter_codes().fold(0, usize::max) + 1;
        require!(
            category_count <= job.data.rows.n,
            "column {} has category code {}, expected less than the row count {}",
            column.index,
            category_count - 1,
            job.data.rows.n
        );
        let mode = if weights.is_none() {
            let mut counts = allocate_zeroed::<u32>(category_count)?;
            iter_codes().for_each(|code| counts[code] += 1);
            find_argmax(counts.into_iter())
        } else {
            let mut sums = collect_vec(std::iter::repeat_n(ExactSum::default(), category_count))?;
            iter_codes().enumerate().for_each(|(index, code)| sums[code].add(get_weight(index)));
            find_argmax(sums.into_iter().map(ExactSum::into_dyadic))
        };
        Ok([mode as f64, 0.0])
    }
}

/// Returns the index of the first maximum of `items`, or 0 if there are none.
fn find_argmax<T: Ord>(items: impl Iterator<Item = T>) -> usize {
    items.enumerate().min_by(|(_, a), (_, b)| b.cmp(a)).map_or(0, |(index, _)| index)
}
