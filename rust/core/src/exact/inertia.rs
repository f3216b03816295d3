//! The correctly rounded inertia of given labels and centers, computed from the rows.

use fearless_simd::{f64x8, prelude::*};

use crate::data::centers::{Center, Centers};
use crate::data::dataset::Data;
use crate::data::element::{Element, widen_partial_line};
use crate::data::rows::with_dense_values;
use crate::data::sparse::{Csr, with_sparse_values};
use crate::error::Result;
use crate::exact::sum_of_squares::compute_sum_of_squares;
use crate::numeric::digits::two_product;
use crate::numeric::double_double::{DoubleDoubleLanes, SquaredNorm, TERMS_PER_PARTIAL_SUM};
use crate::numeric::dyadic::{Dyadic, power_of_two};
use crate::numeric::exact_dot::{ExactDot, sum_slice_exactly};
use crate::runtime::engine::Engine;
use crate::runtime::memory_budget::require_memory;
use crate::runtime::ranges::split_range;
use crate::runtime::simd::{Line, load_line, with_simd};

/// Returns Σ w‖x − `centers[label]`‖² over dense rows, rounded once, using double-double
/// arithmetic. Returns `None` in the rare case that its error bound cannot decide the rounding,
/// because the sum is too close to a rounding boundary or to the limits of float64.
pub fn try_compute_rounded_inertia(
    engine: &Engine,
    data: &Data,
    centers: &Centers,
    labels: &[u32],
) -> Result<Option<f64>> {
    let rows = &data.rows;
    let partials = engine.map_ranges(rows.n, 8 + rows.d, |task_rows| {
        let weights = data.weights.map(|weights| &weights[task_rows.clone()]);
        let max_weight =
            weights.into_iter().flatten().fold(1.0, |max: f64, &weight| max.max(weight));
        let mut total = Dyadic::default();
        for block in split_range(task_rows, TERMS_PER_PARTIAL_SUM) {
            let labels = &labels[block.clone()];
            let weights = data.weights.map(|weights| &weights[block.clone()]);
            let lanes = with_simd!(engine.isa, |simd| with_dense_values!(rows, |values| {
                let values = &values[block.start * rows.d..];
                compute_partial_inertia(simd, values, weights, centers, labels)
            }));
            if !lanes.as_flattened().iter().all(|value| value.is_finite()) {
                return Ok(None);
            }
            let terms = lanes.as_flattened().iter().filter(|&&value| value != 0.0);
            total += terms.map(|&value| Dyadic::from(value)).sum();
        }
        Ok(Some((total, max_weight)))
    })?;
    let Some(partials) = partials.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
    let max_weight = partials.iter().map(|&(_, max_weight)| max_weight).fold(1.0, f64::max);
    let total: Dyadic = partials.into_iter().map(|(total, _)| total).sum();
    // With u = 2^-53, a low part is at most `term_count` × u of the sum, and is itself rounded
    // about `term_count` times.
    let term_count = (TERMS_PER_PARTIAL_SUM + rows.lines_per_row() + 8) as f64;
    let underflow_error = Dyadic::from(max_weight) * power_of_two(-1000);
    let error =
        total.clone() * (4.0 * term_count * term_count * power_of_two(-106)) + underflow_error;
    let lower = (total.clone() - error.clone()).to_f64();
    let upper = (total + error).to_f64();
    Ok((lower == upper).then_some(lower))
}

/// Returns Σ w(‖x‖² − 2x·c + ‖c‖²) with c = `centers[label]`, rounded once. `sparse` holds the rows
/// of `data`. The first two terms read only stored entries and are exact. The last needs all
/// columns, so it is computed exactly only if double-double norms cannot decide the rounding.
pub fn compute_sparse_inertia(
    engine: &Engine,
    data: &Data,
    sparse: &Csr,
    centers: &Centers,
    labels: &[u32],
) -> Result<f64> {
    let sum_of_squares = compute_sum_of_squares(engine, data)?;
    let partial_dots =
        engine.map_ranges(data.rows.n, 20 + 6 * data.rows.entries_per_row(), |task_rows| {
            let mut total = Dyadic::default();
            let mut dot = ExactDot::new(engine.isa);
            let mut row_values = Vec::new();
            let mut center_values = Vec::new();
            let task_rows: Vec<_> = task_rows.collect();
            // Consecutive rows of equal weight share one dot product.
            let equal_weight_runs = task_rows.chunk_by(|&a, &b| data.weight(a) == data.weight(b));
            for block in equal_weight_runs.flat_map(|run| run.chunks(128)) {
                let entry_range = sparse.entry_range(block[0]..block[0] + block.len());
                row_values.clear();
                center_values.clear();
                with_sparse_values!(sparse, |values| {
                    row_values.extend(values[entry_range].iter().map(|value| value.to_f64()));
                });
                for &row in block {
                    let center = centers.get(labels[row] as usize).as_flattened();
                    center_values.extend(
                        sparse.row_columns(row).iter().map(|&column| center[column as usize]),
                    );
                }
                // Seven zeros complete the last line; `as_chunks` drops the excess.
                row_values.extend([0.0; 7]);
                center_values.extend([0.0; 7]);
                let (row_lines, _) = row_values.as_chunks();
                let (center_lines, _) = center_values.as_chunks();
                total += dot.compute_dot(row_lines, center_lines) * data.weight(block[0]);
            }
            Ok(total)
        })?;
    let row_terms = sum_of_squares - partial_dots.into_iter().sum::<Dyadic>() * 2.0;

    require_memory(16 * labels.len())?;
    let mut weights_by_cluster = vec![Vec::new(); centers.k];
    for (row, &label) in labels.iter().enumerate() {
        weights_by_cluster[label as usize].push(data.weight(row));
    }
    // The center and the total weight of each cluster that has rows.
    let clusters: Vec<_> = weights_by_cluster
        .iter()
        .enumerate()
        .filter(|(_, weights)| !weights.is_empty())
        .map(|(cluster, weights)| (centers.center(cluster), sum_slice_exactly(engine.isa, weights)))
        .collect();
    if clusters.iter().all(|(center, _)| center.squared_norm().high.is_finite()) {
        let compute_weighted_norm = |(center, weight): &(Center, Dyadic)| {
            (Dyadic::from(center.squared_norm().high) + center.squared_norm().low.into()) * weight
        };
        let center_terms: Dyadic = clusters.iter().map(compute_weighted_norm).sum();
        let total_weight: Dyadic = clusters.iter().map(|(_, weight)| weight.clone()).sum();
        let error = center_terms.clone() * (2.0 * SquaredNorm::RELATIVE_ERROR)
            + total_weight * power_of_two(-1000);
        let total = row_terms.clone() + center_terms;
        let lower = (total.clone() - error.clone()).to_f64();
        let upper = (total + error).to_f64();
        if lower == upper {
            return Ok(upper);
        }
    }
    let center_terms =
        clusters.iter().map(|(center, weight)| center.exact_squared_norm().clone() * weight);
    Ok((row_terms + center_terms.sum()).to_f64())
}

/// Computes the inertia of the first `labels.len()` rows of the row-major `values`. Returns the
/// high and the low parts of eight double-double lanes, whose sum is that inertia.
#[inline(always)]
fn compute_partial_inertia<S: Simd, T: Element>(
    simd: S,
    values: &[T],
    weights: Option<&[f64]>,
    centers: &Centers,
    labels: &[u32],
) -> [Line; 2] {
    let d = centers.d;
    let mut total = DoubleDoubleLanes::zero(simd);
    for (row, &label) in labels.iter().enumerate() {
        let values = &values[row * d..];
        let center = centers.get(label as usize);
        let (chunks, tail) = values[..d].as_chunks::<8>();
        let mut cost = DoubleDoubleLanes::zero(simd);
        for (chunk, line) in chunks.iter().zip(center) {
            cost.add_squared_difference(T::widen_line(simd, chunk), load_line(simd, line));
        }
        if !tail.is_empty() {
            let tail_values = widen_partial_line(simd, &values[8 * chunks.len()..], tail.len());
            cost.add_squared_difference(tail_values, load_line(simd, &center[chunks.len()]));
        }
        if let Some(weights) = weights {
            let (high, error) = two_product(cost.high, f64x8::splat(simd, weights[row]));
            cost = DoubleDoubleLanes { high, low: cost.low.mul_add(weights[row], error) };
        }
        total.add(cost.high, cost.low);
    }
    [*total.high, *total.low]
}
