//! Finds the nearest center for each row of a tile, from the filter's bounds to a list of centers.

use fearless_simd::{f32x16, prelude::*, u32x16};

use crate::assign::resolver::LabelResolver;
use crate::error::Result;
use crate::kernel::quantized::centers::QuantizedCenters;
use crate::kernel::quantized::error_bound::{BoundWidth, QuantizationStats};
use crate::kernel::quantized::rows::QuantizedRows;
use crate::kernel::quantized::tile::{TileQuad, load_tile_stats};
use crate::runtime::simd::{build_array, iter_set_bits};

/// For each of 16 rows, what the centers seen so far show. All distances are squared, in frame
/// units.
#[derive(Clone, Copy)]
pub struct TileSearch<S: Simd> {
    /// The center with the minimum lower bound. After `resolve_labels` it is the nearest.
    pub labels: u32x16<S>,
    min_lower: f32x16<S>,
    /// A lower bound on the distance to every center except `labels`.
    pub second_lower: f32x16<S>,
    /// An upper bound on the distance to the nearest center. Never NaN.
    pub upper: f32x16<S>,
}

impl<S: Simd> TileSearch<S> {
    /// Starts a search from `upper`, known upper bounds on the squared distances to the nearest
    /// center.
    #[inline(always)]
    pub fn new(upper: f32x16<S>) -> Self {
        let max_value = f32x16::splat(upper.token(), f32::MAX);
        let labels = u32x16::splat(upper.token(), 0);
        Self { labels, min_lower: max_value, second_lower: max_value, upper }
    }

    /// Takes the lower `bounds` for the centers `indices` into account.
    #[inline(always)]
    pub fn add_centers(&mut self, indices: &[u32], bounds: &[[f32; 16]]) {
        let simd = self.upper.token();
        for (&center, bounds) in indices.iter().zip(bounds) {
            let bounds = f32x16::load_array_ref(simd, bounds);
            self.labels =
                bounds.simd_lt(self.min_lower).select(u32x16::splat(simd, center), self.labels);
            self.second_lower = self.second_lower.min(self.min_lower.max(bounds));
            self.min_lower = self.min_lower.min(bounds);
        }
    }

    /// Lowers `upper` to the filter's upper bound for the current `labels` of the rows of `tile`,
    /// which have `d` columns.
    #[inline(always)]
    pub fn tighten_upper_bounds(
        &mut self,
        tile: &[TileQuad],
        centers: &QuantizedCenters,
        d: usize,
    ) {
        let simd = self.upper.token();
        let labels = *self.labels;
        let stats = build_array(
            #[inline(always)]
            |lane| centers.stats(labels[lane]),
        );
        self.upper = BoundWidth::new(d).cap_upper_bounds(
            self.upper,
            self.min_lower,
            &load_tile_stats(simd, tile),
            &QuantizationStats::from_quads(simd, stats),
        );
    }

    /// Decides in float64 the labels of the first `row_count` rows for which the bounds leave
    /// several of the centers `indices`, and tightens their `bounds` with those distances.
    /// `get_row` maps a lane to its row.
    #[inline(always)]
    pub fn resolve_labels(
        &mut self,
        quantized: &QuantizedRows,
        (row_count, get_row): (usize, impl Fn(usize) -> usize),
        (indices, bounds): (&[u32], &mut [[f32; 16]]),
        TileResolver { resolver, open_entries, candidate_entries }: &mut TileResolver,
    ) -> Result<()> {
        let simd = self.upper.token();
        let open_mask = self.second_lower.simd_le(self.upper).to_bitmask() & ((1 << row_count) - 1);
        if open_mask == 0 {
            return Ok(());
        }
        iter_set_bits(open_mask).for_each(|lane| quantized.rows.prefetch_row(get_row(lane)));
        let mut min_excluded = f32x16::splat(simd, f32::MAX);
        let mut open_count = 0;
        open_entries.resize(open_entries.len().max(indices.len()), (0, 0));
        for (entry, bounds) in (0..).zip(&bounds[..indices.len()]) {
            let lower = f32x16::load_array_ref(simd, bounds);
            let is_open = lower.simd_le(self.upper);
            min_excluded = is_open.select(min_excluded, min_excluded.min(lower));
            let row_mask = (open_mask & is_open.to_bitmask()) as u32;
            open_entries[open_count] = (entry, row_mask);
            open_count += usize::from(row_mask != 0);
        }
        candidate_entries.resize(candidate_entries.len().max(open_count), 0);
        let (mut labels, mut second_lower, mut upper) =
            (*self.labels, *self.second_lower, *self.upper);
        for lane in iter_set_bits(open_mask) {
            let mut count = 0;
            for &(entry, row_mask) in &open_entries[..open_count] {
                candidate_entries[count] = entry as usize;
                count += (row_mask >> lane & 1) as usize;
            }
            let entries = &candidate_entries[..count];
            resolver.set_candidates(entries.iter().map(|&entry| indices[entry]));
            let nearest = resolver.find_nearest_candidate(get_row(lane))?;
            let frame = &quantized.frame;
            for (&entry, &distance) in entries.iter().zip(&resolver.distances) {
                bounds[entry][lane] = frame.squared_distance_lower_bound(distance);
            }
            labels[lane] = resolver.candidates[nearest];
            second_lower[lane] = frame
                .squared_distance_lower_bound(resolver.second_distance)
                .min(min_excluded[lane]);
            upper[lane] = frame.squared_distance_upper_bound(resolver.distances[nearest]);
        }
        self.labels = u32x16::load_array(simd, labels);
        self.second_lower = f32x16::load_array(simd, second_lower);
        self.upper = f32x16::load_array(simd, upper);
        Ok(())
    }
}

/// A `LabelResolver`, with the buffers in which `TileSearch::resolve_labels` lists its candidates.
pub struct TileResolver<'a> {
    pub resolver: LabelResolver<'a>,
    /// Pairs of an index into the list of centers and a bitmask of the rows to which that center
    /// may be nearest.
    open_entries: Vec<(u32, u32)>,
    candidate_entries: Vec<usize>,
}

impl<'a> From<LabelResolver<'a>> for TileResolver<'a> {
    fn from(resolver: LabelResolver<'a>) -> Self {
        Self { resolver, open_entries: Vec::new(), candidate_entries: Vec::new() }
    }
}
