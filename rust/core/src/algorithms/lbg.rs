//! Seeding by splitting: Linde, Buzo and Gray, "An algorithm for vector quantizer design" (1980),
//! doi:10.1109/TCOM.1980.1094577.

use std::cmp::Reverse;

use crate::algorithms::lloyd::{Clustering, MEAN_RULE, Problem, StoppingCriteria, run_lloyd};
use crate::assign::resolver::{ComputedDistance, compare_distances};
use crate::data::centers::{Center, Centers};
use crate::data::owned_rows::OwnedRows;
use crate::error::Result;
use crate::exact::sum_of_squares::compute_sum_of_squares;
use crate::kernel::distance::compute_distance;
use crate::numeric::dyadic::Dyadic;
use crate::runtime::memory_budget::require_memory;
use crate::runtime::simd::with_simd;
use crate::seed::init::InitialState;

/// The maximum number of Lloyd steps after each round of splits.
const MAX_STEPS: usize = 20;
/// A new center is 2^-`HALVING_COUNT` of the way from its parent to the farthest row.
const HALVING_COUNT: usize = 4;
/// The number of values that are copied at a time to sum a cluster's squares.
const VALUES_PER_CHUNK: usize = 1 << 20;

/// Returns `k` initial centers. From the mean of the rows, each round splits centers and runs
/// Lloyd's algorithm.
pub(crate) fn seed_lbg(problem: &Problem, k: usize) -> Result<Centers> {
    let stopping = StoppingCriteria::new(Some(MAX_STEPS), 0.0)?;
    let mut centers = Centers::from_rows(&problem.data.rows, 0..1)?;
    loop {
        let start = InitialState { centers, labels: None, fixed_count: 0 };
        let clustering = run_lloyd(problem, start, stopping, None, MEAN_RULE)?;
        if clustering.centers.k >= k {
            return Ok(clustering.centers);
        }
        centers = split_centers(problem, &clustering, k)?;
    }
}

/// Returns the centers of `clustering`, followed by a perturbed copy of each whose cluster has at
/// least 1/`k` of the inertia, in index order. Beyond `k` centers, the highest inertias win.
fn split_centers(problem: &Problem, clustering: &Clustering, k: usize) -> Result<Centers> {
    let Clustering { centers, labels, inertia, reduced_inertias, .. } = clustering;
    let rows = &problem.data.rows;
    // A growing vector can have twice the capacity that it needs.
    require_memory(2 * rows.n * size_of::<u32>())?;
    let mut members = vec![Vec::new(); centers.k];
    for row in problem.data.positive_weight_rows() {
        members[labels[row] as usize].push(row as u32);
    }

    let inertias = members
        .iter()
        .zip(reduced_inertias)
        .map(|(members, reduced)| Ok(sum_member_squares(problem, members)? + reduced.clone()))
        .collect::<Result<Vec<Dyadic>>>()?;
    let mut parents: Vec<usize> = (0..centers.k).collect();
    parents.sort_by_key(|&parent| Reverse(&inertias[parent]));
    let count = parents.partition_point(|&parent| inertias[parent].clone() * k as f64 >= *inertia);
    // `count` is 0 only if another thread has changed the rows.
    parents.truncate(count.clamp(1, k - centers.k));
    parents.sort_unstable();

    let precision = rows.precision();
    let mut children = Centers::from_rows(&centers.as_matrix(), parents.iter().copied())?;
    for (child, &parent) in parents.iter().enumerate() {
        if let Some(row) = find_farthest_member(problem, &members[parent], centers.center(parent))?
        {
            children.copy_row(child, rows, row);
        }
        let coordinates = children.get_mut(child).as_flattened_mut();
        for _ in 0..HALVING_COUNT {
            for (value, &origin) in coordinates.iter_mut().zip(centers.get(parent).as_flattened()) {
                // Rounding a float32 midpoint to float64 first does not change the result.
                *value = precision.round(value.midpoint(origin)) + 0.0;
            }
        }
    }
    centers.concat(&children)
}

/// The exact Σ w‖x‖² over the rows with the indices `members`.
fn sum_member_squares(problem: &Problem, members: &[u32]) -> Result<Dyadic> {
    let Problem { engine, data, .. } = *problem;
    members
        .chunks(1 + VALUES_PER_CHUNK / (1 + data.rows.entries_per_row()))
        .map(|chunk| {
            compute_sum_of_squares(engine, &OwnedRows::gather(engine, &data, chunk)?.as_data())
        })
        .sum()
}

/// The first of the row indices `members` whose row is farthest from `center`, if there is any.
fn find_farthest_member(
    problem: &Problem,
    members: &[u32],
    center: Center,
) -> Result<Option<usize>> {
    let (engine, rows) = (problem.engine, &problem.data.rows);
    let measure_distance = |&row: &u32| {
        let row = row as usize;
        let distance = with_simd!(engine.isa, |simd| compute_distance(simd, rows, row, center));
        ComputedDistance { row, center, distance }
    };
    let farthest_first =
        |a: &ComputedDistance, b: &ComputedDistance| compare_distances(engine, rows, *b, *a);
    let candidates = engine.map_ranges(members.len(), 30 + rows.entries_per_row(), |range| {
        Ok(members[range].iter().map(measure_distance).min_by(farthest_first))
    })?;
    Ok(candidates.into_iter().flatten().min_by(farthest_first).map(|farthest| farthest.row))
}
