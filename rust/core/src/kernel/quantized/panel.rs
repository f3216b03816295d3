//! Panels: 32 quantized centers, transposed so that each center has a lane.

use std::ops::Range;

use fearless_simd::{f32x16, prelude::*};

use crate::error::Result;
use crate::kernel::quantized::centers::QuantizedCenters;
use crate::kernel::quantized::dot::{WORDS_PER_SEGMENT, has_16_bit_sums};
use crate::kernel::quantized::encode::Quantizer;
use crate::kernel::quantized::error_bound::QuantizationStats;
use crate::runtime::heap::AlignedVec;

/// Centers in a panel.
pub const PANEL_LANES: usize = 32;

pub struct Panel {
    /// By word, then by lane.
    pub words: AlignedVec<[i32; PANEL_LANES]>,
    /// By lane: `QuantizedCenter::initial_sum`.
    initial_sums: [i32; PANEL_LANES],
    /// By segment, then by lane: `QuantizedCenter::segment_initial_sums`.
    segment_initial_sums: Vec<[i32; PANEL_LANES]>,
    /// By lane, in the form that `QuantizationStats::for_center` returns.
    stats: QuantizationStats<[f32; PANEL_LANES]>,
    /// The index of the center in each lane. Only the last panel can have fewer than `PANEL_LANES`.
    pub centers: Vec<u32>,
}

impl Panel {
    /// Allocates a panel with a lane for each center index in `centers`. `update` fills the lanes.
    pub fn new(quantizer: &Quantizer, centers: &[u32]) -> Result<Self> {
        let QuantizationStats { scale, squared_norm_lower, norm, error } =
            QuantizationStats::EMPTY_LANE;
        Ok(Self {
            words: AlignedVec::zeroed(4 * quantizer.quad_count())?,
            initial_sums: [0; PANEL_LANES],
            segment_initial_sums: vec![[0; PANEL_LANES]; quantizer.segment_count()],
            stats: QuantizationStats {
                scale: [scale; PANEL_LANES],
                squared_norm_lower: [squared_norm_lower; PANEL_LANES],
                norm: [norm; PANEL_LANES],
                error: [error; PANEL_LANES],
            },
            centers: centers.to_vec(),
        })
    }

    /// Copies from `centers` the panel's centers whose index satisfies `has_changed`.
    pub fn update(&mut self, centers: &QuantizedCenters, has_changed: impl Fn(usize) -> bool) {
        let lanes = self.centers.iter().enumerate();
        for (lane, &center) in lanes.filter(|&(_, &center)| has_changed(center as usize)) {
            let center = centers.get(center);
            let stats = QuantizationStats::from_quad(*center.stats);
            (self.stats.scale[lane], self.stats.squared_norm_lower[lane]) =
                (stats.scale, stats.squared_norm_lower);
            (self.stats.norm[lane], self.stats.error[lane]) = (stats.norm, stats.error);
            for (lanes, &word) in self.words.iter_mut().zip(center.values.as_flattened()) {
                lanes[lane] = word;
            }
            self.initial_sums[lane] = center.initial_sum;
            for (lanes, &sums) in
                self.segment_initial_sums.iter_mut().zip(center.segment_initial_sums)
            {
                lanes[lane] = sums;
            }
        }
    }

    /// The word range of segment number `segment`, a run of words whose products are summed in 16
    /// bits, and each lane's initial sum for it. Without 16-bit sums, all words form one segment.
    #[inline(always)]
    pub fn segment<S: Simd, const IS_INT8: bool>(
        &self,
        segment: usize,
    ) -> (Range<usize>, &[i32; PANEL_LANES]) {
        match has_16_bit_sums::<S, IS_INT8>() {
            true => (
                segment * WORDS_PER_SEGMENT
                    ..self.words.len().min((segment + 1) * WORDS_PER_SEGMENT),
                &self.segment_initial_sums[segment],
            ),
            false => (0..self.words.len(), &self.initial_sums),
        }
    }

    /// The number of runs of words into which a dot product is split so that 16-bit sums do not
    /// overflow, or 1 if the kernel has 32-bit sums.
    #[inline(always)]
    pub fn segment_count<S: Simd, const IS_INT8: bool>(&self) -> usize {
        if has_16_bit_sums::<S, IS_INT8>() { self.segment_initial_sums.len() } else { 1 }
    }

    /// The quantization scale, norm bounds and error of the center in `lane`, in the form that
    /// `QuantizationStats::for_center` returns.
    #[inline(always)]
    fn lane_stats(&self, lane: usize) -> QuantizationStats<f32> {
        let QuantizationStats { scale, squared_norm_lower, norm, error } = &self.stats;
        QuantizationStats {
            scale: scale[lane],
            squared_norm_lower: squared_norm_lower[lane],
            norm: norm[lane],
            error: error[lane],
        }
    }

    /// Upper bounds on the norm and on the quantization error of the center in `lane`, in frame
    /// units. The norm of an out-of-range center is infinite.
    #[inline(always)]
    pub fn norm_and_error(&self, lane: usize) -> (f32, f32) {
        let stats = self.lane_stats(lane);
        if stats.is_out_of_range() {
            (f32::INFINITY, 0.0)
        } else {
            (-0.5 * stats.norm, -0.5 * stats.error)
        }
    }

    /// Loads the quantization scales, norm bounds and errors of the 16 centers from `first_lane`
    /// on.
    #[inline(always)]
    pub fn load_stats<S: Simd>(&self, simd: S, first_lane: usize) -> QuantizationStats<f32x16<S>> {
        QuantizationStats {
            scale: f32x16::from_slice(simd, &self.stats.scale[first_lane..first_lane + 16]),
            squared_norm_lower: f32x16::from_slice(
                simd,
                &self.stats.squared_norm_lower[first_lane..first_lane + 16],
            ),
            norm: f32x16::from_slice(simd, &self.stats.norm[first_lane..first_lane + 16]),
            error: f32x16::from_slice(simd, &self.stats.error[first_lane..first_lane + 16]),
        }
    }
}
