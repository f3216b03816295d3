//! Screening for the algorithms that move single rows: finds the rows that may leave their cluster
//! while every mean stays within a given radius of its anchor. It maintains Yinyang bounds on the
//! distances to the anchors.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{f32x16, mask32x16, prelude::*};

use crate::assign::assigner::SquaredShifts;
use crate::assign::bounded::{BlockAssigner, BoundedBlock};
use crate::assign::yinyang::candidates::{Candidate, MAX_CANDIDATES};
use crate::assign::yinyang::state::{
    TileBounds, YinyangAssigner, YinyangWorkspace, sqrt_rounded_down,
};
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::error::Result;
use crate::kernel::quantized::error_bound::{
    QuantizationStats, ROUND_DOWN, ROUND_UP, square_rounded_up,
};
use crate::kernel::quantized::panel::PANEL_LANES;
use crate::kernel::quantized::rows::{QuantizedRows, with_quantized_kernel};
use crate::runtime::buffer::Buffer;
use crate::runtime::heap::{collect_vec, reserve_additional};
use crate::runtime::ranges::split_range;
use crate::runtime::simd::{
    gather_f32x16, iter_set_bits, load_f32x16, load_padded, store_compressed,
};

/// Compensates for the roundings in `compute_root_cost_upper_bound` and
/// `compute_distance_threshold`.
const ROUND_OUTWARD: f32 = ROUND_UP * ROUND_UP * ROUND_UP;
/// A finite drift that is large enough to invalidate every bound.
const INVALIDATING_DRIFT: f32 = 1e30;

/// The limits on one cluster's mean and weight within which a screening stays valid.
#[derive(Clone, Copy, Default)]
pub struct DriftLimit<T = f32> {
    /// The maximum distance from the mean to its anchor, in frame units.
    pub radius: T,
    /// An upper bound on the maximum row weight divided by the cluster's weight, or zero if the
    /// cost does not depend on weights.
    pub inverse_weight: T,
}

/// An upper bound on `weight / max_weight`. Half of the result is a normal number, so its product
/// with an `inverse_weight`, which may be infinite, loses nothing and is never NaN.
#[inline(always)]
pub fn compute_weight_fraction(weight: f64, max_weight: f64) -> f32 {
    ((weight / max_weight) as f32).next_up().max(2.0 * f32::MIN_POSITIVE)
}

impl DriftLimit {
    /// An upper bound on the square root of a row's cost in this cluster, member or not, given an
    /// upper bound on its distance to the anchor.
    #[inline(always)]
    pub fn compute_root_cost_upper_bound(self, upper_bound: f32, weight_fraction: f32) -> f32 {
        let t = weight_fraction * self.inverse_weight;
        if t <= 0.5 {
            (upper_bound + self.radius) * (1.0 + t * (0.5 + t)) * ROUND_OUTWARD
        } else {
            f32::INFINITY
        }
    }

    /// The distance to the anchor beyond which the square root of a row's cost of joining this
    /// cluster exceeds `root_cost`. May be NaN.
    #[inline(always)]
    pub fn compute_distance_threshold(self, root_cost: f32, weight_fraction: f32) -> f32 {
        (root_cost * (1.0 + 0.5 * weight_fraction * self.inverse_weight) + self.radius)
            * ROUND_OUTWARD
    }

    /// A lower bound on the square root of a row's cost of joining this cluster, given a lower
    /// bound on its distance to the anchor.
    pub fn compute_root_cost_lower_bound(self, lower_bound: f32, weight_fraction: f32) -> f32 {
        (lower_bound * ROUND_DOWN - self.radius).max(0.0)
            / (1.0 + 0.5 * weight_fraction * self.inverse_weight)
            / ROUND_OUTWARD
    }

    /// Broadcasts the radius and the inverse weight to all 16 lanes.
    #[inline(always)]
    fn splat<S: Simd>(self, simd: S) -> DriftLimit<f32x16<S>> {
        DriftLimit {
            radius: f32x16::splat(simd, self.radius),
            inverse_weight: f32x16::splat(simd, self.inverse_weight),
        }
    }
}

impl<S: Simd> DriftLimit<f32x16<S>> {
    /// For 16 rows: an upper bound on the square root of each row's cost in a cluster, given an
    /// upper bound on its distance to that cluster's anchor.
    #[inline(always)]
    fn compute_root_cost_upper_bound(
        self,
        upper_bound: f32x16<S>,
        weight_fraction: f32x16<S>,
    ) -> f32x16<S> {
        let t = weight_fraction * self.inverse_weight;
        let root_cost = (upper_bound + self.radius) * t.mul_add(t + 0.5, 1.0) * ROUND_OUTWARD;
        t.simd_le(0.5).select(root_cost, f32x16::splat(t.token(), f32::INFINITY))
    }

    /// For 16 rows: the distance to a cluster's anchor beyond which the square root of the row's
    /// cost of joining that cluster exceeds `root_cost`.
    #[inline(always)]
    fn compute_distance_threshold(
        self,
        root_cost: f32x16<S>,
        weight_fraction: f32x16<S>,
    ) -> f32x16<S> {
        root_cost.mul_add((weight_fraction * 0.5).mul_add(self.inverse_weight, 1.0), self.radius)
            * ROUND_OUTWARD
    }
}

/// A row that screening could not exclude. Its best cluster is its cluster at the time of screening
/// or one of its candidates, whichever of these it is in by then.
#[derive(Clone)]
pub struct MovableRow {
    pub row: u32,
    /// An upper bound on the distance to the anchor of its cluster.
    pub upper_bound: f32,
    /// The result of `compute_weight_fraction` for the row.
    pub weight_fraction: f32,
    /// Its range in `MovableRows::candidates`. Empty if every cluster is a candidate.
    pub candidate_range: Range<u32>,
}

/// The result of screening consecutive rows.
#[derive(Default)]
pub struct MovableRows {
    /// In ascending row order.
    pub rows: Vec<MovableRow>,
    /// Pairs of a cluster and a lower bound on the distance from the row to its anchor.
    pub candidates: Vec<(u32, f32)>,
    /// The number of (row, center) pairs that the filter evaluated.
    pub pair_count: usize,
}

impl MovableRows {
    /// Lists all `rows` as movable, with every cluster as a candidate.
    pub fn from_all_rows(rows: impl Iterator<Item = usize>) -> Result<Self> {
        let build_movable_row = |row| MovableRow {
            row: row as u32,
            upper_bound: f32::INFINITY,
            weight_fraction: 1.0,
            candidate_range: 0..0,
        };
        Ok(Self { rows: collect_vec(rows.map(build_movable_row))?, ..Self::default() })
    }

    /// The candidate clusters of `movable_row`, each with a lower bound on the distance to its
    /// anchor. Empty if every cluster is a candidate.
    #[inline(always)]
    pub fn row_candidates(&self, movable_row: &MovableRow) -> &[(u32, f32)] {
        &self.candidates
            [movable_row.candidate_range.start as usize..movable_row.candidate_range.end as usize]
    }
}

/// Finds the movable rows, and keeps the bounds between screenings.
pub struct MoveScreen<'a> {
    yinyang: YinyangAssigner<'a>,
    bounds: Buffer<f32>,
    /// The labels for which `bounds` hold.
    labels: Buffer<u32>,
    /// By center: an upper bound on the total distance that its anchor has moved.
    path_lengths: Arc<Vec<f64>>,
    /// By block: the value of `path_lengths` when its bounds were last updated.
    block_path_lengths: Vec<Arc<Vec<f64>>>,
}

impl<'a> MoveScreen<'a> {
    /// Groups the initial `anchors` and allocates the bounds, with every row unassigned.
    pub fn new(quantized: &'a QuantizedRows<'a>, anchors: &Centers) -> Result<Self> {
        let mut yinyang = YinyangAssigner::new(quantized, anchors)?;
        let n = quantized.rows.n;
        let k = anchors.k;
        yinyang.update_centers(anchors, &vec![Some(f64::INFINITY); k])?;
        let bounds = Buffer::zeroed_aligned(
            n.next_multiple_of(quantized.block_size) * yinyang.bounds_per_row(),
        )?;
        let path_lengths = Arc::new(vec![0.0; k]);
        let block_path_lengths = vec![path_lengths.clone(); n.div_ceil(quantized.block_size)];
        Ok(Self {
            yinyang,
            bounds,
            labels: Buffer::filled(k as u32, n)?,
            path_lengths,
            block_path_lengths,
        })
    }

    /// Replaces the anchors by `anchors`, which moved by `shifts`. A block's bounds are loosened
    /// when it is next screened.
    pub fn move_anchors(&mut self, anchors: &Centers, shifts: SquaredShifts) -> Result<()> {
        for (path_length, shift) in Arc::make_mut(&mut self.path_lengths).iter_mut().zip(shifts) {
            if let Some(shift) = shift {
                let drift = self
                    .yinyang
                    .quantized
                    .frame
                    .distance_upper_bound(*shift)
                    .min(INVALIDATING_DRIFT);
                *path_length = (*path_length + f64::from(drift)).next_up();
            }
        }
        self.yinyang.update_centers(anchors, shifts)
    }

    /// Returns the rows of `blocks` that may lower their cost by changing cluster while each mean
    /// stays within its `drift_limits`, with their candidate clusters: one list per task, in row
    /// order. `labels` covers all rows, and `max_weight` is the maximum row weight in `data`.
    pub fn find_movable_rows(
        &mut self,
        blocks: Range<usize>,
        (data, max_weight): (&Data, f64),
        labels: &[u32],
        drift_limits: &[DriftLimit],
    ) -> Result<Vec<MovableRows>> {
        let yinyang = &self.yinyang;
        let path_lengths = &self.path_lengths;
        let quantized = yinyang.quantized;
        let engine = yinyang.quantized.engine;
        let block_size = yinyang.quantized.block_size;
        let kernel = ScreeningKernel::new(yinyang, drift_limits);
        let bounds_per_block = block_size * yinyang.bounds_per_row();
        let cycles_per_block = block_size * (20 + drift_limits.len() * (16 + data.rows.d) / 512);
        let blocks_per_task = engine
            .compute_task_size(blocks.len(), cycles_per_block)
            .max(blocks.len().div_ceil(4 * engine.thread_count()));
        let stored_labels =
            &mut self.labels[blocks.start * block_size..data.rows.n.min(blocks.end * block_size)];
        let bounds = self.bounds[blocks.start * bounds_per_block..]
            .chunks_mut(blocks_per_task * bounds_per_block);
        let tasks = stored_labels.chunks_mut(blocks_per_task * block_size).zip(bounds);
        let tasks = tasks
            .zip(self.block_path_lengths[blocks.clone()].chunks_mut(blocks_per_task))
            .enumerate();
        engine.map_tasks(tasks, |(task, ((stored_labels, bounds), block_path_lengths))| {
            let first_row = (blocks.start + task * blocks_per_task) * block_size;
            let weight_fractions = vec![1.0; block_size];
            let root_cost_bounds = vec![0.0; block_size];
            let mut workspace = ScreeningWorkspace {
                yinyang: yinyang.create_workspace()?,
                weight_fractions,
                root_cost_bounds,
            };
            let mut movable = MovableRows::default();
            let mut quantize_buffer = Vec::new();
            // The drifts since one snapshot of the path lengths, which consecutive blocks often
            // share.
            let mut cached_drifts = None;
            for (block_index, rows) in
                split_range(first_row..first_row + stored_labels.len(), block_size).enumerate()
            {
                engine.check_interrupt()?;
                let snapshot =
                    std::mem::replace(&mut block_path_lengths[block_index], path_lengths.clone());
                cached_drifts
                    .take_if(|(cached_snapshot, _)| !Arc::ptr_eq(cached_snapshot, &snapshot));
                let (_, drifts) = cached_drifts.get_or_insert_with(|| {
                    let path_differences = path_lengths
                        .iter()
                        .zip(&*snapshot)
                        .map(|(current, previous)| (current - previous) as f32);
                    (
                        snapshot.clone(),
                        yinyang.build_drifts(path_differences.map(|drift| drift * ROUND_UP)),
                    )
                });
                for (out, &weight) in workspace
                    .weight_fractions
                    .iter_mut()
                    .zip(data.weights.map_or(&[][..], |weights| &weights[rows.clone()]))
                {
                    *out = compute_weight_fraction(weight, max_weight);
                }
                let mut block = BoundedBlock {
                    quantized: quantized.load_block(rows.clone(), &mut quantize_buffer)?,
                    labels: &mut stored_labels[block_index * block_size..][..rows.len()],
                    bounds: &mut bounds[block_index * bounds_per_block..][..bounds_per_block],
                    moves: None,
                    rows,
                };
                kernel.invalidate_moved_rows(&mut block, labels);
                workspace.yinyang.candidates.clear();
                with_quantized_kernel!(quantized, |simd, IS_INT8| {
                    yinyang.loosen_bounds(simd, drifts, &mut block, &mut workspace.yinyang);
                    movable.pair_count +=
                        kernel.scan_block::<_, IS_INT8>(simd, &mut block, &mut workspace);
                });
                kernel.collect_movable_rows(&block, data, &workspace, &mut movable)?;
            }
            engine.counters.filtered_pairs.add(movable.pair_count);
            Ok(movable)
        })
    }
}

struct ScreeningWorkspace {
    yinyang: YinyangWorkspace,
    /// By row of the block.
    weight_fractions: Vec<f32>,
    /// By row: an upper bound on the square root of its cost in at least one cluster, whether or
    /// not it is a member.
    root_cost_bounds: Vec<f32>,
}

/// The drift limits, laid out for SIMD access by center, by group and by lane.
struct ScreeningKernel<'a> {
    yinyang: &'a YinyangAssigner<'a>,
    drift_limits: &'a [DriftLimit],
    /// Entry k is for unassigned rows.
    by_center: DriftLimit<Vec<f32>>,
    by_group: Vec<DriftLimit>,
    by_lane: DriftLimit<Vec<f32>>,
}

impl<'a> ScreeningKernel<'a> {
    /// Lays out the clusters' `drift_limits` by center, by panel lane, and as a maximum per group.
    fn new(yinyang: &'a YinyangAssigner<'a>, drift_limits: &'a [DriftLimit]) -> Self {
        let build_table = |centers: &mut dyn Iterator<Item = usize>, len| {
            let limits = centers
                .map(|center| drift_limits[center])
                .chain(std::iter::repeat(DriftLimit::default()));
            let (radius, inverse_weight) =
                limits.take(len).map(|limit| (limit.radius, limit.inverse_weight)).unzip();
            DriftLimit::<Vec<f32>> { radius, inverse_weight }
        };
        let by_center = build_table(&mut (0..drift_limits.len()), drift_limits.len() + 1);
        let mut lanes =
            yinyang.panels.iter().flat_map(|panel| &panel.centers).map(|&center| center as usize);
        let by_lane = build_table(&mut lanes, PANEL_LANES * yinyang.panels.len());
        let by_group = yinyang
            .compute_group_maxima(&by_center.radius)
            .into_iter()
            .zip(yinyang.compute_group_maxima(&by_center.inverse_weight));
        let by_group = by_group
            .map(|(radius, inverse_weight)| DriftLimit { radius, inverse_weight })
            .collect();
        Self { yinyang, drift_limits, by_center, by_group, by_lane }
    }

    /// Copies the current `labels` into `block`. For each row that moved, invalidates its upper
    /// bound and its lower bound for the group of its previous cluster.
    fn invalidate_moved_rows(&self, block: &mut BoundedBlock, labels: &[u32]) {
        for (chunk, labels) in labels[block.rows.clone()].chunks(32).enumerate() {
            if *labels == block.labels[32 * chunk..][..labels.len()] {
                continue;
            }
            for (row, &to) in (32 * chunk..).zip(labels) {
                let from = std::mem::replace(&mut block.labels[row], to);
                if from != to {
                    block.bounds[row] = f32::INFINITY;
                    if (from as usize) < self.drift_limits.len() {
                        block.bounds[self.yinyang.group_bound_index(row, from)] = 0.0;
                    }
                }
            }
        }
    }

    /// Selects the rows of `block` whose bounds do not rule out a move to another cluster, and adds
    /// their candidate clusters to `workspace`. Returns the number of (row, center) pairs
    /// evaluated.
    #[inline(always)]
    fn scan_block<S: Simd, const IS_INT8: bool>(
        &self,
        simd: S,
        block: &mut BoundedBlock,
        workspace: &mut ScreeningWorkspace,
    ) -> usize {
        workspace.yinyang.active_rows.reset(block.labels.len());
        for offset in (0..block.labels.len()).step_by(16) {
            let labels = load_padded(&block.labels[offset..]);
            let weight_fractions = load_f32x16(simd, &workspace.weight_fractions, offset);
            let current_limit = DriftLimit {
                radius: gather_f32x16(simd, &self.by_center.radius, &labels),
                inverse_weight: gather_f32x16(simd, &self.by_center.inverse_weight, &labels),
            };
            let root_cost = current_limit.compute_root_cost_upper_bound(
                load_f32x16(simd, block.bounds, offset),
                weight_fractions,
            );
            root_cost.store_slice(&mut workspace.root_cost_bounds[offset..offset + 16]);
            let mut excluded_mask = mask32x16::splat(simd, true);
            for (group, drift_limit) in self.by_group.iter().enumerate() {
                let lower = load_f32x16(
                    simd,
                    block.bounds,
                    (1 + group) * workspace.root_cost_bounds.len() + offset,
                );
                excluded_mask &= lower.simd_gt(
                    drift_limit.splat(simd).compute_distance_threshold(root_cost, weight_fractions),
                );
            }
            workspace.yinyang.active_rows.push_masked(simd, offset, !excluded_mask);
        }
        self.yinyang.tighten_upper_bounds::<S, IS_INT8>(simd, block, &mut workspace.yinyang);
        for &row in workspace.yinyang.active_rows.rows() {
            let row = row as usize;
            if let Some(current_limit) = self.drift_limits.get(block.labels[row] as usize) {
                workspace.root_cost_bounds[row] = current_limit.compute_root_cost_upper_bound(
                    block.bounds[row],
                    workspace.weight_fractions[row],
                );
            }
        }
        let mut pair_count = workspace.yinyang.active_rows.rows().len();
        for group in 0..if pair_count == 0 { 0 } else { self.by_group.len() } {
            pair_count += self.scan_group::<S, IS_INT8>(simd, group, block, workspace);
        }
        pair_count
    }

    /// Runs the filter on the anchors of `group` for the rows of `block` whose bounds do not
    /// exclude that group, adding candidates and updating the group bounds. Returns the number of
    /// (row, center) pairs evaluated.
    #[inline(always)]
    fn scan_group<S: Simd, const IS_INT8: bool>(
        &self,
        simd: S,
        group: usize,
        block: &mut BoundedBlock,
        workspace: &mut ScreeningWorkspace,
    ) -> usize {
        let lower_bounds = &mut block.bounds[(1 + group) * workspace.root_cost_bounds.len()..]
            [..workspace.root_cost_bounds.len()];
        let mut group_rows = std::mem::take(&mut workspace.yinyang.group_rows);
        let drift_limit = self.by_group[group].splat(simd);
        group_rows.reset(block.labels.len());
        for offset in (0..block.labels.len()).step_by(16) {
            let threshold = drift_limit.compute_distance_threshold(
                load_f32x16(simd, &workspace.root_cost_bounds, offset),
                load_f32x16(simd, &workspace.weight_fractions, offset),
            );
            let open_mask = !load_f32x16(simd, lower_bounds, offset).simd_gt(threshold);
            let row_count = group_rows.rows().len();
            group_rows.push_masked(simd, offset, open_mask);
            store_compressed(
                square_rounded_up(threshold),
                open_mask,
                &mut workspace.yinyang.group_squared_bounds[row_count..],
            );
        }
        let yinyang = self.yinyang;
        let mut tile_bounds = TileBounds::new(simd);
        let mut pair_count = 0;
        let first_panel = group * yinyang.panels_per_group;
        let stride = yinyang.quantized.quantizer().stride();
        for panel_index in
            first_panel..yinyang.panels.len().min(first_panel + yinyang.panels_per_group)
        {
            pair_count += group_rows.rows().len() * yinyang.panels[panel_index].centers.len();
            for (chunk, rows) in group_rows.rows().chunks(16).enumerate() {
                let min_bounds = yinyang.filter_panel::<S, IS_INT8>(
                    block.quantized,
                    rows,
                    panel_index,
                    &workspace.yinyang,
                    &mut tile_bounds,
                );
                let candidate_mask = !min_bounds.simd_gt(load_f32x16(
                    simd,
                    &workspace.yinyang.group_squared_bounds,
                    16 * chunk,
                ));
                for lane in iter_set_bits(candidate_mask.to_bitmask() & ((1 << rows.len()) - 1)) {
                    let stats =
                        QuantizationStats::from_quad(block.quantized[rows[lane] as usize * stride]);
                    self.add_candidates(
                        rows[lane] as usize,
                        &stats,
                        panel_index,
                        tile_bounds.bounds[lane],
                        workspace,
                    );
                }
                for (&row, new_bound) in
                    rows.iter().zip(*(min_bounds.max(0.0).min(f32::MAX).sqrt() * ROUND_DOWN))
                {
                    let lower = &mut lower_bounds[row as usize];
                    *lower = if panel_index > first_panel && *lower < new_bound {
                        *lower
                    } else {
                        new_bound
                    };
                }
            }
        }
        workspace.yinyang.group_rows = group_rows;
        pair_count
    }

    /// Adds the clusters of panel `panel_index` that `row` may move to as its candidates, given the
    /// lower `bounds` on its squared distances to their anchors. Also tightens the upper bound on
    /// the square root of the row's minimum cost.
    #[inline(always)]
    fn add_candidates<S: Simd>(
        &self,
        row: usize,
        stats: &QuantizationStats<f32>,
        panel_index: usize,
        bounds: [f32x16<S>; 2],
        workspace: &mut ScreeningWorkspace,
    ) {
        let simd = bounds[0].token();
        let panel = &self.yinyang.panels[panel_index];
        let weight_fraction = workspace.weight_fractions[row];
        let (lane, squared_upper) = self.yinyang.find_nearest_lane(stats, panel, bounds);
        let DriftLimit { radius, inverse_weight } = &self.by_lane;
        let nearest_limit = DriftLimit {
            radius: radius[PANEL_LANES * panel_index + lane],
            inverse_weight: inverse_weight[PANEL_LANES * panel_index + lane],
        };
        let root_cost = workspace.root_cost_bounds[row].min(
            nearest_limit
                .compute_root_cost_upper_bound(squared_upper.sqrt() * ROUND_UP, weight_fraction),
        );
        workspace.root_cost_bounds[row] = root_cost;
        for (half, bounds) in bounds.into_iter().enumerate() {
            let offset = PANEL_LANES * panel_index + 16 * half;
            let drift_limit = DriftLimit {
                radius: load_f32x16(simd, radius, offset),
                inverse_weight: load_f32x16(simd, inverse_weight, offset),
            };
            let threshold = drift_limit.compute_distance_threshold(
                f32x16::splat(simd, root_cost),
                f32x16::splat(simd, weight_fraction),
            );
            let candidate_mask =
                !bounds.simd_gt(square_rounded_up(threshold)) & bounds.simd_lt(f32::INFINITY);
            for lane in iter_set_bits(candidate_mask.to_bitmask()) {
                let candidate = Candidate {
                    center: panel.centers[16 * half + lane],
                    squared_lower_bound: bounds[lane],
                };
                workspace.yinyang.candidates.push(row, candidate);
            }
        }
    }

    /// Appends to `movable` the rows of `block` that have positive weight and a candidate cluster
    /// whose cost may be below the final upper bound on their minimum cost.
    fn collect_movable_rows(
        &self,
        block: &BoundedBlock,
        data: &Data,
        workspace: &ScreeningWorkspace,
        movable: &mut MovableRows,
    ) -> Result<()> {
        for &row in workspace.yinyang.active_rows.rows() {
            let row = row as usize;
            let start = movable.candidates.len() as u32;
            let candidate_lists = &workspace.yinyang.candidates;
            let weight_fraction = workspace.weight_fractions[row];
            let upper_bound = block.bounds[row];
            let root_cost = workspace.root_cost_bounds[row];
            if data.weight(block.rows.start + row) == 0.0 {
                continue;
            }
            if !candidate_lists.has_overflowed(row) {
                let candidates = candidate_lists.candidates(row).map(|candidate| {
                    (candidate.center, sqrt_rounded_down(candidate.squared_lower_bound))
                });
                let is_candidate = |&(center, lower): &(u32, f32)| {
                    !(lower
                        > self.drift_limits[center as usize]
                            .compute_distance_threshold(root_cost, weight_fraction))
                };
                reserve_additional(&mut movable.candidates, MAX_CANDIDATES as usize)?;
                movable.candidates.extend(candidates.filter(is_candidate));
            }
            let candidate_range = start..movable.candidates.len() as u32;
            if !candidate_range.is_empty() || candidate_lists.has_overflowed(row) {
                reserve_additional(&mut movable.rows, 1)?;
                movable.rows.push(MovableRow {
                    row: (block.rows.start + row) as u32,
                    upper_bound,
                    weight_fraction,
                    candidate_range,
                });
            }
        }
        Ok(())
    }
}
