//! Labels a block of rows with the Yinyang group bounds.

use fearless_simd::{f32x16, prelude::*};

use crate::assign::assigner::{SquaredShifts, quantize_moved_centers};
use crate::assign::bounded::{BlockAssigner, BoundedBlock};
use crate::assign::resolver::LabelResolver;
use crate::assign::tile_search::TileResolver;
use crate::assign::yinyang::candidates::{Candidate, CandidateLists};
use crate::assign::yinyang::state::{
    NO_SLOT, TileBounds, YinyangAssigner, YinyangWorkspace, sqrt_lanes_rounded_down,
    sqrt_rounded_down,
};
use crate::data::centers::Centers;
use crate::error::Result;
use crate::kernel::quantized::error_bound::{QuantizationStats, ROUND_UP};
use crate::kernel::quantized::panel::{PANEL_LANES, Panel};
use crate::kernel::quantized::rows::with_quantized_kernel;
use crate::runtime::simd::{RowSelection, iter_set_bits, load_f32x16, store_compressed, with_simd};

impl YinyangAssigner<'_> {
    /// Runs the filter on the centers of `group` for the rows of `block` whose bounds do not
    /// exclude that group, adding candidates and updating the bounds. Returns the number of (row,
    /// center) pairs evaluated.
    #[inline(always)]
    fn scan_group<S: Simd, const IS_INT8: bool>(
        &self,
        simd: S,
        group: usize,
        block: &mut BoundedBlock,
        workspace: &mut YinyangWorkspace,
    ) -> usize {
        let (upper_bounds, lower_bounds) = block.bounds.split_at_mut(self.quantized.block_size);
        let lower_bounds = &mut lower_bounds[group * upper_bounds.len()..][..upper_bounds.len()];
        let mut group_rows = std::mem::take(&mut workspace.group_rows);
        let stride = self.quantized.quantizer().stride();
        group_rows.reset(block.labels.len());
        for offset in (0..block.labels.len()).step_by(16) {
            let open_mask = load_f32x16(simd, lower_bounds, offset).simd_le(load_f32x16(
                simd,
                upper_bounds,
                offset,
            ));
            let row_count = group_rows.rows().len();
            group_rows.push_masked(simd, offset, open_mask);
            store_compressed(
                load_f32x16(simd, &workspace.squared_upper_bounds, offset),
                open_mask,
                &mut workspace.group_squared_bounds[row_count..],
            );
        }
        let first_panel = group * self.panels_per_group;
        let mut pair_count = 0;
        let mut tile_bounds = TileBounds::new(simd);
        for (panel_index, panel) in
            self.panels.iter().enumerate().skip(first_panel).take(self.panels_per_group)
        {
            pair_count += group_rows.rows().len() * panel.centers.len();
            for (chunk, rows) in group_rows.rows().chunks(16).enumerate() {
                let min_bounds = self.filter_panel::<S, IS_INT8>(
                    block.quantized,
                    rows,
                    panel_index,
                    workspace,
                    &mut tile_bounds,
                );
                let candidate_mask = min_bounds
                    .simd_le(load_f32x16(simd, &workspace.group_squared_bounds, 16 * chunk))
                    .to_bitmask();
                let mut new_bounds = *sqrt_lanes_rounded_down(min_bounds);
                for lane in iter_set_bits(candidate_mask & ((1 << rows.len()) - 1)) {
                    let row = rows[lane] as usize;
                    let stats = QuantizationStats::from_quad(block.quantized[row * stride]);
                    new_bounds[lane] = sqrt_rounded_down(self.add_candidates(
                        row,
                        &stats,
                        panel,
                        tile_bounds.bounds[lane],
                        workspace,
                    ));
                    workspace.group_squared_bounds[16 * chunk + lane] =
                        workspace.squared_upper_bounds[row];
                    upper_bounds[row] = workspace.squared_upper_bounds[row].sqrt() * ROUND_UP;
                }
                for (&row, new_bound) in rows.iter().zip(new_bounds) {
                    let lower = &mut lower_bounds[row as usize];
                    *lower = if panel_index > first_panel && *lower < new_bound {
                        *lower
                    } else {
                        new_bound
                    };
                }
            }
        }
        workspace.group_rows = group_rows;
        pair_count
    }

    /// Adds the centers of `panel` that may be nearest to `row` to its candidates, given its
    /// squared lower bounds for them, and tightens its upper bound. Returns the minimum squared
    /// lower bound of the other centers.
    #[inline(always)]
    fn add_candidates<S: Simd>(
        &self,
        row: usize,
        stats: &QuantizationStats<f32>,
        panel: &Panel,
        [low, high]: [f32x16<S>; 2],
        workspace: &mut YinyangWorkspace,
    ) -> f32 {
        let squared_upper = &mut workspace.squared_upper_bounds[row];
        let bounds = [*low, *high];
        let bounds = bounds.as_flattened();
        let (_, nearest_upper) = self.find_nearest_lane(stats, panel, [low, high]);
        *squared_upper =
            if nearest_upper < *squared_upper { nearest_upper } else { *squared_upper };
        let candidate_masks =
            [low.simd_le(squared_upper.min(f32::MAX)), high.simd_le(squared_upper.min(f32::MAX))];
        for lane in
            iter_set_bits(candidate_masks[0].to_bitmask() | candidate_masks[1].to_bitmask() << 16)
        {
            workspace.candidates.push(
                row,
                Candidate { center: panel.centers[lane], squared_lower_bound: bounds[lane] },
            );
        }
        let infinity = f32x16::splat(low.token(), f32::INFINITY);
        candidate_masks[0]
            .select(infinity, low)
            .min(candidate_masks[1].select(infinity, high))
            .reduce_min()
    }

    /// Labels each row that has exactly one candidate within its final upper bound, and lists the
    /// other rows with candidates in `workspace.undecided_rows`. Excluded candidates are folded
    /// into their group bounds.
    fn label_decided_rows(&self, block: &mut BoundedBlock, workspace: &mut YinyangWorkspace) {
        workspace.undecided_rows.clear();
        for &row in &workspace.candidates.rows {
            let row = row as usize;
            let mut remaining_count = 0;
            let mut label = 0;
            for candidate in workspace.all_candidates(row, block.labels[row]) {
                if candidate.squared_lower_bound <= workspace.squared_upper_bounds[row] {
                    (remaining_count, label) = (remaining_count + 1, candidate.center);
                } else {
                    let bound = &mut block.bounds[self.group_bound_index(row, candidate.center)];
                    *bound = bound.min(sqrt_rounded_down(candidate.squared_lower_bound));
                }
            }
            if remaining_count == 1 && !workspace.candidates.has_overflowed(row) {
                block.set_label(row, label);
            } else {
                workspace.undecided_rows.push(row as u32);
            }
        }
    }

    /// Labels `workspace.undecided_rows` with `resolver`, and sets their bounds from its float64
    /// distances.
    fn resolve_undecided_rows(
        &self,
        block: &mut BoundedBlock,
        resolver: &mut LabelResolver,
        workspace: &YinyangWorkspace,
    ) -> Result<()> {
        let frame = &self.quantized.frame;
        let first_row = block.rows.start;
        let mut prefetches = workspace
            .undecided_rows
            .iter()
            .map(|&row| self.quantized.rows.prefetch_row(first_row + row as usize));
        // Prefetching runs three rows ahead of the loop.
        prefetches.nth(2);
        for &row in &workspace.undecided_rows {
            prefetches.next();
            let row = row as usize;
            if workspace.candidates.has_overflowed(row) {
                resolver.set_candidates(0..self.slots.len() as u32 - 1);
            } else {
                let is_remaining = |candidate: &Candidate| {
                    candidate.squared_lower_bound <= workspace.squared_upper_bounds[row]
                };
                resolver.set_candidates(
                    workspace
                        .all_candidates(row, block.labels[row])
                        .filter(is_remaining)
                        .map(|candidate| candidate.center),
                );
            }
            let nearest = resolver.find_nearest_candidate(first_row + row)?;
            for (index, (&center, &squared_distance)) in
                resolver.candidates.iter().zip(&resolver.distances).enumerate()
            {
                if index == nearest {
                    block.bounds[row] = frame.distance_upper_bound(squared_distance);
                    block.set_label(row, center);
                } else {
                    let bound = &mut block.bounds[self.group_bound_index(row, center)];
                    *bound = bound.min(frame.distance_lower_bound(squared_distance));
                }
            }
        }
        Ok(())
    }
}

impl YinyangWorkspace {
    /// The center `label` to which `row` is assigned, if any, followed by the row's other
    /// candidates.
    fn all_candidates(&self, row: usize, label: u32) -> impl Iterator<Item = Candidate> + use<'_> {
        let (slot, squared_lower_bound) = self.assigned_centers[row];
        let assigned =
            (slot != NO_SLOT).then_some(Candidate { center: label, squared_lower_bound });
        assigned.into_iter().chain(self.candidates.candidates(row))
    }
}

impl BlockAssigner for YinyangAssigner<'_> {
    type Workspace = YinyangWorkspace;

    /// One upper bound, and one lower bound for each group of centers.
    fn bounds_per_row(&self) -> usize {
        1 + self.panels.len().div_ceil(self.panels_per_group)
    }

    fn create_workspace(&self) -> Result<YinyangWorkspace> {
        let block_size = self.quantized.block_size;
        Ok(YinyangWorkspace {
            active_rows: RowSelection::default(),
            group_rows: RowSelection::default(),
            min_lower_bounds: vec![0.0; block_size],
            assigned_centers: vec![(NO_SLOT, 0.0); block_size],
            squared_upper_bounds: vec![0.0; block_size],
            group_squared_bounds: vec![0.0; block_size + 16],
            candidates: CandidateLists::new(block_size),
            undecided_rows: Vec::new(),
        })
    }

    fn update_centers(&mut self, centers: &Centers, shifts: SquaredShifts) -> Result<()> {
        let quantized = self.quantized;
        quantize_moved_centers(quantized, &mut self.centers, centers, shifts)?;
        let has_moved = |center: usize| shifts[center].is_some();
        quantized.engine.map_chunks(
            &mut self.panels,
            PANEL_LANES * (20 + centers.d),
            |_, panels| {
                panels.iter_mut().for_each(|panel| panel.update(&self.centers, has_moved));
                Ok(())
            },
        )?;
        self.drifts = self.build_drifts(quantized.frame.iter_drifts(shifts));
        Ok(())
    }

    fn select_active_rows<'r>(
        &self,
        block: &mut BoundedBlock,
        workspace: &'r mut YinyangWorkspace,
    ) -> &'r [u32] {
        with_simd!(self.quantized.engine.isa, |simd| self.loosen_bounds(
            simd,
            &self.drifts,
            block,
            workspace
        ));
        workspace.active_rows.rows()
    }

    fn label_active_rows(
        &self,
        mut block: BoundedBlock,
        TileResolver { resolver, .. }: &mut TileResolver,
        workspace: &mut YinyangWorkspace,
    ) -> Result<usize> {
        let mut pair_count = 0;
        workspace.candidates.clear();
        with_quantized_kernel!(self.quantized, |simd, IS_INT8| {
            self.tighten_upper_bounds::<_, IS_INT8>(simd, &mut block, workspace);
            for group in 0..self.drifts.by_group.len() {
                pair_count += self.scan_group::<_, IS_INT8>(simd, group, &mut block, workspace);
            }
        });
        self.label_decided_rows(&mut block, workspace);
        self.resolve_undecided_rows(&mut block, resolver, workspace)?;
        Ok(pair_count + workspace.active_rows.rows().len())
    }
}
