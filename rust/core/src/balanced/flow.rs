//! Minimum-cost flow on a `MoveGraph`, by successive shortest paths with Dijkstra's algorithm.
//!
//! Each cluster passes an *outflow* within its limits to a sink, which is node k and takes the
//! total load. A positive price holds the outflow at the maximum, and a negative one at the minimum.
//! Each path moves rows from a node with an excess to one with a deficit, and raises prices so that
//! every row stays in its cheapest cluster.

use fearless_simd::{f64x8, prelude::*};

use crate::balanced::move_graph::MoveGraph;
use crate::error::Result;
use crate::runtime::engine::Engine;
use crate::runtime::simd::{Line, load_line, with_simd};

const PATHS_PER_INTERRUPT_CHECK: usize = 16;

pub struct Flow {
    /// By cluster: the minimum and the maximum load.
    pub limits: Vec<[i128; 2]>,
    /// The prices at which the gaps of the graph are measured. The sink's price is zero.
    prices: Vec<f64>,
    pub outflows: Vec<i128>,
    /// By node: its inflow minus its outflow.
    excesses: Vec<i128>,
    /// By node: how much its price has risen.
    pub increases: Vec<f64>,
    /// A cost that each edge adds to a path, so that the shorter of two tied paths wins.
    edge_cost: f64,
}

/// The state of one search for a shortest path. The arrays are by node.
struct Search {
    /// The least distance through a settled node, without the node's own price increase.
    tentative: Vec<Line>,
    /// The settled node that gives `tentative`, as a float so that both have the same lanes.
    predecessors: Vec<Line>,
    /// The node's price increase, or infinity once it is settled.
    offsets: Vec<Line>,
    /// The settled nodes in order, each with its *base*: its distance, minus its price increase,
    /// plus the edge cost.
    settled: Vec<(usize, f64)>,
    /// For a settled node: the previous node on its path, and the piece that would move from there.
    /// Edges to and from the sink move none.
    steps: Vec<(usize, Option<u32>)>,
}

impl Flow {
    /// Starts from clusters with these `loads`, `limits` and `prices`.
    pub fn new(loads: &[i128], limits: Vec<[i128; 2]>, prices: Vec<f64>) -> Self {
        let choose_outflow = |cluster: usize| match (prices[cluster], limits[cluster]) {
            (price, [_, max]) if price > 0.0 => max,
            (price, [min, _]) if price < 0.0 => min,
            (_, [min, max]) => loads[cluster].min(max).max(min),
        };
        let outflows: Vec<_> = (0..loads.len()).map(choose_outflow).collect();
        let mut excesses: Vec<_> = loads.iter().zip(&outflows).map(|(a, b)| a - b).collect();
        excesses.push(-excesses.iter().sum::<i128>());
        Self {
            limits,
            prices,
            outflows,
            increases: vec![0.0; excesses.len()],
            excesses,
            edge_cost: 0.0,
        }
    }

    /// The amount that is in excess at all nodes together.
    pub fn sum_excesses(&self) -> i128 {
        self.excesses.iter().map(|&excess| excess.max(0)).sum()
    }

    /// The greatest increase of any price.
    pub fn find_max_increase(&self) -> f64 {
        self.increases.iter().copied().fold(0.0, f64::max)
    }

    /// The price of `cluster` after the increases, relative to that of the sink.
    pub fn compute_price(&self, cluster: usize) -> f64 {
        self.prices[cluster] + (self.increases[cluster] - self.increases[self.prices.len()])
    }

    /// Moves pieces in `graph` until no node has an excess, or none has a path to a deficit.
    ///
    /// Tied paths could pass a tiny piece of a row back and forth without end. `bound_error` must
    /// prevent that: given the greatest price increase, it returns the rounding error of a gap.
    pub fn remove_excesses(
        &mut self,
        engine: &Engine,
        graph: &mut MoveGraph,
        bound_error: &dyn Fn(f64) -> f64,
    ) -> Result<()> {
        let node_count = self.excesses.len();
        (0..node_count - 1).for_each(|cluster| self.update_sink_edges(graph, cluster));
        let lines = vec![[f64::INFINITY; 8]; node_count.div_ceil(8)];
        let mut search = Search {
            tentative: lines.clone(),
            predecessors: lines.clone(),
            offsets: lines,
            settled: Vec::new(),
            steps: vec![(0, None); node_count],
        };
        let mut path_count = 0;
        self.edge_cost = bound_error(0.0);
        with_simd!(engine.isa, |simd| {
            for source in 0..node_count {
                while self.excesses[source] > 0
                    && let Some(target) = self.find_path(simd, graph, &mut search, source)?
                {
                    self.augment_path(simd, graph, &search, source, target)?;
                    path_count += 1;
                    if path_count % PATHS_PER_INTERRUPT_CHECK == 0 {
                        engine.check_interrupt()?;
                        self.edge_cost = bound_error(self.find_max_increase());
                    }
                }
            }
            Ok(())
        })
    }

    /// Opens or closes the two edges between `cluster` and the sink, as its outflow allows.
    fn update_sink_edges(&self, graph: &mut MoveGraph, cluster: usize) {
        let (sink, price) = (self.prices.len(), self.prices[cluster]);
        let ([min, max], outflow) = (self.limits[cluster], self.outflows[cluster]);
        graph.set_bound(cluster, sink, if outflow < max { -price } else { f64::INFINITY });
        graph.set_bound(sink, cluster, if outflow > min { price } else { f64::INFINITY });
    }

    /// Returns the nearest node with a deficit, and raises the prices of all nearer nodes so that
    /// each edge on the path costs nothing.
    #[inline(always)]
    fn find_path<S: Simd>(
        &mut self,
        simd: S,
        graph: &mut MoveGraph,
        search: &mut Search,
        source: usize,
    ) -> Result<Option<usize>> {
        let sink = self.prices.len();
        search.tentative.fill([f64::INFINITY; 8]);
        search.offsets.as_flattened_mut()[..=sink].copy_from_slice(&self.increases);
        search.settled.clear();
        let (mut node, mut distance) = (source, 0.0);
        while self.excesses[node] >= 0 {
            search.settle_node(simd, graph, node, distance - self.increases[node] + self.edge_cost);
            loop {
                let Some((nearest, nearest_distance)) = search.find_nearest_node(simd) else {
                    return Ok(None);
                };
                let from = search.predecessors.as_flattened()[nearest] as usize;
                let (mut piece, bound) = (None, graph.bound(from, nearest));
                if from != sink && nearest != sink {
                    piece = graph.resolve_edge(from, nearest)?;
                    if piece.is_none() {
                        if graph.bound(from, nearest) != bound {
                            search.recompute_node(graph, nearest);
                        }
                        continue;
                    }
                }
                search.steps[nearest] = (from, piece);
                // Rounding can make an edge slightly negative.
                (node, distance) = (nearest, nearest_distance.max(distance));
                break;
            }
        }
        for &(settled, base) in &search.settled {
            self.increases[settled] = distance - (base - self.edge_cost);
        }
        Ok(Some(node))
    }

    /// Moves as much as possible from `source` to `target` along the path of `search`.
    #[inline(always)]
    fn augment_path<S: Simd>(
        &mut self,
        simd: S,
        graph: &mut MoveGraph,
        search: &Search,
        source: usize,
        target: usize,
    ) -> Result<()> {
        let sink = self.prices.len();
        let path = std::iter::successors(Some(target), |&node| {
            Some(search.steps[node].0).filter(|&from| from != source)
        });
        let get_capacity = |to: usize| match search.steps[to] {
            (_, Some(piece)) => graph.pieces[piece as usize].amount,
            (from, None) if from == sink => self.outflows[to] - self.limits[to][0],
            (from, None) => self.limits[from][1] - self.outflows[from],
        };
        let max_amount = self.excesses[source].min(-self.excesses[target]);
        let amount = path.clone().map(get_capacity).fold(max_amount, i128::min);
        self.excesses[source] -= amount;
        self.excesses[target] += amount;
        for to in path {
            match search.steps[to] {
                (_, Some(piece)) => graph.move_piece(simd, piece, to, amount)?,
                (from, None) => {
                    let (cluster, change) =
                        if from == sink { (to, -amount) } else { (from, amount) };
                    self.outflows[cluster] += change;
                    self.update_sink_edges(graph, cluster);
                }
            }
        }
        Ok(())
    }
}

impl Search {
    /// Settles `node` with its `base`, and relaxes its edges.
    #[inline(always)]
    fn settle_node<S: Simd>(&mut self, simd: S, graph: &MoveGraph, node: usize, base: f64) {
        self.settled.push((node, base));
        self.offsets.as_flattened_mut()[node] = f64::INFINITY;
        let predecessor = f64x8::splat(simd, node as f64);
        let outputs = self.tentative.iter_mut().zip(&mut self.predecessors);
        for ((tentative, predecessors), bounds) in outputs.zip(graph.bounds_from(node)) {
            let (old, new) = (load_line(simd, tentative), load_line(simd, bounds) + base);
            *predecessors = *new.simd_lt(old).select(predecessor, load_line(simd, predecessors));
            *tentative = *old.min(new);
        }
    }

    /// Returns the unsettled node at the least finite distance, and that distance. The lowest index
    /// wins a tie.
    #[inline(always)]
    fn find_nearest_node<S: Simd>(&self, simd: S) -> Option<(usize, f64)> {
        let mut minima = f64x8::splat(simd, f64::INFINITY);
        for (tentative, offsets) in self.tentative.iter().zip(&self.offsets) {
            minima = minima.min(load_line(simd, tentative) + load_line(simd, offsets));
        }
        let minimum = Some(minima.reduce_min()).filter(|&minimum| minimum < f64::INFINITY)?;
        for (line, (tentative, offsets)) in self.tentative.iter().zip(&self.offsets).enumerate() {
            let distances = load_line(simd, tentative) + load_line(simd, offsets);
            if let mask @ 1.. = distances.simd_eq(minimum).to_bitmask() {
                return Some((8 * line + mask.trailing_zeros() as usize, minimum));
            }
        }
        None
    }

    /// Finds the best edge to `node` again, after the bound of one has risen. The node that was
    /// settled first wins a tie.
    #[inline(always)]
    fn recompute_node(&mut self, graph: &MoveGraph, node: usize) {
        let (mut tentative, mut predecessor) = (f64::INFINITY, 0);
        for &(from, base) in &self.settled {
            if graph.bound(from, node) + base < tentative {
                (tentative, predecessor) = (graph.bound(from, node) + base, from);
            }
        }
        self.tentative.as_flattened_mut()[node] = tentative;
        self.predecessors.as_flattened_mut()[node] = predecessor as f64;
    }
}
