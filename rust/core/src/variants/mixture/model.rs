//! Gaussian mixtures by expectation-maximization (EM): the parameters, densities and E step.
//!
//! Dempster, Laird and Rubin (1977), doi:10.1111/j.2517-6161.1977.tb01600.x.

use std::f64::consts::TAU;

use fearless_simd::{f64x8, prelude::*};

use crate::error::{Error, Result, require};
use crate::kernel::row_tile::{
    CenterColumns, RowTile, TileColumn, fold_columns, iter_tile_offsets, load_lanes, store_lanes,
};
use crate::numeric::elementary::{exp, ln};
use crate::runtime::heap::{allocate_zeroed, collect_vec};
use crate::runtime::simd::{Isa, with_simd};
use crate::variants::objective::{Objective, VariantJob, require_state_shape, sum_weighted_costs};

/// A weighted density counts as zero if the logarithm of its ratio to the row's largest is at or
/// below this.
const MIN_LOG_DENSITY_RATIO: f64 = -70.0;
/// The maximum ratio of an operand to the result of a subtraction. Beyond it, a variance or
/// distance is computed by a slower method that avoids the cancellation.
pub(super) const MAX_CANCELLATION: f64 = 1e4;

#[derive(Clone, Copy, PartialEq)]
pub enum Covariance {
    Spherical,
    Diagonal,
    Tied,
    Full,
}

/// The Gaussian mixture objective. A component's row of the state is its weight, its mean, and d
/// variances or a d × d covariance matrix.
pub struct Mixture {
    pub(super) covariance: Covariance,
    /// The value added to each variance (`reg_covar`).
    pub(super) regularization: f64,
    means: Vec<f64>,
    /// By component: the negative logarithm of its weighted density at its mean.
    log_normalizers: Vec<f64>,
    /// By component and column: the mean and the inverse variance, for spherical and diagonal
    /// covariances.
    means_and_precisions: CenterColumns<2>,
    /// The inverse of each covariance's Cholesky factor. Tied covariances share a single one.
    whitening_matrices: Vec<CenterColumns<1>>,
    /// For tied covariances: the means whitened about `origin`, so that each row is whitened only
    /// once.
    whitened_means: Option<CenterColumns<1>>,
    /// The mean of the whole mixture.
    origin: Vec<f64>,
}

impl Mixture {
    /// Creates a Gaussian mixture with no components yet. `regularization` is added to each
    /// variance.
    pub fn new(covariance: Covariance, regularization: f64) -> Self {
        Self {
            covariance,
            regularization,
            means: Vec::new(),
            log_normalizers: Vec::new(),
            means_and_precisions: CenterColumns::default(),
            whitening_matrices: Vec::new(),
            whitened_means: None,
            origin: Vec::new(),
        }
    }

    /// Returns the components' weights, means and covariances estimated from the hard assignment
    /// `labels`. A component without rows gets weight 0 and keeps its mean from `state`, and its
    /// covariance unless that is tied.
    pub fn estimate_from_labels(
        &self,
        job: &VariantJob,
        state: &[f64],
        labels: &[u32],
    ) -> Result<Vec<f64>> {
        require_state_shape(job, self, state)?;
        let n = job.data.rows.n;
        require!(labels.len() == n, "labels has length {}, expected {n}", labels.len());
        let (next_state, _) = self.run_m_step(job, state, |tile| {
            for (component, responsibilities) in (0..).zip(tile.scores.iter_mut()) {
                for (responsibility, &label) in
                    responsibilities.iter_mut().zip(&labels[tile.rows.clone()])
                {
                    *responsibility = f64::from(label == component);
                }
            }
        })?;
        Ok(next_state)
    }

    /// Whether the covariances are d × d matrices (tied or full), rather than d variances.
    pub(super) fn has_covariance_matrices(&self) -> bool {
        matches!(self.covariance, Covariance::Tied | Covariance::Full)
    }

    /// Writes each row's squared Mahalanobis distance to each component into `tile.scores`.
    fn compute_mahalanobis_distances(&self, tile: &mut RowTile) {
        let RowTile { isa, columns, scores, workspace, .. } = tile;
        let d = self.origin.len();
        if !self.has_covariance_matrices() {
            return fold_columns!(
                *isa,
                self.means_and_precisions,
                columns,
                0,
                scores,
                |simd, sum, x, [mean, precision]| {
                    ((x - mean) * precision).mul_add(x - mean, sum)
                }
            );
        }
        let (differences, whitened) = workspace.split_at_mut(d);
        if let Some(means) = &self.whitened_means {
            subtract_point(*isa, columns, &self.origin, differences);
            self.whitening_matrices[0].write_dot_products(*isa, differences, whitened);
            return means.write_squared_distances(*isa, whitened, 0, scores);
        }
        let components = self.means.chunks(d).zip(self.whitening_matrices.iter().cycle());
        for ((mean, whitening_matrix), scores) in components.zip(scores.iter_mut()) {
            subtract_point(*isa, columns, mean, differences);
            whitening_matrix.write_dot_products(*isa, differences, whitened);
            with_simd!(*isa, |simd| for offset in iter_tile_offsets() {
                let mut sum = f64x8::splat(simd, 0.0);
                for values in whitened.iter() {
                    sum = load_lanes(simd, values, offset)
                        .mul_add(load_lanes(simd, values, offset), sum);
                }
                store_lanes(sum, scores, offset);
            });
        }
    }

    /// Writes the negative logarithm of each component's weighted density at each row into
    /// `tile.scores`.
    fn compute_negative_log_densities(&self, tile: &mut RowTile) {
        self.compute_mahalanobis_distances(tile);
        with_simd!(tile.isa, |simd| {
            for (scores, &log_normalizer) in tile.scores.iter_mut().zip(&self.log_normalizers) {
                for offset in iter_tile_offsets() {
                    let distance = load_lanes(simd, scores, offset).min(1e200);
                    store_lanes(distance.mul_add(0.5, log_normalizer), scores, offset);
                }
            }
        });
    }
}

impl Objective for Mixture {
    /// The number of parameters per component: a weight, `d` means, and `d` or d × d covariance
    /// entries.
    fn state_width(&self, d: usize) -> usize {
        1 + d + if self.has_covariance_matrices() { d * d } else { d }
    }

    /// The number of scratch columns per tile: 2d, for centered and whitened rows, with covariance
    /// matrices, and otherwise 0.
    fn workspace_columns(&self, job: &VariantJob) -> usize {
        if self.has_covariance_matrices() { 2 * job.data.rows.d } else { 0 }
    }

    /// Precomputes what the densities need from the weights, means and covariances in `state`:
    /// inverse variances or inverse Cholesky factors, and log normalizers. Fails for a negative
    /// weight or a covariance that is not positive definite.
    fn set_state(&mut self, job: &VariantJob, state: &[f64]) -> Result<()> {
        let k = job.k;
        let d = job.data.rows.d;
        let state_width = self.state_width(job.data.rows.d);
        let iter_weights = || state.iter().step_by(state_width);
        for (component, &weight) in iter_weights().enumerate() {
            require!(
                weight >= 0.0,
                "the weight of component {component} must not be negative, but is {weight}"
            );
        }
        require!(
            iter_weights().any(|&weight| weight > 0.0),
            "the weights of the {k} components must not be all zero"
        );
        self.means =
            collect_vec((0..k * d).map(|index| state[index / d * state_width + 1 + index % d]))?;
        self.origin = compute_mixture_mean(state, state_width, d);
        let get_covariance =
            |component: usize| &state[component * state_width..][1 + d..state_width];
        let mut log_determinants = Vec::new();
        if self.has_covariance_matrices() {
            let matrix_count = if self.covariance == Covariance::Tied { 1 } else { k };
            let inverses = job.engine.map_tasks(0..matrix_count, |j| {
                invert_cholesky_factor(job, get_covariance(j), j)
            })?;
            self.whitening_matrices.clear();
            for inverse in &inverses {
                log_determinants.push((0..d).map(|i| -2.0 * inverse[i * d + i].ln()).sum());
                let mut whitening_matrix = CenterColumns::new(d, d, |i, j| [inverse[i * d + j]])?;
                whitening_matrix.is_triangular = true;
                self.whitening_matrices.push(whitening_matrix);
            }
            let whiten_mean = |j: usize, i: usize| -> f64 {
                (0..=i)
                    .map(|c| inverses[0][i * d + c] * (self.means[j * d + c] - self.origin[c]))
                    .sum()
            };
            // If a whitened mean is far from `origin`, subtracting it from a whitened row would
            // lose too much precision.
            let is_near_origin = || {
                (0..k * d).all(|index| whiten_mean(index / d, index % d).abs() < MAX_CANCELLATION)
            };
            let has_shared_whitening = matrix_count < k && is_near_origin();
            self.whitened_means = has_shared_whitening
                .then(|| CenterColumns::new(k, d, |j, i| [whiten_mean(j, i)]))
                .transpose()?;
        } else {
            for component in 0..k {
                if get_covariance(component).iter().any(|&variance| variance < f64::MIN_POSITIVE) {
                    return Err(build_collapse_error(component));
                }
                log_determinants.push(
                    get_covariance(component).iter().map(|variance| variance.ln()).sum::<f64>(),
                );
            }
            self.means_and_precisions = CenterColumns::new(k, d, |j, i| {
                [self.means[j * d + i], get_covariance(j)[i].recip()]
            })?;
        }
        let compute_log_normalizer = |(weight, log_determinant): (&f64, &f64)| {
            (d as f64 * TAU.ln() + log_determinant) / 2.0 - weight.ln()
        };
        self.log_normalizers = iter_weights()
            .zip(log_determinants.iter().cycle())
            .map(compute_log_normalizer)
            .collect();
        Ok(())
    }

    /// Writes each tile row's most probable component, responsibilities and negative
    /// log-likelihood.
    fn evaluate_tile(&self, _: &VariantJob, tile: &mut RowTile) {
        self.compute_negative_log_densities(tile);
        tile.assign_labels();
        compute_responsibilities(tile);
    }

    /// Runs one EM iteration. Returns the new mixture parameters, and the mean negative
    /// log-likelihood under the old ones.
    fn compute_next_state(
        &mut self,
        job: &VariantJob,
        state: &[f64],
    ) -> Result<(Vec<f64>, Option<f64>)> {
        let (next_state, cost) = self.run_m_step(job, state, |tile| {
            self.compute_negative_log_densities(tile);
            compute_responsibilities(tile);
        })?;
        Ok((next_state, Some(cost / sum_weights(job))))
    }

    /// Returns the negative of the weighted mean log-likelihood.
    fn compute_cost(&self, job: &VariantJob, _: &[u32], costs: &[f64]) -> Result<f64> {
        Ok(sum_weighted_costs(job, costs) / sum_weights(job))
    }

    /// Whether the mean log-likelihood changed by less than `tol` in absolute terms.
    fn has_converged(&self, previous_cost: f64, cost: f64, tol: f64) -> bool {
        (previous_cost - cost).abs() < tol
    }
}

/// The total weight of the job's rows, which is their count if they are unweighted.
fn sum_weights(job: &VariantJob) -> f64 {
    job.data.weights.map_or(job.data.rows.n as f64, |weights| weights.iter().sum())
}

/// Returns the sum of the component means in `state`, each times its component's weight.
pub(super) fn compute_mixture_mean(state: &[f64], state_width: usize, d: usize) -> Vec<f64> {
    (1..=d)
        .map(|column| {
            state.chunks(state_width).map(|parameters| parameters[0] * parameters[column]).sum()
        })
        .collect()
}

/// Returns the error for a `component` whose covariance is not positive definite. It contains
/// scikit-learn's message, which programs may match.
fn build_collapse_error(component: usize) -> Error {
    Error::InvalidInput(format!(
        "Component {component} has an ill-defined empirical covariance. Fitting the mixture model \
         failed because some components have ill-defined empirical covariance (for instance \
         caused by singleton or collapsed samples). Try to decrease the number of components, \
         increase reg_covar, or scale the input data."
    ))
}

/// Returns the inverse of the lower Cholesky factor of the d × d `covariance`, in row-major order.
/// `component` is only for the error message if the matrix is not positive definite.
fn invert_cholesky_factor(
    job: &VariantJob,
    covariance: &[f64],
    component: usize,
) -> Result<Vec<f64>> {
    let d = job.data.rows.d;
    let mut factor = allocate_zeroed::<f64>(d * d)?;
    let mut inverse = allocate_zeroed::<f64>(d * d)?;
    // Row i of `factor` becomes column i of the Cholesky factor, so every update is along rows.
    with_simd!(job.engine.isa, |_simd| {
        for i in 0..d {
            job.engine.check_interrupt()?;
            let (factor_above, factor_rest) = factor.split_at_mut(i * d);
            let (inverse_above, inverse_rest) = inverse.split_at_mut(i * d);
            let factor_row = &mut factor_rest[i..d];
            let inverse_row = &mut inverse_rest[..=i];
            factor_row.copy_from_slice(&covariance[i * d..][i..d]);
            inverse_row[i] = 1.0;
            let rows_above = factor_above.chunks(d).zip(inverse_above.chunks(d));
            for (j, (factor_j, inverse_j)) in rows_above.enumerate() {
                for (entry, value) in factor_row.iter_mut().zip(&factor_j[i..]) {
                    *entry -= factor_j[i] * value;
                }
                for (entry, value) in inverse_row.iter_mut().zip(&inverse_j[..=j]) {
                    *entry -= factor_j[i] * value;
                }
            }
            if !(factor_row[0] > (f64::EPSILON * covariance[i * d + i]).max(f64::MIN_POSITIVE)) {
                return Err(build_collapse_error(component));
            }
            let scale = factor_row[0].sqrt().recip();
            factor_row.iter_mut().chain(inverse_row).for_each(|entry| *entry *= scale);
        }
        Ok(())
    })?;
    Ok(inverse)
}

/// Writes each row of the tile `columns` minus `point` into `out`.
pub(crate) fn subtract_point(
    isa: Isa,
    columns: &[TileColumn],
    point: &[f64],
    out: &mut [TileColumn],
) {
    with_simd!(isa, |simd| for ((column, &value), out) in columns.iter().zip(point).zip(out) {
        for offset in iter_tile_offsets() {
            store_lanes(load_lanes(simd, column, offset) - value, out, offset);
        }
    });
}

/// Converts the negative log densities in `tile.scores` into responsibilities, and sets
/// `tile.costs` to each row's negative log-likelihood.
fn compute_responsibilities(tile: &mut RowTile) {
    with_simd!(tile.isa, |simd| for offset in iter_tile_offsets() {
        let zero = f64x8::splat(simd, 0.0);
        let mut min_score = load_lanes(simd, &tile.scores[0], offset);
        for scores in tile.scores.iter() {
            min_score = min_score.min(load_lanes(simd, scores, offset));
        }
        let mut density_sum = zero;
        for scores in tile.scores.iter_mut() {
            let log_ratio = min_score - load_lanes(simd, scores, offset);
            let is_significant = log_ratio.simd_gt(MIN_LOG_DENSITY_RATIO);
            let density = if is_significant.any_true() {
                exp(simd, is_significant.select(log_ratio, zero - 1e3))
            } else {
                zero
            };
            density_sum += density;
            store_lanes(density, scores, offset);
        }
        store_lanes(min_score - ln(simd, density_sum), &mut tile.costs, offset);
        let factor = density_sum.recip();
        for scores in tile.scores.iter_mut() {
            store_lanes(load_lanes(simd, scores, offset) * factor, scores, offset);
        }
    });
}
