//! The filter kernel with one center per lane: for any subset of rows against many centers.

use fearless_simd::{i32x16, prelude::*};

use crate::kernel::quantized::dot::{Quad, add_segment_dots, finish_segment};
use crate::kernel::quantized::panel::Panel;
use crate::runtime::simd::{build_array, load_padded};

/// Dot products for up to 16 rows: by row, then by half of a panel, then by lane.
pub type PanelDots<S> = [[i32x16<S>; 2]; 16];

/// Writes to `out` the dot products of up to 16 `rows`, indices into the quantized block `quads`,
/// with every center of `panel`.
#[inline(always)]
pub fn compute_panel_dots<S: Simd, const IS_INT8: bool>(
    simd: S,
    quads: &[Quad],
    rows: &[u32],
    panel: &Panel,
    out: &mut PanelDots<S>,
) {
    let padded_rows = load_padded::<_, 16>(rows);
    let mut offset = 0;
    // Use as many accumulators at once as fit in the vector registers.
    while offset < rows.len() {
        let batch = &padded_rows[offset..];
        let out = &mut out[offset..];
        if S::f32s::LEN < 16 {
            compute_dot_batch::<S, IS_INT8, 4, 1>(simd, quads, batch, panel, 0, out);
            compute_dot_batch::<S, IS_INT8, 4, 1>(simd, quads, batch, panel, 1, out);
        } else if rows.len() - offset > 4 {
            compute_dot_batch::<S, IS_INT8, 8, 2>(simd, quads, batch, panel, 0, out);
            offset += 4;
        } else {
            compute_dot_batch::<S, IS_INT8, 4, 2>(simd, quads, batch, panel, 0, out);
        }
        offset += 4;
    }
}

/// Writes to `out` the dot products of the first `ROWS` of `rows` with `HALVES` 16-lane halves of
/// `panel`, from `first_half` on.
#[inline(always)]
fn compute_dot_batch<S: Simd, const IS_INT8: bool, const ROWS: usize, const HALVES: usize>(
    simd: S,
    quads: &[Quad],
    rows: &[u32],
    panel: &Panel,
    first_half: usize,
    out: &mut [[i32x16<S>; 2]],
) {
    let stride = 1 + panel.words.len() / 4;
    let out = &mut out[..ROWS];
    let mut words = [&[][..]; ROWS];
    for (words, &row) in words.iter_mut().zip(&rows[..ROWS]) {
        *words = &quads[row as usize * stride + 1..].as_flattened()[..panel.words.len()];
    }
    let mut dots = [[i32x16::splat(simd, 0); HALVES]; ROWS];
    for segment in 0..panel.segment_count::<S, IS_INT8>() {
        let (word_range, initial_sums) = panel.segment::<S, IS_INT8>(segment);
        let mut sums = [[i32x16::splat(simd, 0); HALVES]; ROWS];
        for half in 0..if IS_INT8 { HALVES } else { 0 } {
            for row in 0..ROWS {
                sums[row][half] =
                    i32x16::load_array_ref(simd, &initial_sums.as_chunks().0[first_half + half]);
            }
        }
        let lanes = &panel.words[word_range.clone()];
        let row_words: [_; ROWS] =
            build_array(|row| &words[row][word_range.start..][..lanes.len()]);
        for word_index in 0..lanes.len() {
            let halves = lanes[word_index].as_chunks::<16>().0;
            for row in 0..ROWS {
                let word = i32x16::splat(simd, row_words[row][word_index]);
                for half in 0..HALVES {
                    let centers = i32x16::load_array_ref(simd, &halves[first_half + half]);
                    sums[row][half] =
                        add_segment_dots::<S, IS_INT8>(sums[row][half], word, centers);
                }
            }
        }
        for row in 0..ROWS {
            for half in 0..HALVES {
                dots[row][half] = finish_segment::<S, IS_INT8>(dots[row][half], sums[row][half]);
            }
        }
    }
    for row in 0..ROWS {
        for half in 0..HALVES {
            out[row][first_half + half] = dots[row][half];
        }
    }
}
