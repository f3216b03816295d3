//! Double-double arithmetic. With u = 2^-53 and apart from underflow, the error of a sum is at most
//! 4u² of the summed magnitudes of its terms, and the relative error of a product or quotient is at
//! most 16u².

use std::ops::{Add, Div, Mul, Sub};

use fearless_simd::{f64x8, prelude::*};

use crate::numeric::digits::{two_product, two_sum};
use crate::numeric::dyadic::power_of_two;
use crate::runtime::simd::{Isa, Line, load_line, with_simd};

/// The number `high + low`. `high` is that sum rounded, so lexicographic order is numeric order.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct DoubleDouble {
    pub high: f64,
    pub low: f64,
}

impl DoubleDouble {
    /// The exact sum of `a` and `b`.
    #[inline(always)]
    pub fn from_sum(a: f64, b: f64) -> Self {
        let (high, low) = two_sum(a, b);
        Self { high, low }
    }
}

impl From<f64> for DoubleDouble {
    /// Converts a float64 exactly, with a zero low part.
    #[inline(always)]
    fn from(high: f64) -> Self {
        Self { high, low: 0.0 }
    }
}

impl Add for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let high_sum = Self::from_sum(self.high, other.high);
        Self::from_sum(high_sum.high, high_sum.low + (self.low + other.low))
    }
}

impl Sub for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + Self { high: -other.high, low: -other.low }
    }
}

impl Mul for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let high = self.high * other.high;
        let error = self.high.mul_add(other.high, -high);
        Self::from_sum(high, error + (self.high * other.low + self.low * other.high))
    }
}

impl Div for DoubleDouble {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let quotient = self.high / other.high;
        Self::from_sum(quotient, (self - other * quotient.into()).high / other.high)
    }
}

/// The number of terms (rows or lines) in one double-double partial sum. It bounds that sum's
/// error.
pub const TERMS_PER_PARTIAL_SUM: usize = 2048;

/// A squared Euclidean norm as `high + low`, where `high` is that sum rounded. `high` is not finite
/// if the norm overflows.
#[derive(Clone, Copy)]
pub struct SquaredNorm {
    pub high: f64,
    pub low: f64,
}

impl SquaredNorm {
    /// A bound on the relative error of `high + low`, apart from underflow.
    pub const RELATIVE_ERROR: f64 = power_of_two(-68);

    /// The sum of the squares of all values in `lines`, in double-double precision.
    pub fn from_lines(isa: Isa, lines: &[Line]) -> Self {
        with_simd!(isa, |simd| {
            let mut total = DoubleDoubleLanes::zero(simd);
            for chunk in lines.chunks(TERMS_PER_PARTIAL_SUM) {
                let mut sum = DoubleDoubleLanes::zero(simd);
                for line in chunk {
                    let (square, error) = two_product(load_line(simd, line), load_line(simd, line));
                    sum.add(square, error);
                }
                total.add(sum.high, sum.low);
            }
            let mut sum = DoubleDoubleLanes::zero(simd);
            for lane in 0..8 {
                sum.add(f64x8::splat(simd, total.high[lane]), f64x8::splat(simd, total.low[lane]));
            }
            let (high, low) = two_sum(sum.high, sum.low);
            Self { high: high[0], low: low[0] }
        })
    }
}

/// Eight running sums of nonnegative terms, each represented as `high + low`.
pub struct DoubleDoubleLanes<S: Simd> {
    pub high: f64x8<S>,
    pub low: f64x8<S>,
}

impl<S: Simd> DoubleDoubleLanes<S> {
    /// Eight double-double accumulators, each set to zero.
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self { high: f64x8::splat(simd, 0.0), low: f64x8::splat(simd, 0.0) }
    }

    /// Adds the term `high + low` to each lane. Both high parts are nonnegative, so their maximum
    /// has the larger magnitude, and the error of their sum takes two operations (Fast2Sum).
    #[inline(always)]
    pub fn add(&mut self, high: f64x8<S>, low: f64x8<S>) {
        let sum = self.high + high;
        let larger = self.high.max(high);
        let smaller = self.high.min(high);
        self.high = sum;
        self.low += (smaller - (sum - larger)) + low;
    }

    /// Adds (`a` − `b`)² to each lane.
    #[inline(always)]
    pub fn add_squared_difference(&mut self, a: f64x8<S>, b: f64x8<S>) {
        let (difference, difference_error) = two_sum(a, -b);
        let (square, square_error) = two_product(difference, difference);
        self.add(square, (difference + difference).mul_add(difference_error, square_error));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_pair(value: DoubleDouble) -> (f64, f64) {
        (value.high, value.low)
    }

    #[test]
    fn arithmetic_keeps_the_bits_that_float64_loses() {
        let one = DoubleDouble::from(1.0);
        let sum = one + 1e-30.into();
        assert!(sum > one);
        assert_eq!(to_pair(sum - one), (1e-30, 0.0));
        let factor = DoubleDouble::from(1.0 + f64::EPSILON);
        assert_eq!(to_pair(factor * factor), (1.0 + 2.0 * f64::EPSILON, power_of_two(-104)));
        // The float nearest to 1/3 is (1 − 2^-54) / 3.
        assert_eq!(to_pair(one / 3.0.into()), (1.0 / 3.0, power_of_two(-54) / 3.0));
    }

    #[test]
    fn squared_norm_is_within_its_error_bound() {
        for line_count in [0, 1, 2, 2047, 2048, 2049, 4097] {
            let integers =
                (0..8 * line_count).map(|i: i128| i * 0x9e37_79b9_7f4b % (1 << 50) - (1 << 49));
            let expected: i128 = integers.clone().map(|integer| integer * integer).sum();
            let values: Vec<f64> = integers.map(|integer| integer as f64).collect();
            for isa in Isa::detect_available() {
                let SquaredNorm { high, low } = SquaredNorm::from_lines(isa, values.as_chunks().0);
                assert_eq!(high, expected as f64);
                assert!((high as i128 + low as i128 - expected).abs() <= expected >> 68);
            }
        }
    }

    #[test]
    fn squared_difference_includes_the_error_of_the_subtraction() {
        for isa in Isa::detect_available() {
            let parts = with_simd!(isa, |simd| {
                let mut sum = DoubleDoubleLanes::zero(simd);
                sum.add_squared_difference(f64x8::splat(simd, 3.0), f64x8::splat(simd, 1e-30));
                (*sum.high, *sum.low)
            });
            assert_eq!(parts, ([9.0; 8], [-6.0 * 1e-30; 8]));
        }
    }
}
