//! Tracks the nearest k-means|| candidate of each row in a local block.

use crate::assign::resolver::{ComputedDistance, compare_distances};
use crate::data::centers::Centers;
use crate::error::Result;
use crate::exact::distance::compute_exact_distance;
use crate::kernel::distance::{DistanceError, F64_UNDERFLOW_ERROR, compute_distance};
use crate::numeric::dyadic::Dyadic;
use crate::numeric::interval::Interval;
use crate::numeric::random::draw_uniform;
use crate::runtime::buffer::Buffer;
use crate::runtime::simd::with_simd;
use crate::seed::block::LocalSeedRows;
use crate::seed::potential::sampler::{ExactMassSampler, MassSampler, compute_mass};
use crate::seed::seed_rows::{CandidatePool, SamplingRound};

pub struct LocalCandidatePool<'a> {
    block: LocalSeedRows<'a>,
    candidates: Centers,
    /// By row: its nearest candidate, and the float64 squared distance to it.
    labels: Buffer<u32>,
    distances: Buffer<f64>,
}

impl<'a> LocalCandidatePool<'a> {
    /// Creates an empty set of k-means|| candidates, with arrays for the nearest candidate of each
    /// row of `block`.
    pub fn new(block: LocalSeedRows<'a>) -> Result<Self> {
        let n = block.data.rows.n;
        Ok(Self {
            block,
            candidates: Centers::zeroed(0, block.data.rows.d)?,
            labels: Buffer::zeroed(n)?,
            distances: Buffer::zeroed(n)?,
        })
    }

    /// The weight of `row` times its exact squared distance to its nearest candidate.
    fn compute_exact_mass(&self, row: usize) -> Dyadic {
        let LocalSeedRows { engine, data, .. } = self.block;
        let nearest = self.candidates.center(self.labels[row] as usize);
        compute_exact_distance(engine, &data.rows, row, nearest).into_dyadic() * data.weight(row)
    }
}

impl CandidatePool for LocalCandidatePool<'_> {
    /// Appends k-means|| candidates and updates each row's nearest one. Returns bounds on the
    /// weighted sum of squared distances to them.
    fn add_candidates(&mut self, new_candidates: &Centers) -> Result<Interval> {
        let LocalSeedRows { engine, data, index, .. } = self.block;
        let previous_count = self.candidates.k;
        let rows = &data.rows;
        let new_labels = index.label_once(engine, data.rows, new_candidates)?;
        let mut candidates = Centers::zeroed(previous_count + new_candidates.k, rows.d)?;
        for candidate in 0..candidates.k {
            candidates.get_mut(candidate).copy_from_slice(if candidate < previous_count {
                self.candidates.get(candidate)
            } else {
                new_candidates.get(candidate - previous_count)
            });
        }
        let task_size = engine.compute_task_size(rows.n, 20 + rows.entries_per_row());
        let tasks =
            self.labels.chunks_mut(task_size).zip(self.distances.chunks_mut(task_size)).enumerate();
        engine.map_tasks(tasks, |(task, (task_labels, distances))| {
            let entries = task_labels.iter_mut().zip(distances);
            with_simd!(engine.isa, |simd| for (row, (label, distance)) in
                (task * task_size..).zip(entries)
            {
                let center = candidates.center(previous_count + new_labels[row] as usize);
                let proposed = ComputedDistance {
                    row,
                    center,
                    distance: compute_distance(simd, rows, row, center),
                };
                let current = ComputedDistance {
                    row,
                    center: candidates.center(*label as usize),
                    distance: *distance,
                };
                if previous_count == 0 || compare_distances(engine, rows, proposed, current).is_lt()
                {
                    (*label, *distance) =
                        (previous_count as u32 + new_labels[row], proposed.distance);
                }
            });
            Ok(())
        })?;
        engine.counters.float64_distances.add(rows.n);
        self.candidates = candidates;
        let mut sampler = MassSampler::new(&data);
        sampler
            .recompute_sums(engine, |row| compute_mass(data.weight(row), self.distances[row]))?;
        Ok(Interval::around(sampler.total, sampler.error()))
    }

    /// Returns the exact weighted sum of squared distances from the rows to their nearest
    /// candidates.
    fn compute_exact_potential(&mut self) -> Result<Dyadic> {
        let LocalSeedRows { engine, data, .. } = self.block;
        Ok(ExactMassSampler::new(engine, &data, |row| self.compute_exact_mass(row))?.total())
    }

    /// Returns the indices of the rows that one k-means|| `round` draws, each with probability k ×
    /// mass / potential, or `None` if rounding errors leave a draw uncertain.
    fn draw_candidates(&mut self, round: &SamplingRound) -> Result<Option<Vec<usize>>> {
        let LocalSeedRows { engine, data, first_row, .. } = self.block;
        let Interval { lower: potential_lower, upper: potential_upper } = round.potential;
        let k = round.k as f64;
        let distance_error = DistanceError::new(data.rows.d);
        let draw_for_row = |row| draw_uniform(round.key, round.round, first_row + row);
        // Each row that may be drawn, and whether that is certain.
        let possible_rows = engine.map_ranges(data.rows.n, 20, |rows| {
            let classify_row = |row: usize| {
                let weight = data.weight(row);
                let distance = self.distances[row];
                let fraction = draw_for_row(row) / k;
                let is_excluded = weight == 0.0
                    || fraction * potential_lower
                        > weight * distance_error.upper_bound(distance) + F64_UNDERFLOW_ERROR;
                (!is_excluded).then(|| {
                    let mass_lower = weight * distance_error.lower_bound(distance);
                    (row, fraction * potential_upper + F64_UNDERFLOW_ERROR < mass_lower)
                })
            };
            Ok(rows.filter_map(classify_row).collect::<Vec<_>>())
        })?;
        let mut drawn_rows = Vec::new();
        for (row, is_certain) in possible_rows.into_iter().flatten() {
            let is_drawn = match &round.exact_potential {
                Some(total) => total.clone() * draw_for_row(row) < self.compute_exact_mass(row) * k,
                None if is_certain => true,
                None => return Ok(None),
            };
            drawn_rows.extend(is_drawn.then_some(first_row + row));
        }
        Ok(Some(drawn_rows))
    }

    /// Returns, for each k-means|| candidate, the exact total weight of the rows nearest to it.
    fn sum_candidate_weights(&mut self) -> Result<Vec<Dyadic>> {
        let Some(weights) = self.block.data.weights else {
            let mut counts = vec![0u32; self.candidates.k];
            self.labels.iter().for_each(|&label| counts[label as usize] += 1);
            return Ok(counts.into_iter().map(|count| Dyadic::new(count, 0)).collect());
        };
        let mut sums = vec![Dyadic::default(); self.candidates.k];
        for (&label, &weight) in self.labels.iter().zip(weights) {
            sums[label as usize] += weight.into();
        }
        Ok(sums)
    }
}
