//! An exact accumulator for terms that are added one at a time.

use crate::numeric::digits::two_sum;
use crate::numeric::dyadic::{Dyadic, power_of_two};

/// The exact sum `high + low + overflow`. Two floats hold nearly every sum; a term that they cannot
/// absorb without rounding is added to the big integer `overflow`.
#[derive(Clone, Default)]
pub struct ExactSum {
    high: f64,
    low: f64,
    overflow: Dyadic,
}

impl ExactSum {
    /// Adds the finite `term` to the sum without rounding.
    #[inline(always)]
    pub fn add(&mut self, term: f64) {
        let (high, error) = two_sum(self.high, term);
        let (low, residual) = two_sum(self.low, error);
        if residual == 0.0 {
            (self.high, self.low) = (high, low);
        } else {
            self.overflow += term.into();
        }
    }

    /// Adds the exact product of `a` and `b`.
    #[inline(always)]
    pub fn add_product(&mut self, a: f64, b: f64) {
        let product = a * b;
        if a == 1.0 {
            self.add(b);
        } else if (power_of_two(-900)..power_of_two(1000)).contains(&product.abs()) {
            self.add(product);
            self.add(a.mul_add(b, -product));
        } else if a != 0.0 && b != 0.0 {
            self.overflow += Dyadic::from(a) * b;
        }
    }

    /// Adds the exact product of `factor` and `other`.
    pub fn add_scaled(&mut self, factor: f64, other: Self) {
        self.add_product(factor, other.high);
        self.add_product(factor, other.low);
        if !other.overflow.is_zero() {
            self.overflow += other.overflow * factor;
        }
    }

    /// Returns the accumulated sum as one arbitrary-precision number, without rounding.
    pub fn into_dyadic(self) -> Dyadic {
        self.overflow + self.high.into() + self.low.into()
    }
}

/// Returns the exact sum of the finite `terms`.
pub fn sum_terms_exactly(terms: impl IntoIterator<Item = f64>) -> Dyadic {
    let mut sum = ExactSum::default();
    terms.into_iter().for_each(|term| sum.add(term));
    sum.into_dyadic()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_beyond_two_floats_are_kept() {
        let terms = [1e300, 1.0, 1e-300, 5e-324, -1.0, -1e300, -1e-300];
        assert_eq!(sum_terms_exactly(terms), Dyadic::new(1, -1074));
        let terms = [f64::MAX, f64::MAX, 3.0, -f64::MAX, -f64::MAX];
        assert_eq!(sum_terms_exactly(terms), Dyadic::new(3, 0));
    }

    #[test]
    fn products_are_exact_at_every_scale() {
        let integer = (1i128 << 53) - 1;
        for exponent in [-1000, -510, -500, 0, 440, 450, 900] {
            let factor = integer as f64 * power_of_two(exponent);
            let mut square = ExactSum::default();
            square.add_product(factor, factor);
            square.add_product(0.0, factor);
            let mut sum = ExactSum::default();
            sum.add_scaled(1.0, square.clone());
            sum.add_scaled(-7.0, square);
            assert_eq!(sum.into_dyadic(), Dyadic::new(-6 * integer * integer, 2 * exponent));
        }
    }
}
