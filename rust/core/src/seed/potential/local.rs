//! Implements `Potential` for a local block: tracks each row's exact nearest seed and its mass.

use crate::assign::resolver::{ComputedDistance, compare_distances};
use crate::assign::strategy::AssignmentIndex;
use crate::data::centers::{Center, Centers};
use crate::error::Result;
use crate::exact::distance::compute_exact_distance;
use crate::kernel::distance::{DistanceError, F64_ROUNDOFF, compute_distance};
use crate::kernel::near_ties::compare_center_distances;
use crate::numeric::dyadic::Dyadic;
use crate::numeric::interval::Interval;
use crate::runtime::buffer::Buffer;
use crate::runtime::ranges::split_by_lengths;
use crate::runtime::simd::with_simd;
use crate::seed::block::LocalSeedRows;
use crate::seed::potential::pruner::{MAX_TRIALS, NearestSeeds, SeedPruner, TrialDistance};
use crate::seed::potential::sampler::{ExactMassSampler, FANOUT, MassSampler, compute_mass};
use crate::seed::seed_rows::{BlockTarget, Potential, SeedRows, Trials};

pub struct LocalPotential<'a, T: SeedPruner> {
    block: LocalSeedRows<'a>,
    pruner: T,
    regions: Vec<T::Region>,
    /// By region: the range of its points in `distances` and `labels`.
    region_ranges: Vec<std::ops::Range<usize>>,
    /// By point: the float64 squared distance to its nearest seed.
    distances: Buffer<f64>,
    /// By point: the index of its nearest seed.
    labels: Buffer<u32>,
    sampler: MassSampler,
    exact_sampler: ExactMassSampler,
    /// Only the first `seed_count` seeds are in use.
    seeds: Centers,
    seed_count: usize,
    /// By slot: the coordinates of the trial.
    evaluated_trials: Centers,
    /// By slot and region: the points that are strictly nearer to the trial than to their seed.
    affected_points: [Vec<Buffer<TrialDistance>>; 2],
    /// The number of points that the last seed took, which predicts the work for the next seed.
    changed_count: usize,
}

impl<'a, T: SeedPruner> LocalPotential<'a, T> {
    /// Starts a k-means++ seeding of `block`: computes each row's squared distance to `first_seed`,
    /// and allocates for `k` seeds.
    pub fn new(
        block: LocalSeedRows<'a>,
        pruner: T,
        k: usize,
        first_seed: &Centers,
    ) -> Result<Self> {
        let LocalSeedRows { engine, data, .. } = block;
        let mut regions = pruner.create_regions()?;
        let mut seeds = Centers::zeroed(k, data.rows.d)?;
        let mut point_count = 0;
        let mut region_ranges = Vec::new();
        for region in &regions {
            let (_, padded_len) = pruner.point_count_and_padded_len(region);
            region_ranges.push(point_count..point_count + padded_len);
            point_count += padded_len;
        }
        seeds.get_mut(0).copy_from_slice(first_seed.get(0));
        let mut distances = Buffer::zeroed(point_count)?;
        let tasks = regions
            .iter_mut()
            .zip(split_by_lengths(&mut distances, region_ranges.iter().map(|range| range.len())));
        engine.map_tasks(tasks, |(region, distances)| {
            let (region_size, _) = pruner.point_count_and_padded_len(region);
            let prefetch_distance = data.rows.prefetch_distance();
            with_simd!(engine.isa, |simd| for point in 0..region_size {
                let later_point = (point + prefetch_distance).min(region_size - 1);
                data.rows.prefetch_row(pruner.row_and_weight(region, later_point).0);
                let (row, _) = pruner.row_and_weight(region, point);
                distances[point] = compute_distance(simd, &data.rows, row, seeds.center(0));
            });
            pruner.update_region(region, distances, None);
            Ok(())
        })?;
        engine.counters.float64_distances.add(point_count);
        let mut potential = Self {
            block,
            pruner,
            regions,
            region_ranges,
            distances,
            labels: Buffer::zeroed(point_count)?,
            sampler: MassSampler::new(&data),
            exact_sampler: ExactMassSampler::default(),
            seeds,
            seed_count: 1,
            evaluated_trials: Centers::zeroed(2, data.rows.d)?,
            affected_points: Default::default(),
            changed_count: point_count,
        };
        potential.recompute_masses()?;
        Ok(potential)
    }

    /// Rebuilds the sampler's sums of weight × squared distance to the nearest seed, which discards
    /// their accumulated rounding error.
    fn recompute_masses(&mut self) -> Result<()> {
        let Self { block: LocalSeedRows { engine, data, .. }, pruner, distances, sampler, .. } =
            self;
        sampler.recompute_sums(engine, |row| {
            compute_mass(data.weight(row), distances[pruner.point_index(row)])
        })
    }

    /// The exact squared distance from `row` to `center`.
    fn compute_exact_distance(&self, row: usize, center: Center) -> Dyadic {
        compute_exact_distance(self.block.engine, &self.block.data.rows, row, center).into_dyadic()
    }

    /// The weight of `row` times its exact squared distance to its nearest seed.
    fn compute_exact_mass(&self, row: usize) -> Dyadic {
        let seed = self.seeds.center(self.labels[self.pruner.point_index(row)] as usize);
        self.compute_exact_distance(row, seed) * self.block.data.weight(row)
    }

    /// Returns a bound on the rounding error of a trial's computed decrease in potential.
    /// `count_additions(point_count)` is the longest chain of additions within a region of that
    /// size. The decrease sums differences of distances, over rows whose masses add up to at most
    /// the total.
    fn compute_gain_error(&self, count_additions: impl Fn(usize) -> usize) -> f64 {
        let max_region_size = self.region_ranges.iter().map(|range| range.len()).max().unwrap_or(0);
        let addition_count = count_additions(max_region_size) + self.region_ranges.len() + 8;
        let error = self.sampler.error();
        2.0 * error + addition_count as f64 * F64_ROUNDOFF * 2.0 * (self.sampler.total + error)
    }

    /// The number of regions (groups of rows) per parallel task, if all together take
    /// `total_cycles`.
    fn compute_regions_per_task(&self, total_cycles: usize) -> usize {
        self.block
            .engine
            .compute_task_size(self.regions.len(), total_cycles / self.regions.len())
            .min(self.block.engine.select_size(usize::MAX, 1))
    }
}

impl<T: SeedPruner> Potential for LocalPotential<'_, T> {
    /// Returns one interval, around the rows' total weighted squared distance to the nearest seed.
    /// `recompute` first discards the accumulated rounding error.
    fn bound_totals(&mut self, recompute: bool) -> Result<Vec<Interval>> {
        if recompute && self.sampler.has_accumulated_error() {
            self.recompute_masses()?;
        }
        Ok(vec![Interval::around(self.sampler.total, self.sampler.error())])
    }

    /// Returns the row at each cumulative mass in `targets`, as possible next seeds, or `None` if
    /// rounding errors leave any of them uncertain.
    fn locate_trials(&mut self, targets: &[BlockTarget<Interval>]) -> Result<Option<Trials>> {
        let get_mass = |row| {
            compute_mass(self.block.data.weight(row), self.distances[self.pruner.point_index(row)])
        };
        let locate = |&(_, target): &BlockTarget<_>| {
            Some(self.block.first_row + self.sampler.locate_row(target, get_mass)?)
        };
        let Some(rows) = targets.iter().map(locate).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        Ok(Some(Trials { centers: self.block.gather_centers(&rows)?, rows }))
    }

    /// Returns one value, the rows' exact total weighted squared distance to the nearest seed, and
    /// keeps the partial sums for `locate_rows_exactly`.
    fn compute_exact_totals(&mut self) -> Result<Vec<Dyadic>> {
        self.exact_sampler = ExactMassSampler::new(self.block.engine, &self.block.data, |row| {
            self.compute_exact_mass(row)
        })?;
        Ok(vec![self.exact_sampler.total()])
    }

    /// Returns the index of the first row at which the exact cumulative mass reaches each of
    /// `targets`.
    fn locate_rows_exactly(&mut self, targets: &[BlockTarget<Dyadic>]) -> Result<Vec<usize>> {
        let locate = |target| {
            self.exact_sampler
                .locate_row(|row| self.compute_exact_mass(row), |cumulative| cumulative >= target)
        };
        Ok(targets.iter().map(|(_, target)| self.block.first_row + locate(target)).collect())
    }

    /// Returns the index of the positive-weight row farthest from its nearest seed, and its exact
    /// squared distance.
    fn find_farthest_row(&mut self) -> Result<Option<(usize, Dyadic)>> {
        let rows = &self.block.data.rows;
        let distance_error = DistanceError::new(self.block.data.rows.d);
        let is_farther = |best: Option<ComputedDistance<'_>>, candidate: &ComputedDistance| {
            best.is_none_or(|best| {
                compare_distances(self.block.engine, rows, *candidate, best).is_gt()
            })
        };
        let task_results = self.block.engine.map_ranges(rows.n, 3, |row_range| {
            let mut best: Option<ComputedDistance> = None;
            for row in row_range.filter(|&row| self.block.data.weight(row) > 0.0) {
                let point = self.pruner.point_index(row);
                let distance = self.distances[point];
                if best.is_none_or(|best| distance_error.tie_threshold(distance) >= best.distance) {
                    let candidate = ComputedDistance {
                        row,
                        center: self.seeds.center(self.labels[point] as usize),
                        distance,
                    };
                    best = if is_farther(best, &candidate) { Some(candidate) } else { best };
                }
            }
            Ok(best)
        })?;
        let best = task_results.into_iter().flatten().reduce(|best, candidate| {
            if is_farther(Some(best), &candidate) { candidate } else { best }
        });
        Ok(best.map(|best| {
            (self.block.first_row + best.row, self.compute_exact_distance(best.row, best.center))
        }))
    }

    /// Returns, for each possible seed in `trials`, an upper bound on how much it would lower the
    /// k-means++ potential. NaN means unknown.
    fn screen_trials(&mut self, trials: &Centers) -> Result<Vec<f64>> {
        self.pruner.set_trials(&self.seeds, self.seed_count, trials)?;
        let regions_per_task =
            self.compute_regions_per_task(self.pruner.estimate_screening_cost(self.changed_count));
        let task_gains = self.block.engine.map_tasks(
            self.regions
                .chunks_mut(regions_per_task)
                .zip(self.region_ranges.chunks(regions_per_task)),
            |(regions, region_ranges)| {
                let mut gains = [0.0; MAX_TRIALS];
                for (region, range) in regions.iter_mut().zip(region_ranges) {
                    let nearest_seeds = NearestSeeds {
                        distances: &self.distances[range.clone()],
                        labels: &self.labels[range.clone()],
                    };
                    self.pruner.screen_region(
                        region,
                        nearest_seeds,
                        trials,
                        &mut gains[..trials.k],
                    )?;
                }
                Ok(gains)
            },
        )?;
        let margin = self.compute_gain_error(|point_count| point_count);
        let bound_gain = |trial| task_gains.iter().map(|gains| gains[trial]).sum::<f64>() + margin;
        Ok((0..trials.k).map(bound_gain).collect())
    }

    /// Returns bounds on how much the possible seed `trial` would lower the k-means++ potential,
    /// and stores the points that are nearer to it than to their seed in buffer `slot`.
    fn evaluate_trial(&mut self, trials: &Centers, trial: usize, slot: usize) -> Result<Interval> {
        self.affected_points[slot] = Vec::new();
        let distance_error = DistanceError::new(trials.d);
        let evaluate_region = |(region, range): (&T::Region, &std::ops::Range<usize>)| {
            self.block.engine.check_interrupt()?;
            let nearest_seeds = NearestSeeds {
                distances: &self.distances[range.clone()],
                labels: &self.labels[range.clone()],
            };
            let mut affected =
                self.pruner.find_affected_points(region, nearest_seeds, trials, trial);
            let mut gain = 0.0;
            let mut kept_count = 0;
            let mut partial_gain = 0.0;
            // The last row whose distances were too close to compare, its seed, and the result.
            let mut last_tie: Option<(usize, u32, bool)> = None;
            for index in 0..affected.len() {
                if index % FANOUT == 0 {
                    gain += std::mem::take(&mut partial_gain);
                }
                let point = affected[index].point as usize;
                let proposed = affected[index].distance;
                let (row, weight) = self.pruner.row_and_weight(region, point);
                let current = nearest_seeds.distances[point];
                let mut is_nearer = current > distance_error.tie_threshold(proposed);
                if !is_nearer & (proposed <= distance_error.tie_threshold(current)) {
                    let (rows, label) = (&self.block.data.rows, nearest_seeds.labels[point]);
                    is_nearer = match last_tie {
                        // Tiles put repeated rows next to each other.
                        Some((last_row, last_label, was_nearer))
                            if last_label == label
                                && rows.as_sparse().is_none()
                                && rows.has_equal_rows(last_row, row) =>
                        {
                            was_nearer
                        }
                        _ => {
                            let centers = [trials.center(trial), self.seeds.center(label as usize)];
                            compare_center_distances(self.block.engine, rows, row, centers).is_lt()
                        }
                    };
                    last_tie = Some((row, label, is_nearer));
                }
                partial_gain +=
                    if is_nearer { compute_mass(weight, current - proposed) } else { 0.0 };
                affected[kept_count] = affected[index];
                kept_count += usize::from(is_nearer);
            }
            affected.truncate(kept_count);
            affected.shrink_to_fit();
            Ok((Buffer::from_vec_part(affected, self.regions.len())?, gain + partial_gain))
        };
        let regions_per_task = self.compute_regions_per_task(
            self.changed_count * (20 + self.block.data.rows.entries_per_row()),
        );
        let tasks =
            self.regions.chunks(regions_per_task).zip(self.region_ranges.chunks(regions_per_task));
        let task_results = self.block.engine.map_tasks(tasks, |(regions, region_ranges)| {
            regions.iter().zip(region_ranges).map(evaluate_region).collect::<Result<Vec<_>>>()
        })?;
        let gains: Vec<f64>;
        (self.affected_points[slot], gains) = task_results.into_iter().flatten().unzip();
        self.evaluated_trials.get_mut(slot).copy_from_slice(trials.get(trial));
        Ok(Interval::around(
            gains.iter().sum(),
            self.compute_gain_error(|point_count| FANOUT + point_count / FANOUT),
        ))
    }

    /// Returns the exact decrease in k-means++ potential from the possible seed in buffer `slot`.
    fn compute_exact_gain(&mut self, slot: usize) -> Result<Dyadic> {
        let tasks = self
            .regions
            .iter()
            .zip(&self.region_ranges)
            .zip(&self.affected_points[slot])
            .filter(|(_, affected)| !affected.is_empty());
        let region_gains = self.block.engine.map_tasks(tasks, |((region, range), affected)| {
            let rows = &self.block.data.rows;
            let locate =
                |entry: &TrialDistance| self.pruner.row_and_weight(region, entry.point as usize);
            // Equal rows have the same nearest seed, so they have the same gain per unit of weight.
            let is_repeat = |a: &TrialDistance, b: &TrialDistance| {
                a.distance == b.distance && rows.has_equal_rows(locate(a).0, locate(b).0)
            };
            let compute_run_gain = |run: &[TrialDistance]| {
                let (row, _) = locate(&run[0]);
                let seed =
                    self.seeds.center(self.labels[range.start + run[0].point as usize] as usize);
                let current = self.compute_exact_distance(row, seed);
                let proposed = self.compute_exact_distance(row, self.evaluated_trials.center(slot));
                (current - proposed) * &run.iter().map(|entry| Dyadic::from(locate(entry).1)).sum()
            };
            Ok(affected.chunk_by(is_repeat).map(compute_run_gain).sum::<Dyadic>())
        })?;
        Ok(region_gains.into_iter().sum())
    }

    /// Makes the possible seed in buffer `slot` the next seed, and updates the labels, distances
    /// and sampling sums of the rows that are nearer to it.
    fn accept_trial(&mut self, slot: usize) -> Result<()> {
        let seed = self.seed_count;
        let affected = std::mem::take(&mut self.affected_points[slot]);
        self.seeds.get_mut(seed).copy_from_slice(self.evaluated_trials.get(slot));
        self.seed_count = seed + 1;
        self.changed_count = affected.iter().map(|points| points.len()).sum();
        self.affected_points = Default::default();

        let Self { block: LocalSeedRows { engine, data, .. }, pruner, sampler, .. } = self;
        let lengths = || self.region_ranges.iter().map(|range| range.len());
        let region_slices = split_by_lengths(&mut self.distances, lengths())
            .zip(split_by_lengths(&mut self.labels, lengths()));
        let mut tasks: Vec<_> = self.regions.iter_mut().zip(region_slices).zip(&affected).collect();
        tasks.retain(|(_, affected)| !affected.is_empty());
        // Each task but the first needs its own block sums, so few changes are applied by one task.
        let task_count = (self.changed_count / (2000 + sampler.block_sums.len() / 2))
            .clamp(1, 2 * engine.thread_count().min(16));
        let task_count = engine.select_size(task_count, 2);
        let mut task_changes = vec![vec![0.0; sampler.block_sums.len()]; task_count - 1];
        let accumulators = std::iter::once(&mut sampler.block_sums).chain(&mut task_changes);
        let regions_per_task = tasks.len().div_ceil(task_count).max(1);
        engine.map_tasks(
            tasks.chunks_mut(regions_per_task).zip(accumulators),
            |(tasks, block_sums)| {
                for ((region, (distances, labels)), affected) in tasks {
                    for &TrialDistance { point, distance } in affected.iter() {
                        let point = point as usize;
                        let change = distance - std::mem::replace(&mut distances[point], distance);
                        labels[point] = seed as u32;
                        pruner.for_each_row(region, point, |row| {
                            block_sums[row / FANOUT] += compute_mass(data.weight(row), change)
                        });
                    }
                    pruner.update_region(region, distances, Some(affected));
                }
                Ok(())
            },
        )?;
        for changes in task_changes {
            sampler
                .block_sums
                .iter_mut()
                .zip(changes)
                .for_each(|(block_sum, change)| *block_sum += change);
        }
        sampler.commit_subtractions();
        Ok(())
    }

    /// Returns the index of each row's nearest seed, or `None` if a k-d forest has merged rows.
    fn into_labels(self: Box<Self>) -> Result<Option<Buffer<u32>>> {
        match self.block.index {
            AssignmentIndex::Forest(_) => Ok(None),
            AssignmentIndex::Tiles(tiles) => {
                tiles.collect_by_row(|point| self.labels[point]).map(Some)
            }
            AssignmentIndex::None | AssignmentIndex::Quantized(_) => Ok(Some(self.labels)),
        }
    }
}
