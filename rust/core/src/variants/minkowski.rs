//! Minkowski weighted k-means: de Amorim and Mirkin (2012), doi:10.1016/j.patcog.2011.08.012.

use fearless_simd::{f64x8, prelude::*};

use crate::error::{Result, require};
use crate::kernel::row_tile::{CenterColumns, RowTile, fold_columns};
use crate::numeric::elementary::PowerFunction;
use crate::runtime::simd::{load_line, load_padded, mask_first_lanes, with_simd};
use crate::variants::hard_assignment::{ClusterColumn, DistanceRule, HardAssignment};
use crate::variants::objective::{Objective, VariantJob};

/// The tolerance for a center's value, as a fraction of the range of the cluster's values in that
/// column.
const RELATIVE_TOLERANCE: f64 = 1e-13;

/// Builds the objective of Minkowski weighted k-means for the exponent `p`. A cluster's parameters
/// are its center followed by d feature weights. `dispersion_offset` is added to each column's
/// dispersion, Σ w|x − center|^p.
pub fn build_minkowski_objective(p: f64, dispersion_offset: f64) -> impl Objective {
    HardAssignment::new(MinkowskiRule { p, dispersion_offset, clusters: CenterColumns::default() })
}

struct MinkowskiRule {
    p: f64,
    dispersion_offset: f64,
    /// By cluster and column: the center, and the feature weight raised to `p`.
    clusters: CenterColumns<2>,
}

impl DistanceRule for MinkowskiRule {
    const PARAMETERS_PER_COLUMN: usize = 2;

    /// Stores each cluster's center, and its feature weights raised to `p`, from `state`,
    /// transposed for the distance kernel. Fails unless `p` exceeds 1.
    fn set_state(&mut self, job: &VariantJob, state: &[f64]) -> Result<()> {
        require!(self.p > 1.0, "p must be greater than 1, but is {}", self.p);
        let d = job.data.rows.d;
        self.clusters = CenterColumns::new(job.k, d, |cluster, column| {
            let cluster_state = &state[2 * d * cluster..];
            [cluster_state[column], cluster_state[d + column].powf(self.p)]
        })?;
        Ok(())
    }

    /// Writes Σ (feature weight × |x − center|)^p over the columns, for each tile row and cluster,
    /// into `tile.scores`.
    fn write_distances(&self, tile: &mut RowTile) {
        let RowTile { isa, columns, scores, .. } = tile;
        macro_rules! write_distances_by {
            (|$simd:ident, $difference:ident| $power:expr) => {
                fold_columns!(
                    *isa,
                    self.clusters,
                    columns,
                    0,
                    scores,
                    |$simd, sum, x, [center, weight]| {
                        let $difference = (x - center).abs();
                        ($power).mul_add(weight, sum)
                    }
                )
            };
        }
        let power = PowerFunction::new(self.p);
        match self.p {
            1.5 => write_distances_by!(|simd, difference| difference * difference.sqrt()),
            2.0 => write_distances_by!(|simd, difference| difference * difference),
            _ => write_distances_by!(|simd, difference| power.apply(simd, difference)),
        }
    }

    /// Returns the center coordinate that minimizes a cluster's dispersion Σ w|x − center|^p in
    /// `column`, and that dispersion plus `dispersion_offset`.
    fn compute_center_coordinate(
        &self,
        job: &VariantJob,
        column: ClusterColumn,
    ) -> Result<[f64; 2]> {
        let power = PowerFunction::new(self.p - 1.0);
        let evaluate_at = |center| {
            with_simd!(job.engine.isa, |simd| {
                compute_slope_and_dispersion(simd, &column, power, center)
            })
        };
        let (min, max) = column.values.iter().fold((f64::MAX, f64::MIN), |(min, max), &x| {
            (if x < min { x } else { min }, if x > max { x } else { max })
        });
        let compute_slope = |center| {
            job.engine.check_interrupt()?;
            let (slope, _) = evaluate_at(center);
            Ok(slope)
        };
        let center =
            job.data.rows.precision().round(find_root(compute_slope, min, max, column.center)?);
        let (_, dispersion) = evaluate_at(center);
        Ok([center, dispersion + self.dispersion_offset])
    }

    /// Converts one cluster's column dispersions (Σ w|x − center|^p), the second half of
    /// `cluster_state`, into feature weights that sum to 1.
    fn finish_cluster(&self, cluster_state: &mut [f64]) {
        let (_, weights) = cluster_state.split_at_mut(cluster_state.len() / 2);
        let min_dispersion = weights.iter().copied().fold(f64::INFINITY, f64::min);
        for weight in weights.iter_mut() {
            *weight = if *weight == min_dispersion {
                1.0
            } else {
                (min_dispersion / *weight).powf(1.0 / (self.p - 1.0))
            };
        }
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
    }

    /// Returns `dispersion_offset` times the sum of all clusters' feature weights, each raised to
    /// `p`.
    fn compute_penalty(&self, state: &[f64], d: usize) -> f64 {
        let weights = state.chunks(d).skip(1).step_by(2).flatten();
        self.dispersion_offset * weights.map(|weight| weight.powf(self.p)).sum::<f64>()
    }
}

/// Returns the slope and the value of the dispersion Σ w|`center` − x|^p, where the slope is the
/// derivative with respect to `center`, divided by p. `power` must raise to p − 1.
#[inline(always)]
fn compute_slope_and_dispersion<S: Simd>(
    simd: S,
    column: &ClusterColumn,
    power: PowerFunction,
    center: f64,
) -> (f64, f64) {
    let n = column.values.len();
    let zero = f64x8::splat(simd, 0.0);
    let mut slope = zero;
    let mut dispersion = zero;
    for offset in (0..n).step_by(8) {
        let mut difference = -load_line(simd, &load_padded(&column.values[offset..])) + center;
        if n - offset < 8 {
            difference = mask_first_lanes(simd, n - offset).select(difference, zero);
        }
        let mut slope_term = power.apply(simd, difference.abs()).copysign(difference);
        if let Some(weights) = column.weights {
            slope_term *= load_line(simd, &load_padded(&weights[offset..]));
        }
        (slope, dispersion) = (slope + slope_term, slope_term.mul_add(difference, dispersion));
    }
    (slope.reduce_sum(), dispersion.reduce_sum())
}

/// Returns the root of the increasing `function` between `lower` and `upper`. Secant steps from
/// `guess` shrink the bracket, with bisection whenever a step leaves the bracket or is not below
/// half of the step before last.
fn find_root(
    function: impl Fn(f64) -> Result<f64>,
    mut lower: f64,
    mut upper: f64,
    guess: f64,
) -> Result<f64> {
    let float_spacing = lower.abs().max(upper.abs()) * f64::EPSILON;
    let tolerance =
        ((upper - lower) * RELATIVE_TOLERANCE).max(float_spacing).max(f64::MIN_POSITIVE);
    let mut x = guess;
    let mut previous = None;
    let mut recent_steps = [f64::INFINITY; 2];
    while upper - lower > 2.0 * tolerance {
        // Keeping `tolerance` away from both ends lets a converged iterate close the bracket from
        // the other side of the root.
        x = x.max(lower + tolerance).min(upper - tolerance);
        let value = function(x)?;
        if value == 0.0 {
            return Ok(x);
        }
        *(if value < 0.0 { &mut lower } else { &mut upper }) = x;
        let mut next_x = match previous.replace((x, value)) {
            Some((previous_x, previous_value)) => {
                x - (x - previous_x) * (value / (value - previous_value))
            }
            None => x - (upper - lower).copysign(value) / 64.0,
        };
        let step = (next_x - x).abs().max(tolerance);
        if !((lower..=upper).contains(&next_x) && step < recent_steps[0] / 2.0) {
            next_x = lower.midpoint(upper);
        }
        (recent_steps, x) = ([recent_steps[1], (next_x - x).abs().max(tolerance)], next_x);
    }
    Ok(lower.midpoint(upper))
}
