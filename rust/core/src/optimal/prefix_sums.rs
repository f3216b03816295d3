//! Prefix sums of the weights and of the weighted values of a sorted column. As points, they form a
//! convex curve whose slopes are the values. A class is a chord of that curve, and its cost is Σ
//! w·x² minus its gain, sum² / weight.

use std::ops::{Add, Div, Mul, Range, Sub};

use dashu_int::IBig;
use dashu_int::ops::{BitTest, UnsignedAbs};

use crate::error::Result;
use crate::numeric::common_exponent::CommonExponent;
use crate::numeric::double_double::DoubleDouble;
use crate::numeric::dyadic::{compute_unit_scale, power_of_two};
use crate::numeric::ratio::Ratio;
use crate::runtime::engine::Engine;
use crate::runtime::heap::reserve_capacity;

/// The number of rows between two stored prefix sums.
const ROWS_PER_STORED_SUM: usize = 32;

/// Ascending values with positive weights. Position p is the boundary before the p-th distinct
/// value, counting from 0.
pub struct SortedValues<'a> {
    pub values: &'a [f64],
    pub weights: Option<&'a [f64]>,
    /// By position: the number of rows before it.
    pub rows_before: &'a [u32],
}

impl SortedValues<'_> {
    /// The distinct value just after the break `position`: the `position`-th smallest, counting
    /// from 0.
    pub fn value_after(&self, position: usize) -> f64 {
        self.values[self.rows_before[position] as usize]
    }

    /// The positions that enclose all distinct values except up to three at each end, each of which
    /// is a class of its own in every optimum of `k` classes. That holds if joining any of them to
    /// its neighbor costs more than making all enclosed values one class.
    pub fn exclude_isolated_ends(&self, k: usize) -> Range<usize> {
        let count = self.rows_before.len() - 1;
        let get_weight = |row: usize| self.weights.map_or(1.0, |weights| weights[row]);
        let total_weight =
            self.weights.map_or(self.values.len() as f64, |weights| weights.iter().sum());
        let is_isolating = |core: &Range<usize>| {
            let width = self.value_after(core.end - 1) - self.value_after(core.start);
            (1..=core.start).chain(core.end..count).all(|position| {
                let row = self.rows_before[position] as usize;
                let gap = (self.values[row] - self.values[row - 1]).min(f64::MAX);
                let fraction = get_weight(row).min(get_weight(row - 1)) / total_weight;
                fraction.is_normal() && gap * fraction.sqrt() > width.max(f64::MIN_POSITIVE)
            })
        };
        let end_counts = (0..=3).flat_map(|low| (0..=3).map(move |high| (low, high)));
        let cores =
            end_counts.filter(|(low, high)| low + high < k).map(|(low, high)| low..count - high);
        cores.filter(is_isolating).min_by_key(Range::len).unwrap_or(0..count)
    }

    /// The smallest and the largest value.
    fn min_and_max(&self) -> [f64; 2] {
        [self.values[0], self.values[self.values.len() - 1]]
    }
}

/// The number types in which prefix sums and gains are computed, and their error bound.
pub trait Arithmetic: Sync {
    type Number: Clone
        + Default
        + Send
        + Sync
        + PartialOrd
        + Add<Output = Self::Number>
        + Sub<Output = Self::Number>
        + Mul<Output = Self::Number>
        + Div<Output = Self::Number>;
    type Gain: Clone + Default + PartialOrd + Add<Output = Self::Gain>;

    /// Converts a data value to the scaled number type in which the prefix sums are computed.
    fn convert_value(&self, value: f64) -> Self::Number;
    /// Converts a row weight to the scaled number type in which the prefix sums are computed.
    fn convert_weight(&self, weight: f64) -> Self::Number;
    /// Returns `sum`² / `weight`, the gain of a class: its Σ w·x² minus its inertia. `is_relaxed`
    /// means that some prefix sums are rounded stand-ins for ranges of positions, so the gain may
    /// be rounded too.
    fn compute_gain(&self, weight: Self::Number, sum: Self::Number, is_relaxed: bool)
    -> Self::Gain;
    /// Returns `count` times the maximum rounding error of one class's sum² / weight, including
    /// that of adding it to others.
    fn bound_error(&self, count: usize, is_relaxed: bool) -> Self::Gain;
}

/// Double-double arithmetic on values that are scaled, and then centered without error.
pub struct RoundedArithmetic {
    scale: f64,
    midpoint: f64,
    weight_scale: f64,
    /// An upper bound on the magnitude of the centered values.
    max_magnitude: f64,
    error: f64,
}

impl RoundedArithmetic {
    /// Chooses the scales and the midpoint that normalize `sorted` for double-double prefix sums,
    /// and bounds the rounding error of one class's sum² / weight.
    pub fn new(sorted: &SortedValues) -> Self {
        let [min_value, max_value] = sorted.min_and_max();
        let n = sorted.values.len();
        let scale = compute_unit_scale(max_value.max(-min_value));
        let midpoint = (min_value * scale).midpoint(max_value * scale);
        let max_magnitude =
            (max_value * scale - midpoint).max(midpoint - min_value * scale).next_up();
        let weights = sorted.weights.into_iter().flatten();
        let weight_scale =
            compute_unit_scale(weights.clone().copied().reduce(f64::max).unwrap_or(1.0));
        let total_weight = weights.map(|weight| weight * weight_scale).reduce(Add::add);
        let addition_count = (n / ROWS_PER_STORED_SUM + 2 * ROWS_PER_STORED_SUM) as f64;
        let error = addition_count
            * power_of_two(-98)
            * total_weight.unwrap_or(n as f64)
            * max_magnitude
            * max_magnitude;
        Self { scale, midpoint, weight_scale, max_magnitude, error }
    }
}

impl Arithmetic for RoundedArithmetic {
    type Number = DoubleDouble;
    type Gain = DoubleDouble;

    /// Returns `value`, scaled and minus the midpoint of the data, as a double-double.
    #[inline(always)]
    fn convert_value(&self, value: f64) -> DoubleDouble {
        DoubleDouble::from_sum(value * self.scale, -self.midpoint)
    }

    /// Returns `weight` times the power-of-two weight scale, as a double-double.
    #[inline(always)]
    fn convert_weight(&self, weight: f64) -> DoubleDouble {
        (weight * self.weight_scale).into()
    }

    /// Returns `sum`² / `weight` as a double-double. It is the maximum over c of c·(2·sum −
    /// c·weight), so a float64 mean c is accurate enough. Clamping c keeps the error small where
    /// rounding has canceled the weight, and replaces NaN with a number.
    #[inline(always)]
    fn compute_gain(&self, weight: DoubleDouble, sum: DoubleDouble, _: bool) -> DoubleDouble {
        let mean = (sum.high / weight.high).max(-self.max_magnitude).min(self.max_magnitude);
        let residual = (-mean).mul_add(weight.high, sum.high) + (2.0 * sum.low - mean * weight.low);
        let high = mean * sum.high;
        DoubleDouble { high, low: mean.mul_add(sum.high, -high) + mean * residual }
    }

    /// Returns `count` times the bound on the double-double error of one class's sum² / weight.
    fn bound_error(&self, count: usize, _: bool) -> DoubleDouble {
        (count as f64 * self.error).into()
    }
}

/// Big-integer arithmetic. Weights get enough extra bits to make the rounding of a corner
/// negligible.
pub struct ExactArithmetic {
    value_exponent: CommonExponent,
    weight_exponent: CommonExponent,
    error: IBig,
}

impl ExactArithmetic {
    /// Chooses the powers of two that make all values and weights of `sorted` exact integers.
    pub fn new(sorted: &SortedValues) -> Self {
        let value_exponent = CommonExponent::from_values(sorted.values.iter().copied());
        let [min_value, max_value] = sorted.min_and_max();
        let value_bits =
            value_exponent.to_integer(max_value.max(-min_value)).unsigned_abs().bit_len();
        let weights = sorted.weights.unwrap_or(&[1.0]).iter().copied();
        Self {
            value_exponent,
            weight_exponent: CommonExponent::from_values(weights)
                .with_extra_bits(2 * value_bits + 32),
            error: IBig::ONE << (2 * value_bits + 5),
        }
    }
}

impl Arithmetic for ExactArithmetic {
    type Number = IBig;
    type Gain = Ratio<IBig>;

    /// Returns `value` as an exact integer multiple of the values' common power of two.
    fn convert_value(&self, value: f64) -> IBig {
        self.value_exponent.to_integer(value)
    }

    /// Returns `weight` as an exact integer multiple of the weights' common power of two.
    fn convert_weight(&self, weight: f64) -> IBig {
        self.weight_exponent.to_integer(weight)
    }

    /// Returns `sum`² / `weight`: exact, or with `is_relaxed` rounded down to an integer. It is 0
    /// for a zero weight.
    fn compute_gain(&self, weight: IBig, sum: IBig, is_relaxed: bool) -> Ratio<IBig> {
        match weight.trailing_zeros() {
            None => Ratio::default(),
            Some(_) if is_relaxed => (&sum * &sum / weight).into(),
            Some(weight_zeros) => {
                let common_zeros = sum
                    .trailing_zeros()
                    .map_or(weight_zeros, |sum_zeros| weight_zeros.min(sum_zeros));
                Ratio {
                    numerator: (&sum >> common_zeros) * sum,
                    denominator: weight >> common_zeros,
                }
            }
        }
    }

    /// Returns `count` times the error bound of one class's sum² / weight if `is_relaxed`, and
    /// otherwise 0, because the arithmetic is then exact.
    fn bound_error(&self, count: usize, is_relaxed: bool) -> Ratio<IBig> {
        (&self.error * if is_relaxed { count } else { 0 }).into()
    }
}

/// The total weight and the weighted sum of a range of rows.
#[derive(Clone, Default)]
pub struct PrefixSum<N> {
    weight: N,
    sum: N,
}

impl<N: Add<Output = N>> Add for PrefixSum<N> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { weight: self.weight + other.weight, sum: self.sum + other.sum }
    }
}

/// The prefix sum at any position, from one stored sum per `ROWS_PER_STORED_SUM` rows.
pub struct PrefixSums<'a, A: Arithmetic> {
    pub arithmetic: A,
    sorted: &'a SortedValues<'a>,
    stored: Vec<PrefixSum<A::Number>>,
}

impl<'a, A: Arithmetic> PrefixSums<'a, A> {
    /// Computes and stores the cumulative weight and weighted sum of `sorted` at every
    /// `ROWS_PER_STORED_SUM` rows.
    pub fn new(engine: &Engine, sorted: &'a SortedValues, arithmetic: A) -> Result<Self> {
        let mut prefix_sums = Self { arithmetic, sorted, stored: vec![PrefixSum::default()] };
        let block_count = sorted.values.len() / ROWS_PER_STORED_SUM;
        let block_sums = engine.map_ranges(block_count, 20 * ROWS_PER_STORED_SUM, |blocks| {
            let row_ranges =
                blocks.map(|block| block * ROWS_PER_STORED_SUM..(block + 1) * ROWS_PER_STORED_SUM);
            Ok(row_ranges.map(|rows| prefix_sums.sum_rows(rows)).collect::<Vec<_>>())
        })?;
        reserve_capacity(&mut prefix_sums.stored, 1 + block_count)?;
        for (block, block_sum) in block_sums.into_iter().flatten().enumerate() {
            prefix_sums.stored.push(prefix_sums.stored[block].clone() + block_sum);
        }
        Ok(prefix_sums)
    }

    /// The total weight and the weighted sum of the sorted values in the range `rows`.
    fn sum_rows(&self, rows: Range<usize>) -> PrefixSum<A::Number> {
        let arithmetic = &self.arithmetic;
        let values =
            self.sorted.values[rows.clone()].iter().map(|&value| arithmetic.convert_value(value));
        let Some(weights) = self.sorted.weights else {
            let sum = values.fold(A::Number::default(), Add::add) * arithmetic.convert_weight(1.0);
            return PrefixSum { weight: arithmetic.convert_weight(rows.len() as f64), sum };
        };
        let weights = weights[rows].iter().map(|&weight| arithmetic.convert_weight(weight));
        let terms =
            values.zip(weights).map(|(x, weight)| PrefixSum { sum: x * weight.clone(), weight });
        terms.fold(PrefixSum::default(), Add::add)
    }

    /// The total weight and the weighted sum of all sorted values before the break `position`.
    pub fn compute_prefix(&self, position: usize) -> PrefixSum<A::Number> {
        let row = self.sorted.rows_before[position] as usize;
        self.stored[row / ROWS_PER_STORED_SUM].clone()
            + self.sum_rows(row / ROWS_PER_STORED_SUM * ROWS_PER_STORED_SUM..row)
    }

    /// Returns one (weight, sum) pair, the corner, that stands in for the prefix sums at the break
    /// positions `first..=last` without understating any gain. It is where the edges of the prefix
    /// sum curve into `first` and out of `last` intersect when extended.
    pub fn intersect_tangents(&self, first: usize, last: usize) -> PrefixSum<A::Number> {
        let start = self.compute_prefix(first);
        let end = self.compute_prefix(last);
        let [start_slope, end_slope] = [first - 1, last]
            .map(|position| self.arithmetic.convert_value(self.sorted.value_after(position)));
        let range_weight = end.weight.clone() - start.weight;
        let excess = end.sum.clone() - start.sum - start_slope.clone() * range_weight.clone();
        // The weight between the intersection and `end`, clamped to 0..=`range_weight`.
        let end_weight = Some(excess / (end_slope.clone() - start_slope))
            .filter(|end_weight| *end_weight > Default::default());
        let end_weight = end_weight
            .map_or_else(Default::default, |x| if x < range_weight { x } else { range_weight });
        PrefixSum { weight: end.weight - end_weight.clone(), sum: end.sum - end_weight * end_slope }
    }

    /// Returns sum² / weight for the class of values between the prefix sums `from` and `to`.
    #[inline(always)]
    pub fn compute_gain(
        &self,
        from: &PrefixSum<A::Number>,
        to: &PrefixSum<A::Number>,
        is_relaxed: bool,
    ) -> A::Gain {
        let weight = to.weight.clone() - from.weight.clone();
        self.arithmetic.compute_gain(weight, to.sum.clone() - from.sum.clone(), is_relaxed)
    }
}
