//! Elkan's algorithm with one bound for each center and group of nearby rows, in place of each
//! center and row. The filter runs on whole tiles, so it keeps its full speed however few centers
//! the bounds leave open.
//!
//! A center's *slack* in a group is a lower bound, over the group's rows in other clusters, on the
//! distance to that center minus the row's upper bound. It is stored with the center's cumulative
//! drift and the group's offset added, so it needs no update when centers move.
//!
//! Elkan, "Using the triangle inequality to accelerate k-means" (ICML 2003).

use std::ops::Range;

use fearless_simd::{f32x16, mask32x16, prelude::*, u32x16};

use crate::assign::assigner::{Assigner, MoveCallback, SquaredShifts, quantize_moved_centers};
use crate::assign::resolver::LabelResolver;
use crate::assign::tile_search::{TileResolver, TileSearch};
use crate::data::centers::Centers;
use crate::error::Result;
use crate::exact::sums::Move;
use crate::kernel::quantized::centers::QuantizedCenters;
use crate::kernel::quantized::dot::{Quad, transpose_quads};
use crate::kernel::quantized::error_bound::{
    F32_ROUNDOFF, ROUND_DOWN, ROUND_UP, square_rounded_up,
};
use crate::kernel::quantized::row_lanes::{BOUNDS_PADDING, compute_tile_bounds};
use crate::kernel::quantized::tile::TileQuad;
use crate::runtime::buffer::Buffer;
use crate::runtime::heap::AlignedVec;
use crate::runtime::simd::{LookupTable, RowSelection, build_array, iter_set_bits, with_simd};
use crate::tiles::rows::TiledRows;

/// The slacks take at most this many bytes, plus 16 per row. To stay within that, each group covers
/// more tiles, which prunes less.
const SLACK_BUDGET_BYTES: usize = 256 << 20;

/// A larger drift invalidates all bounds, so that cumulative drifts stay finite.
const MAX_DRIFT: f32 = 1e25;

pub struct ElkanAssigner<'a> {
    scan: ElkanScan<'a>,
    /// By point; k means unassigned.
    labels: Buffer<u32>,
    /// By point: an upper bound on the distance to its center, in frame units.
    upper_bounds: Buffer<f32>,
    /// By group: the total by which its upper bounds may have grown since all its slacks were set.
    offsets: Vec<f32>,
    /// By group, then by center, padded to a multiple of 16 centers.
    slacks: Buffer<f32>,
    /// By group: a bit for each center to which one of its rows is assigned.
    assigned_masks: Buffer<u16>,
}

/// What all tasks of one pass read.
struct ElkanScan<'a> {
    tiles: &'a TiledRows<'a>,
    tiles_per_group: usize,
    /// Whether a group's distances to its assigned centers are computed before its open centers are
    /// chosen. Those distances usually grow far less than the centers drift, but for short rows the
    /// extra stage costs more than it saves.
    measures_growth: bool,
    k: usize,
    centers: QuantizedCenters,
    /// By center: an upper bound on its movement since the last pass, in frame units.
    drifts: LookupTable,
    /// By center: an upper bound on the sum of its drifts. The padding is negative infinity.
    cumulative_drifts: Vec<f32>,
    /// Whether the stored bounds are valid.
    has_bounds: bool,
}

/// The labels and bounds of consecutive tiles: those of a task, or of one group.
struct GroupBounds<'a> {
    tiles: Range<usize>,
    labels: &'a mut [[u32; 16]],
    upper_bounds: &'a mut [[f32; 16]],
    offsets: &'a mut [f32],
    slacks: &'a mut [[f32; 16]],
    assigned_masks: &'a mut [u16],
}

/// The buffers of one task.
struct ElkanWorkspace<'a> {
    resolver: TileResolver<'a>,
    /// The centers to evaluate for the current group: those of its rows, then the other open ones.
    open_centers: RowSelection,
    /// By entry of `open_centers`: squared lower bounds for the rows of one tile.
    bounds: AlignedVec<[f32; 16]>,
    /// By entry of `open_centers`: the minimum over the group's rows, in four lanes, of the squared
    /// lower bound minus the row's squared upper bound.
    min_excesses: Vec<Quad>,
    moves: Vec<Move>,
    pair_count: usize,
}

impl<'a> ElkanAssigner<'a> {
    /// Allocates the bounds for `k` centers. `labels` gives each row's initial cluster, if any.
    pub fn new(tiles: &'a TiledRows<'a>, k: usize, labels: Option<Buffer<u32>>) -> Result<Self> {
        let engine = tiles.source.engine;
        let point_count = tiles.point_rows.len();
        let group_bytes = 4 * k.next_multiple_of(16);
        let requested_bytes =
            (tiles.tile_count() * group_bytes).min(SLACK_BUDGET_BYTES + 16 * point_count);
        let budget_bytes = engine.compute_memory_budget(point_count, requested_bytes, 0);
        let max_groups = (budget_bytes / group_bytes).clamp(1, engine.select_size(usize::MAX, 9));
        let measures_growth = tiles.source.rows.d >= engine.select_size(48, 8);
        // Short rows need two tiles to amortize the work per group.
        let min_tiles_per_group = if measures_growth { 1 } else { 2 };
        let tiles_per_group = tiles.tile_count().div_ceil(max_groups).max(min_tiles_per_group);
        let group_count = tiles.tile_count().div_ceil(tiles_per_group);
        Ok(Self {
            scan: ElkanScan {
                tiles,
                tiles_per_group,
                measures_growth,
                k,
                centers: QuantizedCenters::new(&tiles.source.quantizer(), k)?,
                drifts: LookupTable::default(),
                cumulative_drifts: vec![f32::NEG_INFINITY; k.next_multiple_of(16)],
                has_bounds: false,
            },
            labels: match labels {
                Some(labels) => tiles.collect_by_point(&labels)?,
                None => Buffer::filled(k as u32, point_count)?,
            },
            upper_bounds: Buffer::zeroed_aligned(point_count)?,
            offsets: vec![0.0; group_count],
            slacks: Buffer::zeroed_aligned(group_count * k.next_multiple_of(16))?,
            assigned_masks: Buffer::zeroed(group_count * k.div_ceil(16))?,
        })
    }
}

impl Assigner for ElkanAssigner<'_> {
    fn assign_rows(
        &mut self,
        centers: &Centers,
        shifts: SquaredShifts,
        on_moves: MoveCallback,
    ) -> Result<()> {
        self.scan.update_centers(centers, shifts)?;
        let scan = &self.scan;
        let source = &scan.tiles.source;
        let cycles_per_tile = 200 + centers.k * (16 + centers.d) / 32;
        let groups_per_task = source
            .engine
            .compute_task_size(self.offsets.len(), scan.tiles_per_group * cycles_per_tile);
        let mut remaining = GroupBounds {
            tiles: 0..scan.tiles.tile_count(),
            labels: self.labels.as_chunks_mut().0,
            upper_bounds: self.upper_bounds.as_chunks_mut().0,
            offsets: &mut self.offsets,
            slacks: self.slacks.as_chunks_mut().0,
            assigned_masks: &mut self.assigned_masks,
        };
        let tasks = std::iter::from_fn(|| scan.split_off_groups(&mut remaining, groups_per_task));
        source.engine.map_tasks(tasks, |task| {
            let mut workspace = ElkanWorkspace {
                resolver: LabelResolver::new(source.engine, source.rows, centers).into(),
                open_centers: RowSelection::default(),
                bounds: AlignedVec::zeroed(centers.k + BOUNDS_PADDING)?,
                min_excesses: vec![[0; 4]; centers.k.next_multiple_of(16)],
                moves: Vec::new(),
                pair_count: 0,
            };
            with_simd!(source.engine.isa, |simd| scan.label_groups(simd, task, &mut workspace))?;
            source.engine.counters.filtered_pairs.add(workspace.pair_count);
            on_moves(&workspace.moves)
        })?;
        Ok(())
    }

    fn collect_labels(&self) -> Result<Buffer<u32>> {
        self.scan.tiles.collect_by_row(|point| self.labels[point])
    }
}

impl ElkanScan<'_> {
    /// Quantizes the `centers` that moved, and adds their `shifts` to the drifts.
    fn update_centers(&mut self, centers: &Centers, shifts: SquaredShifts) -> Result<()> {
        let source = &self.tiles.source;
        quantize_moved_centers(source, &mut self.centers, centers, shifts)?;
        self.drifts = source.frame.iter_drifts(shifts).collect();
        self.has_bounds = self.drifts.values().iter().all(|&drift| drift < MAX_DRIFT);
        for (total, &drift) in self.cumulative_drifts[..self.k].iter_mut().zip(self.drifts.values())
        {
            if !self.has_bounds {
                *total = 0.0;
            } else if drift > 0.0 {
                *total = (*total + drift).next_up();
            }
        }
        Ok(())
    }

    /// Removes the first `count` groups from `groups`, or all that remain, and returns them.
    #[inline(always)]
    fn split_off_groups<'g>(
        &self,
        groups: &mut GroupBounds<'g>,
        count: usize,
    ) -> Option<GroupBounds<'g>> {
        let count = Some(count.min(groups.offsets.len())).filter(|&count| count > 0)?;
        let tile_count = groups.tiles.len().min(count * self.tiles_per_group);
        groups.tiles.start += tile_count;
        Some(GroupBounds {
            tiles: groups.tiles.start - tile_count..groups.tiles.start,
            labels: groups.labels.split_off_mut(..tile_count)?,
            upper_bounds: groups.upper_bounds.split_off_mut(..tile_count)?,
            offsets: groups.offsets.split_off_mut(..count)?,
            slacks: groups.slacks.split_off_mut(..count * self.k.div_ceil(16))?,
            assigned_masks: groups.assigned_masks.split_off_mut(..count * self.k.div_ceil(16))?,
        })
    }

    /// Labels the rows of `groups`, and updates their bounds.
    #[inline(always)]
    fn label_groups<S: Simd>(
        &self,
        simd: S,
        mut groups: GroupBounds,
        workspace: &mut ElkanWorkspace,
    ) -> Result<()> {
        // An active group waits until the next is known, so that it can prefetch that one's rows.
        let mut waiting_group = None;
        loop {
            let mut next_group = None;
            if let Some(mut group) = self.split_off_groups(&mut groups, 1) {
                let Some(offset) = self.loosen_or_activate(simd, &mut group) else { continue };
                next_group = Some((group, offset));
            }
            if let Some((group, offset)) = waiting_group {
                let next_tile =
                    next_group.as_ref().map(|(group, _)| self.tiles.tile(group.tiles.start));
                self.label_group(simd, group, offset, next_tile.unwrap_or_default(), workspace)?;
            }
            if next_group.is_none() {
                return Ok(());
            }
            waiting_group = next_group;
        }
    }

    /// If the bounds of `group` prove its labels even after the drifts, loosens them by the drifts
    /// and returns `None`. Otherwise leaves them, and returns the offset that the drifts imply.
    #[inline(always)]
    fn loosen_or_activate<S: Simd>(&self, simd: S, group: &mut GroupBounds) -> Option<f32> {
        if !self.has_bounds {
            return Some(f32::INFINITY);
        }
        let mut max_growth = f32x16::splat(simd, 0.0);
        let mut upper = max_growth;
        for (labels, upper_bounds) in group.labels.iter().zip(&*group.upper_bounds) {
            upper = self.loosen_upper_bounds(simd, labels, upper_bounds);
            max_growth = max_growth.max(compute_growth(upper_bounds, upper));
        }
        let offset = add_growth(group.offsets[0], max_growth);
        let mut is_closed = mask32x16::splat(simd, true);
        for (slacks, drifts) in group.slacks.iter().zip(self.cumulative_drifts.as_chunks().0) {
            is_closed &= find_closed_centers(simd, slacks, drifts, offset);
        }
        if !is_closed.all_true() {
            return Some(offset);
        }
        group.offsets[0] = offset;
        let last = group.labels.len() - 1;
        group.upper_bounds[last] = *upper;
        for (labels, upper_bounds) in group.labels[..last].iter().zip(&mut *group.upper_bounds) {
            *upper_bounds = *self.loosen_upper_bounds(simd, labels, upper_bounds);
        }
        None
    }

    /// The `upper_bounds` of one tile plus the drifts of the centers `labels`.
    #[inline(always)]
    fn loosen_upper_bounds<S: Simd>(
        &self,
        simd: S,
        labels: &[u32; 16],
        upper_bounds: &[f32; 16],
    ) -> f32x16<S> {
        (f32x16::load_array_ref(simd, upper_bounds) + self.drifts.gather(simd, labels)) * ROUND_UP
    }

    /// Runs the filter on the rows of `group` and the centers that its slacks leave open at
    /// `offset`, labels the rows, and updates the bounds. It prefetches `next_tile`.
    #[inline(always)]
    fn label_group<S: Simd>(
        &self,
        simd: S,
        mut group: GroupBounds,
        mut offset: f32,
        next_tile: &[TileQuad],
        workspace: &mut ElkanWorkspace,
    ) -> Result<()> {
        let infinity = f32x16::splat(simd, f32::INFINITY);
        let measures_growth = self.has_bounds && self.measures_growth;
        let mut search = TileSearch::new(infinity);
        workspace.open_centers.reset(self.k);
        if measures_growth {
            for (index, &mask) in group.assigned_masks.iter().enumerate() {
                if mask != 0 {
                    workspace.open_centers.push_bits(simd, 16 * index, mask);
                }
            }
            let mut max_growth = -infinity;
            for index in 0..group.tiles.len() {
                search = self.start_search(simd, &group, index);
                let tile = self.tiles.tile(group.tiles.start + index);
                self.extend_search(&mut search, [tile, &[]], 0, workspace);
                let upper = search.upper.sqrt() * ROUND_UP;
                max_growth = max_growth.max(compute_growth(&group.upper_bounds[index], upper));
            }
            offset = add_growth(group.offsets[0], max_growth);
        }
        // The search of a single tile continues, and those of several start again.
        let searched_count =
            if group.tiles.len() == 1 { workspace.open_centers.rows().len() } else { 0 };
        let drifts = self.cumulative_drifts.as_chunks().0;
        for (index, &assigned_mask) in group.assigned_masks.iter().enumerate() {
            let is_closed = find_closed_centers(simd, &group.slacks[index], &drifts[index], offset);
            let open_mask = !is_closed.to_bitmask() as u16;
            let mask = if measures_growth {
                open_mask & !assigned_mask
            } else {
                open_mask | assigned_mask
            };
            workspace.open_centers.push_bits(simd, 16 * index, mask);
        }

        let mut max_growth = -infinity;
        let mut max_upper = -infinity;
        let move_count = workspace.moves.len();
        for (index, tile_index) in group.tiles.clone().enumerate() {
            if !measures_growth {
                search = TileSearch::new(infinity);
            } else if searched_count == 0 {
                search = self.start_search(simd, &group, index);
            }
            let is_last = tile_index + 1 == group.tiles.end;
            let next_tile = if is_last { next_tile } else { self.tiles.tile(tile_index + 1) };
            let tiles = [self.tiles.tile(tile_index), next_tile];
            self.extend_search(&mut search, tiles, searched_count, workspace);
            self.store_labels(&mut search, tile_index, &mut group.labels[index], workspace)?;
            let upper = search.upper.sqrt() * ROUND_UP;
            max_growth = max_growth.max(compute_growth(&group.upper_bounds[index], upper));
            max_upper = max_upper.max(upper);
            group.upper_bounds[index] = *upper;
            reduce_excesses(search.labels, upper, index == 0, workspace);
        }
        if !self.has_bounds || workspace.moves.len() > move_count {
            group.assigned_masks.fill(0);
            for &label in group.labels.as_flattened() {
                group.assigned_masks[label as usize / 16] |= 1 << (label % 16);
            }
        }
        let has_old_slacks = workspace.open_centers.rows().len() < self.k;
        group.offsets[0] =
            if has_old_slacks { add_growth(group.offsets[0], max_growth) } else { 0.0 };
        self.store_slacks(simd, &mut group, max_upper.reduce_max(), workspace);
        Ok(())
    }

    /// A search for tile number `index` of `group`, from its loosened upper bounds.
    #[inline(always)]
    fn start_search<S: Simd>(&self, simd: S, group: &GroupBounds, index: usize) -> TileSearch<S> {
        let upper =
            self.loosen_upper_bounds(simd, &group.labels[index], &group.upper_bounds[index]);
        TileSearch::new(square_rounded_up(upper))
    }

    /// Runs the filter on the first of `tiles` and the open centers from `first_entry` on, and adds
    /// them to `search`. It prefetches the second of `tiles`.
    #[inline(always)]
    fn extend_search<S: Simd>(
        &self,
        search: &mut TileSearch<S>,
        tiles: [&[TileQuad]; 2],
        first_entry: usize,
        workspace: &mut ElkanWorkspace,
    ) {
        let source = &self.tiles.source;
        let indices = &workspace.open_centers.rows()[first_entry..];
        let bounds = &mut workspace.bounds[first_entry..];
        let old_labels = search.labels;
        compute_tile_bounds(source, tiles, &self.centers, indices, bounds);
        search.add_centers(indices, bounds);
        if first_entry == 0 || search.labels.simd_ne(old_labels).any_true() {
            search.tighten_upper_bounds(tiles[0], &self.centers, source.rows.d);
        }
        workspace.pair_count += 16 * indices.len();
    }

    /// Finishes the `search` of tile number `tile_index`, replaces its `labels`, and records the
    /// moves.
    #[inline(always)]
    fn store_labels<S: Simd>(
        &self,
        search: &mut TileSearch<S>,
        tile_index: usize,
        labels: &mut [u32; 16],
        workspace: &mut ElkanWorkspace,
    ) -> Result<()> {
        let source = &self.tiles.source;
        let rows = &self.tiles.point_rows[16 * tile_index..][..16];
        search.resolve_labels(
            source,
            (16, |lane| rows[lane] as usize),
            (workspace.open_centers.rows(), &mut workspace.bounds),
            &mut workspace.resolver,
        )?;
        let row_count = (source.rows.n - 16 * tile_index).min(16);
        let moved_mask = search.labels.simd_ne(*labels).to_bitmask() & ((1 << row_count) - 1);
        let old_labels = std::mem::replace(labels, *search.labels);
        for lane in iter_set_bits(moved_mask) {
            workspace.moves.push(Move::single(rows[lane] as usize, old_labels[lane], labels[lane]));
        }
        Ok(())
    }

    /// Stores the slack of each open center in `group`, whose rows have upper bounds of at most
    /// `max_upper`.
    #[inline(always)]
    fn store_slacks<S: Simd>(
        &self,
        simd: S,
        group: &mut GroupBounds,
        max_upper: f32,
        workspace: &ElkanWorkspace,
    ) {
        let offset = group.offsets[0];
        let slacks = group.slacks.as_flattened_mut();
        let batches = workspace.open_centers.rows().chunks(16);
        for (centers, excesses) in batches.zip(workspace.min_excesses.as_chunks::<16>().0) {
            let [a, b, c, d] = transpose_quads(simd, build_array(|lane| &excesses[lane]));
            let [a, b, c, d]: [f32x16<S>; 4] = [a.bitcast(), b.bitcast(), c.bitcast(), d.bitcast()];
            let excess = a.min(b).min(c.min(d));
            // For a positive excess, √(u² + excess) − u decreases with the upper bound u.
            let squared_lower = (excess + max_upper * max_upper).min(f32::MAX);
            let slack = squared_lower.sqrt() * (ROUND_DOWN * ROUND_DOWN) - max_upper;
            let slack = slack + offset - (slack.abs() + offset.abs()) * (8.0 * F32_ROUNDOFF);
            let is_valid = excess.simd_gt(f32::MIN_POSITIVE) & slack.simd_lt(f32::MAX);
            let slack = *is_valid.select(slack, f32x16::splat(simd, f32::NEG_INFINITY));
            for (&center, slack) in centers.iter().zip(slack) {
                slacks[center as usize] =
                    self.cumulative_drifts[center as usize] * ROUND_DOWN + slack;
            }
        }
    }
}

/// Which of 16 centers have a positive slack, given the stored `slacks`, the centers' cumulative
/// `drifts` and the group's `offset`. A float above the rounded sum is above the exact sum too.
#[inline(always)]
fn find_closed_centers<S: Simd>(
    simd: S,
    slacks: &[f32; 16],
    drifts: &[f32; 16],
    offset: f32,
) -> mask32x16<S> {
    f32x16::load_array_ref(simd, slacks).simd_gt(f32x16::load_array_ref(simd, drifts) + offset)
}

/// Includes one tile, whose rows have the `labels` and the upper bounds `upper`, in
/// `workspace.min_excesses`. `is_first` discards the previous values.
#[inline(always)]
fn reduce_excesses<S: Simd>(
    labels: u32x16<S>,
    upper: f32x16<S>,
    is_first: bool,
    workspace: &mut ElkanWorkspace,
) {
    let simd = upper.token();
    let squared_upper = square_rounded_up(upper);
    let max_value = f32x16::splat(simd, f32::MAX);
    let entries = workspace.open_centers.rows().iter().zip(&*workspace.bounds);
    for ((&center, bounds), out) in entries.zip(&mut workspace.min_excesses) {
        let excess = f32x16::load_array_ref(simd, bounds) - squared_upper;
        let (low, high) = labels.simd_eq(center).select(max_value, excess).split();
        let (low, high) = low.min(high).split();
        let excess = low.min(high);
        let previous: [f32; 4] = bytemuck::cast(*out);
        *out = bytemuck::cast(*if is_first { excess } else { excess.min(previous) });
    }
}

/// By how much each of the upper bounds `new` exceeds the `old` one, to within one rounding. Never
/// NaN.
#[inline(always)]
fn compute_growth<S: Simd>(old: &[f32; 16], new: f32x16<S>) -> f32x16<S> {
    let growth = new - f32x16::load_array_ref(new.token(), old);
    growth.simd_lt(f32::INFINITY).select(growth, f32x16::splat(new.token(), f32::INFINITY))
}

/// An upper bound on `offset` plus the maximum lane of `growth`, or NaN.
#[inline(always)]
fn add_growth<S: Simd>(offset: f32, growth: f32x16<S>) -> f32 {
    let growth = growth.reduce_max();
    offset + growth + (offset.abs() + growth.abs()) * (4.0 * F32_ROUNDOFF)
}
