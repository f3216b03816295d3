//! Float64 kernels for few columns: prune the centers that are nearest to no point of a box, then
//! find the nearest remaining center for each point.

use fearless_simd::{f64x8, prelude::*};

use crate::data::centers::Centers;
use crate::kernel::distance::DistanceError;
use crate::runtime::simd::{build_array, iter_set_bits, load_f64x8, mask_first_lanes};

/// The location of one list of centers in a `CandidateStack`: `D` columns of coordinates, then a
/// column of center indices, each column `stride` values long.
#[derive(Clone, Copy)]
pub struct CandidateRange {
    start: usize,
    stride: usize,
    pub len: usize,
}

/// A stack of lists of candidate centers, each a subset of the previous list.
pub struct CandidateStack<const D: usize> {
    values: Vec<f64>,
}

/// The squared distance between `a` and `b` in each of eight lanes.
#[inline(always)]
pub fn compute_lane_distances<S: Simd, const D: usize>(
    a: &[f64x8<S>; D],
    b: &[f64x8<S>; D],
) -> f64x8<S> {
    let mut sum = (a[0] - b[0]) * (a[0] - b[0]);
    for column in 1..D {
        sum = (a[column] - b[column]).mul_add(a[column] - b[column], sum);
    }
    sum
}

/// Broadcasts each coordinate of `point` to eight lanes, giving one vector per column.
#[inline(always)]
pub fn splat_point<S: Simd, const D: usize>(simd: S, point: &[f64]) -> [f64x8<S>; D] {
    let mut lanes = [f64x8::splat(simd, 0.0); D];
    for column in 0..D {
        lanes[column] = f64x8::splat(simd, point[column]);
    }
    lanes
}

/// Loads points `offset..offset + 8` from `columns`, one point per lane.
#[inline(always)]
pub fn load_eight_points<S: Simd, const D: usize>(
    simd: S,
    columns: &[&[f64]; D],
    offset: usize,
) -> [f64x8<S>; D] {
    let mut lanes = [f64x8::splat(simd, 0.0); D];
    for column in 0..D {
        lanes[column] = load_f64x8(simd, columns[column], offset);
    }
    lanes
}

impl<const D: usize> CandidateStack<D> {
    /// Returns a stack that holds the list of all `centers`, and that list.
    pub fn new(centers: &Centers) -> (Self, CandidateRange) {
        let all_centers = CandidateRange { start: 0, stride: centers.k + 8, len: centers.k };
        let mut values = vec![0.0; (D + 1) * all_centers.stride];
        for center in 0..centers.k {
            for column in 0..D {
                values[column * all_centers.stride + center] = centers.get(center)[0][column];
            }
            values[D * all_centers.stride + center] = center as f64;
        }
        (Self { values }, all_centers)
    }

    /// The coordinate columns and the center indices of `list`, within the stack's `values`.
    #[inline(always)]
    fn columns(values: &[f64], list: CandidateRange) -> ([&[f64]; D], &[f64]) {
        let column = |column: usize| &values[list.start + column * list.stride..][..list.stride];
        (build_array(column), column(D))
    }

    /// The indices of the centers in `list`.
    #[inline(always)]
    pub fn centers(&self, list: CandidateRange) -> impl Iterator<Item = u32> {
        let (_, center_indices) = Self::columns(&self.values, list);
        center_indices[..list.len].iter().map(|&center| center as u32)
    }

    /// Returns the centers of `list` that may be nearest to a point of the box. A center is pruned
    /// if every such point is nearer to the pivot, the center nearest to the box's midpoint. The
    /// result overwrites all lists that were pushed after `list`.
    #[inline(always)]
    pub fn prune_for_box<S: Simd>(
        &mut self,
        simd: S,
        list: CandidateRange,
        [min_corner, max_corner]: &[[f64; D]; 2],
    ) -> CandidateRange {
        let mut kept = CandidateRange {
            start: list.start + (D + 1) * list.stride,
            stride: list.len + 8,
            len: 0,
        };
        if self.values.len() < kept.start + (D + 1) * kept.stride {
            self.values.resize(kept.start + (D + 1) * kept.stride, 0.0);
        }
        let (values, out) = self.values.split_at_mut(kept.start);
        let (columns, center_indices) = Self::columns(values, list);
        let (min_corner, max_corner) =
            (splat_point::<S, D>(simd, min_corner), splat_point::<S, D>(simd, max_corner));
        let pivot_index =
            find_nearest_to_midpoint(simd, &columns, list.len, &min_corner, &max_corner);
        let pivot = build_array::<_, D>(|column| columns[column][pivot_index]);
        let pivot = splat_point::<S, D>(simd, &pivot);
        for offset in (0..list.len).step_by(8) {
            let centers = load_eight_points(simd, &columns, offset);
            // The corner of the box that most favors each center over the pivot.
            let mut corner = min_corner;
            for column in 0..D {
                corner[column] = centers[column]
                    .simd_gt(pivot[column])
                    .select(max_corner[column], min_corner[column]);
            }
            let threshold =
                DistanceError::new(D).tie_thresholds(compute_lane_distances(&corner, &pivot));
            let keep_mask = compute_lane_distances(&corner, &centers).simd_le(threshold)
                & mask_first_lanes(simd, list.len - offset);
            for column in 0..=D {
                let lanes = if column < D {
                    centers[column]
                } else {
                    load_f64x8(simd, center_indices, offset)
                };
                lanes
                    .compress(keep_mask)
                    .store_slice(&mut out[column * kept.stride + kept.len..][..8]);
            }
            kept.len += keep_mask.to_bitmask().count_ones() as usize;
        }
        kept
    }

    /// Returns the nearest center of `list` for each of eight `points`, and a bitmask of the lanes
    /// in which float64 cannot decide.
    #[inline(always)]
    pub fn find_nearest_centers<S: Simd>(
        &self,
        simd: S,
        list: CandidateRange,
        points: &[f64x8<S>; D],
    ) -> ([u32; 8], u64) {
        let (columns, center_indices) = Self::columns(&self.values, list);
        let mut min_distance = f64x8::splat(simd, f64::INFINITY);
        let mut second_distance = min_distance;
        let mut nearest = f64x8::splat(simd, 0.0);
        for (index, &center_index) in center_indices[..list.len].iter().enumerate() {
            let mut center = *points;
            for column in 0..D {
                center[column] = f64x8::splat(simd, columns[column][index]);
            }
            let distance = compute_lane_distances(points, &center);
            nearest =
                distance.simd_lt(min_distance).select(f64x8::splat(simd, center_index), nearest);
            second_distance = second_distance.min(min_distance.max(distance));
            min_distance = min_distance.min(distance);
        }
        let unresolved_mask =
            second_distance.simd_le(DistanceError::new(D).tie_thresholds(min_distance));
        // Adding 2^52 leaves the center index in the low bits.
        let (low, high) = (nearest + (1u64 << 52) as f64).to_bits().split();
        (*low.narrow(high), unresolved_mask.to_bitmask())
    }
}

/// The index, among the first `len` points of `columns`, of the one nearest to the midpoint of the
/// box. This is a heuristic: any index gives correct pruning.
#[inline(always)]
fn find_nearest_to_midpoint<S: Simd, const D: usize>(
    simd: S,
    columns: &[&[f64]; D],
    len: usize,
    min_corner: &[f64x8<S>; D],
    max_corner: &[f64x8<S>; D],
) -> usize {
    let mut midpoint = *min_corner;
    for column in 0..D {
        midpoint[column] = min_corner[column].mul_add(0.5, max_corner[column] * 0.5);
    }
    let infinity = f64x8::splat(simd, f64::INFINITY);
    let mut min_distance = infinity;
    let mut min_offset = f64x8::splat(simd, 0.0);
    for offset in (0..len).step_by(8) {
        let distance = compute_lane_distances(&midpoint, &load_eight_points(simd, columns, offset));
        let distance = mask_first_lanes(simd, len - offset).select(distance, infinity);
        min_offset =
            distance.simd_lt(min_distance).select(f64x8::splat(simd, offset as f64), min_offset);
        min_distance = min_distance.min(distance);
    }
    let lane = iter_set_bits(min_distance.simd_eq(min_distance.reduce_min()).to_bitmask())
        .next()
        .unwrap_or(0);
    min_offset[lane] as usize + lane
}
