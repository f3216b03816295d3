//! A float32 filter with one row per lane. It needs no quantization, so for few centers or few
//! columns it labels rows once in less time than the integer filter.
#![expect(unsafe_code)]

use fearless_simd::{f32x16, i32x16, prelude::*, u32x16};

use crate::data::centers::Centers;
use crate::data::element::Element;
use crate::error::Result;
use crate::kernel::quantized::centering::Centering;
use crate::kernel::quantized::dot::transpose_quad_groups;
use crate::kernel::quantized::error_bound::{F32_ROUNDOFF, QuantizationStats};
use crate::kernel::quantized::frame::Frame;
use crate::numeric::dyadic::power_of_two;
use crate::runtime::heap::allocate_zeroed;
use crate::runtime::prefetch::prefetch_cache_line;
use crate::runtime::simd::Isa;

/// Covers the underflow in one score.
const UNDERFLOW_ERROR: f32 = power_of_two(-90) as f32;

/// Centers in frame coordinates z. A center's *score* for a row y approximates ‖z‖² − 2y·z, which
/// is their squared distance minus ‖y‖².
pub struct FloatCenters {
    /// By batch of `batch_size` centers: their reduced ‖z‖², then −2z for each column. A lane
    /// without a center has an infinite score.
    values: Vec<f32>,
    batch_size: usize,
    d: usize,
    /// A score's rounding error is at most this times ‖y‖² + 2‖z‖².
    relative_error: f32,
}

/// For each row of a tile, the center with the minimum score.
pub struct FloatLabels<S: Simd> {
    pub labels: u32x16<S>,
    /// A center whose score exceeds this is not the nearest. Infinite for a row that is out of
    /// range.
    pub threshold: f32x16<S>,
    /// A bit for each row for which the threshold does not exclude all other centers.
    pub undecided_mask: u64,
}

impl FloatCenters {
    /// With more columns, `relative_error` is too large for the bound in `label_tile`.
    pub const MAX_COLUMNS: usize = 4096;

    /// Converts `centers` to `frame`, or returns `None` if one is out of range.
    pub fn new(isa: Isa, frame: &Frame, centers: &Centers) -> Result<Option<Self>> {
        let Centers { k, d, .. } = *centers;
        let batch_size = match isa.f32_lane_count() {
            16 if k > 5 => 8,
            _ if k.next_multiple_of(5) < k.next_multiple_of(4) => 5,
            _ => 4,
        };
        let relative_error = (d + 16) as f32 * F32_ROUNDOFF * 1.01;
        let mut values = allocate_zeroed(k.next_multiple_of(batch_size) * (1 + d))?;
        for (batch, values) in values.chunks_mut(batch_size * (1 + d)).enumerate() {
            values[..batch_size].fill(f32::INFINITY);
            for (lane, center) in (batch * batch_size..k).take(batch_size).enumerate() {
                let coordinates = centers.get(center).as_flattened().iter().zip(&frame.origin[..d]);
                let mut squared_norm = 0.0;
                for (out, (x, origin)) in values.chunks_mut(batch_size).skip(1).zip(coordinates) {
                    let z = (x - origin) * frame.scale;
                    out[lane] = (-2.0 * z) as f32;
                    squared_norm += z * z;
                }
                if squared_norm > QuantizationStats::MAX_CENTER_SQUARED_NORM.into() {
                    return Ok(None);
                }
                values[lane] = (squared_norm * (1.0 - 2.0 * f64::from(relative_error))) as f32;
            }
        }
        Ok(Some(Self { values, batch_size, d, relative_error }))
    }

    /// The number of scores that `label_tile` writes.
    pub fn score_count(&self) -> usize {
        self.values.len() / (1 + self.d)
    }

    /// Writes to `scores` each center's scores for the rows of `tile`, which holds their frame
    /// coordinates by column, and returns the nearest centers. `squared_norms` are the rows'.
    /// Meanwhile it prefetches `later_bytes`.
    #[inline(always)]
    pub fn label_tile<S: Simd>(
        &self,
        (tile, squared_norms): (&[[f32; 16]], f32x16<S>),
        later_bytes: &[u8],
        scores: &mut [[f32; 16]],
    ) -> FloatLabels<S> {
        let simd = squared_norms.token();
        let tile = &tile[..self.d];
        let (labels, min_score, second_score) = match self.batch_size {
            8 if S::f32s::LEN == 16 => self.scan_centers::<S, 8>(simd, tile, later_bytes, scores),
            5 => self.scan_centers::<S, 5>(simd, tile, later_bytes, scores),
            _ => self.scan_centers::<S, 4>(simd, tile, later_bytes, scores),
        };
        let margin = squared_norms.mul_add(20.0, min_score.max(0.0) * 9.0) * self.relative_error;
        let is_in_range = squared_norms.simd_le(QuantizationStats::MAX_ROW_SQUARED_NORM);
        let threshold = is_in_range
            .select(min_score + margin + UNDERFLOW_ERROR, f32x16::splat(simd, f32::INFINITY));
        let undecided_mask = (!second_score.simd_gt(threshold)).to_bitmask();
        FloatLabels { labels, threshold, undecided_mask }
    }

    /// Writes all `scores`, `N` centers at a time. Returns each row's center with the minimum
    /// score, that score, and the second smallest.
    #[inline(always)]
    fn scan_centers<S: Simd, const N: usize>(
        &self,
        simd: S,
        tile: &[[f32; 16]],
        later_bytes: &[u8],
        scores: &mut [[f32; 16]],
    ) -> (u32x16<S>, f32x16<S>, f32x16<S>) {
        let batches = self.values.as_chunks::<N>().0.chunks_exact(1 + tile.len());
        // The prefetches are spread evenly, so that loading overlaps with the arithmetic.
        let prefetch_step = later_bytes.len().div_ceil(batches.len() * tile.len());
        let mut later_byte = later_bytes.as_ptr();
        let mut min_score = f32x16::splat(simd, f32::INFINITY);
        let mut second_score = min_score;
        let mut labels = u32x16::splat(simd, 0);
        let mut center = labels;
        for (batch, scores) in batches.zip(scores.as_chunks_mut::<N>().0) {
            let mut sums = [min_score; N];
            for lane in 0..N {
                sums[lane] = f32x16::splat(simd, batch[0][lane]);
            }
            for (rows, centers) in tile.iter().zip(&batch[1..]) {
                prefetch_cache_line(later_byte);
                later_byte = later_byte.wrapping_add(prefetch_step);
                let rows = f32x16::load_array_ref(simd, rows);
                for lane in 0..N {
                    sums[lane] = rows.mul_add(centers[lane], sums[lane]);
                }
            }
            for lane in 0..N {
                scores[lane] = *sums[lane];
                labels = sums[lane].simd_lt(min_score).select(center, labels);
                second_score = second_score.min(min_score.max(sums[lane]));
                min_score = min_score.min(sums[lane]);
                center += 1;
            }
        }
        (labels, min_score, second_score)
    }
}

/// Repeats each four consecutive values of `origin` four times, as `load_float_tile` needs them.
pub fn repeat_quads<T: Copy>(origin: &[T]) -> Vec<T> {
    origin.chunks(4).flat_map(|quad| quad.iter().copied().cycle().take(16)).collect()
}

/// Writes the frame coordinates of 16 rows of `d` columns to `tile`, by column, and returns their
/// squared norms. The rows start `stride` apart in `values`, and each must be readable up to a
/// multiple of four columns. The origin of `centering` must come from `repeat_quads`.
#[inline(always)]
pub fn load_float_tile<S: Simd, T: Element>(
    simd: S,
    centering: impl Centering<T>,
    (values, stride, d): (&[T], usize, usize),
    tile: &mut [[f32; 16]],
) -> f32x16<S> {
    let quad_count = d.div_ceil(4);
    let columns = &mut tile.as_chunks_mut::<4>().0[..quad_count];
    assert!(15 * stride + 4 * quad_count <= values.len(), "values is too short for 16 rows");
    for (quad, (origin, columns)) in centering.origin().iter().zip(columns).enumerate() {
        let mut groups = [i32x16::splat(simd, 0); 4];
        for group in 0..4 {
            let zeros = [T::zeroed(); 4];
            let mut quads = [&zeros; 4];
            for index in 0..4 {
                let offset = (group + 4 * index) * stride + 4 * quad;
                // SAFETY: the row is below 16 and `quad < quad_count`, so by the assertion above
                // four values follow `offset`.
                quads[index] = unsafe { &*values.as_ptr().add(offset).cast() };
            }
            groups[group] = centering.apply_to_quads(simd, quads, origin).bitcast();
        }
        let transposed = transpose_quad_groups(groups);
        for column in 0..4 {
            columns[column] = *transposed[column].bitcast::<f32x16<S>>();
        }
    }
    let mut sums = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
    for column in &tile[..d] {
        let column = f32x16::load_array_ref(simd, column);
        sums = (sums.1, column.mul_add(column, sums.0));
    }
    sums.0 + sums.1
}
