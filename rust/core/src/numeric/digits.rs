//! Splits floats into fixed-point digits without error, eight at a time.

use std::ops::{Add, Sub};

use fearless_simd::{f64x8, i64x8, prelude::*, u32x16, u64x8};

use crate::numeric::dyadic::power_of_two;
use crate::runtime::simd::{Line, load_line};

/// The maximum number of bits that one digit can take from a value.
pub const MAX_DIGIT_BITS: i32 = 50;
/// Every value passed to `split_digits` is a multiple of 2^`MIN_DIGIT_EXPONENT`.
pub const MIN_DIGIT_EXPONENT: i32 = -1004;

/// The bias near which floats are 2^`exponent` apart, so that bits(value + bias) − bits(bias) is a
/// value's digit at `exponent`.
#[inline(always)]
pub fn compute_rounding_bias(exponent: i32) -> f64 {
    1.5 * power_of_two(exponent + 52)
}

/// Extracts two digits from each of `values`, and adds them to the `digits` of its column.
///
/// The first digit is the value rounded to a multiple of 2^`exponents[0]`, and the second is the
/// rest rounded to a multiple of 2^`exponents[1]`. The remainder replaces the value. Returns
/// whether any remainder is nonzero.
///
/// `values` is a row-major matrix with as many lines per row as each slice of `digits` has. No
/// magnitude may exceed 2^(`exponents[0]` + 50), and `exponents[1]` ≥ `exponents[0]` − 50.
#[inline(always)]
pub fn split_digits<S: Simd>(
    simd: S,
    values: &mut [Line],
    exponents: [i32; 2],
    digits: [&mut [[i64; 8]]; 2],
) -> bool {
    let rounding_biases = exponents.map(compute_rounding_bias);
    let [high_digits, low_digits] = digits;
    let line_count = high_digits.len();
    let row_count = (values.len() as u32 / line_count as u32).into();
    let mut remainder_bits = i64x8::splat(simd, 0);
    for (line, (high, low)) in high_digits.iter_mut().zip(low_digits).enumerate() {
        let mut sums = [i64x8::load_array_ref(simd, high), i64x8::load_array_ref(simd, low)];
        let mut index = line;
        while index < values.len() {
            let mut value = load_line(simd, &values[index]);
            for digit in 0..2 {
                let shifted = value + rounding_biases[digit];
                value -= shifted - rounding_biases[digit];
                sums[digit] += shifted.bitcast::<i64x8<S>>();
            }
            remainder_bits |= value.bitcast::<i64x8<S>>();
            values[index] = *value;
            index += line_count;
        }
        *high = *(sums[0] - (rounding_biases[0].to_bits() as i64).wrapping_mul(row_count));
        *low = *(sums[1] - (rounding_biases[1].to_bits() as i64).wrapping_mul(row_count));
    }
    let has_remainder = (remainder_bits & i64::MAX).simd_eq(0).any_false();
    // Callers loop until no remainder is left, which would never happen with a NaN.
    assert!(
        !has_remainder || exponents[1] > MIN_DIGIT_EXPONENT,
        "a value changed after it was checked: a remainder is left at exponent {}",
        exponents[1]
    );
    has_remainder
}

/// Returns the rounded product `a * b` and its exact error, if neither overflows or underflows.
#[inline(always)]
pub fn two_product<S: Simd>(a: f64x8<S>, b: f64x8<S>) -> (f64x8<S>, f64x8<S>) {
    let product = a * b;
    (product, a.mul_sub_precise(b, product))
}

/// Returns the rounded sum `a + b` and its exact error, if nothing overflows.
#[inline(always)]
pub fn two_sum<T: Copy + Add<Output = T> + Sub<Output = T>>(a: T, b: T) -> (T, T) {
    let sum = a + b;
    let b_virtual = sum - a;
    (sum, (a - (sum - b_virtual)) + (b - b_virtual))
}

/// Whether `value` is zero or has a magnitude within 2^±`max_exponent`.
#[inline(always)]
pub fn is_in_range(value: f64, max_exponent: i32) -> bool {
    value == 0.0
        || (power_of_two(-max_exponent)..=power_of_two(max_exponent)).contains(&value.abs())
}

/// The minimum nonzero and the maximum magnitude of the included values, per lane. Magnitudes are
/// compared by their bits, which order as the values do, with NaN above infinity.
#[derive(Clone, Copy)]
pub struct MagnitudeRange<S: Simd> {
    max: u32x16<S>,
    /// The minimum of the bits minus one, so that zero wraps around and is ignored.
    min: u32x16<S>,
}

impl<S: Simd> MagnitudeRange<S> {
    /// A range of absolute values that covers nothing yet; `include` extends it.
    #[inline(always)]
    pub fn empty(simd: S) -> Self {
        Self { max: u32x16::splat(simd, 0), min: u32x16::splat(simd, u32::MAX) }
    }

    /// The range from the minimum nonzero to the maximum absolute value in `lines`.
    #[inline(always)]
    pub fn from_lines(simd: S, lines: &[Line]) -> Self {
        let mut range = Self::empty(simd);
        for line in lines {
            range.include(load_line(simd, line));
        }
        range
    }

    /// Extends the range to cover `values`. The comparisons are 32 bits wide, because only the
    /// upper half of each value matters and AVX2 has no 64-bit maximum.
    #[inline(always)]
    pub fn include(&mut self, values: f64x8<S>) {
        let bits = values.abs().bitcast::<u64x8<S>>();
        self.max = self.max.max(bits.bitcast::<u32x16<S>>());
        self.min = self.min.min((bits - 1).bitcast::<u32x16<S>>());
    }

    /// The exponent of the maximum magnitude, or -1023 if every value is zero or subnormal.
    #[inline(always)]
    pub fn max_exponent(self) -> i32 {
        (self.max.bitcast::<u64x8<S>>().reduce_max() >> 52) as i32 - 1023
    }

    /// Returns true only if every value is zero or has a magnitude within 2^±`max_exponent`. It may
    /// return false for a value at either limit.
    #[inline(always)]
    pub fn is_in_range(self, max_exponent: i32) -> bool {
        let (max, min): (u64x8<S>, u64x8<S>) = (self.max.bitcast(), self.min.bitcast());
        (max.simd_lt(power_of_two(max_exponent).to_bits())
            & min.simd_ge(power_of_two(-max_exponent).to_bits()))
        .all_true()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::simd::{Isa, with_simd};

    #[test]
    fn digits_and_remainders_add_up_to_the_column_sums() {
        for isa in Isa::detect_available() {
            for (row_count, line_count) in [(1, 1), (2, 3), (97, 2)] {
                for fraction in [0.0, 0.25] {
                    let integers: Vec<i64> = (0..8 * row_count * line_count)
                        .map(|i| i as i64 * 7919 % 60_001 - 30_000)
                        .collect();
                    let mut values: Vec<f64> =
                        integers.iter().map(|&integer| integer as f64 + fraction).collect();
                    let mut high = vec![[0; 8]; line_count];
                    let mut low = vec![[1; 8]; line_count];
                    let (lines, _) = values.as_chunks_mut();
                    let has_remainder = with_simd!(isa, |simd| split_digits(
                        simd,
                        lines,
                        [8, 0],
                        [&mut high, &mut low]
                    ));
                    assert_eq!(has_remainder, fraction != 0.0);
                    assert_eq!(values, vec![fraction; integers.len()]);
                    for column in 0..8 * line_count {
                        let sum: i64 = integers[column..].iter().step_by(8 * line_count).sum();
                        assert_eq!(
                            256 * high.as_flattened()[column] + low.as_flattened()[column],
                            sum + 1
                        );
                    }
                }
            }
        }
    }

    #[test]
    fn two_sum_and_two_product_return_the_rounding_error() {
        assert_eq!(two_sum(1.0, 1e-30), (1.0, 1e-30));
        assert_eq!(two_sum(-1e-30, 1.0), (1.0, -1e-30));
        for isa in Isa::detect_available() {
            // (1 + ε)² = 1 + 2ε + ε²
            let parts = with_simd!(isa, |simd| {
                let factor = f64x8::splat(simd, 1.0 + f64::EPSILON);
                let (product, error) = two_product(factor, factor);
                (*product, *error)
            });
            assert_eq!(parts, ([1.0 + 2.0 * f64::EPSILON; 8], [f64::EPSILON * f64::EPSILON; 8]));
        }
    }

    #[test]
    fn magnitude_range_covers_every_lane_and_ignores_zeros() {
        let cases = [
            (0.0, -1023, true),
            (-1023.0, 9, true),
            (0.001, -10, true),
            (1025.0, 10, false),
            (-0.0009, -11, false),
            (5e-324, -1023, false),
            (f64::NAN, 1024, false),
        ];
        for (value, exponent, is_expected_in_range) in cases {
            assert_eq!(is_in_range(value, 10), is_expected_in_range);
            for isa in Isa::detect_available() {
                for index in 0..16 {
                    let mut lines = [[0.0; 8]; 2];
                    lines.as_flattened_mut()[index] = value;
                    let actual = with_simd!(isa, |simd| {
                        let range = MagnitudeRange::from_lines(simd, &lines);
                        (range.max_exponent(), range.is_in_range(10))
                    });
                    assert_eq!(actual, (exponent, is_expected_in_range), "{value} at {index}");
                }
            }
        }
    }
}
