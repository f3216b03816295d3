//! Quantized centers, one record each, so that a kernel can take any subset of them.

use crate::data::rows::Matrix;
use crate::error::Result;
use crate::kernel::quantized::dot::{Quad, ROW_BYTE_OFFSET, WORDS_PER_SEGMENT};
use crate::kernel::quantized::encode::{PointRole, Quantizer};
use crate::kernel::quantized::error_bound::QuantizationStats;
use crate::runtime::engine::{Engine, QuantizationWidth};
use crate::runtime::heap::AlignedVec;

/// The index in a record of the word `QuantizedCenter::initial_sum`, which is followed by the
/// `segment_initial_sums`.
pub const INITIAL_SUM_INDEX: usize = 4;

pub struct QuantizedCenters {
    /// By center: its stats, its initial sums, and its values padded with zeros to a multiple of 16
    /// words.
    records: AlignedVec<Quad>,
    header_len: usize,
    quad_count: usize,
    record_len: usize,
}

/// One center of `QuantizedCenters`.
#[derive(Clone, Copy)]
pub struct QuantizedCenter<'a> {
    /// In the form that `QuantizationStats::for_center` returns.
    pub stats: &'a Quad,
    /// The initial value of a dot product, which cancels `ROW_BYTE_OFFSET`.
    pub initial_sum: i32,
    /// By segment: the initial values of the two 16-bit halves, for kernels with 16-bit sums.
    pub segment_initial_sums: &'a [i32],
    pub values: &'a [Quad],
}

impl QuantizedCenters {
    /// Allocates the records of `k` centers, which `update` fills.
    pub fn new(quantizer: &Quantizer, k: usize) -> Result<Self> {
        let header_len = 1 + (1 + quantizer.segment_count()).div_ceil(4);
        let quad_count = quantizer.quad_count();
        let record_len = header_len + quad_count.next_multiple_of(4);
        Ok(Self {
            records: AlignedVec::zeroed(k * record_len)?,
            header_len,
            quad_count,
            record_len,
        })
    }

    /// Quantizes each row of the dense `centers` whose index satisfies `has_changed`.
    pub fn update(
        &mut self,
        engine: &Engine,
        quantizer: &Quantizer,
        centers: &Matrix,
        has_changed: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let records = (0..centers.n as u32).zip(self.records.chunks_mut(self.record_len));
        let (indices, mut records): (Vec<_>, Vec<_>) =
            records.filter(|&(center, _)| has_changed(center as usize)).unzip();
        let mut batches: Vec<_> = indices.chunks(16).zip(records.chunks_mut(16)).collect();
        engine.map_chunks(&mut batches, 16 * (100 + 2 * quantizer.d), |_, batches| {
            let mut quantized = vec![[0; 4]; 16 * quantizer.stride()];
            for (indices, records) in batches {
                quantizer.quantize_selected(centers, indices, PointRole::Center, &mut quantized)?;
                for (record, center) in records.iter_mut().zip(quantized.chunks(quantizer.stride()))
                {
                    write_record(quantizer.width, center, record.split_at_mut(self.header_len));
                }
            }
            Ok(())
        })?;
        Ok(())
    }

    /// The number of quads in a record before its values.
    #[inline(always)]
    pub fn header_len(&self) -> usize {
        self.header_len
    }

    /// The number of quads that hold a center's values, without their padding.
    #[inline(always)]
    pub fn quad_count(&self) -> usize {
        self.quad_count
    }

    /// Whether `count` of the centers are a small part of long records that exceed the L1 cache.
    #[inline(always)]
    pub fn is_scattered(&self, count: usize) -> bool {
        let total_len = self.records.len();
        self.quad_count >= 8 && total_len > 4096 && 2 * count * self.record_len < total_len
    }

    /// The record of center number `center`. Its first quad is `QuantizedCenter::stats`.
    #[inline(always)]
    pub fn record(&self, center: u32) -> &[Quad] {
        &self.records[center as usize * self.record_len..][..self.record_len]
    }

    /// The fields of the record of center number `center`.
    #[inline(always)]
    pub fn get(&self, center: u32) -> QuantizedCenter<'_> {
        let (header, values) = self.record(center).split_at(self.header_len);
        let sums = &header.as_flattened()[INITIAL_SUM_INDEX..];
        QuantizedCenter {
            stats: &header[0],
            initial_sum: sums[0],
            segment_initial_sums: &sums[1..],
            values,
        }
    }

    /// The stats of center number `center`, in the form that `QuantizationStats::for_center`
    /// returns.
    #[inline(always)]
    pub fn stats(&self, center: u32) -> &Quad {
        &self.records[center as usize * self.record_len]
    }
}

/// Fills the `header` and the `values` of a record from `center`, the output of a `Quantizer`.
fn write_record(
    width: QuantizationWidth,
    center: &[Quad],
    (header, values): (&mut [Quad], &mut [Quad]),
) {
    let QuantizationStats { scale, squared_norm_lower, norm, error } =
        QuantizationStats::from_quad(center[0]).for_center();
    header[0] = bytemuck::cast([scale, squared_norm_lower, norm, error]);
    values[..center.len() - 1].copy_from_slice(&center[1..]);
    if width == QuantizationWidth::Int16 {
        return;
    }
    let (total, segment_sums) = header.as_flattened_mut()[INITIAL_SUM_INDEX..].split_at_mut(1);
    total[0] = 0;
    for (words, sums) in values.as_flattened().chunks(WORDS_PER_SEGMENT).zip(segment_sums) {
        let sum_half = |half: usize| {
            let bytes = bytemuck::cast_slice::<_, [i8; 4]>(words).iter();
            bytes.map(|word| i32::from(word[2 * half]) + i32::from(word[2 * half + 1])).sum::<i32>()
        };
        let halves = [sum_half(0) * -ROW_BYTE_OFFSET, sum_half(1) * -ROW_BYTE_OFFSET];
        *sums = bytemuck::cast(halves.map(|half| half as i16));
        total[0] = total[0].wrapping_add(halves[0] + halves[1]);
    }
}
