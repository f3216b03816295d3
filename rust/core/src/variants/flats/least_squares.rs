//! The flat that is nearest to a cluster's rows: their mean and their leading principal axes.

use crate::data::element::Element;
use crate::data::rows::with_dense_values;
use crate::error::{Error, Result};
use crate::kernel::row_tile::{TILE_ROWS, TileColumn, add_column_dots};
use crate::runtime::heap::{AlignedVec, allocate_zeroed, collect_vec};
use crate::runtime::prefetch::prefetch;
use crate::runtime::simd::{build_array, with_simd};
use crate::variants::objective::VariantJob;

/// The error of an eigenvector is inversely proportional to its eigenvalue, so only those above this
/// fraction of the largest are used.
const MIN_RELATIVE_EIGENVALUE: f64 = 1e-4;
/// The standard deviation along an axis counts as rounding error up to the sum of these fractions of
/// the largest deviation and of the norm of the mean.
const DEVIATION_TOLERANCE: f64 = 1e-12;
const MEAN_TOLERANCE: f64 = 1e-15;

/// Eigenvalues in ascending order, and their unit eigenvectors as the rows of a matrix.
pub struct Eigenpairs {
    pub values: Vec<f64>,
    pub vectors: Vec<f64>,
}

/// A library's solver for symmetric matrices, which the bindings provide.
pub trait Eigensolver: Sync {
    /// Returns at least the `count` largest eigenpairs of the finite, row-major d × d `matrix`. Only
    /// its lower triangle is read.
    fn compute_eigenpairs(&self, matrix: &[f64], d: usize, count: usize) -> Result<Eigenpairs>;
}

/// Writes into `flat` the weighted mean of the rows `members`, followed by their leading principal
/// axes, or zeros beyond their rank. `members` must not be empty, and must have positive weights.
pub fn fit_flat(
    job: &VariantJob,
    solver: &dyn Eigensolver,
    members: &[u32],
    flat: &mut [f64],
) -> Result<()> {
    let d = job.data.rows.d;
    let total_weight = members.iter().map(|&row| job.data.weight(row as usize)).sum();
    let (mean, basis) = flat.split_at_mut(d);
    mean.copy_from_slice(&compute_mean(job, members, total_weight)?);
    basis.fill(0.0);
    let mean_error = MEAN_TOLERANCE * compute_dot(mean, mean).sqrt();
    let (mut rank, mut max_deviation) = (0, 0.0);
    // A covariance matrix resolves only its large variances. Each further pass therefore removes
    // the known axes from the rows, and finds the next ones in what remains.
    while rank * d < basis.len() {
        let covariance = compute_covariance(job, members, total_weight, mean, &basis[..rank * d])?;
        if !covariance.iter().step_by(d + 1).all(|variance| variance.is_finite()) {
            return Err(Error::InputChanged);
        }
        let missing_count = basis.len() / d - rank;
        let Eigenpairs { values, vectors } =
            solver.compute_eigenpairs(&covariance, d, missing_count)?;
        let min_variance = MIN_RELATIVE_EIGENVALUE * values[values.len() - 1].max(0.0);
        for (variance, vector) in values.iter().zip(vectors.chunks(d)).rev().take(missing_count) {
            let variance = variance.max(0.0);
            if variance < min_variance {
                break;
            }
            max_deviation = variance.sqrt().max(max_deviation);
            if variance.sqrt() <= DEVIATION_TOLERANCE * max_deviation + mean_error {
                return Ok(());
            }
            // The solver's error is the same in every entry. After one step of the power method, the
            // entries for columns of small variance have a small relative error too.
            let axis = &mut allocate_zeroed::<f64>(d)?;
            for (i, row) in covariance.chunks(d).enumerate() {
                axis[i] = compute_dot(&row[..=i], vector) / variance;
                add_multiple(&mut axis[..i], vector[i] / variance, row);
            }
            for known_axis in basis[..rank * d].chunks(d) {
                let coordinate = compute_dot(axis, known_axis);
                add_multiple(axis, -coordinate, known_axis);
            }
            add_multiple(&mut basis[rank * d..], compute_dot(axis, axis).sqrt().recip(), axis);
            rank += 1;
        }
    }
    Ok(())
}

/// Returns the dot product of `a` and `b`.
fn compute_dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(x, y)| x * y).sum()
}

/// Adds `factor` times `values` to `sums`.
#[inline(always)]
fn add_multiple(sums: &mut [f64], factor: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

/// Returns the weighted mean of the rows `members`. It averages their differences from the heaviest
/// one, so that rows far from the origin lose no precision and identical rows give an exact mean.
fn compute_mean(job: &VariantJob, members: &[u32], total_weight: f64) -> Result<Vec<f64>> {
    let rows = &job.data.rows;
    let get_weight = |row: u32| job.data.weight(row as usize);
    let heaviest_row = members.iter().max_by(|&&a, &&b| get_weight(a).total_cmp(&get_weight(b)));
    let heaviest_row = *heaviest_row.expect("the cluster has a row");
    with_dense_values!(rows, |values| {
        let get_row = |row: u32| &values[row as usize * rows.stride..][..rows.d];
        let mut mean = collect_vec(get_row(heaviest_row).iter().map(|value| value.to_f64()))?;
        let shift = sum_blocks(job, members, rows.d, |block, sums| {
            for (index, &row) in block.iter().enumerate() {
                prefetch(get_row(*block.get(index + 8).unwrap_or(&row)));
                let weight = get_weight(row);
                for ((sum, value), origin) in sums.iter_mut().zip(get_row(row)).zip(&mean) {
                    *sum += weight * (value.to_f64() - origin);
                }
            }
            job.engine.check_interrupt()
        })?;
        mean.iter_mut().zip(shift).for_each(|(value, shift)| *value += shift / total_weight);
        Ok(mean)
    })
}

/// Returns the weighted covariance matrix about `mean` of the rows `members`, without their
/// components along the orthonormal rows of `basis`. Only its lower triangle is valid.
fn compute_covariance(
    job: &VariantJob,
    members: &[u32],
    total_weight: f64,
    mean: &[f64],
    basis: &[f64],
) -> Result<Vec<f64>> {
    let (rows, d) = (&job.data.rows, mean.len());
    sum_blocks(job, members, d * d, |block, sums| {
        let mut columns = AlignedVec::<TileColumn>::zeroed(d)?;
        for tile_rows in block.chunks(TILE_ROWS) {
            job.engine.check_interrupt()?;
            with_dense_values!(rows, |values| for (group, group_rows) in
                tile_rows.chunks(8).enumerate()
            {
                // Lanes after the last row repeat that row, with weight zero.
                let get_index = |lane: usize| group_rows[lane.min(group_rows.len() - 1)] as usize;
                let lane_rows: [_; 8] =
                    build_array(|lane| &values[get_index(lane) * rows.stride..][..d]);
                let mut factors: [_; 8] =
                    build_array(|lane| (job.data.weight(get_index(lane)) / total_weight).sqrt());
                factors[group_rows.len()..].fill(0.0);
                for (column, (lanes, center)) in columns[..d].iter_mut().zip(mean).enumerate() {
                    let entries: [_; 8] = build_array(|lane| {
                        factors[lane] * (lane_rows[lane][column].to_f64() - center)
                    });
                    lanes[8 * group..][..8].copy_from_slice(&entries);
                }
            });
            with_simd!(job.engine.isa, |_simd| for axis in basis.chunks(d) {
                let mut coordinates = [0.0; TILE_ROWS];
                for (column, &entry) in columns.iter().zip(axis) {
                    add_multiple(&mut coordinates, entry, column);
                }
                for (column, &entry) in columns.iter_mut().zip(axis) {
                    add_multiple(column, -entry, &coordinates);
                }
            });
            let lane_count = tile_rows.len().next_multiple_of(8);
            add_column_dots(job.engine.isa, (&columns, &columns), lane_count, true, sums, d);
        }
        Ok(())
    })
}

/// Calls `accumulate` on blocks of `members` to add to `sum_count` sums, and returns their totals.
/// The blocks depend only on the shape, so the result is independent of the thread count.
fn sum_blocks(
    job: &VariantJob,
    members: &[u32],
    sum_count: usize,
    accumulate: impl Fn(&[u32], &mut [f64]) -> Result<()> + Sync,
) -> Result<Vec<f64>> {
    const MAX_PARTIAL_SUM_VALUES: usize = 1 << 22;
    let block_count = (MAX_PARTIAL_SUM_VALUES / sum_count).clamp(1, 32);
    let block_size = members.len().div_ceil(block_count).max(16 * TILE_ROWS);
    let blocks = members.chunks(job.engine.select_size(block_size, 7));
    let partial_sums = job.engine.map_tasks(blocks, |block| {
        let mut sums = allocate_zeroed::<f64>(sum_count)?;
        accumulate(block, &mut sums)?;
        Ok(sums)
    })?;
    let totals = partial_sums.into_iter().reduce(|mut totals, sums| {
        add_multiple(&mut totals, 1.0, &sums);
        totals
    });
    Ok(totals.expect("the cluster has a row"))
}
