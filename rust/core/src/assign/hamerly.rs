//! Hamerly's algorithm with one number per row, its bound gap: a lower bound on the distance to the
//! second nearest center minus an upper bound on the distance to the nearest.
//!
//! Hamerly, "Making k-means even faster" (2010), doi:10.1137/1.9781611972801.12.

use fearless_simd::{f32x16, prelude::*, u32x16};

use crate::assign::assigner::{SquaredShifts, quantize_moved_centers};
use crate::assign::bounded::{BlockAssigner, BoundedBlock};
use crate::assign::tile_search::{TileResolver, TileSearch};
use crate::data::centers::Centers;
use crate::error::Result;
use crate::kernel::quantized::centers::QuantizedCenters;
use crate::kernel::quantized::error_bound::{ROUND_DOWN, ROUND_UP};
use crate::kernel::quantized::row_lanes::{BOUNDS_PADDING, compute_tile_bounds};
use crate::kernel::quantized::rows::QuantizedRows;
use crate::kernel::quantized::tile::{TileQuad, gather_tile};
use crate::runtime::heap::AlignedVec;
use crate::runtime::simd::{
    LookupTable, RowSelection, iter_set_bits, load_f32x16, load_padded, with_simd,
};

pub struct HamerlyAssigner<'a> {
    quantized: &'a QuantizedRows<'a>,
    centers: QuantizedCenters,
    /// The indices of all centers.
    center_indices: Vec<u32>,
    /// By label: the maximum decrease of a row's bound gap in the last step. The last entry, for
    /// unassigned rows, is infinite.
    gap_decrements: LookupTable,
}

pub struct HamerlyWorkspace {
    active_rows: RowSelection,
    tile: AlignedVec<TileQuad>,
    /// By center: squared lower bounds for the rows of `tile`.
    bounds: AlignedVec<[f32; 16]>,
}

impl<'a> HamerlyAssigner<'a> {
    /// Allocates for `k` centers. `update_centers` must set them before rows are labeled.
    pub fn new(quantized: &'a QuantizedRows<'a>, k: usize) -> Result<Self> {
        Ok(Self {
            quantized,
            centers: QuantizedCenters::new(&quantized.quantizer(), k)?,
            center_indices: (0..k as u32).collect(),
            gap_decrements: LookupTable::default(),
        })
    }

    /// Decreases the bound gaps of `block` by the last drifts, and sets `selection` to the rows
    /// whose gap is no longer positive.
    #[inline(always)]
    fn shrink_bound_gaps<S: Simd>(
        &self,
        simd: S,
        block: &mut BoundedBlock,
        selection: &mut RowSelection,
    ) {
        selection.reset(block.labels.len());
        for offset in (0..block.labels.len()).step_by(16) {
            let decrement = self.gap_decrements.gather(simd, &load_padded(&block.labels[offset..]));
            let bound_gap = (load_f32x16(simd, block.bounds, offset) - decrement) * ROUND_DOWN;
            bound_gap.store_slice(&mut block.bounds[offset..offset + 16]);
            selection.push_masked(simd, offset, !bound_gap.simd_gt(0.0));
        }
    }
}

/// Stores the `labels` and `bound_gaps` of up to 16 ascending `rows` in `block`.
#[inline(always)]
fn store_labels_and_gaps<S: Simd>(
    simd: S,
    block: &mut BoundedBlock,
    rows: &[u32],
    labels: [u32; 16],
    bound_gaps: [f32; 16],
) {
    let first_row = rows[0] as usize;
    let mut moved_mask = 0;
    if rows.get(15).is_some_and(|&last| last as usize == first_row + 15) {
        block.bounds[first_row..first_row + 16].copy_from_slice(&bound_gaps);
        let old_labels = &mut block.labels[first_row..first_row + 16];
        if block.moves.is_none() {
            return old_labels.copy_from_slice(&labels);
        }
        moved_mask = u32x16::from_slice(simd, old_labels).simd_ne(labels).to_bitmask();
    } else {
        for (lane, &row) in rows.iter().enumerate() {
            block.bounds[row as usize] = bound_gaps[lane];
            moved_mask |= u64::from(block.labels[row as usize] != labels[lane]) << lane;
        }
    }
    for lane in iter_set_bits(moved_mask) {
        block.set_label(rows[lane] as usize, labels[lane]);
    }
}

impl BlockAssigner for HamerlyAssigner<'_> {
    type Workspace = HamerlyWorkspace;

    fn bounds_per_row(&self) -> usize {
        1
    }

    fn create_workspace(&self) -> Result<HamerlyWorkspace> {
        Ok(HamerlyWorkspace {
            active_rows: RowSelection::default(),
            tile: AlignedVec::zeroed(self.quantized.quantizer().stride())?,
            bounds: AlignedVec::zeroed(self.center_indices.len() + BOUNDS_PADDING)?,
        })
    }

    fn update_centers(&mut self, centers: &Centers, shifts: SquaredShifts) -> Result<()> {
        let quantized = self.quantized;
        quantize_moved_centers(quantized, &mut self.centers, centers, shifts)?;
        let drifts = quantized.frame.iter_drifts(shifts);
        let (max_drift, second_drift) =
            drifts.clone().fold((0.0f32, 0.0f32), |(max_drift, second_drift), drift| {
                (max_drift.max(drift), second_drift.max(max_drift.min(drift)))
            });
        // A gap shrinks by the drift of the row's center plus the maximum drift of the others.
        let compute_decrement = |drift: f32| {
            (drift + if drift == max_drift { second_drift } else { max_drift }) * ROUND_UP
        };
        self.gap_decrements = drifts.map(compute_decrement).chain([f32::INFINITY]).collect();
        Ok(())
    }

    fn select_active_rows<'r>(
        &self,
        block: &mut BoundedBlock,
        HamerlyWorkspace { active_rows, .. }: &'r mut HamerlyWorkspace,
    ) -> &'r [u32] {
        with_simd!(self.quantized.engine.isa, |simd| self.shrink_bound_gaps(
            simd,
            block,
            active_rows
        ));
        active_rows.rows()
    }

    fn label_active_rows(
        &self,
        mut block: BoundedBlock,
        resolver: &mut TileResolver,
        HamerlyWorkspace { active_rows, tile, bounds }: &mut HamerlyWorkspace,
    ) -> Result<usize> {
        let Self { quantized, centers, center_indices, .. } = self;
        let (active_rows, tile, bounds) = (active_rows.rows(), &mut **tile, &mut **bounds);
        // Rows that were just quantized are still in the CPU cache.
        let prefetches = quantized.is_cached(&block.rows);
        let first_row = block.rows.start;
        with_simd!(quantized.engine.isa, |simd| {
            for (tile_index, rows) in active_rows.chunks(16).enumerate() {
                gather_tile(
                    simd,
                    block.quantized,
                    &active_rows[16 * tile_index..],
                    prefetches,
                    tile,
                );
                compute_tile_bounds(quantized, [tile, &[]], centers, center_indices, bounds);
                let mut search = TileSearch::new(f32x16::splat(simd, f32::INFINITY));
                search.add_centers(center_indices, bounds);
                search.tighten_upper_bounds(tile, centers, quantized.rows.d);
                let get_row = |lane: usize| first_row + rows[lane] as usize;
                search.resolve_labels(
                    quantized,
                    (rows.len(), get_row),
                    (center_indices, bounds),
                    resolver,
                )?;
                let lower = search.second_lower.sqrt() * ROUND_DOWN;
                let bound_gaps = (lower - search.upper.sqrt() * ROUND_UP) * ROUND_DOWN;
                store_labels_and_gaps(simd, &mut block, rows, *search.labels, *bound_gaps);
            }
            Ok(active_rows.len() * center_indices.len())
        })
    }
}
