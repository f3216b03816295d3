//! The seed pruner for rows of few columns. It skips each k-d tree node whose box is farther from
//! the trial than any of the node's points is from its seed.

use fearless_simd::{f64x8, prelude::*};

use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::error::Result;
use crate::kdtree::dimensions::with_column_count;
use crate::kdtree::forest::{KdForest, KdTree};
use crate::kernel::box_pruning::{compute_lane_distances, load_eight_points, splat_point};
use crate::kernel::distance::DistanceError;
use crate::runtime::engine::Engine;
use crate::runtime::memory_budget::require_memory;
use crate::runtime::simd::{build_array, iter_set_bits, load_f64x8, mask_first_lanes, with_simd};
use crate::seed::potential::pruner::{NearestSeeds, SeedPruner, TrialDistance};

pub struct KdTreePruner<'a> {
    pub engine: &'a Engine,
    pub data: Data<'a>,
    pub forest: &'a KdForest,
}

pub struct KdTreeRegion<'a> {
    tree: &'a KdTree,
    /// By point: the total weight of its rows.
    weights: Vec<f64>,
    /// By node: a trial whose squared distance to the box exceeds this threshold is nearer to none
    /// of the node's points than their seeds are.
    node_thresholds: Vec<f64>,
    /// The node index of each leaf that the last screening visited, with a bit for each trial that
    /// visited it.
    visited_leaves: Vec<(u32, u16)>,
}

impl KdTreeRegion<'_> {
    /// Traverses the k-d tree once for up to eight possible seeds, from `trials[first_trial]` on,
    /// and adds to `gains` how much each would lower the k-means++ potential. Returns the number of
    /// distances evaluated.
    #[inline(always)]
    fn screen_trials<S: Simd, const D: usize>(
        &mut self,
        simd: S,
        seed_distances: &[f64],
        trials: &Centers,
        first_trial: usize,
        gains: &mut [f64],
    ) -> usize {
        let tree = self.tree;
        let zero = f64x8::splat(simd, 0.0);
        let mut trial_lanes = [zero; D];
        for column in 0..D {
            let get_coordinate =
                |lane: usize| trials.get((first_trial + lane).min(trials.k - 1))[0][column];
            trial_lanes[column] = f64x8::load_array(simd, build_array(get_coordinate));
        }
        let mut sums = [zero; 8];
        let mut pair_count = 0;
        let mut node_index = 0;
        let columns = tree.columns::<D>();
        while let Some(node) = tree.nodes.get(node_index) {
            let [lower, upper] = tree.bounding_box::<D>(node_index);
            let mut closest = trial_lanes;
            for column in 0..D {
                closest[column] = trial_lanes[column].max(lower[column]).min(upper[column]);
            }
            let trial_mask = compute_lane_distances(&closest, &trial_lanes)
                .simd_le(self.node_thresholds[node_index]);
            let trial_mask = trial_mask.to_bitmask() & ((1 << gains.len()) - 1);
            if trial_mask != 0 && node.right_child == 0 {
                self.visited_leaves.push((node_index as u32, (trial_mask as u16) << first_trial));
                pair_count += node.points().len() * trial_mask.count_ones() as usize;
                for lane in iter_set_bits(trial_mask) {
                    let trial = splat_point(simd, &trials.get(first_trial + lane)[0]);
                    let mut sum = sums[lane];
                    for point in node.points().step_by(8) {
                        let current = load_f64x8(simd, seed_distances, point);
                        let points = load_eight_points(simd, &columns, point);
                        let gain = current - compute_lane_distances(&points, &trial);
                        let has_gain =
                            gain.simd_gt(0.0) & mask_first_lanes(simd, node.end as usize - point);
                        sum = has_gain
                            .select(gain, zero)
                            .mul_add(load_f64x8(simd, &self.weights, point), sum);
                    }
                    sums[lane] = sum;
                }
            }
            node_index = if trial_mask == 0 { node.subtree_end as usize } else { node_index + 1 };
        }
        for lane in 0..if pair_count > 0 { gains.len() } else { 0 } {
            gains[lane] += sums[lane].reduce_sum();
        }
        pair_count
    }

    /// Returns the tree's points that may be nearer to the possible seed `trial`, located at
    /// `center`, than to their nearest seed, with their squared distances to it. Only the leaves
    /// that `screen_trials` visited are read.
    #[inline(always)]
    fn find_affected_points<S: Simd, const D: usize>(
        &self,
        simd: S,
        seed_distances: &[f64],
        center: &[f64],
        trial: usize,
    ) -> Vec<TrialDistance> {
        let center = splat_point(simd, center);
        let columns = self.tree.columns::<D>();
        let mut affected = Vec::new();
        for &(leaf, _) in self.visited_leaves.iter().filter(|(_, mask)| mask >> trial & 1 == 1) {
            let points = self.tree.nodes[leaf as usize].points();
            for first_point in points.clone().step_by(8) {
                let trial_distances = compute_lane_distances(
                    &load_eight_points(simd, &columns, first_point),
                    &center,
                );
                let thresholds = DistanceError::new(D).tie_thresholds(load_f64x8(
                    simd,
                    seed_distances,
                    first_point,
                ));
                let is_affected = trial_distances.simd_le(thresholds)
                    & mask_first_lanes(simd, points.end - first_point);
                for lane in iter_set_bits(is_affected.to_bitmask()) {
                    affected.push(TrialDistance {
                        point: (first_point + lane) as u32,
                        distance: trial_distances[lane],
                    });
                }
            }
        }
        affected
    }

    /// Recomputes the pruning threshold of each node in the subtree of `node_index`: the largest
    /// squared distance from one of its points to the nearest seed, plus a rounding margin. Visits
    /// only the nodes that hold any of the sorted `changed_points`, or all nodes if that is `None`.
    fn update_thresholds(
        &mut self,
        node_index: usize,
        distance_error: DistanceError,
        distances: &[f64],
        changed_points: Option<&[TrialDistance]>,
    ) {
        let node = self.tree.nodes[node_index];
        if changed_points.is_some_and(<[_]>::is_empty) {
            return;
        }
        self.node_thresholds[node_index] = if node.right_child == 0 {
            // Non-negative floats order as their bits do, and an integer maximum has lower latency.
            let max_bits = distances[node.points()]
                .iter()
                .map(|distance| distance.to_bits())
                .fold(0, u64::max);
            distance_error.tie_threshold(f64::from_bits(max_bits))
        } else {
            let right_child = node.right_child as usize;
            let right_start = self.tree.nodes[right_child].start;
            let (left_changed, right_changed) = changed_points
                .map(|points| {
                    points.split_at(points.partition_point(|entry| entry.point < right_start))
                })
                .unzip();
            self.update_thresholds(node_index + 1, distance_error, distances, left_changed);
            self.update_thresholds(right_child, distance_error, distances, right_changed);
            self.node_thresholds[node_index + 1].max(self.node_thresholds[right_child])
        };
    }
}

impl<'a> SeedPruner for KdTreePruner<'a> {
    type Region = KdTreeRegion<'a>;

    /// Returns one unit of parallel work per k-d tree, with the total weight of each of its points.
    fn create_regions(&self) -> Result<Vec<KdTreeRegion<'a>>> {
        self.engine.map_tasks(&self.forest.trees, |tree| {
            // The weights, and the lists of points that are nearer to a trial.
            require_memory(40 * tree.point_count())?;
            let sum_weights = |rows: &[u32]| self.data.weight(rows[0] as usize) * rows.len() as f64;
            let weights = (0..tree.point_count())
                .map(|point| sum_weights(tree.point_rows(point)))
                .chain([0.0; 8])
                .collect();
            Ok(KdTreeRegion {
                tree,
                weights,
                node_thresholds: vec![0.0; tree.nodes.len()],
                visited_leaves: Vec::new(),
            })
        })
    }

    /// The number of points in the region's k-d tree, without and with SIMD padding.
    fn point_count_and_padded_len(&self, region: &KdTreeRegion) -> (usize, usize) {
        (region.tree.point_count(), region.tree.padded_len())
    }

    /// The index, among the points of all k-d trees, of the point that `row` was merged into.
    #[inline(always)]
    fn point_index(&self, row: usize) -> usize {
        self.forest.point_index(row)
    }

    /// The index of the first of the identical rows merged into the tree's `point`, and their total
    /// weight.
    #[inline(always)]
    fn row_and_weight(&self, region: &KdTreeRegion, point: usize) -> (usize, f64) {
        (region.tree.point_rows(point)[0] as usize, region.weights[point])
    }

    /// Calls `visit` with the index of each identical row merged into the tree's `point`.
    #[inline(always)]
    fn for_each_row(&self, region: &KdTreeRegion, point: usize, mut visit: impl FnMut(usize)) {
        region.tree.point_rows(point).iter().for_each(|&row| visit(row as usize));
    }

    /// The approximate CPU cycles to traverse the trees for one batch of trials, in proportion to
    /// `changed_count`, the number of points that changed to the last seed.
    fn estimate_screening_cost(&self, changed_count: usize) -> usize {
        40 * changed_count
    }

    /// Does nothing: the tree traversal reads the trials without preprocessing.
    fn set_trials(&mut self, _: &Centers, _: usize, _: &Centers) -> Result<()> {
        Ok(())
    }

    /// Adds to `gains` how much each possible seed in `trials` would lower the potential of one k-d
    /// tree's points, and records the leaves that each visited.
    fn screen_region(
        &self,
        region: &mut KdTreeRegion,
        nearest_seeds: NearestSeeds,
        trials: &Centers,
        gains: &mut [f64],
    ) -> Result<()> {
        region.visited_leaves.clear();
        for (batch, gains) in gains.chunks_mut(8).enumerate() {
            let pair_count =
                with_column_count!(trials.d, |D| with_simd!(self.engine.isa, |simd| {
                    region.screen_trials::<_, D>(
                        simd,
                        nearest_seeds.distances,
                        trials,
                        8 * batch,
                        gains,
                    )
                }));
            self.engine.counters.float64_distances.add(pair_count);
        }
        Ok(())
    }

    /// Returns the points of one k-d tree that may be nearer to `trial` than to their nearest seed,
    /// with their squared distances to it.
    fn find_affected_points(
        &self,
        region: &KdTreeRegion,
        nearest_seeds: NearestSeeds,
        trials: &Centers,
        trial: usize,
    ) -> Vec<TrialDistance> {
        with_column_count!(trials.d, |D| with_simd!(self.engine.isa, |simd| {
            region.find_affected_points::<_, D>(
                simd,
                nearest_seeds.distances,
                &trials.get(trial)[0],
                trial,
            )
        }))
    }

    /// Recomputes the pruning thresholds of the k-d tree nodes that hold `changed_points`, whose
    /// seed `distances` have changed, or of all nodes if that is `None`.
    fn update_region(
        &self,
        region: &mut KdTreeRegion,
        distances: &[f64],
        changed_points: Option<&[TrialDistance]>,
    ) {
        region.update_thresholds(
            0,
            DistanceError::new(self.data.rows.d),
            distances,
            changed_points,
        );
    }
}
