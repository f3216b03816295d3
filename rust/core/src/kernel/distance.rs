//! Squared Euclidean distances in float64, and the bound on their rounding error.

use fearless_simd::{f64x8, prelude::*};

use crate::data::centers::Center;
use crate::data::element::{Element, widen_partial_line};
use crate::data::rows::{Matrix, with_dense_values};
use crate::data::sparse::Csr;
use crate::exact::distance::compute_exact_sparse_distance;
use crate::numeric::dyadic::power_of_two;
use crate::runtime::simd::{Line, build_array, load_line, reduce_sum_each};

/// The unit roundoff of float64.
pub const F64_ROUNDOFF: f64 = power_of_two(-53);
/// Upper bound on the absolute error that underflow causes in one distance or one sum.
pub const F64_UNDERFLOW_ERROR: f64 = power_of_two(-1000);

/// The error bound of a squared distance computed in float64, for any order of summation.
#[derive(Clone, Copy)]
pub struct DistanceError {
    /// Twice the proven relative error. The surplus covers the roundings in the methods below.
    pub relative: f64,
}

impl DistanceError {
    /// The error bound for distances over `d` columns.
    pub fn new(d: usize) -> Self {
        Self { relative: 2.0 * (d + 4) as f64 * F64_ROUNDOFF }
    }

    /// An upper bound on the true value of the computed `distance`.
    #[inline(always)]
    pub fn upper_bound(self, distance: f64) -> f64 {
        distance * (1.0 + self.relative) + F64_UNDERFLOW_ERROR
    }

    /// A finite lower bound on the true value of the computed `distance`.
    #[inline(always)]
    pub fn lower_bound(self, distance: f64) -> f64 {
        (distance.min(f64::MAX) * (1.0 - self.relative) - F64_UNDERFLOW_ERROR).max(0.0)
    }

    /// The threshold above which a computed distance is, in exact arithmetic too, greater than the
    /// computed `distance`.
    #[inline(always)]
    pub fn tie_threshold(self, distance: f64) -> f64 {
        distance * (1.0 + 2.0 * self.relative) + F64_UNDERFLOW_ERROR
    }

    /// For each of eight computed `distances`: the threshold above which another computed distance
    /// is greater in exact arithmetic too.
    #[inline(always)]
    pub fn tie_thresholds<S: Simd>(self, distances: f64x8<S>) -> f64x8<S> {
        distances.mul_add(1.0 + 2.0 * self.relative, F64_UNDERFLOW_ERROR)
    }
}

/// The squared distance from row `row` of the dense matrix `rows` to `center`.
#[inline(always)]
pub fn compute_dense_distance<S: Simd>(simd: S, rows: &Matrix, row: usize, center: &[Line]) -> f64 {
    with_dense_values!(rows, |values| compute_slice_distance(
        simd,
        &values[row * rows.stride..],
        rows.d,
        center
    ))
}

/// The squared distance from row `row` of `rows`, dense or sparse, to `center`.
#[inline(always)]
pub fn compute_distance<S: Simd>(simd: S, rows: &Matrix, row: usize, center: Center) -> f64 {
    match rows.as_sparse() {
        Some(sparse) => compute_sparse_distance(sparse, row, center, rows.d),
        None => compute_dense_distance(simd, rows, row, center.lines()),
    }
}

/// The squared distance from row `row` of `sparse` to `center`, within `DistanceError::new(d)`.
///
/// The columns without an entry contribute the center's squared norm minus its squares in the row's
/// columns. That subtraction can cancel, so the result is used only if its error bound, which is
/// small for few entries, is within the one allowed for `d` columns. Otherwise the distance is
/// computed exactly, or over all columns.
#[inline(never)]
fn compute_sparse_distance(sparse: &Csr, row: usize, center: Center, d: usize) -> f64 {
    let center_values = center.lines().as_flattened();
    let entries = sparse.row(row);
    let squared_norm = center.squared_norm().high;
    let (entry_distance, covered_squares) =
        entries.clone().fold((0.0, 0.0), |(entry_distance, covered_squares), (column, x)| {
            (
                entry_distance + (x - center_values[column]) * (x - center_values[column]),
                covered_squares + center_values[column] * center_values[column],
            )
        });
    let distance = entry_distance + (squared_norm - covered_squares);
    if distance < f64::INFINITY
        && (distance + squared_norm) * ((entries.len() + 5) as f64 / d as f64) <= distance
    {
        return distance;
    }
    if entry_distance.is_finite() && 200 * entries.len() < d {
        return compute_exact_sparse_distance(sparse, row, center, true).into_dyadic().to_f64();
    }
    let mut differences = center_values.to_vec();
    entries.for_each(|(column, x)| differences[column] -= x);
    let add_squares = |sums: Line, differences: &Line| {
        build_array(|lane| sums[lane] + differences[lane] * differences[lane])
    };
    differences.as_chunks().0.iter().fold([0.0; 8], add_squares).iter().sum()
}

/// The squared distances from `row`, widened to float64, to eight `centers`, one per lane.
#[inline(always)]
pub fn compute_eight_distances<S: Simd>(simd: S, row: &[Line], centers: [&[Line]; 8]) -> f64x8<S> {
    let centers: [_; 8] = build_array(|lane| &centers[lane][..row.len()]);
    let mut sums = [f64x8::splat(simd, 0.0); 8];
    for line in 0..row.len() {
        for lane in 0..8 {
            let difference = load_line(simd, &row[line]) - load_line(simd, &centers[lane][line]);
            sums[lane] = difference.mul_add(difference, sums[lane]);
        }
    }
    reduce_sum_each(&sums)
}

/// The squared distance from the first `d` elements of `values` to `center`.
#[inline(always)]
fn compute_slice_distance<S: Simd, T: Element>(
    simd: S,
    values: &[T],
    d: usize,
    center: &[Line],
) -> f64 {
    let (lines, tail) = values[..d].as_chunks::<8>();
    let (pairs, remainder) = lines.as_chunks::<2>();
    let (center_pairs, _) = center.as_chunks::<2>();
    let mut sums = [f64x8::splat(simd, 0.0); 2];
    for (pair, center) in pairs.iter().zip(center_pairs) {
        for half in 0..2 {
            let difference = T::widen_line(simd, &pair[half]) - load_line(simd, &center[half]);
            sums[half] = difference.mul_add(difference, sums[half]);
        }
    }
    if let [last_line] = remainder {
        let difference = T::widen_line(simd, last_line) - load_line(simd, &center[lines.len() - 1]);
        sums[0] = difference.mul_add(difference, sums[0]);
    }
    if !tail.is_empty() {
        let last_line = widen_partial_line(simd, &values[8 * lines.len()..], tail.len());
        let difference = last_line - load_line(simd, &center[lines.len()]);
        sums[1] = difference.mul_add(difference, sums[1]);
    }
    (sums[0] + sums[1]).reduce_sum()
}
