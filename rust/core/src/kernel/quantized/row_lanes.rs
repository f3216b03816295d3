//! The filter kernel with one row per lane: a tile of 16 rows against any list of centers.
#![expect(unsafe_code)]

use fearless_simd::{i32x16, prelude::*};

use crate::kernel::quantized::centers::{INITIAL_SUM_INDEX, QuantizedCenters};
use crate::kernel::quantized::dot::{
    WORDS_PER_SEGMENT, add_segment_dots, finish_segment, has_16_bit_sums,
};
use crate::kernel::quantized::error_bound::{QuantizationStats, compute_lower_bound};
use crate::kernel::quantized::rows::{QuantizedRows, with_quantized_kernel};
use crate::kernel::quantized::tile::{TileQuad, load_tile_stats};
use crate::runtime::prefetch::{prefetch, prefetch_cache_line};
use crate::runtime::simd::build_array;

/// `compute_tile_bounds` may overwrite this many entries after its results.
pub const BOUNDS_PADDING: usize = 1;

/// Writes to `out[i]` lower bounds on the squared distances from the 16 rows of `tile` to center
/// number `indices[i]`. Meanwhile it prefetches `next_tile`, which may be empty.
#[inline(never)]
pub fn compute_tile_bounds(
    quantized: &QuantizedRows,
    [tile, next_tile]: [&[TileQuad]; 2],
    centers: &QuantizedCenters,
    indices: &[u32],
    out: &mut [[f32; 16]],
) {
    with_quantized_kernel!(quantized, |simd, IS_INT8| {
        let mut kernel = TileKernel::<_, IS_INT8>::new(simd, [tile, next_tile], centers);
        // Scattered records that exceed the L1 cache defeat the hardware prefetcher.
        kernel.prefetches_centers = centers.is_scattered(indices.len());
        let mut offset = 0;
        while offset < indices.len() {
            offset += kernel.compute_next_batch(&indices[offset..], &mut out[offset..]);
            kernel.next_tile = &[];
        }
    });
}

struct TileKernel<'a, S, const IS_INT8: bool> {
    simd: S,
    tile: &'a [TileQuad],
    next_tile: &'a [TileQuad],
    centers: &'a QuantizedCenters,
    prefetches_centers: bool,
}

impl<'a, S: Simd, const IS_INT8: bool> TileKernel<'a, S, IS_INT8> {
    /// Panics unless `tile` and `centers` have the same number of quads.
    #[inline(always)]
    fn new(simd: S, [tile, next_tile]: [&'a [TileQuad]; 2], centers: &'a QuantizedCenters) -> Self {
        assert!(tile.len() == 1 + centers.quad_count(), "tile and centers differ in length");
        Self { simd, tile, next_tile, centers, prefetches_centers: false }
    }

    /// Writes the bounds for as many leading `indices` as have accumulators in the vector
    /// registers, and returns that count.
    #[inline(always)]
    fn compute_next_batch(&self, indices: &[u32], out: &mut [[f32; 16]]) -> usize {
        match indices.len() {
            7.. if S::f32s::LEN == 16 => self.compute_batch::<8>(indices, out),
            3.. => self.compute_batch::<4>(indices, out),
            2 => self.compute_batch::<2>(indices, out),
            _ => self.compute_batch::<1>(indices, out),
        }
    }

    /// Writes the bounds for the first `N` of `indices`, repeating the last if there are fewer.
    /// Returns `N`.
    #[inline(always)]
    fn compute_batch<const N: usize>(&self, indices: &[u32], out: &mut [[f32; 16]]) -> usize {
        let simd = self.simd;
        let records: [_; N] = build_array(
            #[inline(always)]
            |index| self.centers.record(indices[index.min(indices.len() - 1)]),
        );
        if self.prefetches_centers {
            indices
                .iter()
                .skip(N)
                .take(N)
                .for_each(|&center| prefetch(self.centers.record(center)));
        }
        let has_segments = has_16_bit_sums::<S, IS_INT8>();
        let segment_len = if has_segments { WORDS_PER_SEGMENT / 4 } else { usize::MAX };
        let zero = i32x16::splat(simd, 0);
        let mut dots = [zero; N];
        let mut sum_index = INITIAL_SUM_INDEX + usize::from(has_segments);
        let mut word = 4 * self.centers.header_len();
        // Only the first batch has a tile to prefetch. The others prefetch a line that is cached.
        let (mut next_line, line_step) = match self.next_tile.as_flattened() {
            [] => (self.tile.as_flattened().as_ptr(), 0),
            lines => (lines.as_ptr(), 1),
        };
        for _ in 0..4 {
            prefetch_cache_line(next_line);
            next_line = next_line.wrapping_add(line_step);
        }
        for segment in self.tile[1..].chunks(segment_len) {
            let mut sums = [zero; N];
            for index in 0..if IS_INT8 { N } else { 0 } {
                // SAFETY: `new` checked that the records have the columns of the tile, so they have
                // an initial sum for each segment.
                let initial_sum =
                    unsafe { *records[index].as_flattened().get_unchecked(sum_index) };
                sums[index] = i32x16::splat(simd, initial_sum);
            }
            for rows in segment.as_flattened() {
                prefetch_cache_line(next_line);
                next_line = next_line.wrapping_add(line_step);
                let rows = i32x16::load_array_ref(simd, rows);
                for index in 0..N {
                    // SAFETY: likewise, the records have a word of values for each of the tile.
                    let center = unsafe { *records[index].as_flattened().get_unchecked(word) };
                    let center = i32x16::splat(simd, center);
                    sums[index] = add_segment_dots::<S, IS_INT8>(sums[index], rows, center);
                }
                word += 1;
            }
            for index in 0..N {
                dots[index] = finish_segment::<S, IS_INT8>(dots[index], sums[index]);
            }
            sum_index += 1;
        }
        let rows = load_tile_stats(simd, self.tile);
        let out = &mut out[..N];
        for index in 0..N {
            let center = QuantizationStats::from_quad(records[index][0]).splat(simd);
            out[index] = *compute_lower_bound(dots[index], &rows, &center);
        }
        N
    }
}
