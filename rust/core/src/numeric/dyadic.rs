//! Numbers of the form integer × 2^exponent: every float, and every sum or product of floats.

use std::cmp::Ordering;
use std::ops::{Add, AddAssign, Mul, Neg, Sub};

use dashu_int::ops::{BitTest, DivRem, UnsignedAbs};
use dashu_int::{IBig, UBig};
use serde::{Deserialize, Serialize};

use crate::numeric::precision::Precision;

/// Returns 2^`exponent`, for an `exponent` in the normal range.
#[inline(always)]
pub const fn power_of_two(exponent: i32) -> f64 {
    debug_assert!(-1022 <= exponent && exponent <= 1023);
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Returns ⌊log2 |`value`|⌋ for a normal `value`, and -1023 for zero or a subnormal one.
#[inline(always)]
pub fn extract_exponent(value: f64) -> i32 {
    (value.to_bits() >> 52 & 0x7ff) as i32 - 1023
}

/// Returns `(odd_integer, exponent)` with `value` = `odd_integer` × 2^`exponent`, or `None` if
/// `value` is zero. `value` must be finite.
#[inline]
pub fn decompose_float(value: f64) -> Option<(i64, i32)> {
    let fraction = (value.to_bits() & ((1 << 52) - 1)) as i64;
    let (significand, exponent) = match extract_exponent(value) {
        -1023 if fraction == 0 => return None,
        -1023 => (fraction, -1074),
        normal_exponent => (fraction | 1 << 52, normal_exponent - 52),
    };
    let zero_count = significand.trailing_zeros();
    let magnitude = significand >> zero_count;
    Some((if value < 0.0 { -magnitude } else { magnitude }, exponent + zero_count as i32))
}

/// Returns the power of two that scales `magnitude` into [1, 2), or to within 2^±75 if `magnitude`
/// is beyond 2^±1000.
pub fn compute_unit_scale(magnitude: f64) -> f64 {
    power_of_two(-extract_exponent(magnitude).clamp(-1000, 1000))
}

/// The exact number `integer` × 2^`exponent`. Equality and order compare values, not fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dyadic {
    integer: IBig,
    exponent: i32,
}

impl Dyadic {
    /// The exact number `integer` × 2^`exponent`.
    pub fn new(integer: impl Into<IBig>, exponent: i32) -> Self {
        Self { integer: integer.into(), exponent }
    }

    /// Returns the integer as a decimal string, and the exponent: the format of saved models.
    pub fn to_parts(&self) -> (String, i32) {
        (self.integer.to_string(), self.exponent)
    }

    /// Parses the result of `to_parts`. Returns `None` if the string is not an integer.
    pub fn from_parts((integer, exponent): &(String, i32)) -> Option<Self> {
        Some(Self { integer: integer.parse().ok()?, exponent: *exponent })
    }

    /// Whether the value is exactly zero, whatever the exponent.
    pub fn is_zero(&self) -> bool {
        self.integer.is_zero()
    }

    /// Rounds to the nearest float64, with ties to even.
    pub fn to_f64(&self) -> f64 {
        self.divide_rounded(&Self::new(1, 0), Precision::Double)
    }

    /// Returns `self / divisor` rounded once to `precision`: to nearest, with ties to even.
    /// `divisor` must be positive. A zero result is +0.0.
    pub fn divide_rounded(&self, divisor: &Self, precision: Precision) -> f64 {
        let (significand_bits, min_ulp_exponent) = match precision {
            Precision::Single => (24, -149),
            Precision::Double => (53, -1074),
        };
        let numerator = (&self.integer).unsigned_abs();
        let denominator = (&divisor.integer).unsigned_abs();
        // Returns two integers whose ratio is `numerator / denominator` × 2^`shift`.
        let scale_ratio = |shift: i32| -> (UBig, UBig) {
            (&numerator << shift.max(0) as usize, &denominator << (-shift).max(0) as usize)
        };
        let bit_len_difference = numerator.bit_len() as i32 - denominator.bit_len() as i32;
        let (a, b) = scale_ratio(-bit_len_difference);
        let floor_log2 = bit_len_difference - i32::from(a < b) + self.exponent - divisor.exponent;
        let ulp_exponent = (floor_log2 + 1 - significand_bits).max(min_ulp_exponent);
        let (a, b) = scale_ratio(self.exponent - divisor.exponent - ulp_exponent);
        let (quotient, remainder) = a.div_rem(&b);
        let quotient = u64::try_from(quotient).expect("the quotient has at most 53 bits");
        let increment = match (remainder << 1).cmp(&b) {
            Ordering::Less => 0,
            Ordering::Equal => quotient & 1,
            Ordering::Greater => 1,
        };
        // Scale in two steps, because 2^`ulp_exponent` itself may be subnormal or overflow.
        let ulp_exponent = ulp_exponent.min(1100);
        let magnitude = (quotient + increment) as f64 * power_of_two(ulp_exponent / 2);
        let magnitude = magnitude * power_of_two(ulp_exponent - ulp_exponent / 2);
        if self.integer < IBig::ZERO && magnitude > 0.0 { -magnitude } else { magnitude }
    }
}

impl From<f64> for Dyadic {
    /// Converts the finite float64 `value` exactly.
    fn from(value: f64) -> Self {
        // A NaN that is written to a row during a fit would send every decision to big integers.
        assert!(value.is_finite(), "a value changed to {value} after it was checked");
        decompose_float(value).map_or_default(|(integer, exponent)| Self::new(integer, exponent))
    }
}

impl AddAssign for Dyadic {
    fn add_assign(&mut self, other: Self) {
        if self.is_zero() {
            *self = other;
        } else if other.exponent >= self.exponent {
            self.integer += other.integer << (other.exponent - self.exponent) as usize;
        } else if !other.is_zero() {
            self.integer <<= (self.exponent - other.exponent) as usize;
            self.integer += other.integer;
            self.exponent = other.exponent;
        }
    }
}

impl Add for Dyadic {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self += other;
        self
    }
}

impl Neg for Dyadic {
    type Output = Self;

    fn neg(self) -> Self {
        Self { integer: -self.integer, exponent: self.exponent }
    }
}

impl Sub for Dyadic {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul<&Dyadic> for Dyadic {
    type Output = Self;

    fn mul(self, other: &Self) -> Self {
        Self { integer: self.integer * &other.integer, exponent: self.exponent + other.exponent }
    }
}

impl Mul<f64> for Dyadic {
    type Output = Self;

    fn mul(self, other: f64) -> Self {
        self * &Self::from(other)
    }
}

impl std::iter::Sum for Dyadic {
    /// The exact sum of `terms`, or zero if there are none.
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), Add::add)
    }
}

impl Ord for Dyadic {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.clone() - other.clone()).integer.cmp(&IBig::ZERO)
    }
}

impl PartialOrd for Dyadic {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Dyadic {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Dyadic {}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::num::{f32 as any_f32, f64 as any_f64};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn generate_finite_float() -> impl Strategy<Value = f64> {
        any_f64::POSITIVE | any_f64::NEGATIVE | any_f64::NORMAL | any_f64::SUBNORMAL | any_f64::ZERO
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(0),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn float64_operations_round_as_the_processor_does(
            a in generate_finite_float(),
            b in generate_finite_float(),
        ) {
            prop_assert_eq!((Dyadic::from(a) + Dyadic::from(b)).to_f64(), a + b);
            prop_assert_eq!((Dyadic::from(a) * b).to_f64(), a * b);
            prop_assert_eq!(Dyadic::from(a).partial_cmp(&b.into()), a.partial_cmp(&b));
            if b != 0.0 {
                let quotient = Dyadic::from(a).divide_rounded(&b.abs().into(), Precision::Double);
                prop_assert_eq!(quotient, a / b.abs());
            }
        }

        #[test]
        fn float32_quotients_round_as_the_processor_does(
            a in any_f32::NORMAL | any_f32::SUBNORMAL | any_f32::NEGATIVE | any_f32::POSITIVE,
            b in 1.0f32..1e9,
        ) {
            let divisor = Dyadic::from(f64::from(b));
            let quotient = Dyadic::from(f64::from(a)).divide_rounded(&divisor, Precision::Single);
            prop_assert_eq!(quotient, f64::from(a / b));
        }
    }

    #[test]
    fn floats_decompose_into_an_odd_integer_and_an_exponent() {
        assert_eq!(decompose_float(-0.0), None);
        assert_eq!(decompose_float(-12.0), Some((-3, 2)));
        assert_eq!(decompose_float(6.0 * 5e-324), Some((3, -1073)));
        assert_eq!(decompose_float(f64::MIN_POSITIVE), Some((1, -1022)));
        assert_eq!(decompose_float(f64::MAX), Some(((1 << 53) - 1, 971)));
    }

    #[test]
    fn ties_round_to_even_and_zero_is_positive() {
        assert_eq!(Dyadic::new((1i64 << 53) + 1, -53).to_f64(), 1.0);
        assert_eq!(Dyadic::new((1i64 << 53) + 3, -53).to_f64(), 1.0 + 2.0 * f64::EPSILON);
        assert_eq!(Dyadic::new(-1, -1075).to_f64().to_bits(), 0);
    }

    #[test]
    fn parts_are_a_decimal_integer_and_an_exponent() {
        let parts = ("-3".to_string(), -2);
        assert_eq!(Dyadic::from(-0.75).to_parts(), parts);
        assert_eq!(Dyadic::from_parts(&parts), Some(Dyadic::new(-6, -3)));
        assert_eq!(Dyadic::from_parts(&("1.5".to_string(), 0)), None);
    }

    #[test]
    fn unit_scale_is_the_clamped_inverse_power_of_two() {
        assert_eq!([1.0, 12.0, 0.3].map(compute_unit_scale), [1.0, 0.125, 4.0]);
        assert_eq!([0.0, f64::MAX].map(compute_unit_scale), [1000, -1000].map(|n| 2f64.powi(n)));
    }
}
