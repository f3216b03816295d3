//! Converts floats to integers that share one power-of-two scale.

use dashu_int::IBig;

use crate::numeric::dyadic::decompose_float;

/// An exponent e such that each of a set of floats is an integer multiple of 2^e.
#[derive(Clone, Copy)]
pub struct CommonExponent(i32);

impl CommonExponent {
    /// The largest e such that each of the finite `values` is an integer multiple of 2^e, or 0 if
    /// all are zero.
    pub fn from_values(values: impl Iterator<Item = f64>) -> Self {
        let exponents = values.filter_map(decompose_float).map(|(_, exponent)| exponent);
        Self(exponents.min().unwrap_or(0))
    }

    /// Lowers the exponent by `bit_count`, which multiplies every integer by 2^`bit_count`.
    pub fn with_extra_bits(self, bit_count: usize) -> Self {
        Self(self.0 - bit_count as i32)
    }

    /// Returns `value` / 2^e exactly, where e is this exponent. `value` must be a multiple of 2^e.
    pub fn to_integer(self, value: f64) -> IBig {
        let Some((odd_integer, exponent)) = decompose_float(value) else { return IBig::ZERO };
        IBig::from(odd_integer) << (exponent - self.0) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_become_multiples_of_their_lowest_set_bit() {
        let values = [6.0, -0.75, 0.0, 1024.0];
        let exponent = CommonExponent::from_values(values.into_iter());
        assert_eq!(values.map(|x| exponent.to_integer(x)), [24, -3, 0, 4096].map(IBig::from));
        assert_eq!(exponent.with_extra_bits(3).to_integer(-0.75), IBig::from(-24));
    }

    #[test]
    fn subnormal_and_maximal_values_share_an_exponent() {
        let exponent = CommonExponent::from_values([5e-324, f64::MAX].into_iter());
        assert_eq!(exponent.to_integer(-5e-324), IBig::NEG_ONE);
        assert_eq!(exponent.to_integer(f64::MAX), IBig::from((1u64 << 53) - 1) << (971 + 1074));
    }

    #[test]
    fn zeros_alone_have_exponent_zero() {
        let exponent = CommonExponent::from_values([0.0, -0.0].into_iter());
        assert_eq!(exponent.to_integer(5.0), IBig::from(5));
    }
}
