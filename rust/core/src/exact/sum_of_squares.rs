//! The exact weighted sum of the squared norms of all rows.

use fearless_simd::{i64x8, prelude::*};

use crate::data::dataset::Data;
use crate::data::element::{Element, widen_into_lines};
use crate::data::rows::{Matrix, with_dense_values};
use crate::error::Result;
use crate::numeric::digits::{MAX_DIGIT_BITS, MagnitudeRange, compute_rounding_bias, two_product};
use crate::numeric::dyadic::Dyadic;
use crate::numeric::exact_dot::{ExactDot, LINES_PER_BATCH, MAX_FACTOR_EXPONENT};
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::runtime::prefetch::{prefetch, prefetch_cache_line};
use crate::runtime::ranges::{split_by_lengths, split_range};
use crate::runtime::simd::with_simd;

/// Returns Σ w‖x‖² exactly. It reads every value, so it also validates them: NaN or infinity gives
/// `Error::NotFinite`.
pub fn compute_sum_of_squares(engine: &Engine, data: &Data) -> Result<Dyadic> {
    if let Some(sparse) = data.rows.as_sparse() {
        let repeat_for_entries = |row_weights: &[f64]| {
            let entry_range = sparse.entry_range(0..data.rows.n);
            let mut weights = Buffer::zeroed(entry_range.len())?;
            let row_lengths = (0..data.rows.n).map(|row| sparse.row(row).len());
            split_by_lengths(&mut weights, row_lengths)
                .zip(row_weights)
                .for_each(|(row, &weight)| row.fill(weight));
            Ok(weights)
        };
        let weights = data.weights.map(repeat_for_entries).transpose()?;
        return compute_sum_of_squares(
            engine,
            &Data { rows: Matrix::from_stored_values(sparse), weights: weights.as_deref() },
        );
    }
    let isa = engine.isa;
    let d = data.rows.d;
    let totals = engine.map_ranges(data.rows.n, 2 * d, |rows| {
        let mut total = Dyadic::default();
        let mut dot = ExactDot::new(isa);
        let mut weighted = ExactDot::new(isa);
        let mut values = Vec::new();
        let mut weights = Vec::new();
        // A batch is a range of values, which may start and end inside a row.
        for batch in split_range(rows.start * d..rows.end * d, 8 * LINES_PER_BATCH) {
            if data.weights.is_none()
                && let Some(sum) = with_simd!(isa, |simd| with_dense_values!(data.rows, |input| {
                    try_sum_squares(simd, &input[batch.clone()])
                }))
            {
                total += sum;
                continue;
            }
            let batch_rows = batch.start / d..batch.end.div_ceil(d);
            values.resize(batch.len().div_ceil(8), [0.0; 8]);
            let is_in_range = with_simd!(isa, |simd| with_dense_values!(data.rows, |input| {
                prefetch(&input[batch.end..input.len().min(batch.end + batch.len())]);
                widen_into_lines(simd, &input[batch.start..], batch.len(), &mut values);
                MagnitudeRange::from_lines(simd, &values).is_in_range(MAX_FACTOR_EXPONENT)
            }));
            if !is_in_range {
                data.rows.slice(batch_rows.clone()).require_finite()?;
            }
            let Some(row_weights) = data.weights else {
                total += dot.compute_dot(&values, &values);
                continue;
            };
            weights.resize(values.len(), [0.0; 8]);
            for row in batch_rows {
                let clamp_to_batch =
                    |index: usize| index.clamp(batch.start, batch.end) - batch.start;
                let row_values = clamp_to_batch(row * d)..clamp_to_batch(row * d + d);
                weights.as_flattened_mut()[row_values].fill(row_weights[row]);
            }
            if with_simd!(isa, |simd| weighted.multiply_lines(simd, &weights, &values)).is_some() {
                total += dot.compute_dot(&weighted.high, &values)
                    + dot.compute_dot(&weighted.low, &values);
            } else {
                let pairs = values.as_flattened().iter().zip(weights.as_flattened());
                total += pairs.map(|(&x, &weight)| Dyadic::from(x) * x * weight).sum();
            }
        }
        Ok(total)
    })?;
    Ok(totals.into_iter().sum())
}

/// Returns the exact sum of the squares of at most `LINES_PER_BATCH` whole lines of `values`, if
/// two digits hold each rounded square and two more its error. Otherwise returns `None`, as it does
/// for NaN and infinity.
#[inline(always)]
fn try_sum_squares<S: Simd, T: Element>(simd: S, values: &[T]) -> Option<Dyadic> {
    let (lines, []) = values.as_chunks::<8>() else { return None };
    let mut range = MagnitudeRange::empty(simd);
    for line in lines {
        range.include(T::widen_line(simd, line));
    }
    if !range.is_in_range(MAX_FACTOR_EXPONENT - 2 * MAX_DIGIT_BITS) {
        return None;
    }
    // No square exceeds 2^`limit`, and no error 2^(`limit` − 53).
    let limit = 2 * range.max_exponent().max(-MAX_FACTOR_EXPONENT + 2 * MAX_DIGIT_BITS) + 2;
    let exponents = [limit, limit - 53].map(|top| [1, 2].map(|digit| top - digit * MAX_DIGIT_BITS));
    let biases = exponents.map(|exponents| exponents.map(compute_rounding_bias));
    // Only the squares of float64 values are rounded.
    let part_count = if size_of::<T>() == 8 { 2 } else { 1 };
    let mut sums = [[i64x8::splat(simd, 0); 2]; 2];
    let mut remainder_bits = i64x8::splat(simd, 0);
    for line in lines {
        prefetch_cache_line(line.as_ptr().wrapping_add(values.len()));
        let value = T::widen_line(simd, line);
        let mut parts = [value * value; 2];
        if part_count == 2 {
            parts = two_product(value, value).into();
        }
        for part in 0..part_count {
            for digit in 0..2 {
                let shifted = parts[part] + biases[part][digit];
                parts[part] -= shifted - biases[part][digit];
                sums[part][digit] += shifted.bitcast::<i64x8<S>>();
            }
            remainder_bits |= parts[part].bitcast::<i64x8<S>>();
        }
    }
    if (remainder_bits & i64::MAX).simd_eq(0).any_false() {
        return None;
    }
    let mut total = Dyadic::default();
    for part in 0..part_count {
        let [high, low] = [0, 1].map(|digit| {
            let bias_sum = (biases[part][digit].to_bits() as i64).wrapping_mul(values.len() as i64);
            i128::from(
                sums[part][digit].iter().fold(bias_sum.wrapping_neg(), |a, &b| a.wrapping_add(b)),
            )
        });
        total += Dyadic::new((high << MAX_DIGIT_BITS) + low, exponents[part][1]);
    }
    Some(total)
}
