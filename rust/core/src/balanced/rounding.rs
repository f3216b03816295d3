//! Turns the rounded relaxation of a weighted assignment into labels that keep every load limit.
//!
//! A local search minimizes cost + penalty × violation. The penalties rise while a limit is broken
//! and fall once none is, so the search repeatedly crosses the boundary of the feasible region.
//! Yagiura, Ibaraki and Glover, "An ejection chain approach for the generalized assignment
//! problem" (2004), doi:10.1287/ijoc.1030.0036.
//!
//! `pykmeans/reference/rounding.py` performs the same float operations in the same order.

use crate::balanced::moves::{Neighborhood, Placement, build_neighborhood, compute_prices};
use crate::error::Result;
use crate::numeric::random::{draw_uniform, scale_to_index};
use crate::runtime::engine::Engine;

/// The `effort` for labels that the next Lloyd step replaces.
pub const STEP_EFFORT: usize = 50;
/// The `effort` for labels that the user receives.
pub const FINAL_EFFORT: usize = 6000;
/// The number of other clusters for each row: in the first search, and if that finds no labels.
const TARGET_COUNTS: [usize; 2] = [5, 24];
/// The search returns to its best labels at every multiple of this many feasible local minima.
const RESTART_PERIOD: usize = 5;
/// The search moves `PERTURBED_COUNT` random rows at every multiple of this many sweeps.
const PERTURBATION_PERIOD: usize = 32;
const PERTURBED_COUNT: usize = 4;
/// A smaller decrease of the penalized cost is rounding error.
const MIN_IMPROVEMENT: f64 = 1e-18;

/// A generalized assignment problem of m rows and k clusters.
pub struct RoundingProblem<'a> {
    /// m × k finite squared distances, row-major.
    pub distances: &'a [f64],
    /// The m positive weights, scaled to integers whose total is below 2^125.
    pub amounts: &'a [i128],
    /// The least total amount of each cluster. It may be negative.
    pub min_loads: &'a [i128],
    /// The greatest total amount of each cluster. It may be negative.
    pub max_loads: &'a [i128],
}

/// Returns the cheapest labels found near `labels` that keep every limit, or `None`.
///
/// The search ends once the weighted mean distance is at most `target_cost`, or after work
/// proportional to `effort`. While it has no feasible labels, it continues up to a fixed limit.
pub fn repair_labels(
    engine: &Engine,
    problem: &RoundingProblem,
    labels: &[u32],
    target_cost: f64,
    effort: usize,
) -> Result<Option<Vec<u32>>> {
    let total: i128 = problem.amounts.iter().sum();
    let limits = problem.min_loads.iter().zip(problem.max_loads);
    let limits: Vec<_> = limits.map(|(&min, &max)| (min.max(0), max.min(total))).collect();
    if limits.iter().any(|(min, max)| min > max) {
        return Ok(None);
    }
    if labels.is_empty() {
        return Ok(Some(Vec::new()));
    }
    // With distances and weights of at most 1, no cost overflows.
    let scale = problem.distances.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let distances: Vec<f64> = problem.distances.iter().map(|distance| distance / scale).collect();
    let weights: Vec<f64> =
        problem.amounts.iter().map(|&amount| amount as f64 / total as f64).collect();
    let prices = compute_prices(engine, &distances, labels)?;
    for target_count in TARGET_COUNTS {
        let neighborhood =
            build_neighborhood(engine, &distances, &weights, &prices, labels, target_count)?;
        let mut search = Search::new(problem.amounts, &limits, &neighborhood, &prices);
        if let Some(placements) = search.run(engine, target_cost / scale, effort)? {
            return Ok(Some(placements.iter().map(|placement| placement.cluster as u32).collect()));
        }
    }
    Ok(None)
}

/// A row that enters or leaves the cluster that `Search::improve_cluster` examines.
#[derive(Clone, Copy)]
struct Move {
    placement: Placement,
    /// The cluster at the other end of the move.
    other: usize,
    amount: i128,
    cost_change: f64,
    /// `cost_change` plus the change in the penalty of `other`.
    outer_change: f64,
}

/// The state of the local search.
struct Search<'a> {
    amounts: &'a [i128],
    limits: &'a [(i128, i128)],
    neighborhood: &'a Neighborhood,
    placements: Vec<Placement>,
    loads: Vec<i128>,
    /// Each cluster's penalty per unit of violation of its minimum and of its maximum.
    rates: Vec<[f64; 2]>,
    min_rate: f64,
    /// Each cluster's penalty at its current load.
    penalties: Vec<f64>,
    /// Whether each cluster has changed since it was last examined.
    is_pending: Vec<bool>,
    /// The right shift that makes a load fit in `i64`, which converts to float much faster.
    load_shift: u32,
    /// The fraction of the total amount that one unit of a shifted load represents.
    load_unit: f64,
    /// Added to every violation, so that a tiny one is also worth repairing.
    base_violation: f64,
    draw_count: usize,
    entering: Vec<Move>,
    leaving: Vec<Move>,
}

impl<'a> Search<'a> {
    /// A search from the initial placements, with rates just above those that `prices` imply.
    fn new(
        amounts: &'a [i128],
        limits: &'a [(i128, i128)],
        neighborhood: &'a Neighborhood,
        prices: &[f64],
    ) -> Self {
        let total: i128 = amounts.iter().sum();
        let load_shift = total.ilog2().saturating_sub(60);
        let margin = neighborhood.mean_margin.max(1e-12);
        let max_price = prices.iter().copied().fold(0.0, f64::max);
        let placements: Vec<_> = neighborhood.by_row.iter().map(|options| options[0]).collect();
        let mut loads = vec![0; limits.len()];
        for placement in &placements {
            loads[placement.cluster] += amounts[placement.row];
        }
        let mut search = Self {
            amounts,
            limits,
            neighborhood,
            placements,
            loads,
            rates: prices
                .iter()
                .map(|price| [max_price - price + margin, price + margin])
                .collect(),
            min_rate: 0.01 * margin,
            penalties: vec![0.0; limits.len()],
            is_pending: vec![true; limits.len()],
            load_shift,
            load_unit: 1.0 / (total >> load_shift) as f64,
            base_violation: 0.05 / amounts.len() as f64,
            draw_count: 0,
            entering: Vec::new(),
            leaving: Vec::new(),
        };
        (0..limits.len()).for_each(|cluster| search.mark_changed(cluster));
        search
    }

    /// Returns the cheapest feasible placements found, under the stopping rule of `repair_labels`.
    fn run(
        &mut self,
        engine: &Engine,
        target_cost: f64,
        effort: usize,
    ) -> Result<Option<Vec<Placement>>> {
        let (row_count, k) = (self.amounts.len(), self.limits.len());
        let mut work_limit = 1000 * row_count * k.min(20);
        let (mut best, mut best_cost) = (None, f64::INFINITY);
        let (mut work, mut sweep_count, mut minimum_count) = (0, 0, 0);
        loop {
            engine.check_interrupt()?;
            if (0..k).all(|cluster| self.find_broken_limit(cluster).is_none()) {
                let cost = self.placements.iter().fold(0.0, |sum, placement| sum + placement.cost);
                if cost < best_cost {
                    (best, best_cost) = (Some((self.placements.clone(), self.rates.clone())), cost);
                    work_limit = effort * (row_count * k).min(8192);
                }
                if !self.is_pending.contains(&true) {
                    minimum_count += 1;
                    if let Some((placements, rates)) = &best
                        && minimum_count % RESTART_PERIOD == 0
                    {
                        placements.iter().for_each(|&placement| self.move_row(placement));
                        self.rates.clone_from(rates);
                    }
                    self.lower_rates();
                }
            } else {
                self.raise_rates();
            }
            if best_cost <= target_cost || work >= work_limit {
                return Ok(best.map(|(placements, _)| placements));
            }
            sweep_count += 1;
            if sweep_count % PERTURBATION_PERIOD == 0 {
                (0..PERTURBED_COUNT).for_each(|_| self.move_random_row());
            }
            for cluster in 0..k {
                work += 1;
                if std::mem::take(&mut self.is_pending[cluster]) {
                    work += self.improve_cluster(cluster);
                }
            }
        }
    }

    /// Returns 0 if `cluster` is below its minimum load, and 1 if it is above its maximum.
    fn find_broken_limit(&self, cluster: usize) -> Option<usize> {
        let (load, (min, max)) = (self.loads[cluster], self.limits[cluster]);
        (load < min || load > max).then_some(usize::from(load > max))
    }

    /// Returns the penalty of `cluster` if `load_change` were added to its load.
    #[inline]
    fn compute_penalty(&self, cluster: usize, load_change: i128) -> f64 {
        let (load, (min, max)) = (self.loads[cluster] + load_change, self.limits[cluster]);
        let violation = (min - load).max(load - max);
        if violation <= 0 {
            return 0.0;
        }
        let fraction = (violation >> self.load_shift) as i64 as f64 * self.load_unit;
        self.rates[cluster][usize::from(load > max)] * (fraction + self.base_violation)
    }

    /// Updates the penalty of `cluster` after a change of its load or rates, and schedules it.
    fn mark_changed(&mut self, cluster: usize) {
        (self.penalties[cluster], self.is_pending[cluster]) =
            (self.compute_penalty(cluster, 0), true);
    }

    /// Replaces the current placement of `placement.row`.
    fn move_row(&mut self, placement: Placement) {
        let source = std::mem::replace(&mut self.placements[placement.row], placement).cluster;
        self.loads[source] -= self.amounts[placement.row];
        self.loads[placement.cluster] += self.amounts[placement.row];
        self.mark_changed(source);
        self.mark_changed(placement.cluster);
    }

    /// Returns the next of a fixed sequence of uniform floats, which keep the search from cycling.
    fn draw_next(&mut self) -> f64 {
        self.draw_count += 1;
        draw_uniform(0, 0, self.draw_count)
    }

    /// Gives a random row a random placement. On few rows, the descent alone can stay in a cycle.
    fn move_random_row(&mut self) {
        let by_row = &self.neighborhood.by_row;
        let options = &by_row[scale_to_index(by_row.len(), self.draw_next())];
        let placement = options[scale_to_index(options.len(), self.draw_next())];
        self.move_row(placement);
    }

    /// Raises the rate of each broken limit by up to 40%.
    fn raise_rates(&mut self) {
        for cluster in 0..self.limits.len() {
            if let Some(side) = self.find_broken_limit(cluster) {
                self.rates[cluster][side] *= 1.0 + 0.4 * self.draw_next();
                self.mark_changed(cluster);
            }
        }
    }

    /// Lowers every rate by up to 60%.
    fn lower_rates(&mut self) {
        for cluster in 0..self.limits.len() {
            self.rates[cluster] = self.rates[cluster]
                .map(|rate| (rate * (1.0 - 0.6 * self.draw_next())).max(self.min_rate));
            self.mark_changed(cluster);
        }
    }

    /// Applies the change that most lowers the penalized cost, if any does: one row enters
    /// `cluster`, one leaves it, or both. Returns the work done, in pairs of moves evaluated.
    fn improve_cluster(&mut self, cluster: usize) -> usize {
        let mut entering = std::mem::take(&mut self.entering);
        let mut leaving = std::mem::take(&mut self.leaving);
        let penalty = self.penalties[cluster];
        let (mut best_change, mut best) = (-MIN_IMPROVEMENT, [None; 2]);
        let mut work = 0;
        let mut evaluate_move = |placement: Placement, other: usize, moves: &mut Vec<Move>| {
            work += 1;
            let cost_change = placement.cost - self.placements[placement.row].cost;
            let lower_bound = cost_change - self.penalties[other];
            // New penalties only add to the change, so most moves need not compute them.
            if placement.is_paired || lower_bound - penalty < best_change {
                let amount = self.amounts[placement.row];
                let inflow = if placement.cluster == cluster { amount } else { -amount };
                let outer_change = lower_bound + self.compute_penalty(other, -inflow);
                let change = outer_change - penalty + self.compute_penalty(cluster, inflow);
                if change < best_change {
                    (best_change, best) = (change, [Some(placement), None]);
                }
                if placement.is_paired {
                    moves.push(Move { placement, other, amount, cost_change, outer_change });
                }
            }
        };
        for &placement in &self.neighborhood.by_cluster[cluster] {
            let source = self.placements[placement.row].cluster;
            if source != cluster {
                evaluate_move(placement, source, &mut entering);
                continue;
            }
            for &option in &self.neighborhood.by_row[placement.row] {
                if option.cluster != cluster {
                    evaluate_move(option, option.cluster, &mut leaving);
                }
            }
        }
        for first in &entering {
            let other_penalty = self.penalties[first.other];
            for second in &leaving {
                let is_swap = first.other == second.other;
                let mut outer_change = std::hint::select_unpredictable(
                    is_swap,
                    first.cost_change + second.cost_change - other_penalty,
                    first.outer_change + second.outer_change,
                );
                if outer_change - penalty < best_change {
                    let inflow = first.amount - second.amount;
                    if is_swap {
                        outer_change += self.compute_penalty(first.other, -inflow);
                    }
                    let change = outer_change - penalty + self.compute_penalty(cluster, inflow);
                    if change < best_change {
                        best_change = change;
                        best = [Some(first.placement), Some(second.placement)];
                    }
                }
            }
        }
        best.into_iter().flatten().for_each(|placement| self.move_row(placement));
        work += entering.len() * leaving.len();
        entering.clear();
        leaving.clear();
        (self.entering, self.leaving) = (entering, leaving);
        work
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;
    use crate::runtime::engine::Overrides;
    use crate::runtime::simd::Isa;

    /// Rows at 0, 1, 2 and 10, and centers at 0 and 10.
    const DISTANCES: [f64; 8] = [0.0, 100.0, 1.0, 81.0, 4.0, 64.0, 100.0, 0.0];

    fn build_engine() -> Engine {
        Engine::new(Isa::detect_available()[0], Overrides::default())
    }

    fn repair_example(
        engine: &Engine,
        amounts: &[i128],
        min_loads: &[i128],
        max_loads: &[i128],
    ) -> Result<Option<Vec<u32>>> {
        let problem = RoundingProblem { distances: &DISTANCES, amounts, min_loads, max_loads };
        repair_labels(engine, &problem, &[0, 0, 0, 1], 0.0, STEP_EFFORT)
    }

    #[test]
    fn a_light_row_moves_if_that_costs_less_than_the_boundary_row() {
        // Row 1 costs 1 × 80 to move, and row 2 costs 4 × 60.
        for limits in [([-5, 0], [7, i128::MAX]), ([i128::MIN, 3], [10, 10])] {
            let labels = repair_example(&build_engine(), &[3, 1, 4, 2], &limits.0, &limits.1);
            assert_eq!(labels.unwrap(), Some(vec![0, 1, 0, 1]));
        }
    }

    #[test]
    fn a_violation_below_float_precision_is_repaired() {
        let amounts = [3, 1, 4, 2].map(|amount: i128| amount << 120);
        let labels = repair_example(&build_engine(), &amounts, &[0, 0], &[(8 << 120) - 1; 2]);
        assert_eq!(labels.unwrap(), Some(vec![0, 1, 0, 1]));
    }

    #[test]
    fn infeasible_limits_give_none() {
        for max_loads in [[5, 5], [-1, 20]] {
            let labels = repair_example(&build_engine(), &[2, 2, 4, 2], &[0, 0], &max_loads);
            assert_eq!(labels.unwrap(), None);
        }
    }

    #[test]
    fn an_interrupt_ends_the_search() {
        let engine = build_engine();
        engine.interrupt();
        let result = repair_example(&engine, &[3, 1, 4, 2], &[0, 0], &[7, 7]);
        assert!(matches!(result, Err(Error::Interrupted)));
    }
}
