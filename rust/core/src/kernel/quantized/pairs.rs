//! The filter kernel with the columns across the lanes: for arbitrary (row, center) pairs.

use fearless_simd::{f32x16, i32x8, i32x16, prelude::*};

use crate::kernel::quantized::centers::QuantizedCenters;
use crate::kernel::quantized::dot::{Quad, add_word_dots};
use crate::kernel::quantized::error_bound::{BoundWidth, QuantizationStats, compute_lower_bound};
use crate::runtime::simd::reduce_sum_each;

/// A quantized block whose rows can be read in full vectors of 16 words. Centers are padded with
/// zeros, so the words that follow a row do not affect its dot products.
pub struct PaddedQuantizedRows<'a> {
    quads: &'a [Quad],
    stride: usize,
    /// Quads in a padded row, including its stats.
    padded_stride: usize,
    /// A zero-padded copy of `quads[tail_start..]`, for the rows whose padding would exceed
    /// `quads`.
    tail: Vec<Quad>,
    tail_start: usize,
}

impl<'a> PaddedQuantizedRows<'a> {
    /// Wraps the quantized rows `quads`, of `stride` quads each. It copies the last rows with
    /// padding, so that full vectors can be read from every row.
    #[inline(always)]
    pub fn new(quads: &'a [Quad], stride: usize) -> Self {
        let padded_stride = 1 + (stride - 1).next_multiple_of(4);
        let tail_start = (quads.len() + 1).saturating_sub(padded_stride);
        let mut tail = Vec::new();
        if padded_stride > stride {
            tail = [&quads[tail_start..], &[[0; 4]; 3]].concat();
        }
        Self { quads, stride, padded_stride, tail, tail_start }
    }

    /// The quads of quantized row number `row`: its stats, then its values, extended to a multiple
    /// of 16 words.
    #[inline(always)]
    fn row(&self, row: u32) -> &[Quad] {
        let start = row as usize * self.stride;
        self.quads
            .get(start..start + self.padded_stride)
            .unwrap_or_else(|| &self.tail[start - self.tail_start..][..self.padded_stride])
    }
}

/// Lower and upper bounds on the squared distances of the first `count` pairs, one pair per lane.
///
/// Pair i consists of row `rows[i]` of `quantized` and center `labels[i]` of `centers`. The upper
/// bounds are capped at `known_upper`, and equal it if the row or the center is out of range.
#[inline(always)]
pub fn compute_pair_bounds<S: Simd, const IS_INT8: bool>(
    quantized: &PaddedQuantizedRows,
    (rows, count): (&[u32; 16], usize),
    (centers, labels): (&QuantizedCenters, &[u32; 16]),
    bound_width: BoundWidth,
    known_upper: f32x16<S>,
) -> (f32x16<S>, f32x16<S>) {
    let simd = known_upper.token();
    let vector_count = quantized.padded_stride / 4;
    let mut row_stats = [&[0; 4]; 16];
    let mut center_stats = [&[0; 4]; 16];
    let mut initial_sums = [0; 16];
    let mut partial_sums = [[i32x8::splat(simd, 0); 8]; 2];
    for first_pair in (0..count.min(16)).step_by(4) {
        let mut row_words = [&[][..]; 4];
        let mut center_words = [&[][..]; 4];
        for pair in 0..4 {
            let index = (first_pair + pair) % 16;
            let row = quantized.row(rows[index]);
            let center = centers.get(labels[index]);
            (row_stats[index], center_stats[index], initial_sums[index]) =
                (&row[0], center.stats, center.initial_sum);
            row_words[pair] = &row[1..].as_flattened().as_chunks::<16>().0[..vector_count];
            center_words[pair] = &center.values.as_flattened().as_chunks::<16>().0[..vector_count];
        }
        let mut sums = [i32x16::splat(simd, 0); 4];
        for vector in 0..vector_count {
            for pair in 0..4 {
                let row = i32x16::load_array_ref(simd, &row_words[pair][vector]);
                sums[pair] = add_word_dots::<S, IS_INT8>(
                    sums[pair],
                    row,
                    i32x16::load_array_ref(simd, &center_words[pair][vector]),
                );
            }
        }
        for pair in 0..4 {
            let (low, high) = sums[pair].split();
            partial_sums.as_flattened_mut()[(first_pair + pair) % 16] = low + high;
        }
    }
    let row = QuantizationStats::from_quads(simd, row_stats);
    let center = QuantizationStats::from_quads(simd, center_stats);
    let dots = reduce_sum_each(&partial_sums[0]).combine(reduce_sum_each(&partial_sums[1]))
        + i32x16::load_array(simd, initial_sums);
    let lower = compute_lower_bound(dots, &row, &center);
    (lower, bound_width.cap_upper_bounds(known_upper, lower, &row, &center))
}
