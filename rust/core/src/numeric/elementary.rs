//! Exponentials, logarithms and powers of eight values at once, within a few ulps.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::{f64x8, prelude::*, u64x8};

use crate::numeric::dyadic::power_of_two;

/// Adding this to a float leaves the nearest integer in the low bits of the sum.
const ROUNDING_BIAS: f64 = 1.5 * power_of_two(52);
/// ln 2 as a sum of two floats. The first times any float64 exponent is exact.
const LN_2_PARTS: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
const INVERSE_FACTORIALS: [f64; 13] = {
    let mut terms = [1.0; 13];
    let mut i = 1;
    while i < 13 {
        terms[i] = terms[i - 1] / i as f64;
        i += 1;
    }
    terms
};

/// Reinterprets `values` as integers. The conversions of `fearless_simd` are not always inlined.
#[inline(always)]
fn to_bits<S: Simd>(values: f64x8<S>) -> u64x8<S> {
    values.bitcast()
}

/// Reinterprets eight 64-bit integers as the float64 values with those `bits`.
#[inline(always)]
fn from_bits<S: Simd>(bits: u64x8<S>) -> f64x8<S> {
    bits.bitcast()
}

/// Returns e^`x` for `x` up to 709. The result is zero for `x` ≤ -708, so it is never subnormal.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: f64x8<S>) -> f64x8<S> {
    // x = exponent × ln 2 + remainder, and e^remainder is summed as a Taylor series.
    let shifted = x.mul_add(LOG2_E, ROUNDING_BIAS);
    let exponent = shifted - ROUNDING_BIAS;
    let remainder = exponent.mul_add(-LN_2_PARTS[1], exponent.mul_add(-LN_2_PARTS[0], x));
    // Even and odd terms are summed separately, which halves the dependency chain.
    let square = remainder * remainder;
    let mut even = f64x8::splat(simd, INVERSE_FACTORIALS[12]);
    let mut odd = f64x8::splat(simd, INVERSE_FACTORIALS[11]);
    for i in (0..5).rev() {
        even = even.mul_add(square, INVERSE_FACTORIALS[2 * i + 2]);
        odd = odd.mul_add(square, INVERSE_FACTORIALS[2 * i + 1]);
    }
    let series = odd.mul_add(remainder, even.mul_add(square, 1.0));
    let scaled = from_bits(to_bits(series) + (to_bits(shifted) << 52));
    x.simd_gt(-708.0).select(scaled, f64x8::splat(simd, 0.0))
}

/// Returns the natural logarithm of `x`, which must be positive and normal.
#[inline(always)]
pub fn ln<S: Simd>(simd: S, x: f64x8<S>) -> f64x8<S> {
    // x = 2^exponent × m with m in [√½, √2), and ln m = 2 artanh((m − 1) / (m + 1)).
    let bits = to_bits(x) + (1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let exponent = from_bits((bits >> 52) + ROUNDING_BIAS.to_bits()) - (ROUNDING_BIAS + 1023.0);
    let m = from_bits((bits & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits());
    let ratio = (m - 1.0) / (m + 1.0);
    let square = ratio * ratio;
    let mut series = f64x8::splat(simd, 2.0 / 19.0);
    for i in (0..9).rev() {
        series = series.mul_add(square, 2.0 / f64::from(2 * i + 1));
    }
    exponent.mul_add(LN_2, ratio * series)
}

/// The function x ↦ x^`exponent`, for nonnegative x and a nonnegative `exponent`. 0⁰ is 1.
#[derive(Clone, Copy)]
pub struct PowerFunction {
    exponent: f64,
    /// 4 × `exponent`, if that is an integer up to 32. Such exponents, which are the common ones,
    /// need only square roots and products.
    quarters: Option<u32>,
}

impl PowerFunction {
    /// The function x ↦ x^`exponent`. It avoids logarithms if `exponent` is a multiple of ¼ up to
    /// 8.
    pub fn new(exponent: f64) -> Self {
        let quarters = (4.0 * exponent) as u32;
        let is_quarter_multiple = quarters <= 32 && f64::from(quarters) == 4.0 * exponent;
        Self { exponent, quarters: is_quarter_multiple.then_some(quarters) }
    }

    /// Returns `x`^`exponent` in each lane.
    #[inline(always)]
    pub fn apply<S: Simd>(self, simd: S, x: f64x8<S>) -> f64x8<S> {
        let Some(quarters) = self.quarters else {
            let power = exp(simd, ln(simd, x) * self.exponent);
            return x.simd_ge(f64::MIN_POSITIVE).select(power, f64x8::splat(simd, 0.0));
        };
        let mut power = match quarters % 4 {
            0 => f64x8::splat(simd, 1.0),
            1 => x.sqrt().sqrt(),
            2 => x.sqrt(),
            _ => x.sqrt() * x.sqrt().sqrt(),
        };
        for _ in 0..quarters / 4 {
            power *= x;
        }
        power
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::simd::{Isa, Line, load_line, with_simd};

    fn assert_close(actual: Line, expected: Line, max_ulps: f64) {
        for (actual, expected) in actual.into_iter().zip(expected) {
            let tolerance = max_ulps * f64::EPSILON * expected.abs();
            assert!((actual - expected).abs() <= tolerance, "{actual}, expected {expected}");
        }
    }

    #[test]
    fn exp_and_ln_match_the_standard_library() {
        for isa in Isa::detect_available() {
            for step in -100..=100 {
                let x = [7.07, 3.3, 1.0, 0.31, 0.0035, 1e-5, 1e-12, 0.0]
                    .map(|unit| unit * f64::from(step));
                let powers = x.map(f64::exp);
                let actual = with_simd!(isa, |simd| *exp(simd, load_line(simd, &x)));
                assert_close(actual, powers, 4.0);
                let actual = with_simd!(isa, |simd| *ln(simd, load_line(simd, &powers)));
                assert_close(actual, powers.map(f64::ln), 4.0);
            }
        }
    }

    #[test]
    fn exp_flushes_subnormal_results_to_zero() {
        let x = [-708.0, -709.0, -745.0, -746.0, -1e4, -1e300, f64::MIN, f64::NEG_INFINITY];
        for isa in Isa::detect_available() {
            assert_eq!(with_simd!(isa, |simd| *exp(simd, load_line(simd, &x))), [0.0; 8]);
        }
    }

    #[test]
    fn powers_match_the_standard_library() {
        let x = [0.0, 0.1, 0.5, 0.999, 1.0, 1.5, 2.0, 7.0];
        for isa in Isa::detect_available() {
            for exponent in [0.0, 0.25, 0.3, 0.5, 0.75, 1.0, 2.5, 8.0, 8.25] {
                let power = PowerFunction::new(exponent);
                let actual = with_simd!(isa, |simd| *power.apply(simd, load_line(simd, &x)));
                // The error of the logarithm grows with |exponent × ln x|, which is below 20.
                assert_close(actual, x.map(|x| x.powf(exponent)), 32.0);
            }
        }
    }
}
