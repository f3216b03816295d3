//! The cost of moving a row between clusters, at given prices.
//!
//! A row's cost in a cluster is its squared distance plus the cluster's price. The *gap* of a move
//! is the cost in the destination minus that in the source.

use std::cmp::Ordering;
use std::collections::HashMap;

use fearless_simd::prelude::*;

use crate::balanced::distances::Distances;
use crate::kernel::distance::{DistanceError, F64_UNDERFLOW_ERROR};
use crate::numeric::dyadic::{Dyadic, extract_exponent, power_of_two};
use crate::runtime::simd::{Line, with_simd};

/// The error of a refined gap, relative to the cutoff.
const REFINED_ERROR: f64 = power_of_two(-40);
const MAX_CACHED_GAPS: usize = 1 << 14;

/// The gaps of all moves, either in float64 or *refined*.
pub struct Costs<'a> {
    pub distances: &'a Distances<'a>,
    /// By cluster: two floats whose sum is its price, apart from an offset that all share.
    price_parts: Vec<[f64; 2]>,
    /// The absolute error of a difference of `price_parts`, beyond its rounding.
    pub price_error: f64,
    refinement: Option<Refinement>,
}

/// Refined gaps are in units of a *cutoff*, above which a move is in no optimal assignment. They
/// are infinite above 1, and otherwise within `REFINED_ERROR` of the exact gap.
struct Refinement {
    prices: Vec<Dyadic>,
    cutoff_exponent: i32,
    /// The inverse of the cutoff, or 2^1000 if that is smaller.
    inverse_cutoff: f64,
}

impl Refinement {
    /// Converts a `gap` that is within `error` of the exact one to a refined gap. Returns `None` if
    /// `error` is too large for that.
    #[inline(always)]
    fn convert_gap(&self, gap: f64, error: f64) -> Option<f64> {
        if (gap - error) * self.inverse_cutoff > 1.0 {
            return Some(f64::INFINITY);
        }
        (error * self.inverse_cutoff <= REFINED_ERROR)
            .then(|| apply_cutoff(gap * self.inverse_cutoff))
    }
}

/// Buffers for one thread's calls of `Costs`.
pub struct CostWorkspace {
    row: Vec<Line>,
    gaps: Vec<Line>,
    caches: GapCaches,
}

/// Results of exact arithmetic that refined gaps reuse.
#[derive(Default)]
struct GapCaches {
    /// From the two clusters of a move to the gap of a row at the origin, rounded once.
    origin_gaps: HashMap<(usize, usize), f64>,
    /// From the two clusters of a move and the bits of the row's distances to them, to the last
    /// such row and its exact gap. Copies of one row often tie.
    exact_gaps: HashMap<(usize, usize, [u64; 2]), (usize, f64)>,
}

impl<'a> Costs<'a> {
    /// The float64 costs at `prices`.
    pub fn new(distances: &'a Distances<'a>, prices: &[f64]) -> Self {
        let price_parts = prices.iter().map(|&price| [price, 0.0]).collect();
        Self { distances, price_parts, price_error: F64_UNDERFLOW_ERROR, refinement: None }
    }

    /// Returns refined costs after each price has risen by its entry of `increases`, minus the last
    /// entry. `increases` and `cutoff` are in the units of the gaps of `self`.
    pub fn refine(&self, increases: &[f64], cutoff: f64) -> Self {
        let k = self.price_parts.len();
        let unit = Dyadic::new(1, self.unit_exponent());
        let compute_price = |cluster: usize| {
            let price = match &self.refinement {
                Some(refinement) => refinement.prices[cluster].clone(),
                None => self.price_parts[cluster][0].into(),
            };
            price + (Dyadic::from(increases[cluster]) - increases[k].into()) * &unit
        };
        let prices: Vec<Dyadic> = (0..k).map(compute_price).collect();
        // Most prices are near the median, even if a distant cluster has raised them all.
        let median = find_median(&prices, Dyadic::cmp);
        let split_price = |price: &Dyadic| {
            let price = price.clone() - median.clone();
            let high = price.to_f64();
            [high, (price - high.into()).to_f64()]
        };
        let price_parts: Vec<_> = prices.iter().map(split_price).collect();
        let max_price = price_parts.iter().fold(0.0, |max, [high, _]| high.abs().max(max));
        let cutoff_exponent = self.unit_exponent() + extract_exponent(cutoff) + 1;
        let inverse_cutoff = power_of_two((-cutoff_exponent).min(1000));
        Self {
            distances: self.distances,
            price_parts,
            price_error: max_price * power_of_two(-102) + F64_UNDERFLOW_ERROR,
            refinement: Some(Refinement { prices, cutoff_exponent, inverse_cutoff }),
        }
    }

    /// Whether these costs come from `refine`.
    pub fn is_refined(&self) -> bool {
        self.refinement.is_some()
    }

    /// Gaps are in units of 2 to this power, times those of `distances`.
    pub fn unit_exponent(&self) -> i32 {
        self.refinement.as_ref().map_or(0, |refinement| refinement.cutoff_exponent)
    }

    /// Returns each cluster's price in the units of the gaps, in which it may be infinite.
    pub fn compute_prices(&self) -> Vec<f64> {
        let unit = Dyadic::new(1, -self.unit_exponent());
        match &self.refinement {
            Some(Refinement { prices, .. }) => {
                prices.iter().map(|price| (price.clone() * &unit).to_f64()).collect()
            }
            None => self.price_parts.iter().map(|&[price, _]| price).collect(),
        }
    }

    /// The price of cluster `to` minus that of cluster `from`, in the units of `distances`.
    #[inline(always)]
    pub fn subtract_prices(&self, from: usize, to: usize) -> f64 {
        let (from, to) = (self.price_parts[from], self.price_parts[to]);
        (to[0] - from[0]) + (to[1] - from[1])
    }

    /// Bounds the error of each gap that is near zero after the prices have risen by up to
    /// `max_increase`.
    pub fn bound_error(&self, max_increase: f64) -> f64 {
        if self.is_refined() {
            return 2.0 * REFINED_ERROR;
        }
        let max_price = self.price_parts.iter().fold(0.0, |max, [price, _]| price.abs().max(max));
        let magnitude = self.distances.scale.max_distance + 4.0 * (max_price + max_increase);
        2.0 * (DistanceError::new(self.distances.rows.d).relative * magnitude + self.price_error)
    }

    /// Converts a lower bound from the scan into a lower bound on the result of `compute_gap`.
    #[inline(always)]
    pub fn convert_bound(&self, bound: f32) -> f64 {
        match &self.refinement {
            // No gap is below -1, because the prices are optimal to within the cutoff.
            Some(refinement) => apply_cutoff(
                (f64::from(bound) * refinement.inverse_cutoff - REFINED_ERROR).max(-2.0),
            ),
            None => bound.into(),
        }
    }

    /// Returns the buffers that `compute_gap` and `compute_gaps` need.
    pub fn allocate_workspace(&self) -> CostWorkspace {
        let gaps = vec![[0.0; 8]; self.price_parts.len().div_ceil(8)];
        CostWorkspace { row: self.distances.allocate_row(), gaps, caches: GapCaches::default() }
    }

    /// Returns the gap of moving row number `row` from cluster `from` to cluster `to`.
    pub fn compute_gap(
        &self,
        workspace: &mut CostWorkspace,
        row: usize,
        (from, to): (usize, usize),
    ) -> f64 {
        let distances = with_simd!(self.distances.engine.isa, |simd| {
            self.distances.load_row(simd, row, &mut workspace.row);
            self.distances.compute_pair(simd, &workspace.row, [from, to])
        });
        self.combine_distances(&mut workspace.caches, (row, &workspace.row), (from, to), distances)
    }

    /// Returns the gap of moving row number `row` from cluster `from` to each cluster.
    #[inline(always)]
    pub fn compute_gaps<'w, S: Simd>(
        &self,
        simd: S,
        workspace: &'w mut CostWorkspace,
        row: usize,
        from: usize,
    ) -> &'w [f64] {
        self.distances.load_row(simd, row, &mut workspace.row);
        self.distances.write_distances(simd, &workspace.row, &mut workspace.gaps);
        let gaps = &mut workspace.gaps.as_flattened_mut()[..self.price_parts.len()];
        let from_distance = gaps[from];
        for to in 0..gaps.len() {
            gaps[to] = self.combine_distances(
                &mut workspace.caches,
                (row, &workspace.row),
                (from, to),
                [from_distance, gaps[to]],
            );
        }
        gaps
    }

    /// Returns the gap of a move of row number `row`, whose scaled coordinates are in `lines`, from
    /// its `distances` to the two centers.
    #[inline(always)]
    fn combine_distances(
        &self,
        caches: &mut GapCaches,
        (row, lines): (usize, &[Line]),
        (from, to): (usize, usize),
        distances: [f64; 2],
    ) -> f64 {
        let price_difference = self.subtract_prices(from, to);
        let gap = (distances[1] - distances[0]) + price_difference;
        let Some(refinement) = &self.refinement else { return gap };
        let magnitude = distances[0] + distances[1] + price_difference.abs();
        let error =
            DistanceError::new(self.distances.rows.d).relative * magnitude + self.price_error;
        if from == to {
            return 0.0;
        }
        refinement
            .convert_gap(gap, error)
            .or_else(|| self.compute_linear_gap(refinement, caches, lines, (from, to)))
            .unwrap_or_else(|| {
                let key = (from, to, distances.map(f64::to_bits));
                apply_cutoff(self.round_exact_gap(refinement, caches, row, key))
            })
    }

    /// Returns the refined gap of a move of the row x in `lines` as that of the origin minus
    /// 2x·(c' − c), or `None` if that is too inexact. The square of a distant center and its price,
    /// which cancel, then cause no error.
    #[inline(never)]
    fn compute_linear_gap(
        &self,
        refinement: &Refinement,
        GapCaches { origin_gaps, .. }: &mut GapCaches,
        lines: &[Line],
        (from, to): (usize, usize),
    ) -> Option<f64> {
        if origin_gaps.len() == MAX_CACHED_GAPS {
            origin_gaps.clear();
        }
        let origin_gap = *origin_gaps.entry((from, to)).or_insert_with(|| {
            let [from, to] = [from, to].map(|cluster| {
                self.distances.compute_exact_norm(cluster) + refinement.prices[cluster].clone()
            });
            (to - from).to_f64()
        });
        let [from, to] =
            [from, to].map(|cluster| self.distances.scaled_centers.get(cluster).as_flattened());
        let (mut gap, mut magnitude) = (origin_gap, origin_gap.abs());
        for ((x, from), to) in lines.as_flattened().iter().zip(from).zip(to) {
            let term = 2.0 * x * (to - from);
            (gap, magnitude) = (gap - term, magnitude + term.abs());
        }
        let relative_error = DistanceError::new(self.distances.rows.d).relative;
        refinement.convert_gap(gap, relative_error * magnitude + F64_UNDERFLOW_ERROR)
    }

    /// Returns the exact gap of a move of row number `row` in units of the cutoff, rounded once.
    #[inline(never)]
    fn round_exact_gap(
        &self,
        refinement: &Refinement,
        GapCaches { exact_gaps: cache, .. }: &mut GapCaches,
        row: usize,
        key: (usize, usize, [u64; 2]),
    ) -> f64 {
        if let Some(&(other, gap)) = cache.get(&key)
            && self.distances.rows.has_equal_rows(row, other)
        {
            return gap;
        }
        let [from, to] = [key.0, key.1].map(|cluster| {
            self.distances.compute_exact(row, cluster) + refinement.prices[cluster].clone()
        });
        let gap = ((to - from) * &Dyadic::new(1, -refinement.cutoff_exponent)).to_f64();
        if cache.len() == MAX_CACHED_GAPS {
            cache.clear();
        }
        cache.insert(key, (row, gap));
        gap
    }
}

/// Returns the upper median of `prices` in the order of `compare`.
pub fn find_median<T: Clone>(prices: &[T], compare: impl FnMut(&T, &T) -> Ordering) -> T {
    prices.to_vec().select_nth_unstable_by(prices.len() / 2, compare).1.clone()
}

/// Returns the refined `gap`, or infinity if it is above the cutoff.
#[inline(always)]
fn apply_cutoff(gap: f64) -> f64 {
    if gap > 1.0 { f64::INFINITY } else { gap }
}
