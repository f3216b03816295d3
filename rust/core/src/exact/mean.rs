//! Divides a `ClusterSum` by its weight, to give the correctly rounded mean.

use fearless_simd::{f64x8, prelude::*, u64x8};

use crate::exact::cluster_sum::{ClusterSum, DigitPlane, MAX_FAST_PATH_EXPONENT};
use crate::numeric::digits::{MAX_DIGIT_BITS, is_in_range, two_sum};
use crate::numeric::dyadic::{Dyadic, extract_exponent, power_of_two};
use crate::numeric::precision::Precision;
use crate::runtime::simd::{Isa, Line, iter_set_bits, with_simd};

/// Bounds the error of the double-double quotient, relative to Σ|terms| / weight.
const QUOTIENT_ERROR: f64 = power_of_two(-88);

impl ClusterSum {
    /// Writes the mean, rounded once to `precision`, to every column of `mean`. The cluster's
    /// weight must be positive.
    pub fn write_mean(&self, isa: Isa, precision: Precision, mean: &mut [Line]) {
        if self.column_map.is_some() {
            mean.fill([0.0; 8]);
        }
        self.write_mean_of_mapped_columns(isa, precision, mean, &mut Vec::new());
    }

    /// Writes the mean, rounded once to `precision`, to `mean`. A sum with a `column_map` writes
    /// only the columns that its sparse rows use, and also leaves their values in `packed_mean`, in
    /// the order of the map.
    pub fn write_mean_of_mapped_columns(
        &self,
        isa: Isa,
        precision: Precision,
        mean: &mut [Line],
        packed_mean: &mut Vec<Line>,
    ) {
        let Some(column_map) = &self.column_map else {
            return self.divide_by_weight(isa, precision, mean);
        };
        packed_mean.resize(column_map.columns.len().div_ceil(8), [0.0; 8]);
        self.divide_by_weight(isa, precision, packed_mean);
        column_map.scatter(packed_mean.as_flattened(), mean.as_flattened_mut());
    }

    /// Writes each stored column sum divided by the cluster's weight, rounded once to `precision`,
    /// to `mean` in storage order. Double-double bounds decide nearly every quotient; one that is
    /// next to a rounding boundary or has an overflow part is divided exactly.
    fn divide_by_weight(&self, isa: Isa, precision: Precision, mean: &mut [Line]) {
        let weight = self.weight.to_f64();
        let is_weight_in_range = is_in_range(weight, MAX_FAST_PATH_EXPONENT + 32);
        let weight_error = if is_weight_in_range {
            (self.weight.clone() - Dyadic::from(weight)).to_f64()
        } else {
            0.0
        };
        let normalized = NormalizedPlanes::new(&self.planes);
        with_simd!(isa, |simd| for (line, mean) in mean.iter_mut().enumerate() {
            let mut sum = None;
            if let Some(normalized) = &normalized {
                sum = normalized.sum_planes(simd, line);
            }
            let sum = match sum {
                Some(sum) => sum,
                None => self.sum_planes(simd, line),
            };
            let magnitude = sum.magnitude;
            let (lower, upper) = bound_quotient(sum, weight, weight_error, precision);
            // Adding zero turns -0.0 into +0.0.
            *mean = *(lower + 0.0);
            let mut undecided_mask =
                if is_weight_in_range { lower.simd_ne(upper).to_bitmask() } else { 0xff };
            if undecided_mask == 0 && self.overflow.is_empty() {
                continue;
            }
            for (lane, overflow) in self.overflow.iter().skip(8 * line).take(8).enumerate() {
                undecided_mask |= u64::from(!overflow.is_zero()) << lane;
            }
            for lane in iter_set_bits(undecided_mask) {
                let index = 8 * line + lane;
                let bounds = [lower[lane], upper[lane]];
                let is_tie_test_valid =
                    is_weight_in_range && weight_error == 0.0 && self.overflow.is_empty();
                let tie = is_tie_test_valid.then(|| {
                    self.resolve_rounding_tie(index, bounds, magnitude[lane], weight, precision)
                });
                mean[lane] = tie.flatten().unwrap_or_else(|| {
                    self.packed_column_sum(index).divide_rounded(&self.weight, precision)
                });
            }
        });
    }

    /// Returns the rounded mean at `packed_index` if it is provably the midpoint of the adjacent
    /// floats `lower` and `upper`, as means of few rows often are. Otherwise returns `None`.
    ///
    /// |sum − midpoint × `weight`| is below `magnitude` × `relative_error`, and is a multiple of
    /// `granularity`. If `granularity` is the larger of the two, that difference must be zero.
    fn resolve_rounding_tie(
        &self,
        packed_index: usize,
        [lower, upper]: [f64; 2],
        magnitude: f64,
        weight: f64,
        precision: Precision,
    ) -> Option<f64> {
        let find_lowest_bit = |plane: &DigitPlane| {
            let digit = plane.digits.as_flattened()[packed_index];
            (digit != 0).then(|| power_of_two(plane.exponent + digit.trailing_zeros() as i32))
        };
        let weight_lowest_bit = power_of_two(
            extract_exponent(weight) - 52 + weight.to_bits().trailing_zeros().min(52) as i32,
        );
        let half_ulp = (upper - lower) / 2.0;
        let granularity = self
            .planes
            .iter()
            .filter_map(find_lowest_bit)
            .fold(half_ulp * weight_lowest_bit, f64::min);
        let (relative_error, rounded_midpoint) = match precision {
            Precision::Single => (power_of_two(-44), f64::from((lower + half_ulp) as f32)),
            Precision::Double => (power_of_two(-84), lower + half_ulp),
        };
        (half_ulp.is_finite() && granularity > magnitude * relative_error)
            .then_some(rounded_midpoint + 0.0)
    }

    /// The double-double sums of the eight columns of line number `line`, over all digit planes.
    #[inline(always)]
    fn sum_planes<S: Simd>(&self, simd: S, line: usize) -> CompensatedSum<S> {
        let zero = f64x8::splat(simd, 0.0);
        let (mut sum, mut sum_error, mut magnitude) = (zero, zero, zero);
        for plane in &self.planes {
            for term in plane.to_float_pair(simd, line) {
                let error;
                (sum, error) = two_sum(sum, term);
                sum_error += error;
                magnitude += term.abs();
            }
        }
        CompensatedSum { sum, sum_error, magnitude }
    }
}

/// Eight sums, each approximated by `sum + sum_error`. `magnitude` is at least a quarter of the
/// summed absolute values of the terms.
struct CompensatedSum<S: Simd> {
    sum: f64x8<S>,
    sum_error: f64x8<S>,
    magnitude: f64x8<S>,
}

/// Planes with evenly spaced exponents, in ascending order. Carrying upward leaves one float per
/// plane, which exceeds the sum of those below it. That halves both the number of terms and the
/// operations per addition (Fast2Sum).
struct NormalizedPlanes<'a> {
    /// The digits of each plane, and its rounding bias: a float whose ulp is 2^exponent.
    planes: Vec<(&'a [[i64; 8]], f64)>,
    digit_bits: u32,
}

impl<'a> NormalizedPlanes<'a> {
    /// Sorts the digit `planes` by exponent, for summing with carries. Returns `None` unless there
    /// are at least two and their exponents are evenly spaced, by at most `MAX_DIGIT_BITS`.
    fn new(planes: &'a [DigitPlane]) -> Option<Self> {
        let mut planes: Vec<_> = planes.iter().collect();
        planes.sort_by_key(|plane| plane.exponent);
        let digit_bits = planes.get(1)?.exponent - planes[0].exponent;
        let is_evenly_spaced =
            planes.array_windows().all(|[low, high]| high.exponent - low.exponent == digit_bits);
        let biased_planes =
            planes.iter().map(|plane| (&plane.digits[..], 1.5 * power_of_two(plane.exponent + 52)));
        (is_evenly_spaced && (2..=MAX_DIGIT_BITS).contains(&digit_bits))
            .then(|| Self { planes: biased_planes.collect(), digit_bits: digit_bits as u32 })
    }

    /// The double-double sums of the eight columns of line number `line`, over all digit planes.
    /// Returns `None` if a digit of the highest plane is too large to convert to one float.
    #[inline(always)]
    fn sum_planes<S: Simd>(&self, simd: S, line: usize) -> Option<CompensatedSum<S>> {
        let half_radix = 1u64 << (self.digit_bits - 1);
        let zero = f64x8::splat(simd, 0.0);
        let mut carry = u64x8::splat(simd, 0);
        let (mut sum, mut sum_error) = (zero, zero);
        for (plane_index, &(digits, rounding_bias)) in self.planes.iter().enumerate() {
            let mut digits = u64x8::load_array(simd, bytemuck::cast(digits[line])) + carry;
            if plane_index + 1 < self.planes.len() {
                // The bias of 2^63 lets a logical shift replace an arithmetic one.
                let biased = digits + ((1 << 63) + half_radix);
                carry = (biased >> self.digit_bits) - (1 << (63 - self.digit_bits));
                digits = (biased & (2 * half_radix - 1)) - half_radix;
            } else if ((digits + (1 << 50)) >> 51).simd_eq(0).any_false() {
                return None;
            }
            let term = (digits + rounding_bias.to_bits()).bitcast::<f64x8<S>>() - rounding_bias;
            if plane_index == 0 {
                sum = term;
            } else {
                let total = term + sum;
                sum_error += sum - (total - term);
                sum = total;
            }
        }
        Some(CompensatedSum { sum, sum_error, magnitude: sum.abs() })
    }
}

/// Returns a lower and an upper bound on the sum divided by `weight + weight_error`, each rounded
/// to `precision`. Rounding is monotone, so where they are equal they are the rounded quotient.
#[inline(always)]
fn bound_quotient<S: Simd>(
    CompensatedSum { sum, sum_error, magnitude }: CompensatedSum<S>,
    weight: f64,
    weight_error: f64,
    precision: Precision,
) -> (f64x8<S>, f64x8<S>) {
    let inverse = weight.recip();
    let quotient = sum * inverse;
    let remainder = (-quotient).mul_add_precise(weight, sum) + sum_error - quotient * weight_error;
    let correction = remainder * inverse;
    let margin = magnitude * (inverse * QUOTIENT_ERROR);
    let lower = quotient + (correction - margin);
    let upper = quotient + (correction + margin);
    if precision == Precision::Double {
        return (lower, upper);
    }
    // The bounds are already rounded to float64. Moving them outward by more than one ulp keeps
    // them valid under the second rounding, to float32.
    let outward_step = lower.abs().max(upper.abs()) * power_of_two(-51);
    let narrowed = (lower - outward_step).narrow(upper + outward_step);
    narrowed.widen()
}
