//! Exact fractions, for costs relative to unrounded means.

use std::cmp::Ordering;
use std::ops::{Add, Sub};

use dashu_int::IBig;
use dashu_int::ops::Gcd;

use crate::numeric::dyadic::Dyadic;
use crate::numeric::precision::Precision;

/// The type of the numerator and the denominator of a `Ratio`.
pub trait RatioTerm: Ord + Default {
    /// The number 1, which is the denominator of a whole value.
    fn one() -> Self;
    /// The exact product of `self` and `other`.
    fn multiply(&self, other: &Self) -> Self;
}

impl RatioTerm for Dyadic {
    fn one() -> Self {
        Self::new(1, 0)
    }

    fn multiply(&self, other: &Self) -> Self {
        self.clone() * other
    }
}

impl RatioTerm for IBig {
    fn one() -> Self {
        Self::ONE
    }

    fn multiply(&self, other: &Self) -> Self {
        self * other
    }
}

/// An exact fraction, not necessarily in lowest terms. Equality and order compare values.
#[derive(Clone)]
pub struct Ratio<N = Dyadic> {
    pub numerator: N,
    /// Always positive.
    pub denominator: N,
}

impl<N: RatioTerm> From<N> for Ratio<N> {
    /// The fraction `numerator` / 1.
    fn from(numerator: N) -> Self {
        Self { numerator, denominator: N::one() }
    }
}

impl<N: RatioTerm> Default for Ratio<N> {
    /// The fraction 0 / 1.
    fn default() -> Self {
        N::default().into()
    }
}

impl<N: RatioTerm> Ord for Ratio<N> {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.denominator == other.denominator {
            return self.numerator.cmp(&other.numerator);
        }
        self.numerator
            .multiply(&other.denominator)
            .cmp(&other.numerator.multiply(&self.denominator))
    }
}

impl<N: RatioTerm> PartialOrd for Ratio<N> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<N: RatioTerm> PartialEq for Ratio<N> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<N: RatioTerm> Eq for Ratio<N> {}

impl Ratio {
    /// Rounds to the nearest float64, with ties to even.
    pub fn to_f64(&self) -> f64 {
        self.numerator.divide_rounded(&self.denominator, Precision::Double)
    }
}

impl Add for Ratio {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let numerator = self.numerator * &other.denominator + other.numerator * &self.denominator;
        Self { numerator, denominator: self.denominator * &other.denominator }
    }
}

impl Sub for Ratio {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + Self { numerator: -other.numerator, ..other }
    }
}

impl Add for Ratio<IBig> {
    type Output = Self;

    /// Adds over the least common denominator. These fractions are summed in long chains to break
    /// ties, which come from clusters of equal weight, so that denominator stays small.
    fn add(self, other: Self) -> Self {
        if self.denominator == other.denominator {
            return Self { numerator: self.numerator + other.numerator, ..self };
        }
        let gcd = IBig::from((&self.denominator).gcd(&other.denominator));
        let self_cofactor = &self.denominator / &gcd;
        let other_cofactor = other.denominator / gcd;
        Self {
            numerator: self.numerator * &other_cofactor + other.numerator * self_cofactor,
            denominator: self.denominator * other_cofactor,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_ratio(numerator: f64, denominator: f64) -> Ratio {
        Ratio { numerator: numerator.into(), denominator: denominator.into() }
    }

    #[test]
    fn fractions_compare_by_exact_value() {
        assert!(build_ratio(1.0, 3.0) == build_ratio(0.5, 1.5));
        assert!(build_ratio(1.0, 3.0) < build_ratio(2.0, 3.0));
        assert!(build_ratio(1.0, 3.0) > Dyadic::from(1.0 / 3.0).into());
        assert!(build_ratio(-1.0, 3.0) < Ratio::default());
    }

    #[test]
    fn sums_and_differences_are_rounded_once() {
        // In float64, 0.1 + 0.2 is not 0.3.
        assert_eq!((build_ratio(1.0, 10.0) + build_ratio(1.0, 5.0)).to_f64(), 0.3);
        assert_eq!((build_ratio(1.0, 5.0) - build_ratio(3.0, 10.0)).to_f64(), -0.1);
    }

    #[test]
    fn integer_fractions_add_over_the_least_common_denominator() {
        for [a, b, expected] in [[[1, 6], [3, 10], [14, 30]], [[1, 6], [-4, 6], [-3, 6]]] {
            let [a, b] = [a, b]
                .map(|terms| terms.map(IBig::from))
                .map(|[numerator, denominator]| Ratio { numerator, denominator });
            let sum = a + b;
            assert_eq!([sum.numerator, sum.denominator], expected.map(IBig::from));
        }
    }
}
