//! The Yinyang state, and the bound updates that assignment and screening share.
//!
//! Each row has an upper bound on the distance to its assigned center, and for each group a lower
//! bound on the distance to the group's other centers. The filter runs only on the (row, group)
//! pairs that these bounds do not exclude.
//!
//! Ding and others, "Yinyang K-Means" (ICML 2015).

use fearless_simd::{f32x16, i32x16, prelude::*, u32x16};

use crate::assign::bounded::BoundedBlock;
use crate::assign::yinyang::candidates::CandidateLists;
use crate::assign::yinyang::grouping::order_by_proximity;
use crate::data::centers::Centers;
use crate::error::Result;
use crate::kernel::quantized::center_lanes::{PanelDots, compute_panel_dots};
use crate::kernel::quantized::centers::QuantizedCenters;
use crate::kernel::quantized::dot::Quad;
use crate::kernel::quantized::error_bound::{
    BoundWidth, QuantizationStats, ROUND_DOWN, ROUND_UP, compute_lower_bound,
};
use crate::kernel::quantized::panel::{PANEL_LANES, Panel};
use crate::kernel::quantized::rows::QuantizedRows;
use crate::runtime::memory_budget::require_memory;
use crate::runtime::simd::{
    LookupTable, RowSelection, load_f32x16, load_lane_indices, load_padded, reduce_min_each,
};

/// The group bounds take at most this many bytes, plus 16 per row. To stay within that, each group
/// covers more panels, which prunes less.
const GROUP_BOUNDS_BUDGET_BYTES: usize = 192 << 20;
/// The slot of the label k, which marks an unassigned row.
pub(crate) const NO_SLOT: u32 = u32::MAX;

pub struct YinyangAssigner<'a> {
    pub(crate) quantized: &'a QuantizedRows<'a>,
    pub(crate) centers: QuantizedCenters,
    pub(crate) panels: Vec<Panel>,
    pub(crate) panels_per_group: usize,
    /// By center: its position among the lanes of all panels. Entry k is `NO_SLOT`.
    pub(crate) slots: Vec<u32>,
    pub(crate) drifts: Drifts,
}

/// Upper bounds on the movement of the centers since the row bounds were set, in frame units.
#[derive(Default)]
pub struct Drifts {
    /// Entry k, for unassigned rows, is infinite.
    pub(crate) by_center: LookupTable,
    /// The maximum over each group's centers.
    pub(crate) by_group: Vec<f32>,
}

/// One task's buffers for a block. Row indices are relative to the block.
pub struct YinyangWorkspace {
    /// The rows whose label the bounds no longer prove.
    pub(crate) active_rows: RowSelection,
    /// The active rows whose bounds do not exclude the group that is being scanned.
    pub(crate) group_rows: RowSelection,
    /// By row: the minimum of its group bounds.
    pub(crate) min_lower_bounds: Vec<f32>,
    /// By row, if active: the slot of its assigned center, and a lower bound on the squared
    /// distance to it.
    pub(crate) assigned_centers: Vec<(u32, f32)>,
    /// By row, if active: an upper bound on the squared distance to its nearest center.
    pub(crate) squared_upper_bounds: Vec<f32>,
    /// For each of `group_rows`: the squared distance above which a center is excluded.
    pub(crate) group_squared_bounds: Vec<f32>,
    pub(crate) candidates: CandidateLists,
    /// The rows for which the filter left more than one candidate.
    pub(crate) undecided_rows: Vec<u32>,
}

impl<'a> YinyangAssigner<'a> {
    /// The bytes for the group bounds of `n` rows and `k` centers if memory is ample, excluding
    /// each row's first group.
    pub fn estimate_bound_bytes(n: usize, k: usize) -> usize {
        (4 * n * (k.div_ceil(PANEL_LANES) - 1)).min(GROUP_BOUNDS_BUDGET_BYTES + 12 * n)
    }

    /// Groups the initial `centers` by proximity, into as many groups as the memory budget allows.
    pub fn new(quantized: &'a QuantizedRows<'a>, centers: &Centers) -> Result<Self> {
        let engine = quantized.engine;
        let n = quantized.rows.n;
        let budget_bytes = engine.compute_memory_budget(
            n,
            Self::estimate_bound_bytes(n, centers.k),
            quantized.cached_bytes(),
        );
        let max_groups = (1 + budget_bytes / 4 / n).min(engine.select_size(usize::MAX, 3));
        let panels_per_group = centers.k.div_ceil(PANEL_LANES).div_ceil(max_groups);
        let order = order_by_proximity(engine, centers, PANEL_LANES)?;
        let mut slots = vec![NO_SLOT; centers.k + 1];
        for (slot, &center) in (0..).zip(&order) {
            slots[center as usize] = slot;
        }
        let quantizer = quantized.quantizer();
        // A single panel may be too small for its allocation to be checked.
        require_memory(centers.k * quantizer.stride() * size_of::<Quad>())?;
        let panels = order.chunks(PANEL_LANES).map(|centers| Panel::new(&quantizer, centers));
        Ok(Self {
            quantized,
            panels: panels.collect::<Result<_>>()?,
            centers: QuantizedCenters::new(&quantizer, centers.k)?,
            panels_per_group,
            slots,
            drifts: Drifts::default(),
        })
    }

    /// For each group of centers, the maximum of `values`, which is indexed by center.
    pub(crate) fn compute_group_maxima(&self, values: &[f32]) -> Vec<f32> {
        let compute_maximum = |group: &[Panel]| {
            let centers = group.iter().flat_map(|panel| &panel.centers);
            centers.map(|&center| values[center as usize]).fold(0.0, f32::max)
        };
        self.panels.chunks(self.panels_per_group).map(compute_maximum).collect()
    }

    /// Collects the drift of each center, and computes the maximum of each group.
    pub(crate) fn build_drifts(&self, by_center: impl Iterator<Item = f32>) -> Drifts {
        let by_center: LookupTable = by_center.chain([f32::INFINITY]).collect();
        Drifts { by_group: self.compute_group_maxima(by_center.values()), by_center }
    }

    /// The index in `BoundedBlock::bounds` of the lower bound of `row` for the group of `center`.
    #[inline(always)]
    pub(crate) fn group_bound_index(&self, row: usize, center: u32) -> usize {
        let group = self.slots[center as usize] / (PANEL_LANES * self.panels_per_group) as u32;
        (1 + group as usize) * self.quantized.block_size + row
    }

    /// Loosens all bounds of `block` by `drifts`, and sets `workspace.active_rows` to the rows
    /// whose label they no longer prove.
    #[inline(always)]
    pub(crate) fn loosen_bounds<S: Simd>(
        &self,
        simd: S,
        drifts: &Drifts,
        block: &mut BoundedBlock,
        workspace: &mut YinyangWorkspace,
    ) {
        let (upper_bounds, lower_bounds) = block.bounds.split_at_mut(self.quantized.block_size);
        let vector_count = block.labels.len().div_ceil(16);
        workspace.min_lower_bounds.fill(f32::INFINITY);
        for (lower_bounds, &drift) in
            lower_bounds.chunks_exact_mut(upper_bounds.len()).zip(&drifts.by_group)
        {
            let lower_bounds = &mut lower_bounds.as_chunks_mut::<16>().0[..vector_count];
            for (lower_bounds, min_bound) in
                lower_bounds.iter_mut().zip(workspace.min_lower_bounds.as_chunks_mut().0)
            {
                let mut lower = f32x16::load_array_ref(simd, lower_bounds);
                if drift > 0.0 {
                    lower = (lower - drift) * ROUND_DOWN;
                    *lower_bounds = *lower;
                }
                *min_bound = *lower.min(f32x16::load_array_ref(simd, min_bound));
            }
        }
        workspace.active_rows.reset(block.labels.len());
        for offset in (0..block.labels.len()).step_by(16) {
            let drift = drifts.by_center.gather(simd, &load_padded(&block.labels[offset..]));
            let upper = (load_f32x16(simd, upper_bounds, offset) + drift) * ROUND_UP;
            upper.store_slice(&mut upper_bounds[offset..offset + 16]);
            workspace.active_rows.push_masked(
                simd,
                offset,
                load_f32x16(simd, &workspace.min_lower_bounds, offset).simd_le(upper),
            );
        }
    }

    /// Writes to `tile_bounds` the lower bounds on the squared distances from up to 16 active
    /// `rows` of the quantized block `quads` to the centers of panel `panel_index`. A row's
    /// assigned center gets infinity. Returns each row's minimum bound.
    #[inline(always)]
    pub(crate) fn filter_panel<S: Simd, const IS_INT8: bool>(
        &self,
        quads: &[Quad],
        rows: &[u32],
        panel_index: usize,
        workspace: &YinyangWorkspace,
        tile_bounds: &mut TileBounds<S>,
    ) -> f32x16<S> {
        let simd = tile_bounds.min_bounds[0].token();
        let panel = &self.panels[panel_index];
        let stride = 1 + panel.words.len() / 4;
        let infinity = f32x16::splat(simd, f32::INFINITY);
        let slots =
            load_lane_indices(simd).bitcast::<u32x16<S>>() + (panel_index * PANEL_LANES) as u32;
        compute_panel_dots::<S, IS_INT8>(simd, quads, rows, panel, &mut tile_bounds.dots);
        let centers = [panel.load_stats(simd, 0), panel.load_stats(simd, 16)];
        for (index, &row) in rows.iter().enumerate() {
            let stats = QuantizationStats::from_quad(quads[row as usize * stride]).splat(simd);
            let (assigned_slot, _) = workspace.assigned_centers[row as usize];
            let bounds = &mut tile_bounds.bounds[index];
            for half in 0..2 {
                let bound =
                    compute_lower_bound(tile_bounds.dots[index][half], &stats, &centers[half]);
                bounds[half] =
                    (slots + 16 * half as u32).simd_eq(assigned_slot).select(infinity, bound);
            }
            tile_bounds.min_bounds[index] = bounds[0].min(bounds[1]);
        }
        reduce_min_each(&tile_bounds.min_bounds)
    }

    /// Returns the lane of `panel` whose center has the minimum lower bound for one row, and an
    /// upper bound on the squared distance to that center (NaN if the row is out of range). `stats`
    /// are the row's, and `low` and `high` are its squared lower bounds.
    #[inline(always)]
    pub(crate) fn find_nearest_lane<S: Simd>(
        &self,
        stats: &QuantizationStats<f32>,
        panel: &Panel,
        [low, high]: [f32x16<S>; 2],
    ) -> (usize, f32) {
        let min_bound = low.min(high).reduce_min();
        let min_mask =
            low.simd_eq(min_bound).to_bitmask() | high.simd_eq(min_bound).to_bitmask() << 16;
        let lane = min_mask.trailing_zeros() as usize % PANEL_LANES;
        let bound_width = BoundWidth::new(self.quantized.rows.d);
        let upper = min_bound
            + bound_width.compute_width((stats.norm, stats.error), panel.norm_and_error(lane));
        (lane, if stats.is_out_of_range() { f32::NAN } else { upper })
    }
}

/// The results of `filter_panel` for up to 16 rows.
pub struct TileBounds<S: Simd> {
    dots: PanelDots<S>,
    /// By row, then by half of the panel: lower bounds on the squared distances.
    pub bounds: [[f32x16<S>; 2]; 16],
    min_bounds: [f32x16<S>; 16],
}

impl<S: Simd> TileBounds<S> {
    /// Storage for the distance bounds from 16 rows to one panel of centers, initially infinite.
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let infinity = f32x16::splat(simd, f32::INFINITY);
        Self {
            dots: [[i32x16::splat(simd, 0); 2]; 16],
            bounds: [[infinity; 2]; 16],
            min_bounds: [infinity; 16],
        }
    }
}

/// A finite lower bound on the square root of each lane. Negative lanes give zero.
#[inline(always)]
pub fn sqrt_lanes_rounded_down<S: Simd>(squares: f32x16<S>) -> f32x16<S> {
    squares.max(0.0).min(f32::MAX).sqrt() * ROUND_DOWN
}

/// A finite lower bound on the square root of `square`, or zero if it is negative.
#[inline(always)]
pub fn sqrt_rounded_down(square: f32) -> f32 {
    square.clamp(0.0, f32::MAX).sqrt() * ROUND_DOWN
}
