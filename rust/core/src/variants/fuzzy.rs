//! Fuzzy c-means and k-harmonic means, which differ only in three exponents.
//!
//! Bezdek, Ehrlich and Full (1984), doi:10.1016/0098-3004(84)90020-7.
//! Zhang, "Generalized k-harmonic means" (SDM 2001).

use fearless_simd::{f64x8, prelude::*};

use crate::error::Result;
use crate::kernel::row_tile::{
    CenterColumns, RowTile, TILE_ROWS, add_column_dots, iter_tile_offsets, load_lanes, store_lanes,
    sum_values,
};
use crate::numeric::elementary::PowerFunction;
use crate::runtime::heap::allocate_copy;
use crate::runtime::simd::with_simd;
use crate::variants::objective::{Objective, VariantJob, reduce_tiles};

/// The objective of fuzzy c-means or k-harmonic means.
///
/// Let D be a row's minimum squared distance to a center. For each center, let r = D / (squared
/// distance) and t = r^`ratio_power`. Let T = Σt and f = D^`distance_power` / T^`normalizer_power`.
/// The row's update weight, its coefficient in the center's weighted mean, is t·r·f, and its cost
/// is `cost_scale`·D·T·f. Because r ≤ 1, nothing overflows near a center.
pub struct FuzzyObjective {
    ratio_power: PowerFunction,
    distance_power: PowerFunction,
    normalizer_power: PowerFunction,
    cost_scale: f64,
    /// The fraction of the distance to the weighted mean that a center moves in one iteration.
    step_size: f64,
    is_harmonic: bool,
    centers: CenterColumns<1>,
}

impl FuzzyObjective {
    /// Fuzzy c-means with the fuzzifier `m`.
    pub fn c_means(m: f64) -> Self {
        Self::new([1.0 / (m - 1.0), 0.0, m], 1.0, 1.0, false)
    }

    /// K-harmonic means of `k` centers, with distances raised to the power `p`.
    pub fn harmonic(p: f64, k: usize) -> Self {
        Self::new([p / 2.0, p / 2.0 - 1.0, 2.0], k as f64, 2.0 / p, true)
    }

    /// Creates the objective with no centers yet. `exponents` is `[ratio_power, distance_power,
    /// normalizer_power]`, as the type's comment defines them.
    fn new(exponents: [f64; 3], cost_scale: f64, step_size: f64, is_harmonic: bool) -> Self {
        let [ratio_power, distance_power, normalizer_power] = exponents.map(PowerFunction::new);
        Self {
            ratio_power,
            distance_power,
            normalizer_power,
            cost_scale,
            step_size,
            is_harmonic,
            centers: CenterColumns::default(),
        }
    }

    /// Replaces the squared distances in `tile.scores` with memberships, and sets `tile.costs`.
    /// With `IS_UPDATE`, it writes the update weights times the row weights instead of the
    /// memberships.
    #[inline(always)]
    fn compute_memberships<S: Simd, const IS_UPDATE: bool>(&self, simd: S, tile: &mut RowTile) {
        for offset in iter_tile_offsets() {
            let zero = f64x8::splat(simd, 0.0);
            let one = f64x8::splat(simd, 1.0);
            let mut min_distance = load_lanes(simd, &tile.scores[0], offset);
            for scores in tile.scores.iter() {
                min_distance = min_distance.min(load_lanes(simd, scores, offset));
            }
            let mut term_sum = zero;
            let mut update_weight_sum = zero;
            for scores in tile.scores.iter_mut() {
                let distance = load_lanes(simd, scores, offset);
                let ratio = distance.simd_eq(min_distance).select(one, min_distance / distance);
                let term = self.ratio_power.apply(simd, ratio);
                (term_sum, update_weight_sum) =
                    (term_sum + term, term.mul_add(ratio, update_weight_sum));
                store_lanes(
                    if IS_UPDATE || self.is_harmonic { term * ratio } else { term },
                    scores,
                    offset,
                );
            }
            let factor = self.distance_power.apply(simd, min_distance)
                * self.normalizer_power.apply(simd, one / term_sum);
            store_lanes(
                min_distance * term_sum * factor * self.cost_scale,
                &mut tile.costs,
                offset,
            );
            let factor = match (IS_UPDATE, self.is_harmonic) {
                (true, _) => factor * load_lanes(simd, &tile.weights, offset),
                (false, true) => one / update_weight_sum,
                (false, false) => one / term_sum,
            };
            for scores in tile.scores.iter_mut() {
                store_lanes(load_lanes(simd, scores, offset) * factor, scores, offset);
            }
        }
    }
}

impl Objective for FuzzyObjective {
    /// Stores the k × d centers in `state`, transposed for the distance kernel.
    fn set_state(&mut self, job: &VariantJob, state: &[f64]) -> Result<()> {
        let d = job.data.rows.d;
        self.centers =
            CenterColumns::new(job.k, d, |cluster, column| [state[cluster * d + column]])?;
        Ok(())
    }

    /// Writes the nearest center, the cost and the membership in each cluster for each row of
    /// `tile`.
    fn evaluate_tile(&self, _: &VariantJob, tile: &mut RowTile) {
        self.centers.write_squared_distances(tile.isa, &tile.columns, 0, &mut tile.scores);
        tile.assign_labels();
        with_simd!(tile.isa, |simd| self.compute_memberships::<_, false>(simd, tile));
    }

    /// Runs one iteration: moves each center in `state` toward its membership-weighted mean.
    /// Returns the new centers, and the cost of the old ones.
    fn compute_next_state(
        &mut self,
        job: &VariantJob,
        state: &[f64],
    ) -> Result<(Vec<f64>, Option<f64>)> {
        let isa = job.engine.isa;
        let d = job.data.rows.d;
        // By cluster: the d weighted column sums, and then the total update weight.
        let (sums, cost) = reduce_tiles(job, 0, job.k * (d + 1), |tile, sums| {
            self.centers.write_squared_distances(isa, &tile.columns, 0, &mut tile.scores);
            with_simd!(isa, |simd| {
                self.compute_memberships::<_, true>(simd, tile);
                for (cluster, update_weights) in tile.scores.iter().enumerate() {
                    sums[cluster * (d + 1) + d] += sum_values(simd, update_weights);
                }
            });
            add_column_dots(isa, (&tile.scores, &tile.columns), TILE_ROWS, false, sums, d + 1);
        })?;
        let mut next_state = allocate_copy(state)?;
        for (center, sums) in next_state.chunks_mut(d).zip(sums.chunks(d + 1)) {
            for (value, sum) in center.iter_mut().zip(sums).filter(|_| sums[d] > 0.0) {
                *value = (1.0 - self.step_size) * *value + self.step_size * (sum / sums[d]);
            }
        }
        Ok((next_state, Some(cost)))
    }
}
