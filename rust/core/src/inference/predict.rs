//! Labels and inertia of rows for given centers.

use crate::assign::strategy::compute_labels;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::rows::Matrix;
use crate::data::sparsify::with_sparse_copy;
use crate::error::{Result, require};
use crate::exact::inertia::{compute_sparse_inertia, try_compute_rounded_inertia};
use crate::exact::sum_of_squares::compute_sum_of_squares;
use crate::exact::sums::ClusterSums;
use crate::inference::few_rows::find_candidates;
use crate::inference::nearest::{Neighbors, write_nearest_centers};
use crate::kdtree::dimensions::MAX_KDTREE_COLUMNS;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;

/// Centers of this many values do not stay in the CPU's cache from one tile of rows to the next.
const MIN_UNCACHED_VALUES: usize = 1 << 22;

/// The index of each row's nearest center; the lowest index wins a tie.
pub fn predict_labels(engine: &Engine, rows: Matrix, centers: &Centers) -> Result<Buffer<u32>> {
    require!(
        rows.d == centers.d,
        "the rows have {} columns, but the centers have {}",
        rows.d,
        centers.d
    );
    // With fewer centers, the conversion takes longer than labeling the dense rows.
    if centers.k < engine.select_size(24, 0) {
        return compute_labels(engine, rows, centers);
    }
    with_sparse_copy(engine, rows, |rows| compute_labels(engine, rows, centers))
}

/// The index of each row's nearest center among the rows of `center_matrix`; the lowest index wins
/// a tie. For few `rows`, only the centers that one pass cannot exclude are copied.
pub fn predict_labels_from_matrix(
    engine: &Engine,
    rows: Matrix,
    center_matrix: Matrix,
) -> Result<Buffer<u32>> {
    let Some(candidates) = find_candidates(engine, &rows, &center_matrix)? else {
        let is_large = rows.as_sparse().is_none()
            && rows.d > MAX_KDTREE_COLUMNS
            && center_matrix.n * center_matrix.d >= engine.select_size(MIN_UNCACHED_VALUES, 64);
        if is_large && engine.overrides.strategy.is_none() {
            return label_by_center_chunks(engine, rows, center_matrix);
        }
        return predict_labels(engine, rows, &Centers::new(&center_matrix)?);
    };
    let mut candidates = candidates.concat();
    // Every row has at least one candidate, so here each has exactly one.
    if candidates.len() == rows.n {
        return Buffer::from_vec(candidates);
    }
    candidates.sort_unstable();
    candidates.dedup();
    let candidate_centers =
        Centers::from_rows(&center_matrix, candidates.iter().map(|&center| center as usize))?;
    let mut labels = predict_labels(engine, rows, &candidate_centers)?;
    labels.iter_mut().for_each(|label| *label = candidates[*label as usize]);
    Ok(labels)
}

/// The index of each row's nearest row of `centers`, from a search that reads them in chunks.
fn label_by_center_chunks(engine: &Engine, rows: Matrix, centers: Matrix) -> Result<Buffer<u32>> {
    let (mut distances, mut labels) = (Buffer::<f32>::zeroed(rows.n)?, Buffer::zeroed(rows.n)?);
    let out = Neighbors { distances: &mut distances, indices: &mut labels, neighbor_count: 1 };
    write_nearest_centers(engine, rows, centers, out)?;
    Ok(labels)
}

/// The exact weighted sum of squared distances from each row to the center that `labels` gives it,
/// rounded once to float64.
pub fn compute_inertia(
    engine: &Engine,
    data: Data,
    centers: &Centers,
    labels: &[u32],
) -> Result<f64> {
    data.require_labels(labels, centers)?;
    if let Some(sparse) = data.rows.as_sparse() {
        return compute_sparse_inertia(engine, &data, sparse, centers, labels);
    }
    if let Some(inertia) = try_compute_rounded_inertia(engine, &data, centers, labels)? {
        return Ok(inertia);
    }
    let sum_of_squares = compute_sum_of_squares(engine, &data)?;
    let sums = ClusterSums::new(engine, data.rows.shape(), centers.k);
    sums.add_all_rows(&data, labels)?;
    Ok(sums.compute_inertia(&sum_of_squares, centers)?.to_f64())
}
