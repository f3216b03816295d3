//! Orders the centers so that nearby centers fall in the same group.

use fearless_simd::{f64x8, prelude::*};

use crate::data::centers::Centers;
use crate::error::Result;
use crate::runtime::engine::Engine;
use crate::runtime::simd::{Line, load_line, with_simd};

/// Returns a permutation of the center indices in which each chunk of `chunk_size` holds nearby
/// centers. It is built by recursive bisection.
pub fn order_by_proximity(
    engine: &Engine,
    centers: &Centers,
    chunk_size: usize,
) -> Result<Vec<u32>> {
    let mut order: Vec<u32> = (0..centers.k as u32).collect();
    let mut parts = vec![&mut order[..]];
    while !parts.is_empty() {
        parts.retain(|part| part.len() > chunk_size);
        let halves = engine.map_tasks(parts, |part| {
            let split_index = part.len().div_ceil(chunk_size) / 2 * chunk_size;
            with_simd!(engine.isa, |simd| bisect_centers(simd, centers, part, split_index));
            Ok(<[_; 2]>::from(part.split_at_mut(split_index)))
        })?;
        parts = halves.into_iter().flatten().collect();
    }
    Ok(order)
}

/// Reorders the center indices in `part` so that the first `split_index` form one half. Each round
/// partitions them by their projection onto the line between the means of the current halves.
#[inline(always)]
fn bisect_centers<S: Simd>(simd: S, centers: &Centers, part: &mut [u32], split_index: usize) {
    const ROUNDS: usize = 4;
    let mut direction: Vec<Line> = vec![[0.0; 8]; centers.lines_per_center()];
    let mut projections: Vec<(f64, u32)> = part.iter().map(|&center| (0.0, center)).collect();
    let weights = [-1.0 / split_index as f64, 1.0 / (part.len() - split_index) as f64];
    for _ in 0..ROUNDS {
        direction.fill([0.0; 8]);
        for (index, &(_, center)) in projections.iter().enumerate() {
            for (sum, values) in direction.iter_mut().zip(centers.get(center as usize)) {
                *sum = *load_line(simd, values)
                    .mul_add(weights[usize::from(index >= split_index)], load_line(simd, sum));
            }
        }
        for (projection, center) in &mut projections {
            let mut dot = f64x8::splat(simd, 0.0);
            for (direction_line, values) in direction.iter().zip(centers.get(*center as usize)) {
                dot = load_line(simd, direction_line).mul_add(load_line(simd, values), dot);
            }
            *projection = dot.reduce_sum();
        }
        projections.select_nth_unstable_by(split_index, |(a, _), (b, _)| a.total_cmp(b));
    }
    for (out, (_, center)) in part.iter_mut().zip(projections) {
        *out = center;
    }
}
