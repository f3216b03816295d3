//! Exact squared distances: the last stage, for comparisons that float64 cannot decide.

use std::cmp::Ordering;

use fearless_simd::prelude::*;

use crate::data::centers::Center;
use crate::data::rows::Matrix;
use crate::data::sparse::Csr;
use crate::numeric::digits::is_in_range;
use crate::numeric::dyadic::Dyadic;
use crate::numeric::exact_dot::{ExactDot, MAX_FACTOR_EXPONENT};
use crate::runtime::engine::Engine;
use crate::runtime::simd::{iter_set_bits, load_line, with_simd};

/// An exact squared distance, or a key that orders such distances.
#[derive(Clone, Debug)]
pub enum ExactDistance {
    /// The float64 result, when no operation rounded. This decides ties on integer grids.
    Float(f64),
    Big(Dyadic),
}

impl ExactDistance {
    /// Converts either representation to an arbitrary-precision number of the same value.
    pub fn into_dyadic(self) -> Dyadic {
        match self {
            Self::Float(value) => value.into(),
            Self::Big(value) => value,
        }
    }

    /// Orders two squared distances by their exact values, whatever their representations.
    pub fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => a.total_cmp(b),
            _ => self.clone().into_dyadic().cmp(&other.clone().into_dyadic()),
        }
    }
}

/// Returns the exact squared distance from row number `row` of `rows` to `center`.
pub fn compute_exact_distance(
    engine: &Engine,
    rows: &Matrix,
    row: usize,
    center: Center,
) -> ExactDistance {
    engine.counters.exact_distances.add(1);
    if let Some(sparse) = rows.as_sparse() {
        return compute_exact_sparse_distance(sparse, row, center, true);
    }
    let center_lines = center.lines();
    let pairs = rows.row(row).zip(center_lines.as_flattened().iter().copied());
    if let Some(distance) = try_exact_float_distance(pairs) {
        return ExactDistance::Float(distance);
    }
    let mut row_lines = vec![[0.0; 8]; center_lines.len()];
    let mut dot = ExactDot::new(engine.isa);
    with_simd!(engine.isa, |simd| rows.widen_row(simd, row, &mut row_lines));
    ExactDistance::Big(
        dot.compute_dot(&row_lines, &row_lines) + dot.compute_dot(center_lines, center_lines)
            - dot.compute_dot(&row_lines, center_lines) * 2.0,
    )
}

/// Returns ‖c‖² − 2x·c exactly, where x is row number `row` of `sparse` and c is `center`. With
/// `includes_row_norm` it adds ‖x‖², which gives the squared distance.
pub fn compute_exact_sparse_distance(
    sparse: &Csr,
    row: usize,
    center: Center,
    includes_row_norm: bool,
) -> ExactDistance {
    let coordinates = center.lines().as_flattened();
    // Each stored entry adds x × (x_or_zero − 2c) to ‖c‖².
    let entries = sparse
        .row(row)
        .map(|(column, x)| (x, coordinates[column], if includes_row_norm { x } else { 0.0 }));
    let float_result = center.exact_squared_norm_as_f64().and_then(|squared_norm| {
        entries.clone().try_fold(squared_norm, |sum, (x, c, x_or_zero)| {
            let factor = try_add_exactly(x_or_zero, -2.0 * c)
                .filter(|factor| has_exact_square(factor) && has_exact_square(&x))?;
            try_add_exactly(sum, x * factor)
        })
    });
    float_result.map(ExactDistance::Float).unwrap_or_else(|| {
        let terms = entries
            .filter(|&(_, c, x_or_zero)| c != 0.0 || x_or_zero != 0.0)
            .map(|(x, c, x_or_zero)| (Dyadic::from(x_or_zero) - Dyadic::from(c) * 2.0) * x);
        ExactDistance::Big(terms.sum::<Dyadic>() + center.exact_squared_norm().clone())
    })
}

/// Orders the exact distances from row number `row` of `rows` to the two `centers`. It reads only
/// the stored columns of a sparse row, and the columns of a dense row in which the centers differ.
pub fn compare_exact_distances(
    engine: &Engine,
    rows: &Matrix,
    row: usize,
    centers: [Center; 2],
) -> Ordering {
    /// With more differing columns, vectorized dot products are faster than big integers.
    const MAX_BIG_INTEGER_TERMS: usize = 12;
    if let Some(sparse) = rows.as_sparse() {
        engine.counters.exact_distances.add(2);
        let [a, b] =
            centers.map(|center| compute_exact_sparse_distance(sparse, row, center, false));
        return a.compare(&b);
    }
    let [a, b] = centers.map(|center| center.lines());
    let mut entries = Vec::with_capacity(MAX_BIG_INTEGER_TERMS);
    with_simd!(engine.isa, |simd| for (line, (a, b)) in a.iter().zip(b).enumerate() {
        for lane in iter_set_bits(load_line(simd, a).simd_ne(*b).to_bitmask()) {
            entries.push((rows.get(row, 8 * line + lane), [a[lane], b[lane]]));
        }
    });
    let try_distance =
        |index: usize| try_exact_float_distance(entries.iter().map(|&(x, c)| (x, c[index])));
    if let Some(a) = try_distance(0)
        && let Some(b) = try_distance(1)
    {
        return a.total_cmp(&b);
    }
    if entries.len() > MAX_BIG_INTEGER_TERMS {
        let [a, b] = centers.map(|center| compute_exact_distance(engine, rows, row, center));
        return a.compare(&b);
    }
    engine.counters.exact_distances.add(2);
    let terms = entries.iter().map(|&(x, [a, b])| {
        (Dyadic::from(a) - Dyadic::from(b))
            * &(Dyadic::from(a) + Dyadic::from(b) - Dyadic::from(x) * 2.0)
    });
    terms.sum::<Dyadic>().cmp(&Dyadic::default())
}

/// Returns the sum of the squared differences of `pairs` in float64, or `None` if a step may round.
fn try_exact_float_distance(mut pairs: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    pairs.try_fold(0.0, |sum, (x, c)| {
        let difference = try_add_exactly(x, -c).filter(has_exact_square)?;
        try_add_exactly(sum, difference * difference)
    })
}

/// Returns `a + b`, or `None` if the sum was rounded. Subtracting the term of larger magnitude from
/// a sum is always exact, so one of the two checks detects any rounding.
fn try_add_exactly(a: f64, b: f64) -> Option<f64> {
    Some(a + b).filter(|sum| sum - a == b && sum - b == a)
}

/// Whether `value` has at most 26 significant bits and is within 2^±`MAX_FACTOR_EXPONENT`. The
/// product of two such values is exact in float64.
fn has_exact_square(value: &f64) -> bool {
    value.to_bits().trailing_zeros() >= 27 && is_in_range(*value, MAX_FACTOR_EXPONENT)
}
