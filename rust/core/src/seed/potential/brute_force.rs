//! The seed pruner for rows without an index. It screens sparse rows with the float32 filter, and
//! evaluates every pair of a dense row and a trial.

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};

use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::element::Element;
use crate::error::Result;
use crate::kernel::distance::{DistanceError, F64_UNDERFLOW_ERROR, compute_distance};
use crate::kernel::sparse::centers_by_column::{CentersByColumn, LowerBounds};
use crate::kernel::sparse::packed_rows::PackedRows;
use crate::runtime::engine::Engine;
use crate::runtime::memory_budget::require_memory;
use crate::runtime::ranges::split_range;
use crate::runtime::simd::with_simd;
use crate::seed::potential::pruner::{MAX_TRIALS, NearestSeeds, SeedPruner, TrialDistance};

pub struct BruteForcePruner<'a> {
    engine: &'a Engine,
    data: Data<'a>,
    /// The trials, laid out for the filter. `None` for dense rows.
    centers_by_column: Option<CentersByColumn>,
}

pub struct BruteForceRegion {
    rows: Range<usize>,
    /// By point: a bit for each trial that may be nearer than its seed.
    trial_masks: Vec<u16>,
    /// The region's sparse rows, packed by the first screening.
    packed_rows: Option<PackedRows>,
}

impl<'a> BruteForcePruner<'a> {
    /// Creates the k-means++ pruner for rows without an assignment index. For sparse rows, it
    /// allocates the float32 copy of the trials that the filter reads.
    pub fn new(engine: &'a Engine, data: Data<'a>) -> Result<Self> {
        let centers_by_column = data
            .rows
            .as_sparse()
            .map(|sparse| CentersByColumn::new(MAX_TRIALS, data.rows.d, sparse));
        Ok(Self { engine, data, centers_by_column: centers_by_column.transpose()? })
    }
}

impl SeedPruner for BruteForcePruner<'_> {
    type Region = BruteForceRegion;

    /// Splits the rows into consecutive ranges, one per parallel task. A trial is a candidate for
    /// the next seed, and at first none is pruned for any row.
    fn create_regions(&self) -> Result<Vec<BruteForceRegion>> {
        let rows = &self.data.rows;
        require_memory(rows.n * size_of::<u16>())?;
        let create_region = |rows: Range<usize>| BruteForceRegion {
            trial_masks: vec![u16::MAX; rows.len()],
            rows,
            packed_rows: None,
        };
        let region_size = self.engine.compute_task_size(rows.n, 4 * rows.entries_per_row());
        Ok(split_range(0..rows.n, region_size).map(create_region).collect())
    }

    /// The row count of `region`, twice: as its point count and as its array length, which has no
    /// padding.
    fn point_count_and_padded_len(&self, region: &BruteForceRegion) -> (usize, usize) {
        (region.rows.len(), region.rows.len())
    }

    /// Returns `row` itself as its index in the distance and label arrays: no rows are merged or
    /// reordered.
    fn point_index(&self, row: usize) -> usize {
        row
    }

    /// The row index and the weight of the row at offset `point` in `region`.
    fn row_and_weight(&self, region: &BruteForceRegion, point: usize) -> (usize, f64) {
        (region.rows.start + point, self.data.weight(region.rows.start + point))
    }

    /// The approximate CPU cycles to compare every row with one batch of trials.
    fn estimate_screening_cost(&self, _: usize) -> usize {
        self.data.rows.n * (50 + 8 * self.data.rows.entries_per_row())
    }

    /// Copies the possible seeds `trials` into the float32 filter for sparse rows. Dense rows need
    /// nothing.
    fn set_trials(&mut self, _: &Centers, _: usize, trials: &Centers) -> Result<()> {
        let trial_indices: Vec<usize> = (0..trials.k).collect();
        self.centers_by_column.as_mut().map_or(Ok(()), |centers_by_column| {
            centers_by_column.update_centers(self.engine, trials, &trial_indices)
        })
    }

    /// For sparse rows, adds to `gains` an upper bound on each trial's decrease in potential in
    /// `region`, and records which trials may be nearer to each row than its seed. For dense rows,
    /// sets `gains` to NaN (unknown).
    fn screen_region(
        &self,
        region: &mut BruteForceRegion,
        nearest_seeds: NearestSeeds,
        trials: &Centers,
        gains: &mut [f64],
    ) -> Result<()> {
        let (Some(centers_by_column), Some(sparse)) =
            (&self.centers_by_column, self.data.rows.as_sparse())
        else {
            gains.fill(f64::NAN);
            return Ok(());
        };
        let mut lower_bounds = LowerBounds::new();
        let distance_error = DistanceError::new(trials.d);
        let inverse_scale_squared = centers_by_column.scale.powi(-2);
        self.engine.counters.filtered_pairs.add(region.rows.len() * trials.k);
        let BruteForceRegion { rows, trial_masks, packed_rows } = region;
        let isa = self.engine.isa;
        let packed_rows = packed_rows.get_or_insert_with(|| {
            PackedRows::new(isa, sparse, rows.clone(), centers_by_column.scale)
        });
        let sums = with_simd!(isa, |simd| {
            let zero = f64x8::splat(simd, 0.0);
            let max_distance = f64x8::splat(simd, f64::MAX / 2.0);
            let mut sums = [zero; MAX_TRIALS / 8];
            for (packed_index, &point) in packed_rows.row_indices.iter().enumerate() {
                let point = point as usize;
                let mut excluded_mask = 0;
                centers_by_column.compute_bounds(
                    simd,
                    packed_rows,
                    packed_index,
                    &mut lower_bounds,
                );
                let squared_norm_lower =
                    distance_error.lower_bound(packed_rows.squared_norms[packed_index]);
                let current_upper =
                    f64x8::splat(simd, distance_error.upper_bound(nearest_seeds.distances[point]));
                let weight = self.data.weight(rows.start + point);
                for (half, lower_bounds) in lower_bounds[0].as_chunks().0.iter().enumerate() {
                    if 8 * half < trials.k {
                        let trial_lower = (f32::widen_line(simd, lower_bounds)
                            + squared_norm_lower)
                            * inverse_scale_squared;
                        let decrease = current_upper
                            - trial_lower.simd_gt(max_distance).select(max_distance, trial_lower);
                        excluded_mask |= decrease.simd_lt(0.0).to_bitmask() << (8 * half);
                        sums[half] += decrease
                            .simd_lt(0.0)
                            .select(zero, decrease * weight + F64_UNDERFLOW_ERROR);
                    }
                }
                trial_masks[point] = !excluded_mask as u16;
            }
            [*sums[0], *sums[1]]
        });
        for (gain, sum) in gains.iter_mut().zip(sums.as_flattened()) {
            *gain = (*gain + sum) * (1.0 + 1e-9);
        }
        Ok(())
    }

    /// Returns each row of `region` that the filter did not exclude for `trial`, with its squared
    /// distance to that trial.
    fn find_affected_points(
        &self,
        region: &BruteForceRegion,
        _: NearestSeeds,
        trials: &Centers,
        trial: usize,
    ) -> Vec<TrialDistance> {
        let rows = &self.data.rows;
        let center = trials.center(trial);
        let compute_trial_distance =
            |row| with_simd!(self.engine.isa, |simd| compute_distance(simd, rows, row, center));
        let open_points = (0..)
            .zip(region.rows.clone())
            .filter(|&(point, _)| region.trial_masks[point as usize] >> trial & 1 == 1);
        let affected: Vec<_> = open_points
            .map(|(point, row)| TrialDistance { point, distance: compute_trial_distance(row) })
            .collect();
        self.engine.counters.float64_distances.add(affected.len());
        affected
    }

    /// Does nothing: this pruner keeps no bounds that depend on the seed distances.
    fn update_region(&self, _: &mut BruteForceRegion, _: &[f64], _: Option<&[TrialDistance]>) {}
}
