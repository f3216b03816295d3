//! Orders two centers whose float64 distances from a row are too close to tell apart. The
//! difference of those distances has a much smaller error if it is computed directly, because the
//! columns in which the centers agree contribute nothing.

use std::cmp::Ordering;

use fearless_simd::{f64x8, prelude::*};

use crate::data::centers::Center;
use crate::data::element::{Element, widen_partial_line};
use crate::data::rows::{Matrix, with_dense_values};
use crate::data::sparse::Csr;
use crate::exact::distance::compare_exact_distances;
use crate::kernel::distance::{DistanceError, F64_UNDERFLOW_ERROR};
use crate::numeric::double_double::SquaredNorm;
use crate::numeric::dyadic::power_of_two;
use crate::runtime::engine::Engine;
use crate::runtime::simd::{Line, load_line, with_simd};

/// Scaled by this or by its inverse, differences that overflowed or underflowed are in range.
const RESCALE: f64 = power_of_two(540);

/// Orders the exact distances from row number `row` of `rows` to the centers `a` and `b`.
pub fn compare_center_distances(
    engine: &Engine,
    rows: &Matrix,
    row: usize,
    [a, b]: [Center; 2],
) -> Ordering {
    let order = match rows.as_sparse() {
        Some(sparse) => compare_sparse_distances(sparse, row, a, b),
        None => with_simd!(engine.isa, |simd| with_dense_values!(rows, |values| {
            let row = (&values[row * rows.stride..], rows.d);
            compare_dense_distances(simd, row, [a.lines(), b.lines()])
        })),
    };
    order.unwrap_or_else(|| compare_exact_distances(engine, rows, row, [a, b]))
}

/// Compares the distances from the first `d` of `values` to the two `centers`. Returns `None` if
/// that needs exact arithmetic.
#[inline(always)]
fn compare_dense_distances<S: Simd, T: Element>(
    simd: S,
    (values, d): (&[T], usize),
    centers: [&[Line]; 2],
) -> Option<Ordering> {
    let (mut scale, mut underflow_error) = (1.0, F64_UNDERFLOW_ERROR);
    loop {
        let (difference, magnitude) = subtract_distances(simd, (values, d), centers, scale);
        if difference.abs() > DistanceError::new(d).relative * magnitude + underflow_error {
            return difference.partial_cmp(&0.0);
        }
        (scale, underflow_error) = match magnitude {
            _ if scale != 1.0 => return None,
            0.0 if centers[0] == centers[1] => return Some(Ordering::Equal),
            ..1e-270 => (RESCALE, F64_UNDERFLOW_ERROR),
            ..=f64::MAX => return None,
            // Scaling down may round the small values, whose factors may be large.
            _ => (RESCALE.recip(), power_of_two(-500)),
        };
    }
}

/// Returns ‖x − a‖² − ‖x − b‖², as Σ (a − b)((a − x) + (b − x)), and the same sum over the absolute
/// values of those differences. x is the first `d` of `values`. All are first multiplied by
/// `scale`.
#[inline(always)]
fn subtract_distances<S: Simd, T: Element>(
    simd: S,
    (values, d): (&[T], usize),
    [a, b]: [&[Line]; 2],
    scale: f64,
) -> (f64, f64) {
    let zero = f64x8::splat(simd, 0.0);
    let (mut difference, mut magnitude) = (zero, zero);
    for (line, (a, b)) in a.iter().zip(b).enumerate() {
        let (a, b) = (load_line(simd, a), load_line(simd, b));
        let is_equal = a.simd_eq(b);
        if is_equal.all_true() {
            continue;
        }
        let x = widen_partial_line(simd, &values[8 * line..], d - 8 * line) * scale;
        let (a, b) = (a * scale, b * scale);
        difference += is_equal.select(zero, (a - b) * ((a - x) + (b - x)));
        magnitude += is_equal.select(zero, (a - b).abs() * ((a - x).abs() + (b - x).abs()));
    }
    (difference.reduce_sum(), magnitude.reduce_sum())
}

/// Compares the distances from row `row` of `sparse` to the centers `a` and `b`. Returns `None` if
/// that needs exact products.
///
/// Near-ties are common in text data, where a row may share no column with either center.
fn compare_sparse_distances(sparse: &Csr, row: usize, a: Center, b: Center) -> Option<Ordering> {
    let a_values = a.lines().as_flattened();
    let b_values = b.lines().as_flattened();
    let entries = sparse.row(row);
    let entry_count = entries.len();
    let mut dot = 0.0;
    let mut absolute_sum = 0.0;
    let mut has_difference = false;
    for (column, x) in entries {
        let difference = a_values[column] - b_values[column];
        (dot, absolute_sum, has_difference) = (
            dot + x * difference,
            absolute_sum + (x * difference).abs(),
            has_difference | (difference != 0.0),
        );
    }
    let a_squared_norm = a.squared_norm();
    let b_squared_norm = b.squared_norm();
    let distance_difference = (a_squared_norm.high - b_squared_norm.high)
        + (a_squared_norm.low - b_squared_norm.low)
        - 2.0 * dot;
    let margin = DistanceError::new(entry_count).relative
        * (2.0 * absolute_sum + (a_squared_norm.high - b_squared_norm.high).abs())
        + 2.0 * SquaredNorm::RELATIVE_ERROR * (a_squared_norm.high + b_squared_norm.high);
    if distance_difference.abs() > margin + F64_UNDERFLOW_ERROR {
        return distance_difference.partial_cmp(&0.0);
    }
    (!has_difference).then(|| a.compare_norms(b))
}
