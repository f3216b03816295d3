//! Proves that a flow found with rounded gaps is optimal in exact arithmetic.
//!
//! If no move has an exact gap below −v at the final prices, a cycle of moves that lowers the cost
//! has no gap above (k + 1) v. Call such moves *tight*. A cycle through copies of one row costs
//! exactly nothing, so the flow is optimal if tight moves of distinct rows form no cycle. Without
//! ties that is so, because each tight move comes from a shortest path tree.

use crate::balanced::costs::Costs;
use crate::balanced::flow::Flow;
use crate::balanced::move_graph::MoveGraph;
use crate::error::Result;
use crate::runtime::heap::reserve_additional;

/// A move of `row` to cluster `to`, with its `gap` at the final prices.
struct CheapestMove {
    gap: f64,
    row: u32,
    to: usize,
}

/// Takes the moves of a finished flow in the order of their gaps.
pub struct Certifier<'a, 'b> {
    costs: &'a Costs<'a>,
    flow: &'a Flow,
    graph: &'a mut MoveGraph<'b>,
    /// The row of each move that has been taken.
    taken_rows: Vec<u32>,
}

impl<'a, 'b> Certifier<'a, 'b> {
    /// Starts on the `graph` of `flow`, which must have no excess.
    pub fn new(costs: &'a Costs<'a>, flow: &'a Flow, graph: &'a mut MoveGraph<'b>) -> Self {
        Self { costs, flow, graph, taken_rows: Vec::new() }
    }

    /// Returns a gap above which no move is in a cycle that lowers the exact cost. No cycle lowers
    /// it by more than that.
    pub fn compute_cutoff(&mut self) -> Result<f64> {
        let k = self.flow.limits.len();
        let mut violation: f64 = 0.0;
        for cluster in 0..k {
            let min_gap = self.peek_move(cluster, 0.0)?.map_or(0.0, |cheapest| cheapest.gap);
            violation = violation.max(-min_gap.min(self.compute_sink_gap(cluster)));
        }
        Ok(2.0
            * (k + 2) as f64
            * (violation + self.costs.bound_error(self.flow.find_max_increase())))
    }

    /// Whether the moves with a gap of at most `cutoff` form no cycle of distinct rows.
    pub fn is_acyclic(&mut self, cutoff: f64) -> Result<bool> {
        let (k, rows) = (self.flow.limits.len(), self.costs.distances.rows);
        let mut components = Components((0..=k).collect());
        // Each distinct tight row, with the clusters that it connects. A forest has at most k.
        let mut tight_rows: Vec<(usize, Vec<usize>)> = Vec::new();
        for from in 0..k {
            if self.compute_sink_gap(from) <= cutoff && !components.join(from, k) {
                return Ok(false);
            }
            while let Some(CheapestMove { row, to, .. }) = self.take_move(from, cutoff)? {
                let row = row as usize;
                let index =
                    tight_rows.iter().rposition(|&(other, _)| rows.has_equal_rows(row, other));
                let (_, clusters) = match index {
                    Some(index) => &mut tight_rows[index],
                    None => tight_rows.push_mut((row, vec![from])),
                };
                for cluster in [from, to] {
                    if !clusters.contains(&cluster) {
                        if !components.join(clusters[0], cluster) {
                            return Ok(false);
                        }
                        clusters.push(cluster);
                    }
                }
            }
        }
        Ok(true)
    }

    /// Returns the rows of all moves so far, and of the next `count` moves out of each cluster.
    pub fn into_boundary_rows(mut self, count: usize) -> Result<Vec<u32>> {
        for from in 0..self.flow.limits.len() {
            for _ in 0..count {
                self.take_move(from, f64::MAX)?;
            }
        }
        Ok(self.taken_rows)
    }

    /// The lesser gap of the two edges between `cluster` and the sink.
    fn compute_sink_gap(&self, cluster: usize) -> f64 {
        let sink = self.flow.limits.len();
        self.bound_gap(cluster, sink).min(self.bound_gap(sink, cluster))
    }

    /// The bound of an edge at the final prices.
    fn bound_gap(&self, from: usize, to: usize) -> f64 {
        self.graph.bound(from, to) + (self.flow.increases[to] - self.flow.increases[from])
    }

    /// Returns the cheapest remaining move out of cluster `from`, if its gap is at most `max_gap`.
    fn peek_move(&mut self, from: usize, max_gap: f64) -> Result<Option<CheapestMove>> {
        loop {
            let gaps = (0..self.flow.limits.len()).map(|to| (self.bound_gap(from, to), to));
            let Some((gap, to)) = gaps
                .filter(|&(gap, _)| gap <= max_gap)
                .reduce(|a, b| if b.0 < a.0 { b } else { a })
            else {
                return Ok(None);
            };
            if let Some(piece) = self.graph.resolve_edge(from, to)? {
                return Ok(Some(CheapestMove {
                    gap,
                    row: self.graph.pieces[piece as usize].row,
                    to,
                }));
            }
        }
    }

    /// Like `peek_move`, but removes the move from the graph.
    fn take_move(&mut self, from: usize, max_gap: f64) -> Result<Option<CheapestMove>> {
        self.costs.distances.engine.check_interrupt()?;
        reserve_additional(&mut self.taken_rows, 1)?;
        Ok(self.peek_move(from, max_gap)?.inspect(|cheapest| {
            self.graph.discard_move(from, cheapest.to);
            self.taken_rows.push(cheapest.row);
        }))
    }
}

/// A union-find forest: the parent of each node.
struct Components(Vec<usize>);

impl Components {
    /// Merges the components of nodes `a` and `b`. Returns false if they were the same.
    fn join(&mut self, a: usize, b: usize) -> bool {
        let [a, b] = [a, b].map(|mut node| {
            while self.0[node] != node {
                self.0[node] = self.0[self.0[node]];
                node = self.0[node];
            }
            node
        });
        self.0[a] = b;
        a != b
    }
}
