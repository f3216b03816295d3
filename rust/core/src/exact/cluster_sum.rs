//! The exact weighted sum of one cluster's rows.
//!
//! Sums are fixed-point numbers, with the same grid of digit exponents for all clusters. The plane
//! of digits for an exponent is allocated when a value first needs it, so the range of the data
//! need not be known in advance.

use fearless_simd::{f64x8, prelude::*, u64x8};
use serde::{Deserialize, Serialize};

use crate::data::column_map::ColumnMap;
use crate::numeric::digits::{MAX_DIGIT_BITS, compute_rounding_bias, split_digits};
use crate::numeric::dyadic::{Dyadic, power_of_two};
use crate::numeric::exact_dot::ExactDot;
use crate::runtime::simd::{Isa, Line, with_simd};

/// Values and weights within 2^±200 are summed as digits, and all others as big integers.
pub const MAX_FAST_PATH_EXPONENT: i32 = 200;

/// The exponents of the digits: `BASE_EXPONENT` plus any multiple of `digit_bits`.
#[derive(Clone, Copy)]
pub struct DigitGrid {
    pub(crate) digit_bits: i32,
}

impl DigitGrid {
    /// One digit ends at 2^13, so that typical magnitudes need two planes and not three.
    const BASE_EXPONENT: i32 = 14;

    /// A grid whose digits are narrow enough that `row_count` rows, which add up to two digits each
    /// to a plane, sum within 62 bits.
    pub fn for_rows(row_count: usize) -> Self {
        Self { digit_bits: (61 - row_count.ilog2() as i32).min(MAX_DIGIT_BITS) }
    }

    /// The exponent of the most significant fixed-point digit of a float whose exponent is
    /// `exponent`.
    pub(crate) fn top_digit_exponent(self, exponent: i32) -> i32 {
        (exponent + 1 - Self::BASE_EXPONENT).div_euclid(self.digit_bits) * self.digit_bits
            + Self::BASE_EXPONENT
    }
}

/// One digit per column. The plane contributes digit × 2^`exponent` to the sum of each column.
#[derive(Clone, Serialize, Deserialize)]
pub struct DigitPlane {
    pub(crate) exponent: i32,
    pub(crate) digits: Vec<[i64; 8]>,
}

impl DigitPlane {
    /// Converts the eight digits of line number `line`, times 2^`exponent`, to two float64 vectors
    /// whose sum is exact.
    #[inline(always)]
    pub fn to_float_pair<S: Simd>(&self, simd: S, line: usize) -> [f64x8<S>; 2] {
        // Few processors convert 64-bit integers to floats. So each 32-bit half is written into the
        // significand of a power of two, which is then subtracted along with the bias.
        const BIAS: u64 = (1 << 63) + (1 << 31);
        let digits = u64x8::load_array(simd, bytemuck::cast(self.digits[line])) + BIAS;
        let (high, low) = (power_of_two(self.exponent + 84), power_of_two(self.exponent + 52));
        let offset = 1.0 + power_of_two(-21);
        [
            (digits >> 32 | high.to_bits()).bitcast::<f64x8<S>>() - high * offset,
            (digits & 0xffff_ffff | low.to_bits()).bitcast::<f64x8<S>>() - low * offset,
        ]
    }
}

/// A row index and the weight with which the row is added. A negative weight removes the row.
#[derive(Clone, Copy, Default)]
pub struct WeightedRow {
    pub row: u32,
    pub weight: f64,
}

/// The exact total weight and weighted column sums of one cluster. The sum of a column is that of
/// its digits in all `planes`, plus its `overflow`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ClusterSum {
    pub weight: Dyadic,
    pub(crate) planes: Vec<DigitPlane>,
    /// For each column: the sum of the out-of-range products. Empty until one occurs.
    pub(crate) overflow: Vec<Dyadic>,
    /// If present, the sum is packed: `planes` and `overflow` are indexed by packed index.
    pub(crate) column_map: Option<ColumnMap>,
}

impl ClusterSum {
    /// Adds the row-major matrix `values`, with `line_count` lines per row, to the column sums, and
    /// overwrites it. `max_exponent` is the maximum float exponent in `values`.
    #[inline(always)]
    pub(crate) fn add_dense_values<S: Simd>(
        &mut self,
        simd: S,
        grid: DigitGrid,
        max_exponent: i32,
        values: &mut [Line],
        line_count: usize,
    ) {
        let mut exponent = grid.top_digit_exponent(max_exponent);
        let mut has_remainder = max_exponent > -1023;
        while has_remainder {
            let exponents = [exponent, exponent - grid.digit_bits];
            let plane_indices =
                exponents.map(|exponent| self.find_or_insert_plane(exponent, line_count));
            let [high, low] =
                self.planes.get_disjoint_mut(plane_indices).expect("the exponents differ");
            has_remainder =
                split_digits(simd, values, exponents, [&mut high.digits, &mut low.digits]);
            exponent -= 2 * grid.digit_bits;
        }
    }

    /// Adds each of `values` to the sum at the corresponding one of `packed_indices`, and
    /// overwrites `values`. `max_exponent` is their maximum float exponent, and a new plane gets
    /// `line_count` lines. The digits are extracted as in `split_digits`, one value at a time.
    #[inline(always)]
    pub(crate) fn add_sparse_values(
        &mut self,
        grid: DigitGrid,
        max_exponent: i32,
        values: &mut [f64],
        packed_indices: &[u32],
        line_count: usize,
    ) {
        let mut exponent = grid.top_digit_exponent(max_exponent);
        let mut remainder_bits = u64::from(max_exponent > -1023);
        // The shift drops the sign bit, so that -0.0 is not a remainder.
        while remainder_bits << 1 != 0 {
            let exponents = [exponent, exponent - grid.digit_bits];
            let plane_indices =
                exponents.map(|exponent| self.find_or_insert_plane(exponent, line_count));
            let rounding_biases = exponents.map(compute_rounding_bias);
            let [high, low] =
                self.planes.get_disjoint_mut(plane_indices).expect("the exponents differ");
            let digits = [high.digits.as_flattened_mut(), low.digits.as_flattened_mut()];
            remainder_bits = 0;
            for (value, &packed_index) in values.iter_mut().zip(packed_indices) {
                let mut remainder = *value;
                for i in 0..2 {
                    let shifted = remainder + rounding_biases[i];
                    let digit = &mut digits[i][packed_index as usize];
                    *digit = digit.wrapping_add(
                        shifted.to_bits().wrapping_sub(rounding_biases[i].to_bits()) as i64,
                    );
                    remainder -= shifted - rounding_biases[i];
                }
                *value = remainder;
                remainder_bits |= remainder.to_bits();
            }
            exponent -= 2 * grid.digit_bits;
        }
    }

    /// Returns the index in `planes` of the plane with this `exponent`. If there is none, it
    /// appends one with `line_count` lines of zeros.
    #[inline]
    pub(crate) fn find_or_insert_plane(&mut self, exponent: i32, line_count: usize) -> usize {
        self.planes.iter().position(|plane| plane.exponent == exponent).unwrap_or_else(|| {
            self.planes.push(DigitPlane { exponent, digits: vec![[0; 8]; line_count] });
            self.planes.len() - 1
        })
    }

    /// Adds `other` to this sum and resets `other` to zero. Both are first converted to store all
    /// columns.
    pub fn merge(&mut self, other: &mut Self) {
        self.unpack_columns();
        other.unpack_columns();
        self.weight += std::mem::take(&mut other.weight);
        for DigitPlane { exponent, digits } in &mut other.planes {
            let plane_index = self.find_or_insert_plane(*exponent, digits.len());
            let target = self.planes[plane_index].digits.as_flattened_mut();
            for (target, source) in target.iter_mut().zip(digits.as_flattened_mut()) {
                // A digit may wrap when additions are merged before removals; the removals undo it.
                *target = target.wrapping_add(std::mem::take(source));
            }
        }
        self.overflow.resize(self.overflow.len().max(other.overflow.len()), Dyadic::default());
        for (target, source) in self.overflow.iter_mut().zip(other.overflow.drain(..)) {
            *target += source;
        }
    }

    /// Carries the part of each digit beyond `grid.digit_bits` into the next higher digit, so that
    /// the sum can accumulate the row capacity of `grid` again without overflow. Afterwards,
    /// removing a row no longer cancels the digits that it added.
    pub fn propagate_carries(&mut self, grid: DigitGrid) {
        self.planes.sort_by_key(|plane| plane.exponent);
        for index in 0..self.planes.len() {
            let DigitPlane { exponent, digits } = &mut self.planes[index];
            let next_exponent = *exponent + grid.digit_bits;
            let line_count = digits.len();
            let take_carry = |digit: &mut i64| {
                let carry = *digit / (1 << grid.digit_bits);
                *digit %= 1 << grid.digit_bits;
                carry
            };
            let carries: Vec<i64> = digits.as_flattened_mut().iter_mut().map(take_carry).collect();
            if carries.iter().any(|&carry| carry != 0) {
                let next_index = self.find_or_insert_plane(next_exponent, line_count);
                let digits = self.planes[next_index].digits.as_flattened_mut();
                digits.iter_mut().zip(carries).for_each(|(digit, carry)| *digit += carry);
            }
        }
    }

    /// The approximate heap size of the planes, the column map and the overflow, in bytes.
    pub fn heap_bytes(&self) -> usize {
        let plane_bytes: usize = self.planes.iter().map(|plane| size_of_val(&*plane.digits)).sum();
        let index_bytes =
            self.column_map.as_ref().map_or(0, |map| size_of_val(&*map.packed_indices));
        plane_bytes + index_bytes + size_of_val(&*self.overflow)
    }

    /// The exact weighted sum of `column`.
    pub fn column_sum(&self, column: usize) -> Dyadic {
        let packed_index =
            self.column_map.as_ref().map_or(Some(column), |map| map.packed_index(column));
        packed_index.map(|packed_index| self.packed_column_sum(packed_index)).unwrap_or_default()
    }

    /// The exact weighted sum of one column. `packed_index` is the column's index in `column_map`,
    /// or the column itself if there is no map.
    pub(crate) fn packed_column_sum(&self, packed_index: usize) -> Dyadic {
        let read_digit = |plane: &DigitPlane| {
            Dyadic::new(plane.digits.as_flattened()[packed_index], plane.exponent)
        };
        self.planes.iter().map(read_digit).chain(self.overflow.get(packed_index).cloned()).sum()
    }

    /// Returns Σ w‖x − `center`‖² − Σ w‖x‖² over the cluster's rows, exactly. That is W‖c‖² − 2c·S
    /// for the total weight W and the column sums S. `dot` is a workspace.
    pub fn compute_reduced_inertia(&self, isa: Isa, center: &[Line], dot: &mut ExactDot) -> Dyadic {
        if self.weight.is_zero() {
            return Dyadic::default();
        }
        let packed = self.column_map.as_ref().map(|map| map.gather(center));
        let squared_norm = if packed.is_some() {
            dot.compute_squared_norm(center)
        } else {
            dot.compute_dot(center, center)
        };
        let center = packed.as_deref().unwrap_or(center);
        let overflow_pairs = self.overflow.iter().zip(center.as_flattened());
        let mut center_dot_sum: Dyadic =
            overflow_pairs.map(|(sum, &value)| sum.clone() * value).sum();
        let mut terms = vec![[0.0; 8]; 2 * center.len()];
        let (high, low) = terms.split_at_mut(center.len());
        for plane in &self.planes {
            with_simd!(isa, |simd| for line in 0..center.len() {
                let pair = plane.to_float_pair(simd, line);
                (high[line], low[line]) = (*pair[0], *pair[1]);
            });
            center_dot_sum += dot.compute_dot(center, high) + dot.compute_dot(center, low);
        }
        squared_norm * &self.weight - center_dot_sum * 2.0
    }

    /// Returns copies of `planes` and `overflow` that are indexed by column.
    pub(crate) fn to_unpacked(&self) -> (Vec<DigitPlane>, Vec<Dyadic>) {
        let Some(column_map) = &self.column_map else {
            return (self.planes.clone(), self.overflow.clone());
        };
        let d = column_map.packed_indices.len();
        let unpack_plane = |plane: &DigitPlane| {
            let mut digits = vec![[0; 8]; d.div_ceil(8)];
            column_map.scatter(plane.digits.as_flattened(), digits.as_flattened_mut());
            DigitPlane { exponent: plane.exponent, digits }
        };
        let mut overflow = vec![Dyadic::default(); if self.overflow.is_empty() { 0 } else { d }];
        column_map.scatter(&self.overflow, &mut overflow);
        (self.planes.iter().map(unpack_plane).collect(), overflow)
    }

    /// Converts a sum that stores only the columns that its sparse rows use to one that stores all.
    pub(crate) fn unpack_columns(&mut self) {
        if self.column_map.is_some() {
            (self.planes, self.overflow) = self.to_unpacked();
            self.column_map = None;
        }
    }
}
