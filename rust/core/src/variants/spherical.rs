//! Spherical k-means: Dhillon and Modha (2001), doi:10.1023/A:1007612920971.
//!
//! The squared distance between unit vectors is 2 − 2 cos, so this is Lloyd's algorithm, with all
//! its pruning, on unit-norm rows and with each mean normalized.

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};

use crate::algorithms::empty_columns::fit_without_empty_columns;
use crate::algorithms::fit::{seed_problem, solve_problem};
use crate::algorithms::lloyd::{Clustering, Observer, Problem, StoppingCriteria, run_lloyd};
use crate::data::dataset::Data;
use crate::data::rows::Matrix;
use crate::data::sparse::Csr;
use crate::error::{Result, require};
use crate::numeric::dyadic::{compute_unit_scale, power_of_two};
use crate::numeric::precision::{Float, Precision};
use crate::runtime::engine::Engine;
use crate::runtime::memory_budget::require_memory;
use crate::runtime::ranges::{split_by_lengths, split_range};
use crate::runtime::simd::{Line, load_line, with_simd};
use crate::seed::init::{Init, InitialState};

/// Runs spherical k-means from each of `starts` and returns the clustering with the lowest inertia,
/// which is twice the weighted sum of the cosine distances. The rows and any fixed centers must
/// have unit norm.
pub fn fit_spherical(
    engine: &Engine,
    data: Data,
    k: usize,
    starts: Vec<Init>,
    stopping: StoppingCriteria,
    observer: Option<Observer>,
) -> Result<Clustering> {
    let normalize_center =
        |center: &mut [Line]| normalize_center(engine, data.rows.precision(), center);
    let run_start = |problem: &Problem, init| {
        run_lloyd(
            problem,
            seed_unit_centers(problem, k, init)?,
            stopping,
            observer,
            &normalize_center,
        )
    };
    fit_without_empty_columns(data, starts, |data, starts| {
        solve_problem(engine, data, k, starts, false, run_start)
    })
}

/// Like `seed_problem`, but scales each center that is not fixed to unit norm. The first row of
/// positive weight replaces a center that is zero.
pub(crate) fn seed_unit_centers(problem: &Problem, k: usize, init: Init) -> Result<InitialState> {
    let Problem { engine, data, .. } = *problem;
    let precision = data.rows.precision();
    let mut start = seed_problem(problem, k, init)?;
    // Seeds that are rows already have unit norm and are not modified, so `start.labels` stays
    // valid.
    for center in start.fixed_count..k {
        let squared_norm =
            with_simd!(engine.isa, |simd| compute_squared_norm(simd, start.centers.get(center)));
        if !is_unit_norm(squared_norm, precision)
            && !normalize_center(engine, precision, start.centers.get_mut(center))
        {
            start.centers.copy_row(center, &data.rows, data.first_positive_weight_row());
        }
    }
    Ok(start)
}

/// Scales `center` to unit norm and rounds it to `precision`. Returns false if it is zero.
pub(crate) fn normalize_center(engine: &Engine, precision: Precision, center: &mut [Line]) -> bool {
    let has_direction = with_simd!(engine.isa, |simd| normalize_vector(simd, center));
    center.as_flattened_mut().iter_mut().for_each(|value| *value = precision.round(*value) + 0.0);
    has_direction
}

/// Whether every row has unit norm up to rounding, so that `normalize_rows` would only copy them.
pub fn has_unit_rows(engine: &Engine, rows: Matrix) -> Result<bool> {
    let check_rows = |row_range: Range<usize>| {
        let mut lines = vec![[0.0; 8]; rows.lines_per_row()];
        with_simd!(engine.isa, |simd| {
            for row in row_range {
                rows.widen_row(simd, row, &mut lines);
                if !is_unit_norm(compute_squared_norm(simd, &lines), rows.precision()) {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    };
    Ok(engine.map_ranges(rows.n, 10 + rows.d, check_rows)?.into_iter().all(|is_unit| is_unit))
}

/// Whether `squared_norm` is within 8 machine epsilons of 1 in `precision`.
#[inline(always)]
fn is_unit_norm(squared_norm: f64, precision: Precision) -> bool {
    let epsilon = if precision == Precision::Single { f32::EPSILON.into() } else { f64::EPSILON };
    (squared_norm - 1.0).abs() <= 8.0 * epsilon
}

/// Writes each row divided by its norm into `out`: n × d values, or the stored values of sparse
/// rows. Returns the indices of the all-zero rows, which stay zero.
pub fn normalize_rows<T: Float>(
    engine: &Engine,
    rows: Matrix,
    out: &mut [T],
) -> Result<Vec<usize>> {
    if let Some(sparse) = rows.as_sparse() {
        return normalize_sparse_rows(engine, rows, sparse, out);
    }
    let Matrix { n, d, .. } = rows;
    require!(
        out.len() == n * d,
        "out has length {}, expected {} ({n} rows × {d} columns)",
        out.len(),
        n * d
    );
    let task_size = engine.compute_task_size(rows.n, 20 + 2 * rows.d);
    let zero_rows_by_task =
        engine.map_tasks(out.chunks_mut(task_size * rows.d).enumerate(), |(task, out)| {
            let mut lines = vec![[0.0; 8]; rows.lines_per_row()];
            let mut zero_rows = Vec::new();
            with_simd!(engine.isa, |simd| for (row, out) in
                (task * task_size..).zip(out.chunks_mut(rows.d))
            {
                rows.widen_row(simd, row, &mut lines);
                if !normalize_unless_unit(simd, &mut lines, rows.precision()) {
                    zero_rows.push(row);
                }
                for (out, &value) in out.iter_mut().zip(lines.as_flattened()) {
                    *out = T::narrow(value);
                }
            });
            // Normalization also fails for a row with NaN or infinity, which is an error.
            zero_rows.iter().try_for_each(|&row| rows.slice(row..row + 1).require_finite())?;
            Ok(zero_rows)
        })?;
    concat_row_lists(&zero_rows_by_task)
}

/// Writes the stored values of `sparse`, each divided by its row's norm, into `out`, and returns
/// the indices of the all-zero rows. Each value is summed in the SIMD lane and order of its column,
/// so the result is bit-identical to that for dense rows.
fn normalize_sparse_rows<T: Float>(
    engine: &Engine,
    rows: Matrix,
    sparse: &Csr,
    out: &mut [T],
) -> Result<Vec<usize>> {
    let entry_count = sparse.entry_range(0..rows.n).end;
    require!(
        out.len() == entry_count,
        "out has length {}, expected {entry_count} (the stored values of X)",
        out.len()
    );
    rows.require_finite()?;
    let blocks =
        split_range(0..rows.n, engine.compute_task_size(rows.n, 50 + 20 * rows.entries_per_row()));
    let blocks: Vec<_> = blocks.collect();
    let out = &mut out[sparse.entry_range(0..rows.n)];
    let block_outputs = split_by_lengths(
        out,
        blocks.iter().map(|row_range| sparse.entry_range(row_range.clone()).len()),
    );
    let zero_rows_by_task =
        engine.map_tasks(blocks.iter().cloned().zip(block_outputs), |(row_range, out)| {
            let mut lines = Vec::new();
            let mut entries = Vec::new();
            let mut zero_rows = Vec::new();
            let first_entry = sparse.entry_range(row_range.clone()).start;
            for row in row_range {
                let entry_range = sparse.entry_range(row..row + 1);
                let mut lane_lengths = [0; 8];
                // An entry's low 32 bits are its index within the row. Its high 32 bits are first
                // its column, for sorting, and then its offset in `lines`.
                entries.clear();
                entries.extend(
                    (0..)
                        .zip(sparse.row_columns(row))
                        .map(|(index, &column)| u64::from(column) << 32 | index),
                );
                entries.sort_unstable();
                lines.clear();
                lines.resize(entries.len(), [0.0; 8]);
                for entry in &mut entries {
                    let lane = (*entry >> 32) as usize % 8;
                    let index = *entry as u32;
                    lines[lane_lengths[lane]][lane] =
                        sparse.value(entry_range.start + index as usize);
                    *entry = ((8 * lane_lengths[lane] + lane) as u64) << 32 | u64::from(index);
                    lane_lengths[lane] += 1;
                }
                let used_lines = &mut lines[..lane_lengths.into_iter().fold(0, usize::max)];
                if !with_simd!(engine.isa, |simd| normalize_unless_unit(
                    simd,
                    used_lines,
                    rows.precision()
                )) {
                    zero_rows.push(row);
                }
                for &entry in &entries {
                    out[entry_range.start - first_entry + entry as u32 as usize] =
                        T::narrow(lines.as_flattened()[(entry >> 32) as usize]);
                }
            }
            Ok(zero_rows)
        })?;
    concat_row_lists(&zero_rows_by_task)
}

/// Concatenates lists of row indices, after checking that the result fits in memory.
fn concat_row_lists(lists: &[Vec<usize>]) -> Result<Vec<usize>> {
    require_memory(lists.iter().map(|rows| size_of_val(&**rows)).sum())?;
    Ok(lists.concat())
}

/// Scales the vector `lines` to unit norm in place, unless its norm is already 1 up to rounding in
/// `precision`. Returns false if the vector is zero or not finite.
#[inline(always)]
fn normalize_unless_unit<S: Simd>(simd: S, lines: &mut [Line], precision: Precision) -> bool {
    is_unit_norm(compute_squared_norm(simd, lines), precision) || normalize_vector(simd, lines)
}

/// Scales the vector `lines` to unit norm in place. Returns false, without changing it, if it is
/// zero or not finite.
#[inline(always)]
fn normalize_vector<S: Simd>(simd: S, lines: &mut [Line]) -> bool {
    let mut squared_norm = compute_squared_norm(simd, lines);
    if !(power_of_two(-900)..f64::INFINITY).contains(&squared_norm) {
        // The squared norm may have underflowed or overflowed, so rescale by a power of two first.
        let values = lines.as_flattened_mut();
        let max_magnitude = values.iter().fold(0.0, |max: f64, value| max.max(value.abs()));
        if max_magnitude == 0.0 || max_magnitude.is_infinite() || squared_norm.is_nan() {
            return false;
        }
        let scale = compute_unit_scale(max_magnitude);
        values.iter_mut().for_each(|value| *value *= scale);
        squared_norm = compute_squared_norm(simd, lines);
    }
    let scale = squared_norm.sqrt().recip();
    for values in lines {
        *values = *(load_line(simd, values) * scale);
    }
    true
}

/// The squared Euclidean norm of the vector `lines`, in float64.
#[inline(always)]
fn compute_squared_norm<S: Simd>(simd: S, lines: &[Line]) -> f64 {
    let mut sum = f64x8::splat(simd, 0.0);
    for values in lines {
        sum = load_line(simd, values).mul_add(load_line(simd, values), sum);
    }
    sum.reduce_sum()
}
