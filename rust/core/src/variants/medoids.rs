//! K-medoids by FasterPAM: Schubert and Rousseeuw (2021), doi:10.1016/j.is.2021.101804.
//!
//! The data is a symmetric n × n distance matrix, with a weight for each row. A slot is a position
//! in the list of medoids.

use fearless_simd::{f64x8, prelude::*};

use crate::data::dataset::Data;
use crate::data::element::Element;
use crate::data::rows::with_dense_values;
use crate::error::{Result, require};
use crate::runtime::engine::Engine;
use crate::runtime::prefetch::prefetch_cache_line;
use crate::runtime::ranges::split_range;
use crate::runtime::simd::{Line, iter_set_bits, load_line, load_padded, with_simd};

/// A swap must decrease the cost by this fraction, so that rounding errors cannot cause a cycle of
/// swaps.
const MIN_RELATIVE_GAIN: f64 = 1e-12;

/// PAM's BUILD initialization: returns the row indices of `k` medoids. The first are
/// `fixed_medoids`, and each other is chosen greedily to minimize the cost. The lowest row wins a
/// tie within `MIN_RELATIVE_GAIN`.
pub fn build_medoids(
    engine: &Engine,
    data: Data,
    k: usize,
    fixed_medoids: Vec<usize>,
) -> Result<Vec<usize>> {
    let mut search = MedoidSearch::new(engine, data, fixed_medoids)?;
    while search.medoids.len() < k {
        let costs = engine.map_ranges(data.rows.n, data.rows.n, |rows| {
            let candidates = rows.filter(|&row| search.is_candidate(row));
            Ok(candidates
                .map(|row| (search.compute_cost_with(row, &search.nearest_distances), row))
                .collect::<Vec<_>>())
        })?;
        let min_cost = costs.iter().flatten().fold(f64::INFINITY, |min, &(cost, _)| min.min(cost));
        let best =
            costs.iter().flatten().find(|&&(cost, _)| cost <= min_cost * (1.0 + MIN_RELATIVE_GAIN));
        require!(
            best.is_some(),
            "n_clusters is {k}, but X has only {} rows of positive weight",
            search.medoids.len()
        );
        search.medoids.extend(best.map(|&(_, row)| row));
        search.update_nearest_medoids(search.medoids.len() - 1);
    }
    Ok(search.medoids)
}

/// Runs FasterPAM: visits the rows cyclically, and immediately swaps each for the medoid that it
/// best replaces if that decreases the cost. The first `fixed_count` medoids are never replaced.
/// Returns the medoids' row indices, the number of passes started (at most `max_iter`), and whether
/// the search converged.
pub fn swap_medoids(
    engine: &Engine,
    data: Data,
    medoids: Vec<usize>,
    max_iter: usize,
    fixed_count: usize,
) -> Result<(Vec<usize>, usize, bool)> {
    require!(!medoids.is_empty(), "medoids is empty, expected at least one row index");
    let mut search = MedoidSearch::new(engine, data, medoids)?;
    let n = data.rows.n;
    // A position is pass × n + row, and the search has converged at `end`, a full cycle after the
    // last swap. Threads evaluate rows speculatively, in proportion to the recent interval between
    // swaps. Results after the first swap are discarded, so the thread count does not affect the
    // outcome.
    let mut position = 0;
    let mut end = n;
    let mut swap_interval = 0;
    let max_position = n.saturating_mul(max_iter);
    let task_size = engine.select_size((40_000 / n).max(1), 1);
    while position < end.min(max_position) {
        let task_count = if engine.thread_count() > 1 {
            (swap_interval / 2 / task_size).clamp(1, 256)
        } else {
            1
        };
        let lookahead = position..(position + task_count * task_size).min(end).min(max_position);
        let swaps =
            engine.map_tasks(split_range(lookahead.clone(), task_size), |mut positions| {
                let mut changes = Vec::new();
                Ok(positions.find_map(|position| {
                    Some((
                        position,
                        search.find_best_swap(position % n, fixed_count, &mut changes)?,
                    ))
                }))
            })?;
        (position, swap_interval) = (lookahead.end, swap_interval + lookahead.len());
        if let Some((swap_position, slot)) = swaps.into_iter().flatten().next() {
            search.medoids[slot] = swap_position % n;
            search.update_nearest_medoids(slot);
            (position, end, swap_interval) =
                (swap_position + 1, swap_position + n, swap_interval / 2);
        }
    }
    Ok((search.medoids, position.div_ceil(n), position >= end))
}

/// A set of medoids, with each row's two nearest. The `Line` vectors have one value per row, and
/// zeros as padding.
struct MedoidSearch<'a> {
    engine: &'a Engine,
    data: Data<'a>,
    /// By slot: the medoid's row index.
    medoids: Vec<usize>,
    weights: Vec<Line>,
    nearest_distances: Vec<Line>,
    second_distances: Vec<Line>,
    /// By row: the slots of its nearest and second nearest medoids.
    nearest_slots: Vec<[u32; 2]>,
    /// By slot: the increase in cost if that medoid were removed.
    removal_losses: Vec<f64>,
    /// The weighted sum of `nearest_distances`.
    cost: f64,
}

impl<'a> MedoidSearch<'a> {
    /// Starts a search from the row indices `medoids`, and finds each row's two nearest. Fails if
    /// the distance matrix `data` is not square or an index is out of range.
    fn new(engine: &'a Engine, data: Data<'a>, medoids: Vec<usize>) -> Result<Self> {
        let n = data.rows.n;
        require!(
            n == data.rows.d,
            "the distance matrix must be square, but has shape ({n}, {})",
            data.rows.d
        );
        for &row in &medoids {
            require!(row < n, "medoid index {row} is out of range for {n} rows");
        }
        let build_lines = |get_value: &dyn Fn(usize) -> f64| {
            let mut values = vec![[0.0; 8]; n.div_ceil(8)];
            (0..n).for_each(|row| values[row / 8][row % 8] = get_value(row));
            values
        };
        let weights = build_lines(&|row| data.weight(row));
        let nearest_distances = build_lines(&|_| f64::INFINITY);
        let second_distances = nearest_distances.clone();
        let nearest_slots = vec![[u32::MAX; 2]; n];
        let removal_losses = Vec::new();
        let mut search = Self {
            engine,
            data,
            medoids,
            weights,
            nearest_distances,
            second_distances,
            nearest_slots,
            removal_losses,
            cost: 0.0,
        };
        for slot in 0..search.medoids.len() {
            engine.check_interrupt()?;
            search.update_nearest_medoids(slot);
        }
        Ok(search)
    }

    /// Whether `row` can become a medoid: it has positive weight and is not one already.
    fn is_candidate(&self, row: usize) -> bool {
        self.data.weight(row) > 0.0 && !self.medoids.contains(&row)
    }

    /// Updates each row's two nearest medoids, each medoid's cost of removal and the total cost,
    /// after `self.medoids[slot]` was added or replaced.
    fn update_nearest_medoids(&mut self, slot: usize) {
        let matrix = &self.data.rows;
        let medoids = &self.medoids;
        let nearest = self.nearest_distances.as_flattened_mut();
        let second = self.second_distances.as_flattened_mut();
        (self.removal_losses, self.cost) = (vec![0.0; medoids.len()], 0.0);
        with_dense_values!(matrix, |values| {
            for (row, slots) in self.nearest_slots.iter_mut().enumerate() {
                let mut distances = [nearest[row], second[row]];
                let mut slots_to_check = slot..slot + 1;
                if slots.contains(&(slot as u32)) {
                    (distances, slots_to_check) = ([f64::INFINITY; 2], 0..medoids.len());
                }
                for slot in slots_to_check {
                    let distance = values[medoids[slot] * matrix.n + row].to_f64();
                    if distance < distances[0] {
                        (distances, *slots) = ([distance, distances[0]], [slot as u32, slots[0]]);
                    } else if distance < distances[1] {
                        (distances[1], slots[1]) = (distance, slot as u32);
                    }
                }
                [nearest[row], second[row]] = distances;
                let weight = self.data.weight(row);
                self.cost += weight * distances[0];
                self.removal_losses[slots[0] as usize] += weight * (distances[1] - distances[0]);
            }
        });
    }

    /// Returns the total cost if row `candidate` is added as a medoid, given each row's distance to
    /// the nearest other medoid in `other_distances`.
    fn compute_cost_with(&self, candidate: usize, other_distances: &[Line]) -> f64 {
        with_dense_values!(self.data.rows, |values| with_simd!(self.engine.isa, |simd| {
            let values = &values[candidate * self.data.rows.n..];
            let mut cost = f64x8::splat(simd, 0.0);
            for (line, (other, weight)) in other_distances.iter().zip(&self.weights).enumerate() {
                let distance = Element::widen_line(simd, &load_padded(&values[8 * line..]));
                cost = distance.min(load_line(simd, other)).mul_add(load_line(simd, weight), cost);
            }
            cost.reduce_sum()
        }))
    }

    /// Returns the index in `self.medoids` of the medoid that row `candidate` best replaces, or
    /// `None` if no swap decreases the cost by `MIN_RELATIVE_GAIN`. The first `fixed_count` medoids
    /// are excluded. `changes` is a reused buffer.
    fn find_best_swap(
        &self,
        candidate: usize,
        fixed_count: usize,
        changes: &mut Vec<[f64; 4]>,
    ) -> Option<usize> {
        let slots = fixed_count..self.medoids.len();
        if slots.is_empty() || !self.is_candidate(candidate) {
            return None;
        }
        let min_gain = MIN_RELATIVE_GAIN * self.cost;
        if self.medoids.len() == 1 {
            return (self.compute_cost_with(candidate, &self.second_distances)
                < self.cost - min_gain)
                .then_some(0);
        }
        // Four accumulators per medoid, so that its consecutive rows do not form one dependency
        // chain.
        changes.clear();
        changes.extend(self.removal_losses.iter().map(|&loss| [loss, 0.0, 0.0, 0.0]));
        let shared_change =
            with_dense_values!(self.data.rows, |values| with_simd!(self.engine.isa, |simd| {
                self.accumulate_swap_changes(simd, &values[candidate * self.data.rows.n..], changes)
            }));
        // The rounding error of a large removal loss can exceed the change, so these sums only
        // exclude slots, and the cost of each remaining slot is recomputed.
        let relative_error = self.data.rows.n as f64 * f64::EPSILON;
        let bound_change = |slot: usize| {
            let [a, b, c, d] = changes[slot];
            let error = self.removal_losses[slot] * relative_error;
            let change = shared_change + (a + b) + (c + d);
            (change - error, change + error)
        };
        let min_upper =
            slots.clone().map(bound_change).map(|(_, upper)| upper).fold(f64::INFINITY, f64::min);
        let threshold = (min_upper + min_gain).min(-min_gain);
        let mut best_slot = None;
        let mut min_cost = self.cost;
        let may_be_best = |&slot: &usize| {
            let (lower, _) = bound_change(slot);
            lower <= threshold && self.cost > 0.0
        };
        for slot in slots.filter(may_be_best) {
            let cost = self.compute_swap_cost(candidate, slot);
            if cost < min_cost - min_gain {
                (best_slot, min_cost) = (Some(slot), cost);
            }
        }
        best_slot
    }

    /// Returns the total cost if row `candidate` replaced the medoid `self.medoids[slot]`.
    fn compute_swap_cost(&self, candidate: usize, slot: usize) -> f64 {
        let mut remaining_distances = self.nearest_distances.clone();
        for (row, _) in
            self.nearest_slots.iter().enumerate().filter(|(_, slots)| slots[0] == slot as u32)
        {
            remaining_distances[row / 8][row % 8] = self.second_distances[row / 8][row % 8];
        }
        self.compute_cost_with(candidate, &remaining_distances)
    }

    /// Evaluates a candidate medoid from its `distances` to all rows. Returns the change in cost
    /// that is independent of which medoid is removed, and adds to `changes` the correction to each
    /// medoid's cost of removal. Only rows nearer to the candidate than to their second nearest
    /// medoid contribute.
    #[inline(always)]
    fn accumulate_swap_changes<S: Simd, T: Element>(
        &self,
        simd: S,
        distances: &[T],
        changes: &mut [[f64; 4]],
    ) -> f64 {
        let mut shared_change = f64x8::splat(simd, 0.0);
        let line_count = self.weights.len();
        let nearest = &self.nearest_distances[..line_count];
        let second = &self.second_distances[..line_count];
        let weights = &self.weights[..];
        let mut loss_changes = [[0.0; 8]; 8];
        for first_line in (0..line_count).step_by(8) {
            let mut nearer_mask = 0;
            for line in first_line..line_count.min(first_line + 8) {
                prefetch_cache_line(distances.as_ptr().wrapping_add(8 * line + 256));
                let distance = T::widen_line(simd, &load_padded(&distances[8 * line..]));
                let nearest = load_line(simd, &nearest[line]);
                let second = load_line(simd, &second[line]);
                let weight = load_line(simd, &weights[line]);
                shared_change = (distance - nearest).min(0.0).mul_add(weight, shared_change);
                loss_changes[line % 8] = *((distance.max(nearest) - second) * weight);
                nearer_mask |= distance.simd_lt(second).to_bitmask() << (8 * (line % 8));
            }
            for bit in iter_set_bits(nearer_mask) {
                changes[self.nearest_slots[8 * first_line + bit][0] as usize][bit % 4] +=
                    loss_changes[bit / 8 % 8][bit % 8];
            }
        }
        shared_change.reduce_sum()
    }
}
