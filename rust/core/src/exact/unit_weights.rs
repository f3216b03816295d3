//! Adds dense rows of weight ±1 to a `ClusterSum` in one pass. It predicts which digits the values
//! have, and checks that prediction before it stores a result. The rows must be finite.

use fearless_simd::{f64x8, i64x8, prelude::*};

use crate::data::element::Element;
use crate::exact::cluster_sum::{ClusterSum, DigitGrid, MAX_FAST_PATH_EXPONENT, WeightedRow};
use crate::numeric::digits::compute_rounding_bias;
use crate::numeric::dyadic::{extract_exponent, power_of_two};
use crate::runtime::prefetch::prefetch_cache_line;
use crate::runtime::simd::mask_first_lanes;

/// The rows whose values in one line are summed in registers.
pub const ROWS_PER_BATCH: usize = 16;
const MAX_DIGIT_COUNT: usize = 3;

/// The consecutive digits that sufficed for all values so far.
#[derive(Clone, Copy)]
pub struct DigitSpan {
    grid: DigitGrid,
    /// The exponent of the most significant digit, or `None` before the first nonzero value.
    top_exponent: Option<i32>,
    digit_count: usize,
}

/// The rows of one batch, and the matrix that holds them.
pub struct RowBatch<'a, T> {
    pub values: &'a [T],
    pub d: usize,
    pub terms: &'a [WeightedRow],
    /// Rows to prefetch.
    pub later_terms: &'a [WeightedRow],
}

impl DigitSpan {
    /// The span before any value has been seen.
    pub fn new(grid: DigitGrid) -> Self {
        Self { grid, top_exponent: None, digit_count: 1 }
    }

    /// Adds the leading lines of the rows of `batch` to `cluster`, and returns their count. It
    /// stops at a line that needs more than `MAX_DIGIT_COUNT` digits or has a value out of range.
    #[inline(always)]
    pub fn add_leading_lines<S: Simd, T: Element>(
        &mut self,
        simd: S,
        batch: &RowBatch<T>,
        cluster: &mut ClusterSum,
    ) -> usize {
        let line_count = batch.d.div_ceil(8);
        // Whole lines are read, which the last rows of the matrix may not have.
        if batch
            .terms
            .iter()
            .any(|term| term.row as usize * batch.d + 8 * line_count > batch.values.len())
        {
            return 0;
        }
        // `add_lines` prefetches the end of each line, which may miss the start of a row.
        for term in batch.later_terms {
            prefetch_cache_line(batch.values.as_ptr().wrapping_add(term.row as usize * batch.d));
        }
        let mut line = 0;
        loop {
            let (end, max_magnitude) = match self.digit_count {
                1 => self.add_lines::<S, T, 1>(simd, batch, line, cluster),
                2 => self.add_lines::<S, T, 2>(simd, batch, line, cluster),
                _ => self.add_lines::<S, T, MAX_DIGIT_COUNT>(simd, batch, line, cluster),
            };
            line = end;
            if line == line_count || !self.try_extend(max_magnitude) {
                return line;
            }
        }
    }

    /// Extends the span upward if it does not hold `max_magnitude`, and otherwise downward. Returns
    /// false, with the span unchanged, if it would become too long or leave the fast path's range.
    fn try_extend(&mut self, max_magnitude: f64) -> bool {
        let digit_bits = self.grid.digit_bits;
        let required_top = self.grid.top_digit_exponent(extract_exponent(max_magnitude));
        let (top, digit_count) = match self.top_exponent {
            None => (required_top, 1),
            Some(top) if required_top <= top => (top, self.digit_count + 1),
            Some(top) => {
                (required_top, self.digit_count + ((required_top - top) / digit_bits) as usize)
            }
        };
        let is_allowed = digit_count <= MAX_DIGIT_COUNT
            && top.abs() + MAX_DIGIT_COUNT as i32 * digit_bits
                < MAX_FAST_PATH_EXPONENT + digit_bits;
        if is_allowed {
            (self.top_exponent, self.digit_count) = (Some(top), digit_count);
        }
        is_allowed
    }

    /// Adds the lines of `batch` from `first_line` on to `cluster`, as `N` digits each. Returns the
    /// first line that the span does not hold, or the line count, and that line's maximum
    /// magnitude.
    #[inline(always)]
    fn add_lines<S: Simd, T: Element, const N: usize>(
        self,
        simd: S,
        RowBatch { values, d, terms, later_terms }: &RowBatch<T>,
        first_line: usize,
        cluster: &mut ClusterSum,
    ) -> (usize, f64) {
        let line_count = d.div_ceil(8);
        let digit_bits = self.grid.digit_bits;
        let top = self.top_exponent.unwrap_or(0);
        let exponents: [i32; N] = std::array::from_fn(|digit| top - digit as i32 * digit_bits);
        let biases = exponents.map(compute_rounding_bias);
        // Without a span only zeros pass, and they need no planes.
        let limit =
            self.top_exponent.map_or(0.0, |top| power_of_two(top + digit_bits - 1).next_down());
        let planes = self
            .top_exponent
            .map(|_| exponents.map(|exponent| cluster.find_or_insert_plane(exponent, line_count)));
        for line in first_line..line_count {
            for term in *later_terms {
                prefetch_cache_line(
                    values.as_ptr().wrapping_add(term.row as usize * d + (8 * line + 7).min(d - 1)),
                );
            }
            let mut sums = [i64x8::splat(simd, 0); N];
            let mut max_magnitude = f64x8::splat(simd, 0.0);
            let mut remainder_bits = i64x8::splat(simd, 0);
            let is_column = mask_first_lanes(simd, d - 8 * line);
            for term in *terms {
                let chunk = &values[term.row as usize * d + 8 * line..][..8];
                let chunk = T::widen_line(simd, &chunk.as_chunks().0[0]);
                let mut value = is_column.select(chunk, f64x8::splat(simd, 0.0));
                max_magnitude = max_magnitude.max(value.abs());
                value *= term.weight;
                for digit in 0..N {
                    let shifted = value + biases[digit];
                    let rounded = shifted - biases[digit];
                    sums[digit] += shifted.bitcast::<i64x8<S>>();
                    if digit == N - 1 {
                        remainder_bits |=
                            value.bitcast::<i64x8<S>>() ^ rounded.bitcast::<i64x8<S>>();
                    }
                    value -= rounded;
                }
            }
            // The mask drops the sign of -0.0.
            if !(max_magnitude.simd_le(limit).all_true()
                & (remainder_bits & i64::MAX).simd_eq(0).all_true())
            {
                return (line, max_magnitude.reduce_max());
            }
            let Some(planes) = planes else { continue };
            for digit in 0..N {
                let digits = &mut cluster.planes[planes[digit]].digits[line];
                let bias_sum = (biases[digit].to_bits() as i64).wrapping_mul(terms.len() as i64);
                *digits = *(i64x8::load_array_ref(simd, digits) + sums[digit] - bias_sum);
            }
        }
        (line_count, 0.0)
    }
}
