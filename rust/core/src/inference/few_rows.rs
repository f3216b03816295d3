//! Narrows down the nearest centers of a few rows in one pass over the caller's matrix of centers,
//! which costs less than preparing those centers for a filter.

use fearless_simd::{f32x8, f32x16, prelude::*};

use crate::data::centers::Centers;
use crate::data::element::{Element, widen_partial_line};
use crate::data::rows::{Matrix, Values, with_dense_values};
use crate::data::sparse::Csr;
use crate::error::Result;
use crate::kernel::distance::{DistanceError, F64_UNDERFLOW_ERROR, compute_dense_distance};
use crate::kernel::quantized::error_bound::F32_ROUNDOFF;
use crate::numeric::precision::Float;
use crate::runtime::engine::Engine;
use crate::runtime::heap::allocate_zeroed;
use crate::runtime::simd::{
    build_array, load_f32x16, load_lane_indices, load_line, reduce_sum_each, with_simd,
};

/// The number of centers that a task takes at least.
const BLOCK_SIZE: usize = 64;

/// By row: the indices of the centers that may be among its nearest.
pub type Candidates = Vec<Vec<u32>>;

/// For each of `rows`, the indices of the rows of `centers` that may be nearest to it. Returns
/// `None` if a filter would be faster, or if a value is not finite or overflows.
pub fn find_candidates(
    engine: &Engine,
    rows: &Matrix,
    centers: &Matrix,
) -> Result<Option<Candidates>> {
    match rows.as_sparse() {
        Some(sparse)
            if rows.d == centers.d
                && rows.has_few_entries()
                && engine.overrides.strategy.is_none() =>
        {
            find_sparse_candidates(engine, (rows, sparse), centers)
        }
        _ => find_dense_candidates(engine, rows, centers, 1),
    }
}

/// Like `find_candidates`, for the `m` nearest centers. Returns `None` for sparse `rows`.
pub fn find_dense_candidates(
    engine: &Engine,
    rows: &Matrix,
    centers: &Matrix,
    m: usize,
) -> Result<Option<Candidates>> {
    match (rows.values, centers.values) {
        _ if rows.d != centers.d || engine.overrides.strategy.is_some() => Ok(None),
        (Values::F32(row_values), Values::F32(values))
            if rows.n <= 24 && (16..1 << 17).contains(&rows.d) =>
        {
            find_float32_candidates(engine, row_values, values, rows.d, m)
        }
        (Values::Sparse(_), _) => Ok(None),
        _ if rows.n <= 8 => find_float64_candidates(engine, rows, centers, m),
        _ => Ok(None),
    }
}

/// The candidates among the dense `centers` for the dense `rows`, from float64 distances.
fn find_float64_candidates(
    engine: &Engine,
    rows: &Matrix,
    centers: &Matrix,
    m: usize,
) -> Result<Option<Candidates>> {
    let widened_rows = Centers::from_rows(rows, 0..rows.n)?;
    let mut distances = allocate_distances::<f64>(rows.n, centers.n)?;
    let mut blocks: Vec<_> = distances.chunks_mut(rows.n).collect();
    engine.map_chunks(
        &mut blocks,
        BLOCK_SIZE * rows.n * (8 + rows.d / 4),
        |first_block, blocks| {
            with_simd!(engine.isa, |simd| for (block, distances) in (first_block..).zip(blocks) {
                for (index, center) in (BLOCK_SIZE * block..centers.n).take(BLOCK_SIZE).enumerate()
                {
                    for (row, distances) in distances.iter_mut().enumerate() {
                        distances[index] =
                            compute_dense_distance(simd, centers, center, widened_rows.get(row));
                    }
                }
            });
            Ok(())
        },
    )?;
    let compute_threshold = |distance| DistanceError::new(rows.d).tie_threshold(distance);
    Ok(list_near_minima(&distances, centers.n, m, compute_threshold))
}

/// An array for the distances from `row_count` rows to `k` centers: by block, by row, by center.
fn allocate_distances<T: Element>(row_count: usize, k: usize) -> Result<Vec<[T; BLOCK_SIZE]>> {
    allocate_zeroed(k.div_ceil(BLOCK_SIZE) * row_count)
}

/// The candidates among the row-major `centers` for the row-major `rows`, from float32 distances.
/// Both have `d` columns, which must be at least 16.
fn find_float32_candidates(
    engine: &Engine,
    rows: &[f32],
    centers: &[f32],
    d: usize,
    m: usize,
) -> Result<Option<Candidates>> {
    let (row_count, k) = (rows.len() / d, centers.len() / d);
    let mut distances = allocate_distances::<f32>(row_count, k)?;
    let mut blocks: Vec<_> =
        distances.chunks_mut(row_count).zip(centers.chunks(BLOCK_SIZE * d)).collect();
    engine.map_chunks(&mut blocks, BLOCK_SIZE * row_count * (4 + d / 8), |_, blocks| {
        with_simd!(engine.isa, |simd| for (distances, centers) in blocks {
            for (batch, centers) in centers.chunks(8 * d).enumerate() {
                let last_center = centers.len() / d - 1;
                let centers: [_; 8] =
                    build_array(|index| &centers[index.min(last_center) * d..][..d]);
                for (values, distances) in rows.chunks(d).zip(&mut **distances) {
                    let mut sums = [f32x8::splat(simd, 0.0); 8];
                    for (sums, &centers) in
                        sums.as_chunks_mut().0.iter_mut().zip(centers.as_chunks().0)
                    {
                        *sums = sum_squared_differences(simd, values, centers);
                    }
                    distances.as_chunks_mut().0[batch] = *reduce_sum_each(&sums);
                }
            }
        });
        Ok(())
    })?;
    // Each term has three roundings, and a sum of d terms at most d − 1 more.
    let relative_error = 2.0 * (d + 4) as f64 * f64::from(F32_ROUNDOFF);
    let underflow_error = f64::from(f32::MIN_POSITIVE);
    Ok(list_near_minima(&distances, k, m, |min| {
        min * (1.0 + 2.0 * relative_error) + underflow_error
    }))
}

/// For each of four `centers`, eight parts of its squared distance from `row`, which has at least
/// 16 columns.
#[inline(always)]
fn sum_squared_differences<S: Simd>(simd: S, row: &[f32], centers: [&[f32]; 4]) -> [f32x8<S>; 4] {
    let (chunks, tail) = row.as_chunks::<16>();
    let center_chunks: [_; 4] =
        build_array(|index| &centers[index].as_chunks::<16>().0[..chunks.len()]);
    let zero = f32x16::splat(simd, 0.0);
    let mut sums = [zero; 4];
    for chunk in 0..chunks.len() {
        let x = f32x16::load_array_ref(simd, &chunks[chunk]);
        for index in 0..4 {
            let difference = x - f32x16::load_array_ref(simd, &center_chunks[index][chunk]);
            sums[index] = difference.mul_add(difference, sums[index]);
        }
    }
    if !tail.is_empty() {
        // The last 16 columns overlap the previous chunk.
        let start = row.len() - 16;
        let is_in_tail = load_lane_indices(simd).simd_ge(16 - tail.len() as i32);
        for index in 0..4 {
            let difference =
                load_f32x16(simd, row, start) - load_f32x16(simd, centers[index], start);
            sums[index] += is_in_tail.select(difference * difference, zero);
        }
    }
    build_array(
        #[inline(always)]
        |index| sums[index].split().0 + sums[index].split().1,
    )
}

/// For each row, lists those of the `k` centers whose entry of `distances` is at most
/// `compute_threshold` of the row's `m`-th smallest. Returns `None` if a distance is not finite.
fn list_near_minima<T: Element + Float + PartialOrd>(
    distances: &[[T; BLOCK_SIZE]],
    k: usize,
    m: usize,
    compute_threshold: impl Fn(f64) -> f64,
) -> Option<Candidates> {
    let row_count = distances.len() / k.div_ceil(BLOCK_SIZE);
    let infinity = T::narrow(f64::INFINITY);
    let prune = |near_minima: &mut Vec<(f64, u32)>| {
        let (_, &mut (last, _), _) =
            near_minima.select_nth_unstable_by(m - 1, |a, b| a.0.total_cmp(&b.0));
        let threshold = compute_threshold(last).min(f64::MAX);
        near_minima.retain(|&(distance, _)| distance <= threshold);
        threshold
    };
    let list_for_row = |row: usize| {
        let (mut threshold, mut near_minima, mut max_len) = (f64::MAX, Vec::new(), 2 * m);
        let batches =
            distances[row..].iter().step_by(row_count).flat_map(|block| block.as_chunks::<16>().0);
        for (first_center, batch) in (0..k).step_by(16).zip(batches) {
            // A value above the rounded threshold is above the threshold too.
            let limit = T::narrow(threshold);
            if batch
                .iter()
                .fold(true, |all, &distance| all & (distance > limit) & (distance < infinity))
            {
                continue;
            }
            for (center, distance) in (first_center..k).zip(batch.map(T::to_f64)) {
                if distance <= threshold {
                    near_minima.push((distance, center as u32));
                } else if !distance.is_finite() {
                    return None;
                }
            }
            if near_minima.len() > max_len {
                threshold = prune(&mut near_minima);
                max_len = 2 * near_minima.len();
            }
        }
        prune(&mut near_minima);
        Some(near_minima.into_iter().map(|(_, center)| center).collect())
    };
    (0..row_count).map(list_for_row).collect()
}

/// The candidates among the dense `center_matrix` for `rows`, whose storage is `sparse`.
fn find_sparse_candidates(
    engine: &Engine,
    (rows, sparse): (&Matrix, &Csr),
    center_matrix: &Matrix,
) -> Result<Option<Candidates>> {
    rows.require_finite()?;
    let squared_norms =
        engine.map_ranges(center_matrix.n, center_matrix.d / 2, |center_range| {
            Ok(center_range
                .map(|center| compute_squared_norm(engine, center_matrix, center))
                .collect::<Vec<_>>())
        })?;
    let squared_norms = squared_norms.concat();
    let relative_error = DistanceError::new(rows.d).relative;
    // A center's score, ‖c‖² − 2x·c, is its squared distance minus the row's constant ‖x‖².
    let find_candidates = |row: usize| {
        let bound_score = |(center, &squared_norm): (usize, &f64)| {
            let terms =
                sparse.row(row).map(|(column, x)| 2.0 * x * center_matrix.get(center, column));
            let (score, magnitude) = terms
                .fold((squared_norm, squared_norm), |(score, magnitude), term| {
                    (score - term, magnitude + term.abs())
                });
            let margin = 2.0 * relative_error * magnitude + F64_UNDERFLOW_ERROR;
            (score - margin, score + margin)
        };
        let intervals: Vec<_> = squared_norms.iter().enumerate().map(bound_score).collect();
        let threshold = intervals.iter().fold(f64::INFINITY, |min, &(_, upper)| min.min(upper));
        let is_excluded = |(lower, _): (f64, f64)| lower > threshold;
        (0..center_matrix.n as u32)
            .filter(|&center| !is_excluded(intervals[center as usize]))
            .collect::<Vec<_>>()
    };
    let cycles_per_row = 4 * center_matrix.n * rows.entries_per_row();
    let candidate_lists = engine.map_ranges(rows.n, cycles_per_row, |row_range| {
        Ok(row_range.map(find_candidates).collect::<Vec<_>>())
    })?;
    let is_finite = squared_norms.iter().all(|squared_norm| squared_norm.is_finite());
    Ok(is_finite.then(|| candidate_lists.into_iter().flatten().collect()))
}

/// The squared Euclidean norm of `row` of the dense `matrix`, in float64.
fn compute_squared_norm(engine: &Engine, matrix: &Matrix, row: usize) -> f64 {
    with_simd!(engine.isa, |simd| with_dense_values!(matrix, |values| {
        let (lines, tail) = values[row * matrix.stride..][..matrix.d].as_chunks::<8>();
        let last = widen_partial_line(simd, tail, tail.len());
        let zero = load_line(simd, &[0.0; 8]);
        let mut sums = (last * last, zero);
        for line in lines {
            let line = Element::widen_line(simd, line);
            sums = (sums.1, line.mul_add(line, sums.0));
        }
        (sums.0 + sums.1).reduce_sum()
    }))
}
