//! Exact k-means for few points. Brusco, "A repetitive branch-and-bound procedure for minimum
//! within-cluster sums of squares partitioning" (2006), doi:10.1007/s11336-004-1218-1.
//!
//! The search solves the last k + 1 points, then the last k + 2, and so on. The cost of the points
//! assigned so far, plus the optimum of the remaining points, is a lower bound on every completion.

use std::time::{Duration, Instant};

use dashu_int::IBig;

use crate::data::dataset::Data;
use crate::error::{Result, require};
use crate::numeric::common_exponent::CommonExponent;
use crate::numeric::dyadic::{Dyadic, compute_unit_scale, extract_exponent, power_of_two};
use crate::numeric::ratio::Ratio;
use crate::runtime::engine::Engine;

/// Limits the recursion depth, which is one level per point.
const MAX_POINTS: usize = 512;
/// Values are scaled to about 2^400, which keeps their differences as far as possible from
/// underflow.
const SCALED_EXPONENT: i32 = 400;
/// The work between two checks of the deadline and for interrupts.
const WORK_PER_CHECK: u64 = 1 << 16;

#[derive(Clone, Copy)]
pub struct SearchBudget {
    /// In units of about one addition.
    pub max_work: u64,
    pub timeout_seconds: f64,
}

pub struct BranchAndBoundResult {
    /// Each distinct row's cluster in the optimum, or `None` if the budget ran out.
    pub labels: Option<Vec<u32>>,
    /// A lower bound on the optimal inertia, which holds even if the budget ran out.
    pub lower_bound: f64,
}

/// The optimal partition of the distinct rows into `k` clusters, which are numbered in the order of
/// their first rows. The lexicographically smallest label sequence wins a tie.
///
/// Identical rows must be adjacent, and count as one point. Weights must be positive.
pub fn run_branch_and_bound(
    engine: &Engine,
    data: Data,
    k: usize,
    budget: SearchBudget,
) -> Result<BranchAndBoundResult> {
    data.rows.require_finite()?;
    let zero_weight_count = data.rows.n - data.positive_weight_rows().count();
    require!(zero_weight_count == 0, "the weights must be positive, but {zero_weight_count} are 0");
    let points = DistinctPoints::new(data);
    let n = points.rows.len();
    require!(
        (1..=n).contains(&k) && n <= MAX_POINTS,
        "branch and bound needs 1 <= n_clusters <= distinct rows <= {MAX_POINTS}, \
         got n_clusters={k} and {n} distinct rows"
    );
    let mut search = BranchAndBound::new(engine, &points, k, budget)?;
    let mut first_solved = n - k;
    search.best_labels[first_solved..]
        .iter_mut()
        .zip(0..)
        .for_each(|(label, cluster)| *label = cluster);
    while first_solved > 0 && search.solve_suffix(first_solved - 1)? {
        first_solved -= 1;
    }
    let lower_bound =
        search.suffix_optima[first_solved] / search.error_factor - search.absolute_error;
    Ok(BranchAndBoundResult {
        labels: (first_solved == 0).then(|| search.to_input_order(&search.best_labels)),
        lower_bound: points.unscale_cost(lower_bound.max(0.0)),
    })
}

/// The distinct rows, with the powers of two by which the search scales values and weights.
struct DistinctPoints<'a> {
    data: Data<'a>,
    /// The rows that make up each point.
    rows: Vec<std::ops::Range<usize>>,
    scale: f64,
    weight_scale: f64,
}

impl<'a> DistinctPoints<'a> {
    /// Groups adjacent identical rows of `data` into points, and chooses the powers of two that
    /// scale values and weights away from underflow.
    fn new(data: Data<'a>) -> Self {
        let n = data.rows.n;
        let ends = (1..=n).filter(|&row| row == n || !data.rows.has_equal_rows(row - 1, row));
        let rows = ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end)).collect();
        let max_magnitude =
            (0..n).flat_map(|row| data.rows.row(row)).map(f64::abs).fold(0.0, f64::max);
        let scale = (compute_unit_scale(max_magnitude) * power_of_two(SCALED_EXPONENT))
            .min(power_of_two(1000));
        let weight_scale = compute_unit_scale(data.max_weight());
        Self { data, rows, scale, weight_scale }
    }

    /// The unscaled values of the distinct row with the index `point`.
    fn coordinates(&self, point: usize) -> impl Iterator<Item = f64> {
        self.data.rows.row(self.rows[point].start)
    }

    /// The unscaled weight of each identical row that was merged into `point`.
    fn weights(&self, point: usize) -> impl Iterator<Item = f64> {
        self.rows[point].clone().map(|row| self.data.weight(row))
    }

    /// The squared distance between the distinct rows `a` and `b`, after scaling by `self.scale`.
    fn compute_distance(&self, a: usize, b: usize) -> f64 {
        let pairs = self.coordinates(a).zip(self.coordinates(b));
        pairs.map(|(a, b)| (a * self.scale - b * self.scale).powi(2)).sum()
    }

    /// Converts the inertia `cost` from the search's power-of-two scaling to the units of the data,
    /// rounding down.
    fn unscale_cost(&self, cost: f64) -> f64 {
        let exponent = -2 * extract_exponent(self.scale) - extract_exponent(self.weight_scale);
        (Dyadic::new(1, exponent) * cost).to_f64().next_down().max(0.0)
    }

    /// For each distinct row, its weight followed by its weighted coordinates, as exact scaled
    /// integers.
    fn to_integers(&self) -> Vec<Vec<IBig>> {
        let points = 0..self.rows.len();
        let value_exponent =
            CommonExponent::from_values(points.clone().flat_map(|point| self.coordinates(point)));
        let weight_exponent =
            CommonExponent::from_values(points.clone().flat_map(|point| self.weights(point)));
        let compute_moments = |point| {
            let weight: IBig =
                self.weights(point).map(|weight| weight_exponent.to_integer(weight)).sum();
            let sums =
                self.coordinates(point).map(|value| value_exponent.to_integer(value) * &weight);
            [weight.clone()].into_iter().chain(sums).collect()
        };
        points.map(compute_moments).collect()
    }
}

/// Returns Σ ‖cluster sum‖² / cluster weight over the `k` clusters of `labels`, exactly, for
/// `points` from `to_integers`. The inertia of the partition is a constant minus this gain.
fn compute_exact_gain(points: &[Vec<IBig>], labels: &[u32], k: usize) -> Ratio<IBig> {
    let mut clusters = vec![vec![IBig::ZERO; points[0].len()]; k];
    for (point, &label) in points.iter().zip(labels) {
        clusters[label as usize].iter_mut().zip(point).for_each(|(sum, term)| *sum += term);
    }
    let compute_cluster_gain = |sums: &Vec<IBig>| Ratio {
        numerator: sums[1..].iter().map(|x| x * x).sum(),
        denominator: sums[0].clone(),
    };
    clusters.iter().map(compute_cluster_gain).fold(Ratio::<IBig>::default(), std::ops::Add::add)
}

/// Returns the row indices in an order in which each row is the farthest from the `window_size`
/// rows before it. In every suffix, a wrong assignment then raises the inertia early, which prunes
/// more branches.
fn order_by_dispersion(distances: &[Vec<f64>], window_size: usize) -> Vec<usize> {
    let mut remaining: Vec<(usize, f64)> =
        distances.iter().map(|row| row.iter().sum()).enumerate().collect();
    let mut order = Vec::new();
    while let Some(index) =
        (0..remaining.len()).max_by(|&a, &b| remaining[a].1.total_cmp(&remaining[b].1))
    {
        let (point, _) = remaining.swap_remove(index);
        order.push(point);
        let recent = &order[order.len().saturating_sub(window_size)..];
        for (other, min_distance) in &mut remaining {
            *min_distance =
                recent.iter().map(|&point| distances[*other][point]).fold(f64::MAX, f64::min);
        }
    }
    order
}

/// A cluster under construction. Its cost is Σ wᵢwⱼ‖xᵢ − xⱼ‖² over its pairs, divided by its
/// weight. No term is negative, so rounding errors stay relative however far the data is from zero.
#[derive(Clone, Copy, Default)]
struct PartialCluster {
    weight: f64,
    pair_distance_sum: f64,
    cost: f64,
}

impl PartialCluster {
    /// Returns this cluster's weight and inertia after adding a row of `weight`. `distance_sum` is
    /// the sum of that row's squared distances to the members, each times the member's weight.
    fn with_point(self, weight: f64, distance_sum: f64) -> Self {
        let pair_distance_sum = self.pair_distance_sum + weight * distance_sum;
        let weight = self.weight + weight;
        Self { weight, pair_distance_sum, cost: pair_distance_sum / weight }
    }
}

/// The state of the search. Points are indexed by their position in `order`.
struct BranchAndBound<'a> {
    engine: &'a Engine,
    points: &'a DistinctPoints<'a>,
    k: usize,
    order: Vec<usize>,
    weights: Vec<f64>,
    /// Entry `[a][b]` is the squared distance between points a and b, times the weight of b.
    weighted_distances: Vec<Vec<f64>>,
    /// A computed cost is within this factor of the true cost, plus or minus `absolute_error`.
    error_factor: f64,
    absolute_error: f64,
    /// Entry `p` is the optimal cost of the points from `p` on.
    suffix_optima: Vec<f64>,

    /// The start of the suffix being solved.
    first_point: usize,
    labels: Vec<u32>,
    clusters: Vec<PartialCluster>,
    /// By point of the current branch and by cluster: the sum of the point's `weighted_distances`
    /// to the cluster's members.
    cluster_distance_sums: Vec<f64>,
    best_labels: Vec<u32>,
    /// A branch whose lower bound reaches this cost is pruned.
    cutoff: f64,
    integer_points: Option<Vec<Vec<IBig>>>,

    work: u64,
    next_check: u64,
    max_work: u64,
    deadline: Option<Instant>,
}

impl<'a> BranchAndBound<'a> {
    /// Prepares the search for the optimal `k` clusters of `points`: computes their pairwise
    /// squared distances, the branching order, the error bounds and the deadline.
    fn new(
        engine: &'a Engine,
        points: &'a DistinctPoints,
        k: usize,
        budget: SearchBudget,
    ) -> Result<Self> {
        let n = points.rows.len();
        let rows = points.data.rows;
        let timeout = Duration::try_from_secs_f64(budget.timeout_seconds.max(0.0)).ok();
        let distances = engine
            .map_tasks(0..n, |a| Ok((0..n).map(|b| points.compute_distance(a, b)).collect()))?;
        let order = order_by_dispersion(&distances, k + k / 2);
        let sum_weights = |&point| points.weights(point).map(|w| w * points.weight_scale).sum();
        // Clamping a smaller weight keeps NaN out of the costs. It also invalidates their error
        // bound, so `absolute_error` is then infinite, and only exact comparisons decide the
        // result.
        let min_weight = power_of_two(-300);
        let weights: Vec<f64> =
            order.iter().map(sum_weights).map(|w: f64| w.max(min_weight)).collect();
        let weigh_distances =
            |&a: &usize| order.iter().zip(&weights).map(|(&b, w)| w * distances[a][b]).collect();
        Ok(Self {
            engine,
            points,
            k,
            weighted_distances: order.iter().map(weigh_distances).collect(),
            error_factor: 1.0 + (8 * n * (n + rows.n + rows.d + 8)) as f64 * f64::EPSILON,
            absolute_error: if weights.contains(&min_weight) {
                f64::INFINITY
            } else {
                power_of_two(-700)
            },
            order,
            weights,
            suffix_optima: vec![0.0; n + 1],
            first_point: n,
            labels: vec![0; n],
            clusters: vec![PartialCluster::default(); k],
            cluster_distance_sums: vec![0.0; n * k],
            best_labels: vec![0; n],
            cutoff: 0.0,
            integer_points: None,
            work: 0,
            next_check: 0,
            max_work: budget.max_work,
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
        })
    }

    /// Finds the optimal clustering of the rows from position `first_point` on in the search order,
    /// starting from the optimum of the rows after it. Returns false if the work or time limit is
    /// reached.
    fn solve_suffix(&mut self, first_point: usize) -> Result<bool> {
        let n = self.order.len();
        let initial_work = self.work;
        let mut clusters = self.clusters.clone();
        let mut distance_sums = vec![0.0; self.k];
        for point in first_point + 1..n {
            let label = self.best_labels[point];
            let members =
                (first_point + 1..point).filter(|&other| self.best_labels[other] == label);
            let distance_sum = members.map(|other| self.weighted_distances[point][other]).sum();
            clusters[label as usize] =
                clusters[label as usize].with_point(self.weights[point], distance_sum);
            distance_sums[label as usize] += self.weighted_distances[first_point][point];
        }
        let compute_increase = |cluster: usize| {
            clusters[cluster].with_point(self.weights[first_point], distance_sums[cluster]).cost
                - clusters[cluster].cost
        };
        let best_cluster = (0..self.k)
            .min_by(|&a, &b| compute_increase(a).total_cmp(&compute_increase(b)))
            .unwrap_or(0);
        self.first_point = first_point;
        self.best_labels[first_point] = best_cluster as u32;
        self.set_best_cost(
            clusters.iter().map(|cluster| cluster.cost).sum::<f64>()
                + compute_increase(best_cluster),
        );
        let is_complete = self.branch_on_point(first_point, 0, 0.0);
        self.engine.counters.float64_distances.add((self.work - initial_work) as usize);
        is_complete
    }

    /// Records `cost` as the lowest inertia so far of the rows being solved, and updates the
    /// pruning threshold `cutoff`. Only the full problem must keep the branches that are within
    /// rounding error of the best.
    fn set_best_cost(&mut self, cost: f64) {
        self.suffix_optima[self.first_point] = cost;
        let tie_threshold = (cost + self.absolute_error) * self.error_factor * self.error_factor
            + self.absolute_error;
        self.cutoff = if self.first_point == 0 { tie_threshold } else { cost };
    }

    /// Recursively tries every cluster for the row at position `point` and for the rows after it,
    /// pruning by lower bounds. The rows before it occupy `cluster_count` clusters, with the
    /// inertia `cost`. Returns false if the work or time limit is reached.
    fn branch_on_point(&mut self, point: usize, cluster_count: usize, cost: f64) -> Result<bool> {
        let n = self.order.len();
        let k = self.k;
        if point == n {
            self.update_incumbent(cost);
            return Ok(true);
        }
        self.work += (point - self.first_point + 4 * cluster_count + 16) as u64;
        if self.work >= self.next_check {
            self.engine.check_interrupt()?;
            if self.work > self.max_work
                || self.deadline.is_some_and(|deadline| Instant::now() > deadline)
            {
                return Ok(false);
            }
            self.next_check = self.max_work.min(self.work + WORK_PER_CHECK);
        }
        let distance_sums = &mut self.cluster_distance_sums[point * k..][..k];
        distance_sums.fill(0.0);
        for (&label, distance) in self.labels[self.first_point..point]
            .iter()
            .zip(&self.weighted_distances[point][self.first_point..])
        {
            distance_sums[label as usize] += distance;
        }
        // No cluster may stay empty. A new cluster is tried first, because it adds no cost.
        let first_cluster = if n - point == k - cluster_count { cluster_count } else { 0 };
        for cluster in (first_cluster..k.min(cluster_count + 1)).rev() {
            let original = self.clusters[cluster];
            let extended = original
                .with_point(self.weights[point], self.cluster_distance_sums[point * k + cluster]);
            let cost = cost + (extended.cost - original.cost);
            if cost + self.suffix_optima[point + 1] < self.cutoff {
                (self.clusters[cluster], self.labels[point]) = (extended, cluster as u32);
                let is_complete =
                    self.branch_on_point(point + 1, cluster_count.max(cluster + 1), cost)?;
                self.clusters[cluster] = original;
                if !is_complete {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Records the current complete assignment, of computed inertia `cost`, as the best so far,
    /// unless it is a near-tie on the full problem and loses the exact comparison.
    fn update_incumbent(&mut self, cost: f64) {
        let tie_threshold = (cost + self.absolute_error) * self.error_factor * self.error_factor
            + self.absolute_error;
        if self.first_point > 0
            || tie_threshold < self.suffix_optima[0]
            || self.is_exact_improvement()
        {
            self.best_labels.copy_from_slice(&self.labels);
            self.set_best_cost(cost);
        }
    }

    /// Whether the current assignment has a lower exact inertia than the best so far, or an equal
    /// one and a lexicographically smaller label sequence.
    fn is_exact_improvement(&mut self) -> bool {
        let [candidate, incumbent] =
            [&self.labels, &self.best_labels].map(|labels| self.to_input_order(labels));
        if candidate == incumbent {
            return false;
        }
        self.work += 40 * (candidate.len() * (self.points.data.rows.d + 4)) as u64;
        self.engine.counters.exact_distances.add(1);
        let integers = self.integer_points.get_or_insert_with(|| self.points.to_integers());
        (compute_exact_gain(integers, &candidate, self.k), &incumbent)
            > (compute_exact_gain(integers, &incumbent, self.k), &candidate)
    }

    /// Returns `labels` permuted from search order to input order, with the clusters renumbered in
    /// the order of their first rows.
    fn to_input_order(&self, labels: &[u32]) -> Vec<u32> {
        let mut input_labels = vec![0; labels.len()];
        self.order.iter().zip(labels).for_each(|(&point, &label)| input_labels[point] = label);
        let mut new_labels = vec![None; self.k];
        let mut unused_labels = 0..;
        let mut renumber =
            |label: u32| *new_labels[label as usize].get_or_insert_with(|| unused_labels.next());
        input_labels.into_iter().filter_map(&mut renumber).collect()
    }
}
