//! A partition whose means are updated after every transfer of a row. Float64 means with error
//! bounds decide nearly every transfer; the exact sums are synchronized only when needed.

use fearless_simd::prelude::*;

use crate::algorithms::lloyd::Problem;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::error::{Error, Result};
use crate::exact::sums::{ClusterSums, Move};
use crate::kernel::distance::{
    DistanceError, F64_ROUNDOFF, F64_UNDERFLOW_ERROR, compute_dense_distance,
};
use crate::numeric::dyadic::{Dyadic, power_of_two};
use crate::numeric::precision::Precision;
use crate::numeric::ratio::Ratio;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::runtime::simd::{Line, load_line, with_simd};

/// The fraction of a cost that is reserved for the error e of the mean: the t in (a + e)² ≤ a²(1 +
/// t) + e²(1 + 1/t).
const MARGIN_FRACTION: f64 = power_of_two(-24);
/// A float64 cluster weight is used only while it exceeds its error bound by this factor.
const MIN_WEIGHT_TO_ERROR_RATIO: f64 = power_of_two(28);

/// The exact sums are synchronized after at most this many moves, which bounds the memory of
/// `pending_rows`.
const MAX_PENDING_MOVES: usize = 1 << 17;

/// The definition of a row's cost in a cluster.
#[derive(Clone, Copy, PartialEq)]
pub enum CostRule {
    /// The squared distance to the mean (MacQueen).
    Nearest,
    /// The row's contribution to the cluster's inertia, per unit of the row's weight.
    Hartigan,
}

/// A cluster's size and float64 weight, with the error bounds of that weight and of its mean.
#[derive(Clone, Copy, Default)]
pub struct ClusterState {
    /// The number of rows of positive weight.
    pub row_count: u32,
    pub weight: f64,
    /// An upper bound on the absolute error of `weight`.
    weight_error: f64,
    /// An upper bound on the distance from the float64 mean to the exact mean.
    pub mean_error: f64,
    /// An upper bound on the error of rounding the mean once.
    rounding_error: f64,
    /// The value of the clock when a row last joined or left.
    pub modified_at: u64,
}

/// Lower and upper bounds on the exact cost of one row in `cluster`.
#[derive(Clone, Copy)]
pub struct CostBounds {
    pub cluster: u32,
    /// The squared distance to the float64 mean.
    pub squared_distance: f64,
    pub lower: f64,
    pub upper: f64,
}

/// A move of `row` between two clusters, with its cost bounds against the current means.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub row: usize,
    pub from: CostBounds,
    pub to: CostBounds,
}

/// An assignment of rows to clusters, with the means that it implies.
pub struct Partition<'a> {
    pub engine: &'a Engine,
    pub data: Data<'a>,
    pub rule: CostRule,
    /// By row: its cluster, or k if it is unassigned.
    pub labels: Buffer<u32>,
    /// The float64 means. An empty cluster keeps its last mean.
    pub means: Centers,
    pub clusters: Vec<ClusterState>,
    /// One plus the number of transfers so far.
    pub clock: u64,
    /// Lower and upper bounds on the decrease in inertia from the transfers since this was last
    /// zeroed. Valid only under `CostRule::Hartigan`.
    pub gain_bounds: [f64; 2],
    sums: ClusterSums<'a>,
    /// The labels that `sums` reflects.
    summed_labels: Buffer<u32>,
    /// The rows whose label may differ from `summed_labels`.
    pending_rows: Vec<u32>,
    /// The value of the clock at the last `sync_exact_sums`.
    summed_at: u64,
    /// The row being transferred, as float64.
    widened_row: Vec<Line>,
}

impl<'a> Partition<'a> {
    /// Creates the partition that `labels` defines, or one with every row unassigned if it is
    /// `None`. `means` provides the positions of the empty clusters.
    pub fn new(
        problem: &Problem<'a>,
        rule: CostRule,
        means: Centers,
        labels: Option<Buffer<u32>>,
    ) -> Result<Self> {
        let Problem { engine, data, .. } = problem;
        let k = means.k;
        let sums = ClusterSums::new(engine, data.rows.shape(), k);
        let mut clusters = vec![ClusterState { modified_at: 1, ..ClusterState::default() }; k];
        if let Some(labels) = &labels {
            sums.add_all_rows(data, labels)?;
            data.positive_weight_rows()
                .for_each(|row| clusters[labels[row] as usize].row_count += 1);
        }
        let labels = labels.map_or_else(|| Buffer::filled(k as u32, data.rows.n), Ok)?;
        let summed_labels = Buffer::from_slice(&labels)?;
        let widened_row = vec![[0.0; 8]; means.lines_per_center()];
        let mut partition = Self {
            engine,
            data: *data,
            rule,
            labels,
            means,
            clusters,
            clock: 1,
            gain_bounds: [0.0; 2],
            sums,
            summed_labels,
            pending_rows: Vec::new(),
            summed_at: 0,
            widened_row,
        };
        partition.sync_exact_sums()?;
        Ok(partition)
    }

    /// The number of clusters, which is also the label of an unassigned row.
    #[inline(always)]
    pub fn k(&self) -> u32 {
        self.means.k as u32
    }

    /// Applies the row moves since the last call to the exact cluster sums, and recomputes from
    /// them the mean, weight and error bounds of each modified cluster.
    pub fn sync_exact_sums(&mut self) -> Result<()> {
        let mut moves = Vec::new();
        for row in self.pending_rows.drain(..).map(|row| row as usize) {
            let from = std::mem::replace(&mut self.summed_labels[row], self.labels[row]);
            if from != self.labels[row] {
                moves.push(Move::single(row, from, self.labels[row]));
            }
        }
        self.sums.apply_moves_in_parallel(&self.data, &moves)?;
        let sums = &self.sums;
        let line_count = self.means.lines_per_center();
        let sqrt_d = (self.means.d as f64).sqrt();
        let clusters_and_means =
            self.clusters.iter_mut().zip(self.means.lines_mut().chunks_mut(line_count));
        let is_stale =
            |cluster: &ClusterState| cluster.modified_at > self.summed_at && cluster.row_count > 0;
        let mut stale: Vec<_> =
            clusters_and_means.enumerate().filter(|(_, (cluster, _))| is_stale(cluster)).collect();
        self.engine.map_chunks(&mut stale, 600 + 40 * line_count, |_, stale| {
            for (index, (cluster, mean)) in stale {
                sums.write_mean(*index, Precision::Double, mean);
                let max_magnitude =
                    mean.as_flattened().iter().fold(0.0, |max: f64, x| max.max(x.abs()));
                cluster.rounding_error =
                    max_magnitude * (2.0 * F64_ROUNDOFF * sqrt_d) + F64_UNDERFLOW_ERROR;
                cluster.weight = sums.weight(*index).to_f64();
                (cluster.mean_error, cluster.weight_error) =
                    (cluster.rounding_error, cluster.weight * F64_ROUNDOFF);
            }
            Ok(())
        })?;
        self.summed_at = self.clock;
        Ok(())
    }

    /// Returns lower and upper bounds on the cost of `row` in `cluster`: its squared distance to
    /// the mean, times the weight factor under Hartigan's rule. The bounds are infinite if the
    /// cluster's weight is too imprecise or the cost overflows.
    #[inline(always)]
    pub fn bound_cost<S: Simd>(&self, simd: S, row: usize, cluster: u32) -> CostBounds {
        let state = &self.clusters[cluster as usize];
        let squared_distance =
            compute_dense_distance(simd, &self.data.rows, row, self.means.get(cluster as usize));
        let mut factor = 1.0;
        let mut is_reliable = true;
        if self.rule == CostRule::Hartigan {
            let is_member = self.labels[row] == cluster;
            let weight = self.data.weight(row);
            // Joining an empty cluster, or being a cluster's only row, costs nothing.
            if state.row_count == u32::from(is_member) {
                return CostBounds { cluster, squared_distance, lower: 0.0, upper: 0.0 };
            }
            let weight_after = state.weight + if is_member { -weight } else { weight };
            factor = state.weight / weight_after;
            is_reliable = state.weight_error * MIN_WEIGHT_TO_ERROR_RATIO < weight_after
                && factor > F64_UNDERFLOW_ERROR;
        }
        let absolute_error =
            state.mean_error * state.mean_error * (2.0 / MARGIN_FRACTION) + F64_UNDERFLOW_ERROR;
        let relative_error = 4.0 * MARGIN_FRACTION + DistanceError::new(self.means.d).relative;
        let cost = squared_distance * factor;
        let margin =
            (squared_distance * relative_error + absolute_error) * factor + F64_UNDERFLOW_ERROR;
        let (lower, upper) = if is_reliable && cost + margin < f64::INFINITY {
            (cost - margin, cost + margin)
        } else {
            (f64::NEG_INFINITY, f64::INFINITY)
        };
        CostBounds { cluster, squared_distance, lower, upper }
    }

    /// Returns the exact cost of `row` in `cluster`: ‖Wx − S‖² / (W(W + Δ)), for the cluster's
    /// weight W and sum S. Δ is 0 under `CostRule::Nearest`, and otherwise the change in W if the
    /// row leaves or joins. The exact sums must be synchronized.
    pub fn compute_exact_cost(&self, row: usize, cluster: u32) -> Ratio {
        self.engine.counters.exact_distances.add(1);
        let is_member = self.labels[row] == cluster;
        let index = cluster as usize;
        let (weight, column_sums) = match (self.rule, self.clusters[index].row_count) {
            (CostRule::Hartigan, row_count) if row_count == u32::from(is_member) => {
                return Ratio::default();
            }
            (_, 0) => (1.0.into(), self.means.as_matrix().row(index).map(Dyadic::from).collect()),
            _ => (self.sums.weight(index), self.sums.column_sums(index)),
        };
        let differences =
            self.data.rows.row(row).zip(column_sums).map(|(x, sum)| weight.clone() * x - sum);
        let weight_change = match self.rule {
            CostRule::Nearest => 0.0,
            CostRule::Hartigan if is_member => -self.data.weight(row),
            CostRule::Hartigan => self.data.weight(row),
        };
        Ratio {
            numerator: sum_squares(differences),
            denominator: (weight.clone() + weight_change.into()) * &weight,
        }
    }

    /// Returns Σ w‖x − mean‖² − Σ w‖x‖² over the rows of `clusters`, exactly.
    pub fn compute_reduced_inertia(&mut self, clusters: &[usize]) -> Result<Ratio> {
        self.sync_exact_sums()?;
        let nonempty = clusters.iter().filter(|&&cluster| self.clusters[cluster].row_count > 0);
        Ok(nonempty.fold(Ratio::default(), |total, &cluster| {
            let numerator = sum_squares(self.sums.column_sums(cluster).into_iter());
            total - Ratio { numerator, denominator: self.sums.weight(cluster) }
        }))
    }

    /// Moves `row`, which must have positive weight, to cluster `to`, regardless of the cost.
    pub fn move_row(&mut self, row: usize, to: u32) -> Result<()> {
        with_simd!(self.engine.isa, |simd| {
            let transfer = Transfer {
                row,
                from: self.bound_current_cost(simd, row),
                to: self.bound_cost(simd, row, to),
            };
            self.apply_transfer(simd, transfer)
        })
    }

    /// Moves a row between two clusters, and updates both means, the move count `clock` and the
    /// bounds on the inertia saved. Synchronizes the exact sums if a mean has become too imprecise
    /// or too many moves are pending.
    #[inline(always)]
    pub fn apply_transfer<S: Simd>(
        &mut self,
        simd: S,
        Transfer { row, from, to }: Transfer,
    ) -> Result<()> {
        let weight = self.data.weight(row);
        if self.summed_labels[row] == from.cluster {
            self.pending_rows.push(row as u32);
        }
        self.labels[row] = to.cluster;
        self.clock += 1;
        self.gain_bounds[0] += weight * (from.lower - to.upper) - F64_UNDERFLOW_ERROR;
        self.gain_bounds[1] += weight * (from.upper - to.lower) + F64_UNDERFLOW_ERROR;
        self.data.rows.widen_row(simd, row, &mut self.widened_row);
        let mut is_reliable = self.update_mean(simd, to, weight);
        if from.cluster != self.k() {
            is_reliable &= self.update_mean(simd, from, -weight);
        }
        if is_reliable
            && self.pending_rows.len() < (2 * self.labels.len() + 1000).min(MAX_PENDING_MOVES)
        {
            Ok(())
        } else {
            self.sync_exact_sums()
        }
    }

    /// Adds the row being moved (`self.widened_row`) to the mean of `cost.cluster`, or removes it
    /// if `weight` is negative. Returns false if the float64 mean or weight is no longer usable and
    /// must be recomputed from the exact sums.
    #[inline(always)]
    fn update_mean<S: Simd>(&mut self, simd: S, cost: CostBounds, weight: f64) -> bool {
        let distance = DistanceError::new(self.means.d).upper_bound(cost.squared_distance).sqrt();
        let cluster = &mut self.clusters[cost.cluster as usize];
        let mean = self.means.get_mut(cost.cluster as usize);
        let row_count = if weight > 0.0 { cluster.row_count + 1 } else { cluster.row_count - 1 };
        if row_count == 0 || cluster.row_count == 0 {
            // The cluster's first or last row: the mean is exactly that row. Adding 0.0 turns -0.0
            // into +0.0.
            let mut row_rounding_error = 0.0;
            for (mean, row) in mean.iter_mut().zip(&self.widened_row) {
                *mean = *(load_line(simd, row) + 0.0);
                row_rounding_error +=
                    (load_line(simd, row).abs() * (2.0 * F64_ROUNDOFF)).reduce_sum();
            }
            let weight = weight.max(0.0);
            let rounding_error = row_rounding_error + F64_UNDERFLOW_ERROR;
            *cluster = ClusterState {
                row_count,
                weight,
                weight_error: 0.0,
                mean_error: 0.0,
                rounding_error,
                modified_at: self.clock,
            };
            return true;
        }
        let new_weight = cluster.weight + weight;
        let inverse_weight = new_weight.recip();
        let weight_error = cluster.weight_error + new_weight.abs() * F64_ROUNDOFF;
        let weight_fraction = weight * inverse_weight;
        for (mean, row) in mean.iter_mut().zip(&self.widened_row) {
            *mean = *(load_line(simd, row) - load_line(simd, mean))
                .mul_add(weight_fraction, load_line(simd, mean));
        }
        let shift = (weight_fraction.abs() + F64_UNDERFLOW_ERROR) * distance;
        let relative_error = 2.0 * weight_error * inverse_weight + 8.0 * F64_ROUNDOFF;
        let rounding_error = cluster.rounding_error + 2.0 * F64_ROUNDOFF * shift;
        // The update scales the previous error by |1 − `weight_fraction`|, and adds the error of
        // `shift` and one rounding of the mean.
        let error_growth = (1.0 - weight_fraction + weight_fraction.abs() * relative_error)
            * (1.0 + relative_error);
        let mean_error = cluster.mean_error * error_growth
            + shift * relative_error
            + distance * F64_UNDERFLOW_ERROR
            + rounding_error;
        *cluster = ClusterState {
            row_count,
            weight: new_weight,
            weight_error,
            mean_error,
            rounding_error,
            modified_at: self.clock,
        };
        weight_error * MIN_WEIGHT_TO_ERROR_RATIO < new_weight
            && mean_error < f64::INFINITY
            && new_weight < power_of_two(1000)
    }

    /// Fails if the exact sums differ from sums recomputed from the rows. That means that the
    /// input was modified during the fit, which could make the transfers cycle forever.
    pub fn require_unchanged_data(&mut self) -> Result<()> {
        self.sync_exact_sums()?;
        let recomputed = ClusterSums::new(self.engine, self.data.rows.shape(), self.means.k);
        recomputed.add_all_rows(&self.data, &self.labels)?;
        let is_unchanged = (0..self.means.k).all(|cluster| {
            recomputed.weight(cluster) == self.sums.weight(cluster)
                && recomputed.column_sums(cluster) == self.sums.column_sums(cluster)
        });
        is_unchanged.ok_or(Error::InputChanged)
    }

    /// Returns the indices of the clusters that have no row of positive weight.
    pub fn find_empty_clusters(&self) -> Vec<u32> {
        (0..self.k()).filter(|&cluster| self.clusters[cluster as usize].row_count == 0).collect()
    }

    /// Returns the exact means rounded once to the data's precision, and the synchronized sums.
    pub fn round_means(&mut self) -> Result<(Centers, &ClusterSums<'a>)> {
        self.sync_exact_sums()?;
        let mut centers = Centers::from_rows(&self.means.as_matrix(), 0..self.means.k)?;
        if self.data.rows.precision() == Precision::Single {
            for cluster in (0..centers.k).filter(|&cluster| self.clusters[cluster].row_count > 0) {
                self.sums.write_mean(cluster, Precision::Single, centers.get_mut(cluster));
            }
        }
        Ok((centers, &self.sums))
    }

    /// Returns each cluster's exact sum and weight. The caller must have called `sync_exact_sums`.
    pub fn into_sums(self) -> ClusterSums<'a> {
        self.sums
    }
}

/// Returns Σ value² over `values`, exactly.
fn sum_squares(values: impl Iterator<Item = Dyadic>) -> Dyadic {
    values.map(|value| value.clone() * &value).sum()
}
