//! The assignment of least exact cost in which a row may be split between clusters. Rows of
//! amount 1 are never split, so without weights this is the assignment itself.
//!
//! Prices carry over from one call to the next, so that few rows are in excess. While many are,
//! rounds on samples correct the prices. Then one round on all rows finds the flow in float64. If
//! that cannot be proved optimal, further rounds refine it, each by about 30 bits.

use std::cell::OnceCell;
use std::cmp::Reverse;

use crate::balanced::certificate::Certifier;
use crate::balanced::costs::{Costs, find_median};
use crate::balanced::distances::Distances;
use crate::balanced::flow::Flow;
use crate::balanced::limits::SizeLimits;
use crate::balanced::move_graph::{MoveGraph, Piece};
use crate::balanced::scale::{BoundingBox, Scale};
use crate::balanced::scan::Membership;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::rows::Matrix;
use crate::error::{Result, require};
use crate::exact::distance::compute_exact_distance;
use crate::exact::sums::ClusterSums;
use crate::numeric::dyadic::{Dyadic, decompose_float, extract_exponent};
use crate::numeric::random::draw_uniform;
use crate::runtime::engine::Engine;
use crate::runtime::heap::collect_vec;

/// A sample has about one path for this many products of a scan, which balances their times.
const PRODUCTS_PER_PATH: usize = 4_000_000;
/// With fewer paths, a sample leaves most of the excess.
const MIN_SAMPLE_PATHS_PER_CLUSTER: usize = 3;
const MIN_SAMPLE_PATHS: usize = 64;

pub struct Relaxation<'a> {
    engine: &'a Engine,
    rows: Matrix<'a>,
    bounding_box: BoundingBox,
    /// That of the last distances. Its exponent sets the unit of the prices.
    scale: Option<Scale>,
    /// A split row is in the cluster that holds most of it.
    pub membership: Membership<'a>,
    /// The pieces of the rows that are split, by row and then by descending amount.
    pub split_pieces: Vec<Piece>,
    /// The optimal prices of the last two calls, the latest first.
    price_history: Vec<Vec<f64>>,
    /// The exponent of the lowest bit in any row.
    row_exponent: OnceCell<i32>,
    /// The mean of the positive amounts.
    pub mean_amount: f64,
}

impl<'a> Relaxation<'a> {
    /// Prepares for `rows`, starting from `labels` at prices of zero.
    pub fn new(
        engine: &'a Engine,
        rows: Matrix<'a>,
        limits: &'a SizeLimits<'a>,
        labels: &[u32],
    ) -> Result<Self> {
        let row_count = (0..rows.n).filter(|&row| limits.is_counted(row)).count();
        let membership = Membership::new(limits, labels)?;
        Ok(Self {
            engine,
            rows,
            bounding_box: BoundingBox::new(engine, rows)?,
            scale: None,
            split_pieces: Vec::new(),
            price_history: Vec::new(),
            row_exponent: OnceCell::new(),
            mean_amount: membership.loads().iter().sum::<i128>() as f64 / row_count as f64,
            membership,
        })
    }

    /// Returns the relaxation for `limits` that differ by pinned rows, from `labels` and the last
    /// prices.
    pub fn restrict<'b>(&self, limits: &'b SizeLimits<'b>, labels: &[u32]) -> Result<Relaxation<'b>>
    where
        'a: 'b,
    {
        Ok(Relaxation {
            bounding_box: self.bounding_box.clone(),
            membership: Membership::new(limits, labels)?,
            split_pieces: Vec::new(),
            price_history: self.price_history[..1].to_vec(),
            row_exponent: self.row_exponent.clone(),
            ..*self
        })
    }

    /// Returns the distances to `centers`, for `solve`.
    pub fn prepare_distances<'c>(&mut self, centers: &'c Centers) -> Result<Distances<'c>>
    where
        'a: 'c,
    {
        let scale = self.bounding_box.compute_scale(self.engine, centers, self.scale);
        Distances::new(self.engine, self.rows, centers, *self.scale.insert(scale))
    }

    /// Sets `membership` and `split_pieces` to the optimum for `distances`. Returns the rows of the
    /// `boundary_count` cheapest moves out of each cluster, with repetitions.
    pub fn solve(&mut self, distances: &Distances, boundary_count: usize) -> Result<Vec<u32>> {
        let limits = self.membership.limits;
        let get_amount = |row: u32| limits.amount(row as usize);
        let mut costs = self.estimate_prices(distances)?;
        let mut boundary_rows = None;
        loop {
            let mut flow = self.start_flow(&costs);
            let mut graph = MoveGraph::new(&costs, self.membership.lists(), |_| true, &get_amount)?;
            flow.remove_excesses(self.engine, &mut graph, &|max_increase| {
                if limits.has_weights() { costs.bound_error(max_increase) } else { 0.0 }
            })?;
            require!(flow.sum_excesses() == 0, "no labeling keeps the size limits");
            self.record_pieces(&graph.pieces)?;

            let mut certifier = Certifier::new(&costs, &flow, &mut graph);
            let cutoff = certifier.compute_cutoff()?;
            let is_optimal = certifier.is_acyclic(cutoff)?
                || costs.unit_exponent() + extract_exponent(cutoff)
                    < self.find_cost_exponent(distances);
            if boundary_rows.is_none() {
                boundary_rows = Some(certifier.into_boundary_rows(boundary_count)?);
                self.price_history.insert(0, compute_final_prices(&flow));
                self.price_history.truncate(2);
            }
            if is_optimal {
                return Ok(boundary_rows.unwrap_or_default());
            }
            costs = costs.refine(&flow.increases, cutoff);
            self.membership.scan_rows(&costs)?;
        }
    }

    /// Returns the exact cost of the last solution, which is for `centers`. `sum_of_squares` is
    /// Σ w‖x‖² of `data`.
    pub fn compute_cost(
        &self,
        data: &Data,
        sum_of_squares: &Dyadic,
        centers: &Centers,
    ) -> Result<Dyadic> {
        let (engine, labels) = (self.engine, self.membership.labels());
        let sums = ClusterSums::new(engine, data.rows.shape(), centers.k);
        sums.add_all_rows(data, labels)?;
        let mut cost = sums.compute_inertia(sum_of_squares, centers)?;
        for piece in &self.split_pieces {
            let row = piece.row as usize;
            let [from, to] = [labels[row], piece.cluster].map(|cluster| {
                compute_exact_distance(engine, &data.rows, row, centers.center(cluster as usize))
                    .into_dyadic()
            });
            cost += (to - from) * &Dyadic::new(piece.amount, self.membership.limits.exponent);
        }
        Ok(cost)
    }

    /// Returns costs at which few rows are in excess, or at which a sample no longer helps, after
    /// a scan at those costs.
    fn estimate_prices<'d>(&mut self, distances: &'d Distances<'d>) -> Result<Costs<'d>> {
        let (k, Matrix { n, d, .. }) = (distances.centers.k, self.rows);
        let scan_paths = n * (k + 16) * (d + 16) / PRODUCTS_PER_PATH;
        let path_count = self
            .engine
            .select_size(scan_paths.max(MIN_SAMPLE_PATHS + MIN_SAMPLE_PATHS_PER_CLUSTER * k), 1);
        let mut prices = self.extrapolate_prices();
        let mut last_excess = f64::INFINITY;
        for key in 0.. {
            let costs = Costs::new(distances, &prices);
            self.membership.scan_rows(&costs)?;
            let excess = self.start_flow(&costs).sum_excesses() as f64;
            let quantum = excess / path_count as f64;
            if quantum < 3.0 * self.mean_amount || excess > 0.8 * last_excess {
                return Ok(costs);
            }
            prices = self.solve_sample(&costs, quantum as i128, key)?;
            last_excess = excess;
            // A change of the prices that needs a sample does not continue in the next step.
            self.price_history.clear();
        }
        unreachable!("the excess falls geometrically")
    }

    /// Returns prices that continue the last change of each, because centers move steadily.
    fn extrapolate_prices(&self) -> Vec<f64> {
        let SizeLimits { min_loads, max_loads, .. } = self.membership.limits;
        let [latest, previous] = &self.price_history[..] else {
            return self
                .price_history
                .first()
                .cloned()
                .unwrap_or_else(|| vec![0.0; min_loads.len()]);
        };
        let extrapolate = |cluster: usize| {
            let price = latest[cluster] + 0.7 * (latest[cluster] - previous[cluster]);
            // A change of sign would move the outflow from one limit to the other.
            let has_range = (max_loads[cluster] - min_loads[cluster]) as f64 > self.mean_amount;
            if has_range && price * latest[cluster] <= 0.0 { 0.0 } else { price }
        };
        (0..min_loads.len()).map(extrapolate).collect()
    }

    /// Returns the prices that remove the excess when each row is drawn with the
    /// probability amount / `quantum`, and then stands for at least `quantum`.
    fn solve_sample(&self, costs: &Costs, quantum: i128, key: u64) -> Result<Vec<f64>> {
        let (limits, loads) = (self.membership.limits, self.membership.loads());
        // Only the rows that move are sampled, so the limits are relative to the true loads.
        let compute_limits = |(cluster, load): (usize, &i128)| {
            let min = (limits.min_loads[cluster] - load).div_euclid(quantum);
            [min, -(load - limits.max_loads[cluster]).div_euclid(quantum)]
        };
        let sample_limits = loads.iter().enumerate().map(compute_limits).collect();
        let mut flow = Flow::new(&vec![0; loads.len()], sample_limits, costs.compute_prices());
        let float_quantum = quantum as f64;
        let is_drawn = |row: u32| {
            draw_uniform(key, 0, row as usize) * float_quantum < limits.float_amount(row as usize)
        };
        let get_amount = |row: u32| ((limits.amount(row as usize) + quantum / 2) / quantum).max(1);
        let mut graph = MoveGraph::new(costs, self.membership.lists(), is_drawn, &get_amount)?;
        flow.remove_excesses(self.engine, &mut graph, &|_| 0.0)?;
        Ok(compute_final_prices(&flow))
    }

    /// Returns the flow of all rows before any has moved.
    fn start_flow(&self, costs: &Costs) -> Flow {
        let SizeLimits { min_loads, max_loads, .. } = self.membership.limits;
        let limits = min_loads.iter().zip(max_loads).map(|(&min, &max)| [min, max]).collect();
        Flow::new(self.membership.loads(), limits, costs.compute_prices())
    }

    /// Updates `membership` and `split_pieces` from the `pieces` of a finished flow.
    fn record_pieces(&mut self, pieces: &[Piece]) -> Result<()> {
        let limits = self.membership.limits;
        let is_whole = |piece: &&Piece| piece.amount == limits.amount(piece.row as usize);
        let split_pieces = pieces.iter().filter(|piece| piece.amount > 0 && !is_whole(piece));
        self.split_pieces = collect_vec(split_pieces.copied())?;
        self.split_pieces
            .sort_unstable_by_key(|piece| (piece.row, Reverse(piece.amount), piece.cluster));
        let largest_pieces = self.split_pieces.chunk_by(|a, b| a.row == b.row).map(|row| &row[0]);
        let mut pieces = pieces.iter().filter(is_whole).chain(largest_pieces);
        pieces.try_for_each(|piece| self.membership.move_row(piece.row, piece.cluster))
    }

    /// Returns an exponent e such that every one of `distances` is a multiple of 2^e, and so is the
    /// cost of every cycle of moves.
    fn find_cost_exponent(&self, distances: &Distances) -> i32 {
        let find_exponent = |rows: Matrix| {
            let values = (0..rows.n).flat_map(|row| rows.row(row));
            values.filter_map(decompose_float).fold(1023, |min, (_, exponent)| min.min(exponent))
        };
        let row_exponent = *self.row_exponent.get_or_init(|| find_exponent(self.rows));
        2 * (row_exponent.min(find_exponent(distances.centers.as_matrix()))
            + distances.scale.exponent)
    }
}

/// Returns the prices of a finished `flow`, as a start for another.
fn compute_final_prices(flow: &Flow) -> Vec<f64> {
    let compute_price = |(cluster, &[min, max]): (usize, &[i128; 2])| {
        // The price is zero, apart from rounding errors whose sign would select a limit.
        let is_slack = min < flow.outflows[cluster] && flow.outflows[cluster] < max;
        if is_slack { 0.0 } else { flow.compute_price(cluster) }
    };
    let mut prices: Vec<f64> = flow.limits.iter().enumerate().map(compute_price).collect();
    if flow.limits.iter().all(|[min, max]| min == max) {
        // No edge to the sink holds these prices near zero, where they are the most precise.
        let median = find_median(&prices, f64::total_cmp);
        prices.iter_mut().for_each(|price| *price -= median);
    }
    prices
}
