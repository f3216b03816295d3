//! Labels, inertia and distances of incomplete rows against fitted centers.

use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::rows::Matrix;
use crate::error::{Result, require};
use crate::inference::transform::{MIN_SAFE_SQUARED_DISTANCE, compute_distance_directly};
use crate::kernel::row_tile::TILE_ROWS;
use crate::numeric::dyadic::Dyadic;
use crate::numeric::precision::Float;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::variants::kpod::assigner::Assigner;
use crate::variants::kpod::distance::ObservedDistances;
use crate::variants::kpod::sums::{ObservedSums, compute_observed_sum_of_squares};

/// The index of the center nearest to each row's observed cells. The lowest index wins a tie.
pub fn predict_kpod_labels(
    engine: &Engine,
    rows: Matrix,
    centers: &Centers,
) -> Result<Buffer<u32>> {
    let mut assigner = Assigner::new(rows.n, centers.k)?;
    assigner.assign_rows(&ObservedDistances::new(engine, rows, centers)?, &[], |_| Ok(()))?;
    Ok(assigner.labels)
}

/// The weighted sum of squared differences from the observed cells to the nearest centers, rounded
/// once.
pub fn compute_kpod_inertia(engine: &Engine, data: Data, centers: &Centers) -> Result<f64> {
    let sum_of_squares = compute_observed_sum_of_squares(engine, &data)?;
    let sums = ObservedSums::new(engine, data, centers.k);
    let distances = ObservedDistances::new(engine, data.rows, centers)?;
    Assigner::new(data.rows.n, centers.k)?
        .assign_rows(&distances, &[], |moves| sums.apply_moves(moves))?;
    let reduced_inertia: Dyadic = sums.compute_reduced_inertias(centers)?.into_iter().sum();
    Ok((sum_of_squares + reduced_inertia).to_f64())
}

/// Writes the Euclidean distance from each row's observed cells to each center into `out`, in
/// row-major order.
pub fn write_kpod_distances<T: Float>(
    engine: &Engine,
    rows: Matrix,
    centers: &Centers,
    out: &mut [T],
) -> Result<()> {
    let (n, k) = (rows.n, centers.k);
    require!(out.len() == n * k, "`out` has length {}, expected {n} rows × {k} centers", out.len());
    let distances = ObservedDistances::new(engine, rows, centers)?;
    let task_size = engine.compute_task_size(n, k * (16 + rows.d) / 4).next_multiple_of(TILE_ROWS);
    engine.map_tasks(out.chunks_mut(task_size * k).enumerate(), |(task, out)| {
        let mut tile = distances.create_tile()?;
        let first_rows = (task * task_size..).step_by(TILE_ROWS);
        for (first_row, out) in first_rows.zip(out.chunks_mut(TILE_ROWS * k)) {
            engine.check_interrupt()?;
            distances.write_scores(&mut tile, first_row..first_row + out.len() / k);
            for (lane, out) in out.chunks_mut(k).enumerate() {
                for (cluster, (out, scores)) in out.iter_mut().zip(&*tile.scores).enumerate() {
                    let is_safe =
                        (MIN_SAFE_SQUARED_DISTANCE..f64::INFINITY).contains(&scores[lane]);
                    *out = T::narrow(if is_safe {
                        scores[lane].sqrt()
                    } else {
                        distances.measure_imputed(first_row + lane, cluster, |row, center| {
                            compute_distance_directly(engine, row, 0, center)
                        })?
                    });
                }
            }
        }
        Ok(())
    })?;
    Ok(())
}
