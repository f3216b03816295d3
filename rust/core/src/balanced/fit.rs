//! Lloyd's algorithm in which each labeling keeps the size limits.

use std::borrow::Borrow;

use crate::algorithms::empty_clusters::FarthestRows;
use crate::algorithms::fit::{seed_problem, solve_problem};
use crate::algorithms::lloyd::{
    Clustering, LloydRows, LloydState, Observer, Problem, StoppingCriteria,
};
use crate::assign::assigner::{Assigner, SquaredShifts};
use crate::balanced::assignment::Solution;
use crate::balanced::limits::SizeLimits;
use crate::balanced::relaxation::Relaxation;
use crate::balanced::rounding::{FINAL_EFFORT, STEP_EFFORT};
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::error::Result;
use crate::exact::sums::{ClusterSums, Move};
use crate::numeric::dyadic::Dyadic;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::runtime::heap::reserve_additional;
use crate::runtime::simd::Line;
use crate::seed::init::Init;
use crate::variants::spherical::{normalize_center, seed_unit_centers};

/// The result of one run within size limits.
pub struct BalancedRun {
    pub clustering: Clustering,
    /// The least cost for the final centers if a row may be split, rounded once.
    pub lower_bound: f64,
    /// Whether the last step has made the search of `assign_within_limits`.
    pub has_final_search: bool,
}

impl Borrow<Clustering> for BalancedRun {
    fn borrow(&self) -> &Clustering {
        &self.clustering
    }
}

/// Runs Lloyd's algorithm within `limits` from each of `starts`, and returns the run with
/// the lowest inertia. The labels of rows of zero weight are not defined. With `is_spherical`,
/// the rows and any fixed centers must have unit norm, and the other centers keep it.
pub fn fit_balanced(
    engine: &Engine,
    data: Data,
    starts: Vec<Init>,
    limits: &SizeLimits,
    is_spherical: bool,
    stopping: StoppingCriteria,
    observer: Option<Observer>,
) -> Result<BalancedRun> {
    let k = limits.min_loads.len();
    let max_effort = (FINAL_EFFORT / starts.len().max(1)).max(STEP_EFFORT);
    let seed_centers = if is_spherical { seed_unit_centers } else { seed_problem };
    let center_rule =
        |mean: &mut [Line]| !is_spherical || normalize_center(engine, data.rows.precision(), mean);
    solve_problem(engine, data, k, starts, observer.is_none(), |problem: &Problem, init| {
        let start = seed_centers(problem, k, init)?;
        let assigner = problem.index.build_assigner(engine, data.rows, &start.centers, None)?;
        let mut rows = LimitedRows {
            method: Method::Nearest(assigner),
            labeling: Labeling { data, labels: Vec::new() },
            engine,
            limits,
            relocations: Vec::new(),
            max_effort,
            has_final_search: false,
        };
        let clustering = LloydState::new(
            engine,
            data.rows.shape(),
            &problem.sum_of_squares,
            start.centers,
            start.fixed_count,
        )?
        .run_iterations(&mut rows, stopping, observer, &center_rule)?;
        let lower_bound = match &rows.method {
            Method::Priced(relaxation) if limits.has_weights() => relaxation
                .compute_cost(&data, &problem.sum_of_squares, &clustering.centers)?
                .to_f64(),
            _ => clustering.inertia(),
        };
        Ok(BalancedRun { clustering, lower_bound, has_final_search: rows.has_final_search })
    })
}

/// How a run labels its rows.
enum Method<'a> {
    /// By the nearest center, as k-means does, for as long as that keeps the limits.
    Nearest(Box<dyn Assigner + 'a>),
    Priced(Box<Relaxation<'a>>),
}

/// The labels that the cluster sums hold.
struct Labeling<'a> {
    data: Data<'a>,
    /// They keep the limits, or are empty before the first step.
    labels: Vec<u32>,
}

impl Labeling<'_> {
    /// Replaces the labels with `labels`, and updates `sums`. Returns the previous labels.
    fn replace_labels(&mut self, labels: Vec<u32>, sums: &ClusterSums) -> Result<Vec<u32>> {
        if self.labels.is_empty() {
            sums.add_all_rows(&self.data, &labels)?;
        }
        let mut moves = Vec::new();
        for (row, (&from, &to)) in self.labels.iter().zip(&labels).enumerate() {
            if from != to {
                reserve_additional(&mut moves, 1)?;
                moves.push(Move::single(row, from, to));
            }
        }
        sums.apply_moves_in_parallel(&self.data, &moves)?;
        Ok(std::mem::replace(&mut self.labels, labels))
    }

    /// Takes `labels` if they cost less for `centers` than the current ones. Returns whether they do.
    fn keep_cheaper_labels(
        &mut self,
        labels: Vec<u32>,
        centers: &Centers,
        sums: &ClusterSums,
    ) -> Result<bool> {
        let compute_cost = || sums.compute_inertia(&Dyadic::default(), centers);
        let previous_cost = compute_cost()?;
        let previous_labels = self.replace_labels(labels, sums)?;
        let is_cheaper = compute_cost()? < previous_cost;
        if !is_cheaper {
            self.replace_labels(previous_labels, sums)?;
        }
        Ok(is_cheaper)
    }
}

struct LimitedRows<'a> {
    engine: &'a Engine,
    limits: &'a SizeLimits<'a>,
    method: Method<'a>,
    labeling: Labeling<'a>,
    /// The moves into empty clusters from which the current centers were computed.
    relocations: Vec<Move>,
    /// For the second search among weighted labelings, in a step whose first one fails.
    max_effort: usize,
    /// As in `BalancedRun`.
    has_final_search: bool,
}

impl LimitedRows<'_> {
    /// Labels the rows by their nearest centers, or else switches `method` if that breaks a limit.
    /// Does nothing after the switch.
    fn assign_by_distance(
        &mut self,
        centers: &Centers,
        shifts: SquaredShifts,
        sums: &ClusterSums,
    ) -> Result<()> {
        let Method::Nearest(assigner) = &mut self.method else { return Ok(()) };
        assigner.assign_rows(centers, shifts, &|_| Ok(()))?;
        let labels = assigner.collect_labels()?.into_vec()?;
        if self.limits.admits_labels(&labels) {
            return self.labeling.replace_labels(labels, sums).map(drop);
        }
        let relaxation =
            Relaxation::new(self.engine, self.labeling.data.rows, self.limits, &labels)?;
        self.method = Method::Priced(Box::new(relaxation));
        Ok(())
    }

    /// Labels the rows from the relaxation, once a limit has bound. The labels then change only if
    /// that lowers the cost, so a run ends.
    fn assign_by_price(&mut self, centers: &Centers, sums: &ClusterSums) -> Result<()> {
        let Method::Priced(relaxation) = &mut self.method else { return Ok(()) };
        let (solution, labeling) = (Solution::new(relaxation, centers)?, &mut self.labeling);
        self.has_final_search = false;
        if labeling.labels.is_empty() {
            return labeling
                .replace_labels(solution.find_first_labels(STEP_EFFORT)?, sums)
                .map(drop);
        }
        if let Some(labels) = solution.find_labels(STEP_EFFORT, None)?
            && labeling.keep_cheaper_labels(labels, centers, sums)?
        {
            return Ok(());
        }
        if self.limits.has_weights()
            && let Some(labels) = solution.find_labels(self.max_effort, Some(&labeling.labels))?
        {
            labeling.keep_cheaper_labels(labels, centers, sums)?;
            self.has_final_search = self.max_effort == FINAL_EFFORT && solution.searches_all_rows();
        }
        Ok(())
    }
}

impl LloydRows for LimitedRows<'_> {
    /// Labels the rows within the limits.
    fn assign_rows(
        &mut self,
        centers: &Centers,
        shifts: SquaredShifts,
        sums: &ClusterSums,
    ) -> Result<()> {
        sums.apply_moves(&self.labeling.data, &self.relocations)?;
        for relocation in self.relocations.drain(..) {
            self.labeling.labels[relocation.row as usize] = relocation.to;
        }
        self.assign_by_distance(centers, shifts, sums)?;
        self.assign_by_price(centers, sums)
    }

    /// Returns the moves of k-means into `empty_clusters`, except those that would break a limit.
    fn relocate_rows(
        &mut self,
        centers: &Centers,
        empty_clusters: &[u32],
        fixed_count: usize,
        _: &ClusterSums,
    ) -> Result<Vec<Move>> {
        let Labeling { data, labels } = &self.labeling;
        let mut loads = self.limits.compute_loads(labels);
        self.relocations = FarthestRows::from_centers(self.engine, data, labels, centers)?
            .into_relocations(empty_clusters, fixed_count);
        self.relocations.retain(|&Move { row, from, to, .. }| {
            let (amount, from) = (self.limits.amount(row as usize), from as usize);
            let is_allowed = self.limits.admits_load(from, loads[from] - amount)
                && self.limits.admits_load(to as usize, amount);
            loads[from] -= if is_allowed { amount } else { 0 };
            is_allowed
        });
        Ok(self.relocations.clone())
    }

    /// All rows and weights, because relocations use the original row indices.
    fn relocated_data(&self) -> Data<'_> {
        self.labeling.data
    }

    /// Returns each row's label from the last assignment.
    fn collect_labels(&self) -> Result<Buffer<u32>> {
        Buffer::from_slice(&self.labeling.labels)
    }
}
