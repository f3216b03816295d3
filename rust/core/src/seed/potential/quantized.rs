//! The seed pruner for quantized rows. The triangle inequality skips each row whose seed is at
//! least twice as far from every trial as from the row. The integer filter screens the other rows.

use std::ops::Range;

use fearless_simd::{f32x8, f32x16, mask32x8, prelude::*, u32x16};

use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::error::Result;
use crate::kernel::distance::{F64_UNDERFLOW_ERROR, compute_dense_distance};
use crate::kernel::quantized::centers::QuantizedCenters;
use crate::kernel::quantized::dot::Quad;
use crate::kernel::quantized::encode::PointRole;
use crate::kernel::quantized::row_lanes::{BOUNDS_PADDING, compute_tile_bounds};
use crate::kernel::quantized::rows::QuantizedRows;
use crate::kernel::quantized::tile::{TileQuad, gather_tile};
use crate::runtime::buffer::Buffer;
use crate::runtime::heap::{AlignedVec, allocate_zeroed};
use crate::runtime::ranges::split_range;
use crate::runtime::simd::{
    LookupTable, RowSelection, build_array, iter_set_bits, load_f32x16, load_lane_indices,
    load_padded, store_compressed, store_set_bits, with_simd,
};
use crate::seed::potential::pruner::{MAX_TRIALS, NearestSeeds, SeedPruner, TrialDistance};
use crate::tiles::rows::TiledRows;

pub struct QuantizedPruner<'a> {
    quantized: &'a QuantizedRows<'a>,
    /// The tiles of the rows, and the point of each row. Without them, each row is its own point.
    tiles: Option<(&'a TiledRows<'a>, Buffer<u32>)>,
    data: Data<'a>,
    max_weight: f64,
    trials: QuantizedCenters,
    /// The first `seed_count` seeds are set.
    seeds: QuantizedCenters,
    seed_count: usize,
    /// By seed, then by trial: a lower bound on a quarter of their squared distance. The trial is
    /// not nearer to a row within this squared distance of its seed.
    squared_radii: Vec<[f32; MAX_TRIALS]>,
    /// By seed: the minimum of its `squared_radii`. Only rows without tiles need it.
    min_squared_radii: LookupTable,
}

pub struct QuantizedRegion {
    points: Range<usize>,
    /// By point: an upper bound on the squared distance to its seed, in frame units. It is followed
    /// by zeros, so that no trial is nearer in a lane without a point.
    squared_upper_bounds: Buffer<f32>,
    /// By point: an upper bound on its weight divided by `max_weight`. Empty without weights.
    weight_fractions: Buffer<f32>,
    /// The results of the last screening. The first `open_count` are in use.
    open_tiles: Buffer<OpenTile>,
    open_count: usize,
    /// The number of coming rounds in which the tiles skip the triangle inequality, because it
    /// excluded too little to repay its cost.
    unpruned_round_count: usize,
}

/// Sixteen points, of which at least one may be nearer to a trial than to its seed.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct OpenTile {
    points: [u16; 16],
    /// By trial: a bit for each of `points` that may be nearer to it.
    point_masks: [u16; MAX_TRIALS],
}

/// Sixteen points of a region, one per lane, with their entries of its arrays.
struct PointLanes<S: Simd> {
    points: u32x16<S>,
    squared_upper_bounds: f32x16<S>,
    weight_fractions: f32x16<S>,
}

/// The results of screening at most `POINTS_PER_SUM` points.
#[derive(Default)]
#[repr(C, align(64))]
struct PartialGains {
    /// By trial, then by lane: an upper bound on the decrease in potential, in frame units and
    /// divided by `max_weight`.
    sums: [[f32; 16]; MAX_TRIALS],
    /// Scratch space for the filter.
    bounds: [[f32; 16]; MAX_TRIALS + BOUNDS_PADDING],
    pair_count: usize,
}

/// The limit on the points in one float32 sum, and in a block of `QuantizedRows`.
const POINTS_PER_SUM: usize = 1024;

/// The buffers for screening rows that have no tiles.
#[derive(Default)]
struct GatherWorkspace {
    /// The rows of a block that the triangle inequality does not exclude. The next two fields hold
    /// the region's values for these rows.
    selection: RowSelection,
    squared_upper_bounds: Vec<f32>,
    weight_fractions: Vec<f32>,
    quantized: Vec<Quad>,
}

impl<'a> QuantizedPruner<'a> {
    /// Creates the pruner for `k` seeds of `data`. It reads `tiles` if they are given, and
    /// otherwise gathers the `quantized` rows into tiles in each round.
    pub fn new(
        quantized: &'a QuantizedRows<'a>,
        tiles: Option<&'a TiledRows<'a>>,
        data: Data<'a>,
        k: usize,
    ) -> Result<Self> {
        let invert_order =
            |tiles: &'a TiledRows| Ok((tiles, tiles.collect_by_row(|point| point as u32)?));
        Ok(Self {
            quantized,
            tiles: tiles.map(invert_order).transpose()?,
            data,
            max_weight: data.max_weight(),
            trials: QuantizedCenters::new(&quantized.quantizer(), MAX_TRIALS)?,
            seeds: QuantizedCenters::new(&quantized.quantizer(), k)?,
            seed_count: 0,
            squared_radii: allocate_zeroed(k)?,
            min_squared_radii: LookupTable::default(),
        })
    }

    /// The row of `point`, an index among the points of all regions.
    #[inline(always)]
    fn get_row(&self, point: usize) -> usize {
        self.tiles.as_ref().map_or(point, |(tiles, _)| tiles.point_rows[point] as usize)
    }

    /// Screens the range `points` of `region`, whose nearest seeds are `labels`, tile by tile. Each
    /// tile is compared with those of the `trial_count` trials that the triangle inequality does
    /// not exclude for all its rows.
    #[inline(always)]
    fn screen_tiles<S: Simd>(
        &self,
        simd: S,
        tiles: &TiledRows,
        (region, points, labels): (&mut QuantizedRegion, Range<usize>, &[u32]),
        trial_count: usize,
        gains: &mut PartialGains,
    ) {
        let first_point = points.start - region.points.start;
        let mut open_tiles = [(0, 0); POINTS_PER_SUM / 16 + 1];
        let mut open_count = 0;
        for offset in (0..labels.len()).step_by(16) {
            let labels = load_padded(&labels[offset..]);
            let upper_bounds = load_padded(&region.squared_upper_bounds[first_point + offset..]);
            let mut trial_mask = (1 << trial_count) - 1;
            if region.unpruned_round_count == 0 {
                let mut open_mask = self.find_open_trials(simd, &labels, &upper_bounds, 0);
                if trial_count > 8 {
                    open_mask |= self.find_open_trials(simd, &labels, &upper_bounds, 8);
                }
                trial_mask &= open_mask;
            }
            open_tiles[open_count] = (offset, trial_mask);
            open_count += usize::from(trial_mask != 0);
        }
        open_tiles[open_count].0 = labels.len();
        let get_tile = |offset: usize| tiles.tile((points.start + offset) / 16);
        for &[(offset, trial_mask), (next_offset, _)] in open_tiles[..=open_count].array_windows() {
            let point = first_point + offset;
            let lanes = PointLanes {
                points: load_lane_indices(simd).cast_unsigned() + point as u32,
                squared_upper_bounds: load_f32x16(simd, &region.squared_upper_bounds, point),
                weight_fractions: load_weight_fractions(simd, &region.weight_fractions, point),
            };
            let tiles = [get_tile(offset), get_tile(next_offset)];
            self.screen_tile(region, tiles, &lanes, trial_mask, gains);
        }
    }

    /// A bit for each of the eight trials from `first_trial` on that the triangle inequality does
    /// not exclude for 16 points, given their seeds `labels` and squared `upper_bounds`.
    #[inline(always)]
    fn find_open_trials<S: Simd>(
        &self,
        simd: S,
        labels: &[u32; 16],
        upper_bounds: &[f32; 16],
        first_trial: usize,
    ) -> u64 {
        let mut is_open = mask32x8::splat(simd, false);
        for lane in 0..16 {
            let squared_radii = &self.squared_radii[labels[lane] as usize][first_trial..][..8];
            is_open |= f32x8::from_slice(simd, squared_radii).simd_lt(upper_bounds[lane]);
        }
        is_open.to_bitmask() << first_trial
    }

    /// Screens the block `rows` of `region`, whose nearest seeds are `labels`. The rows for which
    /// the triangle inequality does not exclude all `trial_count` trials are gathered into tiles.
    #[inline(always)]
    fn screen_block<S: Simd>(
        &self,
        simd: S,
        workspace: &mut GatherWorkspace,
        (region, rows, labels): (&mut QuantizedRegion, Range<usize>, &[u32]),
        trial_count: usize,
        gains: &mut PartialGains,
    ) -> Result<()> {
        let GatherWorkspace { selection, squared_upper_bounds, weight_fractions, quantized } =
            workspace;
        let first_point = rows.start - region.points.start;
        let is_weighted = self.data.weights.is_some();
        selection.reset(labels.len());
        squared_upper_bounds.resize(labels.len() + 32, 0.0);
        weight_fractions.resize(if is_weighted { labels.len() + 32 } else { 0 }, 0.0);
        for offset in (0..labels.len()).step_by(16) {
            let upper_bounds =
                load_f32x16(simd, &region.squared_upper_bounds, first_point + offset);
            let selected_count = selection.rows().len();
            let is_selected = self
                .min_squared_radii
                .gather(simd, &load_padded(&labels[offset..]))
                .simd_lt(upper_bounds);
            selection.push_masked(simd, offset, is_selected);
            store_compressed(
                upper_bounds,
                is_selected,
                &mut squared_upper_bounds[selected_count..],
            );
            if is_weighted {
                store_compressed(
                    load_f32x16(simd, &region.weight_fractions, first_point + offset),
                    is_selected,
                    &mut weight_fractions[selected_count..],
                );
            }
        }
        if selection.rows().is_empty() {
            return Ok(());
        }
        let quads = self.quantized.load_selected(rows, selection.rows(), quantized)?;
        let tile = &mut *AlignedVec::zeroed(self.quantized.quantizer().stride())?;
        // Lanes without a row get an upper bound of 0, so no trial is nearer.
        squared_upper_bounds[selection.rows().len()..][..16].fill(0.0);
        for offset in (0..selection.rows().len()).step_by(16) {
            let rows = &selection.rows()[offset..];
            gather_tile(simd, quads, rows, true, tile);
            let lanes = PointLanes {
                points: u32x16::load_array(simd, load_padded(rows)) + first_point as u32,
                squared_upper_bounds: load_f32x16(simd, squared_upper_bounds, offset),
                weight_fractions: load_weight_fractions(simd, weight_fractions, offset),
            };
            self.screen_tile(region, [tile, &[]], &lanes, (1 << trial_count) - 1, gains);
        }
        Ok(())
    }

    /// Runs the filter on the first of `tiles`, whose rows are the points `lanes`, and the trials
    /// in `trial_mask`. Adds to their `gains`, and appends the points that may be nearer to a trial
    /// to `region.open_tiles`. It prefetches the second of `tiles`.
    #[inline(always)]
    fn screen_tile<S: Simd>(
        &self,
        region: &mut QuantizedRegion,
        tiles: [&[TileQuad]; 2],
        lanes: &PointLanes<S>,
        trial_mask: u64,
        gains: &mut PartialGains,
    ) {
        let simd = lanes.points.token();
        let mut trials = [0; MAX_TRIALS];
        store_set_bits(simd, trial_mask as u16, 0, &mut trials);
        let trials = &trials[..trial_mask.count_ones() as usize];
        compute_tile_bounds(self.quantized, tiles, &self.trials, trials, &mut gains.bounds);
        let open_tile = &mut region.open_tiles[region.open_count];
        let (low, high) = lanes.points.split();
        *open_tile = OpenTile { points: *low.narrow(high), point_masks: [0; MAX_TRIALS] };
        let mut is_open = false;
        for (&trial, bounds) in trials.iter().zip(&gains.bounds) {
            let trial = trial as usize % MAX_TRIALS;
            let gain = lanes.squared_upper_bounds - f32x16::load_array_ref(simd, bounds).max(0.0);
            let sum = f32x16::load_array_ref(simd, &gains.sums[trial]);
            gains.sums[trial] = *gain.max(0.0).mul_add(lanes.weight_fractions, sum);
            let point_mask = gain.simd_gt(0.0).to_bitmask() as u16;
            open_tile.point_masks[trial] = point_mask;
            is_open |= point_mask != 0;
        }
        region.open_count += usize::from(is_open);
        gains.pair_count += 16 * trials.len();
    }
}

/// Loads 16 `weight_fractions` from `offset` on, or ones if the slice is empty.
#[inline(always)]
fn load_weight_fractions<S: Simd>(simd: S, weight_fractions: &[f32], offset: usize) -> f32x16<S> {
    match weight_fractions {
        [] => f32x16::splat(simd, 1.0),
        _ => load_f32x16(simd, weight_fractions, offset),
    }
}

impl SeedPruner for QuantizedPruner<'_> {
    type Region = QuantizedRegion;

    /// Splits the points into consecutive ranges, one per parallel task, each with float32 arrays
    /// for its rows' distance bounds and weights.
    fn create_regions(&self) -> Result<Vec<QuantizedRegion>> {
        let region_size = self.quantized.compute_task_size(4 * self.quantized.quantizer().stride());
        assert!(region_size <= 1 << 16, "region_size={region_size} overflows a 16-bit point index");
        let region_count = self.data.rows.n.div_ceil(region_size);
        self.quantized.engine.map_tasks(split_range(0..self.data.rows.n, region_size), |points| {
            let weight_fractions = self.data.weights.map_or(Vec::new(), |weights| {
                let to_fraction =
                    |point| ((weights[self.get_row(point)] / self.max_weight) as f32).next_up();
                points.clone().map(to_fraction).chain([0.0; 16]).collect()
            });
            let squared_upper_bounds = Buffer::zeroed_part(points.len() + 16, region_count)?;
            let open_tiles = Buffer::zeroed_part(points.len().div_ceil(16), region_count)?;
            Ok(QuantizedRegion {
                points,
                squared_upper_bounds,
                weight_fractions: Buffer::from_vec_part(weight_fractions, region_count)?,
                open_tiles,
                open_count: 0,
                unpruned_round_count: 0,
            })
        })
    }

    /// The row count of `region`, twice: as its point count and as its array length, which has no
    /// padding.
    fn point_count_and_padded_len(&self, region: &QuantizedRegion) -> (usize, usize) {
        (region.points.len(), region.points.len())
    }

    /// The position of `row` among the lanes of the tiles, or `row` itself without tiles.
    #[inline(always)]
    fn point_index(&self, row: usize) -> usize {
        self.tiles.as_ref().map_or(row, |(_, row_points)| row_points[row] as usize)
    }

    /// The row index and the weight of the row at offset `point` in `region`.
    #[inline(always)]
    fn row_and_weight(&self, region: &QuantizedRegion, point: usize) -> (usize, f64) {
        let row = self.get_row(region.points.start + point);
        (row, self.data.weight(row))
    }

    /// The approximate CPU cycles to compare every quantized row with one batch of trials.
    fn estimate_screening_cost(&self, _: usize) -> usize {
        self.data.rows.n * 4 * self.quantized.quantizer().stride()
    }

    /// Quantizes the possible seeds `trials` and any new `seeds`, and computes for each seed and
    /// trial the radius within which no row can be nearer to that trial.
    fn set_trials(&mut self, seeds: &Centers, seed_count: usize, trials: &Centers) -> Result<()> {
        let engine = self.quantized.engine;
        let quantizer = self.quantized.quantizer();
        let new_seeds = std::mem::replace(&mut self.seed_count, seed_count)..seed_count;
        self.seeds
            .update(engine, &quantizer, &seeds.as_matrix(), |seed| new_seeds.contains(&seed))?;
        self.trials.update(engine, &quantizer, &trials.as_matrix(), |_| true)?;

        let mut quads = allocate_zeroed(MAX_TRIALS * quantizer.stride())?;
        quantizer.quantize_range(&trials.as_matrix(), 0..trials.k, PointRole::Row, &mut quads)?;
        let lanes: [u32; 16] = build_array(|lane| lane as u32);
        let tile = &mut *AlignedVec::zeroed(quantizer.stride())?;
        with_simd!(engine.isa, |simd| gather_tile(simd, &quads, &lanes[..trials.k], false, tile));
        let squared_radii = &mut self.squared_radii[..seed_count];
        engine.map_chunks(squared_radii, 4 * quantizer.stride(), |first_seed, squared_radii| {
            let indices: Vec<_> = (first_seed as u32..).take(squared_radii.len()).collect();
            let mut bounds = vec![[0.0; 16]; indices.len() + BOUNDS_PADDING];
            compute_tile_bounds(self.quantized, [tile, &[]], &self.seeds, &indices, &mut bounds);
            for (squared_radii, bounds) in squared_radii.iter_mut().zip(bounds) {
                *squared_radii = bounds.map(|bound| bound * 0.25 - f32::MIN_POSITIVE);
            }
            Ok(())
        })?;
        if self.tiles.is_none() {
            let compute_minimum =
                |radii: &[f32; 16]| radii.iter().copied().fold(f32::MAX, f32::min);
            self.min_squared_radii = squared_radii.iter().map(compute_minimum).collect();
        }
        Ok(())
    }

    /// Adds to `gains` an upper bound, from quantized distances, on each trial's decrease in
    /// potential in `region`, and records which trials may be nearer to each row than its seed.
    fn screen_region(
        &self,
        region: &mut QuantizedRegion,
        nearest_seeds: NearestSeeds,
        trials: &Centers,
        gains: &mut [f64],
    ) -> Result<()> {
        let mut workspace = GatherWorkspace::default();
        let mut sums = [0.0; MAX_TRIALS];
        let mut partial = PartialGains::default();
        region.open_count = 0;
        let block_size =
            if self.tiles.is_some() { POINTS_PER_SUM } else { self.quantized.block_size };
        for points in split_range(region.points.clone(), block_size) {
            let first_point = points.start - region.points.start;
            let labels = &nearest_seeds.labels[first_point..][..points.len()];
            let block = (&mut *region, points, labels);
            with_simd!(self.quantized.engine.isa, |simd| {
                match self.tiles {
                    Some((tiles, _)) => {
                        self.screen_tiles(simd, tiles, block, trials.k, &mut partial)
                    }
                    None => {
                        self.screen_block(simd, &mut workspace, block, trials.k, &mut partial)?
                    }
                }
                for (sum, lanes) in sums.iter_mut().zip(&mut partial.sums[..trials.k]) {
                    *sum += f64::from(f32x16::load_array(simd, std::mem::take(lanes)).reduce_sum());
                }
                Ok(())
            })?;
        }
        self.quantized.engine.counters.filtered_pairs.add(partial.pair_count);
        // The triangle inequality costs about as much as the filter on four quads.
        let skipped_count = (region.points.len() * trials.k).saturating_sub(partial.pair_count);
        let has_repaid =
            skipped_count * self.quantized.quantizer().stride() > 4 * region.points.len();
        region.unpruned_round_count = match region.unpruned_round_count {
            0 if has_repaid => 0,
            0 => self.seed_count.min(32) / 4,
            count => count - 1,
        };
        // A block's float32 sum has under 100 roundings in any term, and may have underflowed.
        let underflow = partial.pair_count as f64 * f64::from(f32::MIN_POSITIVE);
        let scale = self.quantized.frame.scale;
        for (gain, sum) in gains.iter_mut().zip(sums) {
            *gain += ((sum * (1.0 + 1e-5) + underflow) / scale / scale + F64_UNDERFLOW_ERROR)
                * self.max_weight;
        }
        Ok(())
    }

    /// Returns each row of `region` that the quantized bounds did not exclude for `trial`, with its
    /// float64 squared distance to that trial.
    fn find_affected_points(
        &self,
        region: &QuantizedRegion,
        _: NearestSeeds,
        trials: &Centers,
        trial: usize,
    ) -> Vec<TrialDistance> {
        let open_tiles = &region.open_tiles[..region.open_count];
        let count =
            open_tiles.iter().map(|tile| tile.point_masks[trial].count_ones() as usize).sum();
        let mut affected = Vec::with_capacity(count);
        for OpenTile { points, point_masks } in open_tiles {
            for lane in iter_set_bits(point_masks[trial].into()) {
                affected.push(TrialDistance { point: points[lane % 16].into(), distance: 0.0 });
            }
        }
        let engine = self.quantized.engine;
        let rows = &self.data.rows;
        let get_row =
            |entry: &TrialDistance| self.get_row(region.points.start + entry.point as usize);
        let prefetch_distance = rows.prefetch_distance();
        with_simd!(engine.isa, |simd| for index in 0..count {
            if let Some(next) = affected.get(index + prefetch_distance) {
                rows.prefetch_row(get_row(next));
            }
            affected[index].distance =
                compute_dense_distance(simd, rows, get_row(&affected[index]), trials.get(trial));
        });
        engine.counters.float64_distances.add(count);
        affected
    }

    /// Refreshes the float32 upper bounds on the squared `distances` to the nearest seed, for the
    /// rows `changed_points`, or for all rows if that is `None`.
    fn update_region(
        &self,
        region: &mut QuantizedRegion,
        distances: &[f64],
        changed_points: Option<&[TrialDistance]>,
    ) {
        let mut update_bound = |point: usize| {
            region.squared_upper_bounds[point] =
                self.quantized.frame.squared_distance_upper_bound(distances[point])
        };
        match changed_points {
            Some(changed_points) => {
                changed_points.iter().for_each(|entry| update_bound(entry.point as usize))
            }
            None => (0..distances.len()).for_each(update_bound),
        }
    }
}
