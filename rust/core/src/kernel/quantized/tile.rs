//! Tiles: 16 quantized rows, transposed so that each row has a lane.
#![expect(unsafe_code)]

use fearless_simd::{f32x16, prelude::*, u32x16};

use crate::kernel::quantized::dot::{Quad, transpose_quads};
use crate::kernel::quantized::error_bound::QuantizationStats;
use crate::runtime::prefetch::prefetch_cache_line;
use crate::runtime::simd::{build_array, load_padded};

/// One quad of each of 16 rows: by word, then by lane. A tile is a slice of them, the stats first.
pub type TileQuad = [[i32; 16]; 4];

/// Transposes the rows with the first 16 indices in `rows` from the quantized block `quads` into
/// `tile`. If there are fewer than 16, row 0 fills the remaining lanes. With `prefetches`, it also
/// starts loading the rows of a later tile.
#[inline(always)]
pub fn gather_tile<S: Simd>(
    simd: S,
    quads: &[Quad],
    rows: &[u32],
    prefetches: bool,
    tile: &mut [TileQuad],
) {
    let stride = tile.len();
    let tile_rows = load_padded::<_, 16>(rows);
    assert!(
        (u32x16::load_array(simd, tile_rows).reduce_max() as usize + 1) * stride <= quads.len(),
        "a row index is out of bounds for quads"
    );
    let locate_row = |row: u32| quads.as_ptr().wrapping_add(row as usize * stride);
    let row_pointers: [_; 16] = build_array(|lane| locate_row(tile_rows[lane]));
    let later_rows = rows.get(if stride < 12 { 48 } else { 16 }..).filter(|_| prefetches);
    let later_rows = later_rows.map_or(&[][..], |rows| &rows[..rows.len().min(16)]);
    for (quad, out) in tile.iter_mut().enumerate() {
        if quad % 4 == 0 || quad + 1 == stride {
            for &row in later_rows {
                prefetch_cache_line(locate_row(row).wrapping_add(quad));
            }
        }
        let mut lane_quads = [&[0; 4]; 16];
        for lane in 0..16 {
            // SAFETY: the assertion above shows that `stride` quads of `quads` follow each pointer,
            // and `quad < stride`.
            lane_quads[lane] = unsafe { &*row_pointers[lane].add(quad) };
        }
        let words = transpose_quads(simd, lane_quads);
        for word in 0..4 {
            out[word] = *words[word];
        }
    }
}

/// Loads the quantization scales, norm bounds and errors of the 16 rows of `tile`, one per lane.
#[inline(always)]
pub fn load_tile_stats<S: Simd>(simd: S, tile: &[TileQuad]) -> QuantizationStats<f32x16<S>> {
    let [scale, squared_norm_lower, norm, error]: &[[f32; 16]; 4] = bytemuck::cast_ref(&tile[0]);
    QuantizationStats {
        scale: f32x16::load_array_ref(simd, scale),
        squared_norm_lower: f32x16::load_array_ref(simd, squared_norm_lower),
        norm: f32x16::load_array_ref(simd, norm),
        error: f32x16::load_array_ref(simd, error),
    }
}
