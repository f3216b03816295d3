//! The graph of clusters in which an edge is the cheapest move of one row.
//!
//! An edge starts as a lower bound, and evaluates rows in the order of their margins only when a
//! search needs it. Its exact value, and the row that wins a tie, do not depend on those bounds,
//! which differ between CPUs.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use fearless_simd::prelude::*;

use crate::balanced::costs::{CostWorkspace, Costs};
use crate::balanced::members::{Member, MemberList};
use crate::error::Result;
use crate::runtime::heap::{allocate_zeroed, collect_vec, push_to_heap, reserve_additional};
use crate::runtime::simd::Line;

/// An edge evaluates at least this many rows before it returns a bound and no move.
const MIN_EVALUATIONS: usize = 4;
/// An edge prefetches up to this many rows ahead.
const MAX_LOOKAHEAD: usize = 12;

/// The part of a row that is in one cluster. A row of amount 1 is never split.
#[derive(Clone, Copy)]
pub struct Piece {
    pub row: u32,
    pub cluster: u32,
    /// Once it is zero, it stays zero.
    pub amount: i128,
    /// The next piece of the same row, in a circular list.
    sibling: u32,
}

/// A move of a piece along an edge. The cheapest is the greatest, so that it is the top of a heap.
#[derive(Clone, Copy, PartialEq)]
struct Candidate {
    gap: f64,
    /// Breaks ties: it is the index of one of the cluster's own rows, and `u32::MAX` for an arrival.
    /// Arrivals then tie in the order of their pieces.
    rank: u32,
    piece: u32,
}

impl Eq for Candidate {}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        other.gap.total_cmp(&self.gap).then((other.rank, other.piece).cmp(&(self.rank, self.piece)))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The rows of one cluster.
struct Node {
    /// The rows that no edge has needed yet.
    unopened: BinaryHeap<Member>,
    /// The margin and the piece of the other rows, by ascending margin.
    opened: Vec<(f64, u32)>,
    /// The pieces that have moved into the cluster.
    arrivals: Vec<u32>,
}

/// The rows that an edge has evaluated.
#[derive(Default)]
struct Edge {
    candidates: BinaryHeap<Candidate>,
    opened_count: usize,
    arrival_count: usize,
    /// Whether the top of `candidates` was the cheapest move when the edge was last evaluated.
    is_resolved: bool,
}

pub struct MoveGraph<'a> {
    costs: &'a Costs<'a>,
    workspace: CostWorkspace,
    get_amount: &'a dyn Fn(u32) -> i128,
    nodes: Vec<Node>,
    pub pieces: Vec<Piece>,
    /// A lower bound on each edge, in rows of `stride`. Row and column k are for the caller's sink.
    bounds: Vec<f64>,
    stride: usize,
    /// Like `bounds`: the index into `edges`, or 0 if the edge was never evaluated.
    edge_indices: Vec<u32>,
    edges: Vec<Edge>,
}

impl<'a> MoveGraph<'a> {
    /// Builds the graph of the members of `lists` whose rows satisfy `is_included`. `get_amount`
    /// returns the amount of a row.
    pub fn new(
        costs: &'a Costs<'a>,
        lists: &[MemberList],
        is_included: impl Fn(u32) -> bool + Sync,
        get_amount: &'a dyn Fn(u32) -> i128,
    ) -> Result<Self> {
        let k = lists.len();
        let stride = (k + 1).next_multiple_of(8);
        let mut bounds: Vec<f64> = allocate_zeroed((k + 1) * stride)?;
        bounds[k * stride..].fill(f64::INFINITY);
        let tasks = lists.iter().zip(bounds.chunks_mut(stride));
        let nodes = costs.distances.engine.map_tasks(tasks, |(list, bounds)| {
            bounds.fill(f64::INFINITY);
            for (bound, &gap) in bounds[..k].iter_mut().zip(&list.min_gaps) {
                *bound = costs.convert_bound(gap);
            }
            let members = collect_vec(
                list.members.iter().copied().filter(|member| is_included(member.row())),
            )?;
            Ok(Node { unopened: members.into(), opened: Vec::new(), arrivals: Vec::new() })
        })?;
        Ok(Self {
            costs,
            workspace: costs.allocate_workspace(),
            get_amount,
            nodes,
            pieces: Vec::new(),
            edge_indices: allocate_zeroed(bounds.len())?,
            bounds,
            stride,
            edges: vec![Edge::default()],
        })
    }

    /// The lower bounds of the edges from node `from`. The padding is infinite.
    #[inline(always)]
    pub fn bounds_from(&self, from: usize) -> &[Line] {
        self.bounds[from * self.stride..][..self.stride].as_chunks().0
    }

    /// The lower bound of the edge from node `from` to node `to`.
    #[inline(always)]
    pub fn bound(&self, from: usize, to: usize) -> f64 {
        self.bounds[from * self.stride + to]
    }

    /// Sets the cost of an edge to or from the sink.
    pub fn set_bound(&mut self, from: usize, to: usize, cost: f64) {
        self.bounds[from * self.stride + to] = cost;
    }

    /// Returns the piece with the cheapest move between two clusters if the edge's bound is the gap
    /// of that move. Otherwise it works toward that, which may raise the bound.
    #[inline(always)]
    pub fn resolve_edge(&mut self, from: usize, to: usize) -> Result<Option<u32>> {
        let edge = &self.edges[self.edge_indices[from * self.stride + to] as usize];
        if edge.is_resolved
            && let Some(top) = edge.candidates.peek()
            && top.gap == self.bound(from, to)
            && self.pieces[top.piece as usize].amount > 0
        {
            return Ok(Some(top.piece));
        }
        self.evaluate_edge(from, to)?;
        Ok(None)
    }

    /// Evaluates rows until the edge's cheapest move is known, or its bound has risen.
    fn evaluate_edge(&mut self, from: usize, to: usize) -> Result<()> {
        let offset = from * self.stride + to;
        if self.edge_indices[offset] == 0 {
            self.edge_indices[offset] = self.edges.len() as u32;
            reserve_additional(&mut self.edges, 1)?;
            self.edges.push(Edge::default());
        }
        let Self { costs, workspace, pieces, get_amount, .. } = self;
        let (node, edge) =
            (&mut self.nodes[from], &mut self.edges[self.edge_indices[offset] as usize]);
        let mut evaluate = |candidates: &mut BinaryHeap<_>, piece: u32, Piece { row, .. }, rank| {
            let gap = costs.compute_gap(workspace, row as usize, (from, to));
            if gap < f64::INFINITY {
                return push_to_heap(candidates, Candidate { gap, rank, piece });
            }
            Ok(())
        };
        for &piece in &node.arrivals[edge.arrival_count..] {
            if pieces[piece as usize].amount > 0 {
                evaluate(&mut edge.candidates, piece, pieces[piece as usize], u32::MAX)?;
            }
        }
        edge.arrival_count = node.arrivals.len();
        while edge.candidates.peek().is_some_and(|top| pieces[top.piece as usize].amount == 0) {
            edge.candidates.pop();
        }

        let min_count = edge.opened_count + MIN_EVALUATIONS.max(edge.opened_count / 2);
        loop {
            let later_index = edge.opened_count + MAX_LOOKAHEAD.min(edge.opened_count / 8);
            while node.opened.len() <= later_index
                && let Some(member) = node.unopened.pop()
            {
                let (row, sibling) = (member.row(), pieces.len() as u32);
                reserve_additional(pieces, 1)?;
                pieces.push(Piece { row, cluster: from as u32, amount: get_amount(row), sibling });
                reserve_additional(&mut node.opened, 1)?;
                node.opened.push((costs.convert_bound(member.margin()), sibling));
            }
            if let Some(&(_, piece)) = node.opened.get(later_index) {
                costs.distances.rows.prefetch_row(pieces[piece as usize].row as usize);
            }
            let (margin, piece) =
                node.opened.get(edge.opened_count).copied().unwrap_or((f64::INFINITY, 0));
            let min_gap = edge.candidates.peek().map_or(f64::INFINITY, |top| top.gap);
            edge.is_resolved = min_gap < margin;
            if edge.is_resolved
                || margin == f64::INFINITY
                || (edge.opened_count >= min_count && margin > self.bounds[offset])
            {
                self.bounds[offset] = min_gap.min(margin);
                return Ok(());
            }
            if let state @ Piece { row, amount: 1.., .. } = pieces[piece as usize] {
                evaluate(&mut edge.candidates, piece, state, row)?;
            }
            edge.opened_count += 1;
        }
    }

    /// Discards the move that `resolve_edge` has returned, so that it finds the next cheapest.
    pub fn discard_move(&mut self, from: usize, to: usize) {
        let edge = &mut self.edges[self.edge_indices[from * self.stride + to] as usize];
        edge.candidates.pop();
        edge.is_resolved = false;
    }

    /// Moves `amount` of the piece with index `piece` to cluster `to`.
    #[inline(always)]
    pub fn move_piece<S: Simd>(
        &mut self,
        simd: S,
        piece: u32,
        to: usize,
        amount: i128,
    ) -> Result<()> {
        self.pieces[piece as usize].amount -= amount;
        let Piece { row, sibling, .. } = self.pieces[piece as usize];
        let mut index = sibling;
        while index != piece {
            let other = &mut self.pieces[index as usize];
            if other.cluster == to as u32 && other.amount > 0 {
                other.amount += amount;
                return Ok(());
            }
            index = other.sibling;
        }
        let new_piece = self.pieces.len() as u32;
        reserve_additional(&mut self.pieces, 1)?;
        self.pieces.push(Piece { row, cluster: to as u32, amount, sibling });
        self.pieces[piece as usize].sibling = new_piece;
        reserve_additional(&mut self.nodes[to].arrivals, 1)?;
        self.nodes[to].arrivals.push(new_piece);

        let gaps = self.costs.compute_gaps(simd, &mut self.workspace, row as usize, to);
        let bounds = &mut self.bounds[to * self.stride..];
        for (bound, &gap) in bounds.iter_mut().zip(gaps) {
            *bound = if gap < *bound { gap } else { *bound };
        }
        bounds[to] = f64::INFINITY;
        Ok(())
    }
}
