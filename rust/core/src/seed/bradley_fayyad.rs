//! Seeding from the clusterings of random samples.

use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::owned_rows::OwnedRows;
use crate::error::Result;
use crate::numeric::random::{draw_uniform, scale_to_index};
use crate::runtime::engine::Engine;
use crate::runtime::heap::reserve_capacity;
use crate::runtime::memory_budget::require_memory;
use crate::seed::seed_rows::{SeedRows, locate_block};

/// Runs Lloyd's algorithm on a sample from each set of initial centers, and returns the centers
/// with the lowest inertia.
pub type FitSample<'a> = &'a dyn Fn(&Engine, Data, Vec<Centers>) -> Result<Centers>;

/// Returns `k` initial centers: clusters ten random samples of the rows of positive weight, then
/// clusters the pooled centers, starting from each sample's result, and keeps the best. `key` seeds
/// the draws.
///
/// Bradley and Fayyad, "Refining initial points for k-means clustering" (ICML 1998).
pub fn seed_bradley_fayyad(
    seed_rows: &dyn SeedRows,
    k: usize,
    key: u64,
    fit_sample: FitSample,
) -> Result<Centers> {
    const SAMPLE_COUNT: u64 = 10;
    let engine = seed_rows.engine();
    let shape = seed_rows.shape();
    let block_row_counts: Vec<usize> =
        seed_rows.sum_block_weights()?.into_iter().map(|(_, count)| count).collect();
    let row_count = block_row_counts.iter().sum::<usize>();
    let sample_size = (10 * k).max(row_count / 100);

    let mut pooled_centers = Vec::new();
    let mut sample_centers = Vec::new();
    reserve_capacity(&mut pooled_centers, SAMPLE_COUNT as usize * k * shape.d)?;
    // The row indices of one sample, in the forms that the queries take.
    require_memory(40 * sample_size)?;
    for sample in 0..SAMPLE_COUNT {
        let ranks =
            (0..sample_size).map(|draw| scale_to_index(row_count, draw_uniform(key, sample, draw)));
        let targets = ranks
            .filter_map(|rank| locate_block(block_row_counts.iter().copied(), rank, usize::gt));
        let sample_rows =
            seed_rows.gather_rows(&seed_rows.find_rows_by_rank(&targets.collect::<Vec<_>>())?)?;
        let initial_centers = Centers::from_rows(&sample_rows.as_data().rows, 0..k)?;
        let centers = fit_sample(engine, sample_rows.as_data(), vec![initial_centers])?;
        pooled_centers.extend(centers.to_vec()?);
        sample_centers.push(centers);
    }
    let pooled_rows = OwnedRows::from_values(pooled_centers, shape.d, shape.precision, None)?;
    fit_sample(engine, pooled_rows.as_data(), sample_centers)
}
