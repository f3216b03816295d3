//! Exact sums and dot products of long arrays.

use fearless_simd::{prelude::*, u64x8};

use crate::numeric::digits::{
    MAX_DIGIT_BITS, MIN_DIGIT_EXPONENT, MagnitudeRange, is_in_range, split_digits, two_product,
};
use crate::numeric::dyadic::Dyadic;
use crate::runtime::simd::{Isa, Line, load_line, with_simd};

/// The number of lines summed at once. They fit in the L1 cache, and their digit sums in 63 bits.
pub const LINES_PER_BATCH: usize = 96;

/// Factors within 2^±450 multiply without overflow, and without underflow in the error term.
pub const MAX_FACTOR_EXPONENT: i32 = 450;

/// Returns the exact sum of at most `LINES_PER_BATCH` `lines`, and overwrites them. Each value must
/// be a multiple of 2^`MIN_DIGIT_EXPONENT` with a magnitude below 2^(`max_exponent` + 1) ≤ 2^960.
#[inline(always)]
fn sum_lines_in_place<S: Simd>(simd: S, lines: &mut [Line], max_exponent: i32) -> Dyadic {
    let mut total = Dyadic::default();
    let mut exponents = [max_exponent + 1; 2];
    let mut has_remainder = max_exponent > -1023;
    while has_remainder {
        exponents =
            [1, 2].map(|digit| (exponents[1] - digit * MAX_DIGIT_BITS).max(MIN_DIGIT_EXPONENT));
        let (mut high, mut low) = ([[0; 8]], [[0; 8]]);
        has_remainder = split_digits(simd, lines, exponents, [&mut high, &mut low]);
        let [high, low] = [high, low].map(|digits| i128::from(digits[0].iter().sum::<i64>()));
        total += Dyadic::new((high << (exponents[0] - exponents[1])) + low, exponents[1]);
    }
    total
}

/// Returns the exact sum of the finite `values`.
pub fn sum_slice_exactly(isa: Isa, values: &[f64]) -> Dyadic {
    if values.len() < 8 || !values.iter().all(|&value| is_in_range(value, 2 * MAX_FACTOR_EXPONENT))
    {
        return values.iter().map(|&value| Dyadic::from(value)).sum();
    }
    let mut lines = vec![[0.0; 8]; values.len().div_ceil(8)];
    lines.as_flattened_mut()[..values.len()].copy_from_slice(values);
    let sum_batch = |batch: &mut [Line]| {
        with_simd!(isa, |simd| {
            let max_exponent = MagnitudeRange::from_lines(simd, batch).max_exponent();
            sum_lines_in_place(simd, batch, max_exponent)
        })
    };
    lines.chunks_mut(LINES_PER_BATCH).map(sum_batch).sum()
}

/// A workspace for exact dot products of finite values.
pub struct ExactDot {
    isa: Isa,
    /// The rounded products from the last `multiply_lines`.
    pub high: Vec<Line>,
    /// The rounding errors of those products.
    pub low: Vec<Line>,
}

impl ExactDot {
    /// An empty workspace for exact dot products that run on the instruction set `isa`.
    pub fn new(isa: Isa) -> Self {
        Self { isa, high: Vec::new(), low: Vec::new() }
    }

    /// Returns the exact dot product of `a` and `b`, which have the same length.
    pub fn compute_dot(&mut self, a: &[Line], b: &[Line]) -> Dyadic {
        let batches = a.chunks(LINES_PER_BATCH).zip(b.chunks(LINES_PER_BATCH));
        batches.map(|(a, b)| with_simd!(self.isa, |simd| self.compute_batch_dot(simd, a, b))).sum()
    }

    /// Returns the exact sum of the squares of `lines`. It is fastest when most values are zero,
    /// because it multiplies only the nonzero ones.
    pub fn compute_squared_norm(&mut self, lines: &[Line]) -> Dyadic {
        let mut nonzeros = [[0.0; 8]; LINES_PER_BATCH + 1];
        let mut count = 0;
        let mut total = Dyadic::default();
        let has_nonzero =
            |line: &&Line| line.iter().fold(0, |bits, value| bits | value.to_bits()) != 0;
        for line in lines.iter().filter(has_nonzero) {
            for &value in line {
                nonzeros.as_flattened_mut()[count] = value;
                count += usize::from(value != 0.0);
            }
            if count >= 8 * LINES_PER_BATCH {
                total +=
                    self.compute_dot(&nonzeros[..LINES_PER_BATCH], &nonzeros[..LINES_PER_BATCH]);
                nonzeros[0] = nonzeros[LINES_PER_BATCH];
                count -= 8 * LINES_PER_BATCH;
            }
        }
        nonzeros.as_flattened_mut()[count..count.next_multiple_of(8)].fill(0.0);
        total + self.compute_dot(&nonzeros[..count.div_ceil(8)], &nonzeros[..count.div_ceil(8)])
    }

    /// Returns the exact dot product of `a` and `b`, of at most `LINES_PER_BATCH` lines each.
    #[inline(always)]
    fn compute_batch_dot<S: Simd>(&mut self, simd: S, a: &[Line], b: &[Line]) -> Dyadic {
        let Some((max_exponent, has_rounding_error)) = self.multiply_lines(simd, a, b) else {
            let pairs = a.as_flattened().iter().zip(b.as_flattened());
            return pairs.map(|(&a, &b)| Dyadic::from(a) * b).sum();
        };
        let high = sum_lines_in_place(simd, &mut self.high, max_exponent);
        if has_rounding_error {
            high + sum_lines_in_place(simd, &mut self.low, max_exponent - 53)
        } else {
            high
        }
    }

    /// Multiplies `a` and `b` elementwise, into `self.high` (products) and `self.low` (errors).
    ///
    /// Returns the maximum exponent of the products and whether any error is nonzero, or `None` if
    /// a factor is outside 2^±`MAX_FACTOR_EXPONENT`, where the results may be inexact.
    #[inline(always)]
    pub fn multiply_lines<S: Simd>(
        &mut self,
        simd: S,
        a: &[Line],
        b: &[Line],
    ) -> Option<(i32, bool)> {
        self.high.resize(a.len(), [0.0; 8]);
        self.low.resize(a.len(), [0.0; 8]);
        let mut factor_range = MagnitudeRange::empty(simd);
        let mut product_range = MagnitudeRange::empty(simd);
        let mut error_bits = u64x8::splat(simd, 0);
        for (((a, b), high), low) in a.iter().zip(b).zip(&mut self.high).zip(&mut self.low) {
            let (a, b) = (load_line(simd, a), load_line(simd, b));
            let (product, error) = two_product(a, b);
            (*high, *low) = (*product, *error);
            factor_range.include(a);
            factor_range.include(b);
            product_range.include(product);
            error_bits |= error.bitcast::<u64x8<S>>();
        }
        let summary = (product_range.max_exponent(), (error_bits << 1).simd_eq(0).any_false());
        factor_range.is_in_range(MAX_FACTOR_EXPONENT).then_some(summary)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Around the boundaries of a line (8 values) and of a batch (768 values).
    const LENGTHS: [usize; 9] = [0, 1, 7, 8, 9, 767, 768, 769, 1537];

    /// Returns `len` integers of up to 53 bits, with both signs and some zeros.
    fn generate_integers(len: usize, multiplier: i128) -> Vec<i128> {
        let generate = |i| (i * multiplier % (1 << 53)) * (i % 3 - 1);
        (2..len as i128 + 2).map(generate).collect()
    }

    /// Returns `integers` × 2^`exponent`, padded with zeros to complete lines.
    fn scale_to_lines(integers: &[i128], exponent: i32) -> Vec<Line> {
        let scale =
            |i| integers.get(i).map_or(0.0, |&integer| integer as f64 * 2f64.powi(exponent));
        (0..integers.len().div_ceil(8))
            .map(|line| std::array::from_fn(|lane| scale(8 * line + lane)))
            .collect()
    }

    #[test]
    fn sums_and_dot_products_match_integer_arithmetic() {
        for len in LENGTHS {
            let a = generate_integers(len, 0x9e37_79b9_7f4a_7c15);
            let b = generate_integers(len, 0xbf58_476d_1ce4_e5b9);
            let sum: i128 = a.iter().sum();
            let dot: i128 = a.iter().zip(&b).map(|(a, b)| a * b).sum();
            let squared_norm: i128 = a.iter().map(|a| a * a).sum();
            // The outer exponents are beyond the range of the fast paths.
            for exponent in [-1000, -449, 0, 396, 960] {
                let [a, b] = [&a, &b].map(|integers| scale_to_lines(integers, exponent));
                for isa in Isa::detect_available() {
                    let mut workspace = ExactDot::new(isa);
                    assert_eq!(
                        sum_slice_exactly(isa, &a.as_flattened()[..len]),
                        Dyadic::new(sum, exponent)
                    );
                    assert_eq!(workspace.compute_dot(&a, &b), Dyadic::new(dot, 2 * exponent));
                    assert_eq!(
                        workspace.compute_squared_norm(&a),
                        Dyadic::new(squared_norm, 2 * exponent)
                    );
                }
            }
        }
    }

    #[test]
    fn sum_keeps_a_small_term_when_large_terms_cancel() {
        let values = [1e200, 3.0, 1e-200, -1e200, 1e100, -3.0, 0.0, 0.0, -1e100];
        for isa in Isa::detect_available() {
            assert_eq!(sum_slice_exactly(isa, &values), Dyadic::from(1e-200));
        }
    }
}
