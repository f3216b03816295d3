//! Quantizes points (rows or centers) to int8 or int16, with stats that bound the error.

use std::ops::Range;

use fearless_simd::{f32x16, i32x4, i32x8, prelude::*, u16x16};

use crate::data::element::Element;
use crate::data::rows::Matrix;
use crate::error::Result;
use crate::kernel::quantized::centering::{Centering, with_centering};
use crate::kernel::quantized::dot::{
    MAX_CENTER_HALF_NORM, MAX_ROW_HALF_NORM, Quad, ROW_BYTE_OFFSET, WORDS_PER_SEGMENT,
    get_max_center_byte, has_16_bit_sums,
};
use crate::kernel::quantized::error_bound::{
    BOUND_ERROR, F32_ROUNDOFF, QuantizationStats, ROUND_UP, compute_norm_error,
};
use crate::kernel::quantized::frame::Frame;
use crate::runtime::engine::QuantizationWidth;
use crate::runtime::heap::{AlignedVec, allocate_zeroed};
use crate::runtime::prefetch::prefetch_cache_line;
use crate::runtime::ranges::split_range;
use crate::runtime::simd::{
    Isa, build_array, iter_set_bits, load_lane_indices, reduce_min_each, reduce_sum_each, with_simd,
};

/// Adding this to a small float32 leaves the nearest integer in the low bits of the sum.
const ROUNDING_BIAS: f32 = 1.5 * (1 << 23) as f32;
/// The norm to which int16 points are scaled. Dot products of such vectors fit in 31 bits.
const INT16_NORM: f32 = 32_000.0;

/// Which operand of the dot product a point is. The two have different ranges and int8 offsets.
#[derive(Clone, Copy, PartialEq)]
pub enum PointRole {
    Row,
    Center,
}

/// Quantizes points of `d` columns. A quantized point is one quad of `QuantizationStats`, followed
/// by `quad_count()` quads of values.
#[derive(Clone, Copy)]
pub struct Quantizer<'a> {
    pub isa: Isa,
    pub width: QuantizationWidth,
    pub frame: &'a Frame,
    pub d: usize,
}

impl Quantizer<'_> {
    /// With more columns, int8 dot products could overflow.
    pub const MAX_COLUMNS: usize = 1 << 17;

    /// The number of quads that hold the values of one quantized row or center.
    #[inline(always)]
    pub fn quad_count(&self) -> usize {
        match self.width {
            QuantizationWidth::Int8 => self.d.div_ceil(16),
            QuantizationWidth::Int16 => self.d.div_ceil(8),
        }
    }

    /// The number of quads in one quantized row or center, including the quad of its stats.
    #[inline(always)]
    pub fn stride(&self) -> usize {
        1 + self.quad_count()
    }

    /// The number of runs of `WORDS_PER_SEGMENT` words that hold the values of one point.
    pub fn segment_count(&self) -> usize {
        (4 * self.quad_count()).div_ceil(WORDS_PER_SEGMENT)
    }

    /// Quantizes the range `rows` of `matrix` consecutively into `out`. Fails on NaN and infinity.
    pub fn quantize_range(
        &self,
        matrix: &Matrix,
        rows: Range<usize>,
        role: PointRole,
        out: &mut [Quad],
    ) -> Result<()> {
        let rows: Vec<u32> = (rows.start as u32..rows.end as u32).collect();
        self.quantize_selected(matrix, &rows, role, out)
    }

    /// Quantizes the `rows` of the dense `matrix` consecutively into `out`. Fails on NaN and
    /// infinity.
    pub fn quantize_selected(
        &self,
        matrix: &Matrix,
        rows: &[u32],
        role: PointRole,
        out: &mut [Quad],
    ) -> Result<()> {
        let Frame { origin, origin_f32, scale, .. } = self.frame;
        with_centering!(matrix, (origin, origin_f32.as_deref()), *scale, |centering, values| {
            self.quantize_batches(centering, values, matrix, rows, role, out)
        })
    }

    /// Quantizes the `rows` of `matrix`, whose storage is `values`, into `out`, 16 rows at a
    /// time. Fails on NaN and infinity.
    fn quantize_batches<T: Element>(
        &self,
        centering: impl Centering<T>,
        values: &[T],
        matrix: &Matrix,
        rows: &[u32],
        role: PointRole,
        out: &mut [Quad],
    ) -> Result<()> {
        let mut centered = AlignedVec::zeroed(16 * self.d.div_ceil(16))?;
        let mut padded_values;
        let mut padded_out = Vec::new();
        let padded_d = self.d.next_multiple_of(16);
        let output_len = 16 * self.stride();
        let prefetch_distance = 16 * (64 / self.d).clamp(1, 4);
        let locate_rows = |first: usize| -> [usize; 16] {
            build_array(|lane| rows[(first + lane).min(rows.len() - 1)] as usize * matrix.stride)
        };
        for (batch, out) in split_range(0..rows.len(), 16).zip(out.chunks_mut(output_len)) {
            let mut source = BatchSource {
                values,
                offsets: locate_rows(batch.start),
                later_rows: locate_rows(batch.start + prefetch_distance)
                    .map(|offset| values.as_ptr().wrapping_add(offset)),
            };
            // The kernel reads full vectors, so the last rows of the matrix may need padding.
            if source.offsets.iter().any(|offset| offset + padded_d > values.len()) {
                padded_values = allocate_zeroed(16 * padded_d)?;
                for (out, offset) in padded_values.chunks_mut(padded_d).zip(source.offsets) {
                    out[..self.d].copy_from_slice(&values[offset..][..self.d]);
                }
                (source.values, source.offsets) =
                    (&padded_values, build_array(|lane| lane * padded_d));
            }
            padded_out.resize(if out.len() < output_len { output_len } else { 0 }, [0; 4]);
            let batch_out = if out.len() < output_len { &mut padded_out[..] } else { &mut *out };
            let source = (centering, &source);
            let out_of_range_mask = match self.width {
                QuantizationWidth::Int8 => {
                    with_simd!(self.isa, |simd| self.quantize_batch::<_, _, true>(
                        simd,
                        source,
                        role,
                        &mut centered,
                        batch_out
                    ))
                }
                QuantizationWidth::Int16 => {
                    with_simd!(self.isa, |simd| self.quantize_batch::<_, _, false>(
                        simd,
                        source,
                        role,
                        &mut centered,
                        batch_out
                    ))
                }
            };
            if out.len() < output_len {
                out.copy_from_slice(&padded_out[..out.len()]);
            }
            for lane in iter_set_bits(out_of_range_mask).filter(|&lane| lane < batch.len()) {
                let row = rows[batch.start + lane] as usize;
                matrix.slice(row..row + 1).require_finite()?;
            }
        }
        Ok(())
    }

    /// Quantizes 16 rows into `out`, so that the per-row arithmetic runs across the lanes. `source`
    /// is the centering and the rows; `centered` is scratch space. Returns a
    /// bitmask of the rows that are out of range.
    #[inline(always)]
    fn quantize_batch<S: Simd, T: Element, const IS_INT8: bool>(
        &self,
        simd: S,
        source: (impl Centering<T>, &BatchSource<T>),
        role: PointRole,
        centered: &mut [[f32; 16]],
        out: &mut [Quad],
    ) -> u64 {
        let (squared_norm, max_magnitude) =
            center_rows::<S, T, IS_INT8>(simd, source, self.d, centered);
        let (max_squared_norm, out_of_range) = match role {
            PointRole::Row => {
                (QuantizationStats::MAX_ROW_SQUARED_NORM, QuantizationStats::OUT_OF_RANGE_ROW)
            }
            PointRole::Center => {
                (QuantizationStats::MAX_CENTER_SQUARED_NORM, QuantizationStats::OUT_OF_RANGE_CENTER)
            }
        };
        let is_in_range = squared_norm.simd_le(max_squared_norm);
        let is_near_origin = squared_norm.simd_lt(QuantizationStats::MIN_SQUARED_NORM);
        for row in iter_set_bits((!is_in_range).to_bitmask()) {
            centered[row * self.d.div_ceil(16)..][..self.d.div_ceil(16)].fill([0.0; 16]);
        }

        let norm_error = compute_norm_error(self.d);
        let unquantized_norm = squared_norm.sqrt() * (1.0 + norm_error);
        let (scale, offset) = match (IS_INT8, role) {
            (true, PointRole::Row) => (max_magnitude * (1.0 / 127.0), ROW_BYTE_OFFSET as f32),
            (true, PointRole::Center) => {
                (max_magnitude * get_max_center_byte(self.isa).recip(), 0.0)
            }
            (false, _) => (unquantized_norm * INT16_NORM.recip(), 0.0),
        };
        let scale = match (has_16_bit_sums::<S, IS_INT8>(), role) {
            (true, PointRole::Row) => {
                scale.max(compute_max_half_norms(simd, centered) / MAX_ROW_HALF_NORM)
            }
            (true, PointRole::Center) => {
                scale.max(compute_max_half_norms(simd, centered) / MAX_CENTER_HALF_NORM)
            }
            (false, _) => scale,
        };
        let inverse_scale =
            (is_in_range & !is_near_origin).select(scale.recip(), f32x16::splat(simd, 0.0));
        let squared_residual =
            quantize_rows::<S, IS_INT8>(simd, centered, &inverse_scale, &scale, offset, out);
        let residual = match IS_INT8 {
            true => squared_residual.sqrt() * (1.0 + norm_error),
            false => scale * (0.505 * ROUND_UP * (self.d as f32).sqrt()),
        };
        let error = unquantized_norm.mul_add(6.0 * F32_ROUNDOFF, residual);
        let norm = (unquantized_norm + error) * ROUND_UP;
        let squared_norm_lower = squared_norm * (1.0 - norm_error) - norm * norm * BOUND_ERROR;

        let out_of_range = out_of_range.splat(simd);
        let near_origin = QuantizationStats::NEAR_ORIGIN.splat(simd);
        let scale =
            is_in_range.select(is_near_origin.select(near_origin.scale, scale), out_of_range.scale);
        let squared_norm_lower = is_in_range.select(
            is_near_origin.select(near_origin.squared_norm_lower, squared_norm_lower),
            out_of_range.squared_norm_lower,
        );
        let norm =
            is_in_range.select(is_near_origin.select(near_origin.norm, norm), out_of_range.norm);
        let error =
            is_in_range.select(is_near_origin.select(near_origin.error, error), out_of_range.error);
        // Transpose from one vector per field to one quad per row.
        let (even_low, even_high) = scale.interleave(norm);
        let (odd_low, odd_high) = squared_norm_lower.interleave(error);
        let (first, second) = even_low.interleave(odd_low);
        let (third, fourth) = even_high.interleave(odd_high);
        let stats: [Quad; 16] = bytemuck::cast([*first, *second, *third, *fourth]);
        let stride = out.len() / 16;
        for row in 0..16 {
            out[row * stride] = stats[row];
        }
        (!is_in_range).to_bitmask()
    }
}

/// The 16 rows of one batch.
struct BatchSource<'a, T> {
    values: &'a [T],
    /// The index in `values` of each row. Its length rounded up to 16 columns must be readable.
    offsets: [usize; 16],
    /// The rows of a later batch, to prefetch.
    later_rows: [*const T; 16],
}

/// Writes the 16 rows of `source` to `centered` in frame coordinates, padded with zeros. Returns
/// their squared norms and, if `IS_INT8`, their maximum absolute values.
#[inline(always)]
fn center_rows<S: Simd, T: Element, const IS_INT8: bool>(
    simd: S,
    (centering, source): (impl Centering<T>, &BatchSource<T>),
    d: usize,
    centered: &mut [[f32; 16]],
) -> (f32x16<S>, f32x16<S>) {
    let zero = f32x16::splat(simd, 0.0);
    let origin = centering.origin();
    let mut squared_norms = [zero; 16];
    let mut negated_maxima = [zero; 16];
    let vector_count = origin.len();
    for (row, out) in (0..16).zip(centered.chunks_exact_mut(vector_count)) {
        let input = source.values[source.offsets[row]..][..16 * vector_count].as_chunks::<16>().0;
        let mut later_values = source.later_rows[row];
        prefetch_cache_line(later_values.wrapping_add(d - 1));
        let mut squared_norm = zero;
        let mut max_magnitude = zero;
        let mut columns_past_end = load_lane_indices(simd) - d as i32;
        for ((input, origin), out) in input.iter().zip(origin).zip(out) {
            for cache_line in 0..size_of::<T>().div_ceil(4) {
                prefetch_cache_line(later_values.wrapping_add(8 * cache_line));
            }
            later_values = later_values.wrapping_add(16);
            let y = columns_past_end.simd_lt(0).select(centering.apply(simd, input, origin), zero);
            *out = *y;
            squared_norm = y.mul_add(y, squared_norm);
            max_magnitude = max_magnitude.max(y.abs());
            columns_past_end += 16;
        }
        squared_norms[row] = squared_norm;
        if IS_INT8 {
            negated_maxima[row] = -max_magnitude;
        }
    }
    (reduce_sum_each(&squared_norms), -reduce_min_each(&negated_maxima))
}

/// For each of the 16 `centered` rows, the maximum norm of any 32 values whose int8 products share
/// one 16-bit accumulator. Limiting it keeps those accumulators from overflowing.
#[inline(always)]
fn compute_max_half_norms<S: Simd>(simd: S, centered: &[[f32; 16]]) -> f32x16<S> {
    let mut max_squared_norms = [0.0; 16];
    for (max_squared_norm, row) in
        max_squared_norms.iter_mut().zip(centered.chunks_exact(centered.len() / 16))
    {
        for segment in row.chunks(WORDS_PER_SEGMENT / 4) {
            let mut squares = f32x16::splat(simd, 0.0);
            for values in segment {
                let values = f32x16::load_array_ref(simd, values);
                squares = values.mul_add(values, squares);
            }
            let (low, high) = squares.split();
            let (low, high) = (low + high).split();
            let [a, b, c, d] = *(low + high);
            for half_squared_norm in [a + b, c + d] {
                *max_squared_norm = if half_squared_norm > *max_squared_norm {
                    half_squared_norm
                } else {
                    *max_squared_norm
                };
            }
        }
    }
    f32x16::load_array(simd, max_squared_norms).sqrt()
}

/// Divides the 16 `centered` rows by their `scales`, adds `offset`, and writes the rounded values
/// to `out`, after each row's stats quad. If `IS_INT8`, returns the squared norms of the residuals.
#[inline(always)]
fn quantize_rows<S: Simd, const IS_INT8: bool>(
    simd: S,
    centered: &[[f32; 16]],
    inverse_scales: &[f32; 16],
    scales: &[f32; 16],
    offset: f32,
    out: &mut [Quad],
) -> f32x16<S> {
    let mut squared_residuals = [f32x16::splat(simd, 0.0); 16];
    let bias = ROUNDING_BIAS + offset;
    let rows = centered.chunks_exact(centered.len() / 16).zip(out.chunks_exact_mut(out.len() / 16));
    for (row, (centered, out)) in (0..16).zip(rows) {
        let inverse_scale = inverse_scales[row];
        let scale = scales[row];
        if IS_INT8 {
            for (values, out) in centered.iter().zip(&mut out[1..]) {
                let values = f32x16::load_array_ref(simd, values);
                let rounded = values.mul_add(inverse_scale, bias);
                let residual = (rounded - bias).mul_add(-scale, values);
                squared_residuals[row] = residual.mul_add(residual, squared_residuals[row]);
                let (low, high) = extract_low_16_bits(rounded).split();
                *out = *low.narrow(high).bitcast::<i32x4<S>>();
            }
            continue;
        }
        let (pairs, remainder) = out[1..].as_chunks_mut::<2>();
        for (values, out) in centered.iter().zip(pairs) {
            let rounded = f32x16::load_array_ref(simd, values).mul_add(inverse_scale, bias);
            extract_low_16_bits(rounded).bitcast::<i32x8<S>>().store_slice(out.as_flattened_mut());
        }
        if let ([out], Some(values)) = (remainder, centered.last()) {
            let rounded = f32x16::load_array_ref(simd, values).mul_add(inverse_scale, bias);
            *out = *extract_low_16_bits(rounded).bitcast::<i32x8<S>>().split().0;
        }
    }
    reduce_sum_each(&squared_residuals)
}

/// The low 16 bits of each lane.
#[inline(always)]
fn extract_low_16_bits<S: Simd>(values: f32x16<S>) -> u16x16<S> {
    let (low, high) = values.to_bits().split();
    low.narrow(high)
}
