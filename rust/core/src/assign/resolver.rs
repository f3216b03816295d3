//! Resolves what a filter could not decide: in float64 if possible, otherwise exactly.

use std::cmp::Ordering;

use fearless_simd::{f64x8, mask64x8, prelude::*};

use crate::assign::tie_cache::{ResolvedTie, TieCache};
use crate::data::centers::{Center, Centers};
use crate::data::rows::Matrix;
use crate::error::Result;
use crate::exact::distance::compute_exact_distance;
use crate::kernel::distance::{DistanceError, compute_distance, compute_eight_distances};
use crate::kernel::near_ties::compare_center_distances;
use crate::runtime::engine::Engine;
use crate::runtime::simd::{Line, build_array, load_padded, mask_first_lanes, with_simd};

/// Finds the exactly nearest center to a row among a list of candidates.
pub struct LabelResolver<'a> {
    engine: &'a Engine,
    rows: Matrix<'a>,
    centers: &'a Centers,
    /// The centers that may be nearest, in any order.
    pub candidates: Vec<u32>,
    /// The float64 squared distance to each of `candidates`, set by `find_nearest_candidate`.
    pub distances: Vec<f64>,
    /// A lower bound on the `distances` of all candidates except the nearest.
    pub second_distance: f64,
    widened_row: Vec<Line>,
    tie_cache: TieCache,
    distance_count: usize,
}

impl<'a> LabelResolver<'a> {
    /// A resolver that finds the nearest of `centers` for single `rows`. It has no candidates yet.
    pub fn new(engine: &'a Engine, rows: Matrix<'a>, centers: &'a Centers) -> Self {
        Self {
            engine,
            rows,
            centers,
            candidates: Vec::new(),
            distances: Vec::new(),
            second_distance: 0.0,
            widened_row: Vec::new(),
            tie_cache: TieCache::default(),
            distance_count: 0,
        }
    }

    /// Replaces the indices of the centers among which `find_nearest_candidate` chooses.
    pub fn set_candidates(&mut self, candidates: impl IntoIterator<Item = u32>) {
        self.candidates.clear();
        self.candidates.extend(candidates);
    }

    /// The index in `candidates` of the center nearest to `row`; a tie goes to the lowest center
    /// index. Fails if the row contains NaN or infinity.
    pub fn find_nearest_candidate(&mut self, row: usize) -> Result<usize> {
        if let Some(tie) = self.tie_cache.find(&self.rows, row, &self.candidates) {
            self.distances.clone_from(&tie.distances);
            self.second_distance = tie.min_distance;
            return Ok(tie.nearest);
        }
        self.distance_count += self.candidates.len();
        let (nearest, min_distance, second_distance) =
            with_simd!(self.engine.isa, |simd| match self.candidates.len() {
                6.. if self.rows.as_sparse().is_none() => self.compute_distances_batched(simd, row),
                _ => self.compute_distances_singly(simd, row),
            });
        self.second_distance = second_distance;
        let threshold = DistanceError::new(self.rows.d).tie_threshold(min_distance);
        if second_distance > threshold {
            return Ok(nearest);
        }
        self.second_distance = min_distance;
        self.find_nearest_exactly(row, threshold)
    }

    /// Fills `distances` with the squared distance from `row` to each candidate, one at a time.
    /// Returns the index of the minimum, the minimum, and the second smallest distance.
    #[inline(always)]
    fn compute_distances_singly<S: Simd>(&mut self, simd: S, row: usize) -> (usize, f64, f64) {
        self.distances.clear();
        let mut nearest = 0;
        let mut min_distance = f64::INFINITY;
        let mut second_distance = f64::INFINITY;
        for (index, &center) in self.candidates.iter().enumerate() {
            let distance =
                compute_distance(simd, &self.rows, row, self.centers.center(center as usize));
            self.distances.push(distance);
            nearest = if distance < min_distance { index } else { nearest };
            (min_distance, second_distance) =
                (min_distance.min(distance), second_distance.min(min_distance.max(distance)));
        }
        (nearest, min_distance, second_distance)
    }

    /// Fills `distances` with the squared distance from the dense `row` to each candidate, eight at
    /// a time. Returns the index of the minimum, the minimum, and the second smallest distance.
    #[inline(always)]
    fn compute_distances_batched<S: Simd>(&mut self, simd: S, row: usize) -> (usize, f64, f64) {
        self.widened_row.resize(self.rows.lines_per_row(), [0.0; 8]);
        self.rows.widen_row(simd, row, &mut self.widened_row);
        self.distances.resize(self.candidates.len().next_multiple_of(8), 0.0);
        let infinity = f64x8::splat(simd, f64::INFINITY);
        let mut min_distance = infinity;
        let mut second_distance = infinity;
        let mut min_offset = f64x8::splat(simd, 0.0);
        let centers = self.centers;
        let widened_row = &self.widened_row[..];
        for (batch_index, (batch, out)) in
            self.candidates.chunks(8).zip(self.distances.as_chunks_mut().0).enumerate()
        {
            let center_indices = load_padded::<_, 8>(batch);
            let distance = compute_eight_distances(
                simd,
                widened_row,
                build_array(|lane| centers.get(center_indices[lane] as usize)),
            );
            // NaN is replaced by infinity here, and `find_nearest_exactly` reports it.
            let distance = (mask_first_lanes(simd, batch.len()) & distance.simd_lt(infinity))
                .select(distance, infinity);
            min_offset = distance
                .simd_lt(min_distance)
                .select(f64x8::splat(simd, (8 * batch_index) as f64), min_offset);
            (*out, min_distance, second_distance) = (
                *distance,
                min_distance.min(distance),
                second_distance.min(min_distance.max(distance)),
            );
        }
        self.distances.truncate(self.candidates.len());
        let lane =
            min_distance.simd_eq(min_distance.reduce_min()).to_bitmask().trailing_zeros() as usize;
        let other_distances =
            mask64x8::from_bitmask(simd, 1 << lane).select(second_distance, min_distance);
        (min_offset[lane] as usize + lane, min_distance[lane], other_distances.reduce_min())
    }

    /// The index in `candidates` of the exactly nearest center to `row`, among those whose float64
    /// distance is at most `threshold`.
    #[cold]
    fn find_nearest_exactly(&mut self, row: usize, threshold: f64) -> Result<usize> {
        self.engine.check_interrupt()?;
        self.rows.slice(row..row + 1).require_finite()?;
        let Self { engine, rows, centers, candidates, distances, .. } = &*self;
        let select_nearer = |nearest: usize, index: usize| {
            let pair = [index, nearest].map(|index| centers.center(candidates[index] as usize));
            let order = compare_center_distances(engine, rows, row, pair);
            if order.then(candidates[index].cmp(&candidates[nearest])).is_lt() {
                index
            } else {
                nearest
            }
        };
        let near_ties = (0..candidates.len()).filter(|&index| distances[index] <= threshold);
        let nearest = near_ties.reduce(select_nearer).expect("the minimum is at most threshold");
        if TieCache::accepts(rows, candidates.len()) {
            let (candidates, distances) = (candidates.clone(), distances.clone());
            let min_distance = self.second_distance;
            self.tie_cache.insert(
                &self.rows,
                ResolvedTie { row, candidates, distances, min_distance, nearest },
            );
        }
        Ok(nearest)
    }
}

impl Drop for LabelResolver<'_> {
    /// Adds the number of distances that this resolver computed to the engine's counter.
    fn drop(&mut self) {
        self.engine.counters.float64_distances.add(self.distance_count);
    }
}

/// A row, a center, and their squared distance as computed in float64.
#[derive(Clone, Copy)]
pub struct ComputedDistance<'a> {
    pub row: usize,
    pub center: Center<'a>,
    pub distance: f64,
}

/// Orders two (row, center) pairs `a` and `b` by their exact distances. It uses exact arithmetic
/// only if their float64 distances are too close to decide.
#[inline]
pub fn compare_distances(
    engine: &Engine,
    rows: &Matrix,
    a: ComputedDistance,
    b: ComputedDistance,
) -> Ordering {
    let distance_error = DistanceError::new(rows.d);
    if b.distance > distance_error.tie_threshold(a.distance) {
        Ordering::Less
    } else if a.distance > distance_error.tie_threshold(b.distance) {
        Ordering::Greater
    } else if rows.as_sparse().is_none()
        && a.center.lines() == b.center.lines()
        && rows.has_equal_rows(a.row, b.row)
    {
        Ordering::Equal
    } else if a.row == b.row {
        compare_center_distances(engine, rows, a.row, [a.center, b.center])
    } else {
        let [a, b] = [a, b].map(|pair| compute_exact_distance(engine, rows, pair.row, pair.center));
        a.compare(&b)
    }
}
