//! For each row of a tile, the centers that the integer filter cannot exclude from its m nearest.
//!
//! Centers are dealt into buckets, each of which keeps its minimum upper bound. If m buckets are at
//! or below a threshold, then so are m different centers, and a center whose lower bound exceeds it
//! is not among the m nearest.

use fearless_simd::{f32x16, i32x16, prelude::*};

use crate::error::Result;
use crate::kernel::quantized::centers::QuantizedCenters;
use crate::kernel::quantized::error_bound::{BoundWidth, QuantizationStats};
use crate::kernel::quantized::tile::{TileQuad, load_tile_stats};
use crate::runtime::heap::{allocate_zeroed, reserve_additional};
use crate::runtime::simd::iter_set_bits;

/// With this many, the threshold admits about 1.2 m centers.
const BUCKETS_PER_NEIGHBOR: usize = 3;
const BISECTION_STEPS: usize = 10;

/// A lower bound on a center's squared distance, in frame units, and the center's index.
pub type Candidate = (f32, u32);

pub struct TileShortlist {
    neighbor_count: usize,
    bucket_minima: Vec<[f32; 16]>,
    next_bucket: usize,
    /// By row: an upper bound on the squared distance to its m-th nearest center.
    threshold: [f32; 16],
    /// The number of centers that were dealt since `threshold` was computed.
    pending_count: usize,
    /// By row: each center whose lower bound was within the threshold of its time.
    candidates: [Vec<Candidate>; 16],
}

impl TileShortlist {
    /// A shortlist for the `neighbor_count` nearest of `k` centers. `reset` must come first.
    pub fn new(neighbor_count: usize, k: usize) -> Result<Self> {
        Ok(Self {
            neighbor_count,
            bucket_minima: allocate_zeroed((BUCKETS_PER_NEIGHBOR * neighbor_count).min(k))?,
            next_bucket: 0,
            threshold: [0.0; 16],
            pending_count: 0,
            candidates: Default::default(),
        })
    }

    /// Starts on another tile.
    pub fn reset(&mut self) {
        self.threshold = [f32::INFINITY; 16];
        self.bucket_minima.fill(self.threshold);
        (self.next_bucket, self.pending_count) = (0, 0);
        self.candidates.iter_mut().for_each(Vec::clear);
    }

    /// Takes into account the lower `bounds` from the rows of `tile`, which have `d` columns, to
    /// the centers `indices`. `open_entries` is a workspace as long as `indices`.
    #[inline(always)]
    pub fn add_centers<S: Simd>(
        &mut self,
        simd: S,
        (tile, d): (&[TileQuad], usize),
        (centers, indices): (&QuantizedCenters, &[u32]),
        bounds: &[[f32; 16]],
        open_entries: &mut [usize],
    ) -> Result<()> {
        let mut open_count = 0;
        for (entry, bounds) in bounds[..indices.len()].iter().enumerate() {
            let is_open = f32x16::load_array_ref(simd, bounds).simd_le(self.threshold);
            open_entries[open_count] = entry;
            open_count += usize::from(is_open.any_true());
        }
        let open_entries = &open_entries[..open_count];
        let (row_stats, bound_width) = (load_tile_stats(simd, tile), BoundWidth::new(d));
        for &entry in open_entries {
            let bucket = &mut self.bucket_minima[self.next_bucket];
            *bucket = *bound_width.cap_upper_bounds(
                f32x16::load_array_ref(simd, bucket),
                f32x16::load_array_ref(simd, &bounds[entry]),
                &row_stats,
                &QuantizationStats::from_quad(*centers.stats(indices[entry])).splat(simd),
            );
            self.next_bucket += 1;
            if self.next_bucket == self.bucket_minima.len() {
                self.next_bucket = 0;
            }
        }
        self.pending_count += open_count;
        if self.pending_count > 2 * self.neighbor_count {
            self.lower_threshold(simd);
        }
        for candidates in &mut self.candidates {
            reserve_additional(candidates, open_count)?;
        }
        for &entry in open_entries {
            let is_open = f32x16::load_array_ref(simd, &bounds[entry]).simd_le(self.threshold);
            for lane in iter_set_bits(is_open.to_bitmask()) {
                self.candidates[lane].push((bounds[entry][lane], indices[entry]));
            }
        }
        Ok(())
    }

    /// Lowers `threshold` toward the m-th smallest bucket minimum, by bisection on the bits.
    /// Non-negative floats are ordered like their bits.
    #[inline(always)]
    pub fn lower_threshold<S: Simd>(&mut self, simd: S) {
        let buckets: &[[i32; 16]] = bytemuck::cast_slice(&self.bucket_minima);
        let (mut low, mut high) = (i32x16::splat(simd, i32::MAX), i32x16::splat(simd, 0));
        for bucket in buckets {
            (low, high) = (low.min(*bucket), high.max(*bucket));
        }
        high = high.min(bytemuck::cast::<_, [i32; 16]>(self.threshold));
        for _ in 0..BISECTION_STEPS {
            let middle = low + ((high - low) >> 1);
            let mut count = i32x16::splat(simd, 0);
            for bucket in buckets {
                // The difference is negative, and so shifts to −1, if the bucket is below `middle`.
                count -= (i32x16::load_array_ref(simd, bucket) - middle) >> 31;
            }
            let is_enough = count.simd_ge(self.neighbor_count as i32);
            (low, high) = (is_enough.select(low, middle), is_enough.select(middle, high));
        }
        (self.threshold, self.pending_count) = (bytemuck::cast(*high), 0);
    }

    /// The candidates of the row in `lane` that are within the threshold. Those include its m
    /// nearest centers, once all centers have been added.
    pub fn prune_candidates(&mut self, lane: usize) -> &mut [Candidate] {
        let (candidates, mut count) = (&mut self.candidates[lane], 0);
        for index in 0..candidates.len() {
            candidates[count] = candidates[index];
            count += usize::from(candidates[index].0 <= self.threshold[lane]);
        }
        &mut candidates[..count]
    }
}
