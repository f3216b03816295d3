//! Orders candidate centers by their exact distance from one row.

use crate::data::centers::Centers;
use crate::data::rows::Matrix;
use crate::error::Result;
use crate::inference::transform::{MIN_SAFE_SQUARED_DISTANCE, compute_distance_directly};
use crate::kernel::distance::{DistanceError, compute_dense_distance, compute_distance};
use crate::kernel::near_ties::compare_center_distances;
use crate::numeric::precision::Float;
use crate::runtime::engine::Engine;
use crate::runtime::heap::{allocate_zeroed, reserve_additional};
use crate::runtime::simd::{Line, with_simd};

/// A center's squared distance as computed in float64, and its index.
type Entry = (f64, u32);

/// Collects the candidates of one row at a time, and returns the nearest in order.
pub struct CenterRanker<'a> {
    engine: &'a Engine,
    rows: Matrix<'a>,
    centers: Matrix<'a>,
    /// A copy of `centers` with cached norms, which only sparse rows need.
    centers_with_norms: Option<&'a Centers>,
    row: usize,
    widened_row: Vec<Line>,
    entries: Vec<Entry>,
}

impl<'a> CenterRanker<'a> {
    /// A ranker of the dense `centers`. Sparse `rows` also need them as `centers_with_norms`.
    pub fn new(
        engine: &'a Engine,
        rows: Matrix<'a>,
        centers: Matrix<'a>,
        centers_with_norms: Option<&'a Centers>,
    ) -> Result<Self> {
        let line_count = if centers_with_norms.is_some() { 0 } else { rows.lines_per_row() };
        let widened_row = allocate_zeroed(line_count)?;
        let entries = Vec::new();
        Ok(Self { engine, rows, centers, centers_with_norms, row: 0, widened_row, entries })
    }

    /// Discards all candidates, and starts on row number `row`.
    pub fn start_row(&mut self, row: usize) {
        self.row = row;
        self.entries.clear();
        if self.centers_with_norms.is_none() {
            with_simd!(self.engine.isa, |simd| self.rows.widen_row(
                simd,
                row,
                &mut self.widened_row
            ));
        }
    }

    /// Adds the centers `indices`, which must be new for this row, and returns the maximum of their
    /// squared distances. Fails if the row or one of them is not finite.
    pub fn add_candidates(&mut self, indices: &[u32]) -> Result<f64> {
        let Self { engine, rows, centers, row, widened_row, entries, .. } = self;
        reserve_additional(entries, indices.len())?;
        let mut max_distance: f64 = 0.0;
        with_simd!(engine.isa, |simd| {
            for &center in indices {
                let distance = match self.centers_with_norms {
                    Some(centers) => {
                        compute_distance(simd, rows, *row, centers.center(center as usize))
                    }
                    None => compute_dense_distance(simd, centers, center as usize, widened_row),
                };
                if !distance.is_finite() {
                    rows.slice(*row..*row + 1).require_finite()?;
                    centers.slice(center as usize..center as usize + 1).require_finite()?;
                }
                entries.push((distance, center));
                max_distance = max_distance.max(distance);
            }
            Ok(max_distance)
        })
    }

    /// Writes the nearest candidates to `indices` and their Euclidean distances to `distances`,
    /// nearest first. The lowest index wins a tie. There must be enough candidates.
    pub fn write_nearest<T: Float>(
        &mut self,
        distances: &mut [T],
        indices: &mut [u32],
    ) -> Result<()> {
        let count = indices.len();
        self.engine.counters.float64_distances.add(self.entries.len());
        let error = DistanceError::new(self.rows.d);
        // Non-negative floats are ordered like their bits.
        let get_key = |&(distance, _): &Entry| distance.to_bits();
        if self.entries.len() > 2 * count {
            let (_, &mut (last, _), _) =
                self.entries.select_nth_unstable_by_key(count - 1, get_key);
            self.entries.retain(|&(distance, _)| distance <= error.tie_threshold(last));
        }
        self.entries.sort_unstable_by_key(get_key);
        let mut start = 0;
        while start < count {
            let pairs = self.entries[start..].array_windows();
            let tie_count = pairs.take_while(|[a, b]| b.0 <= error.tie_threshold(a.0)).count();
            if tie_count > 0 {
                self.sort_exactly(start..start + tie_count + 1, count - start)?;
            }
            start += tie_count + 1;
        }
        let mut distance: f64 = 0.0;
        for (rank, &(squared_distance, center)) in self.entries[..count].iter().enumerate() {
            // Rounding errors must not make the distances of a near-tie descend.
            distance = distance.max(self.compute_euclidean_distance(squared_distance, center)?);
            (distances[rank], indices[rank]) = (T::narrow(distance), center);
        }
        Ok(())
    }

    /// Sorts the near-ties `self.entries[range]` by exact distance and then by index, as far as
    /// their first `count`.
    #[cold]
    fn sort_exactly(&mut self, range: std::ops::Range<usize>, count: usize) -> Result<()> {
        self.engine.check_interrupt()?;
        let entries = &mut self.entries[range];
        let copied_centers;
        let (centers, mut order): (_, Vec<_>) = match self.centers_with_norms {
            Some(centers) => {
                (centers, entries.iter().map(|&entry| (entry.1 as usize, entry)).collect())
            }
            None => {
                let indices = entries.iter().map(|&(_, center)| center as usize);
                copied_centers = Centers::from_rows(&self.centers, indices)?;
                (&copied_centers, entries.iter().copied().enumerate().collect())
            }
        };
        let compare = |&(a, (_, a_index)): &(usize, Entry), &(b, (_, b_index)): &(usize, Entry)| {
            let pair = [centers.center(a), centers.center(b)];
            compare_center_distances(self.engine, &self.rows, self.row, pair)
                .then(a_index.cmp(&b_index))
        };
        if count < order.len() {
            order.select_nth_unstable_by(count - 1, compare);
            order.truncate(count);
        }
        order.sort_unstable_by(compare);
        entries.iter_mut().zip(order).for_each(|(out, (_, entry))| *out = entry);
        Ok(())
    }

    /// The distance to `center`, given its computed square, which may have left float64's range.
    fn compute_euclidean_distance(&self, squared_distance: f64, center: u32) -> Result<f64> {
        if (MIN_SAFE_SQUARED_DISTANCE..f64::INFINITY).contains(&squared_distance) {
            return Ok(squared_distance.sqrt());
        }
        let copy = Centers::from_rows(&self.centers, [center as usize].into_iter())?;
        compute_distance_directly(self.engine, &self.rows, self.row, copy.center(0))
    }
}
