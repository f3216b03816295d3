//! Interval arithmetic with outward rounding.

use std::ops::{Add, Mul, Sub};

use serde::{Deserialize, Serialize};

/// Bounds on a true value. A NaN bound means unknown: it fails every comparison.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Interval {
    pub lower: f64,
    pub upper: f64,
}

impl Interval {
    /// Widens the rounded bounds `lower` and `upper` by one ulp each.
    fn rounded_outward(lower: f64, upper: f64) -> Self {
        Self { lower: lower.next_down(), upper: upper.next_up() }
    }

    /// An interval that contains `value` ± `error`.
    pub fn around(value: f64, error: f64) -> Self {
        Self::rounded_outward(value - error, value + error)
    }

    /// Whether every value in `self` is strictly less than every value in `other`.
    pub fn is_below(self, other: Self) -> bool {
        self.upper < other.lower
    }
}

impl Add for Interval {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::rounded_outward(self.lower + other.lower, self.upper + other.upper)
    }
}

impl Sub for Interval {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::rounded_outward(self.lower - other.upper, self.upper - other.lower)
    }
}

/// Scales by a nonnegative factor.
impl Mul<f64> for Interval {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self::rounded_outward(self.lower * factor, self.upper * factor)
    }
}

impl std::iter::Sum for Interval {
    /// An interval that contains the sum of any values from the intervals `terms`.
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.reduce(Add::add).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operations_widen_the_bounds_by_one_ulp() {
        let a = Interval { lower: 1.0, upper: 2.0 };
        let b = Interval { lower: -4.0, upper: 8.0 };
        let cases: [(Interval, f64, f64); 5] = [
            (a + b, -3.0, 10.0),
            ([a, b].into_iter().sum(), -3.0, 10.0),
            (a - b, -7.0, 6.0),
            (b * 0.5, -2.0, 4.0),
            (Interval::around(1.0, 1e-30), 1.0, 1.0),
        ];
        for (actual, lower, upper) in cases {
            assert_eq!((actual.lower, actual.upper), (lower.next_down(), upper.next_up()));
        }
    }

    #[test]
    fn only_disjoint_known_intervals_are_ordered() {
        let interval = Interval { lower: 1.0, upper: 2.0 };
        assert!(interval.is_below(Interval { lower: 2.5, upper: 3.0 }));
        assert!(!interval.is_below(Interval { lower: 2.0, upper: 3.0 }));
        let unknown = Interval::around(f64::NAN, 0.0);
        assert!(!interval.is_below(unknown) && !unknown.is_below(interval));
    }
}
