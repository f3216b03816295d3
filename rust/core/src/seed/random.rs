//! The seedings whose centers need not be rows: random partition and uniform.

use crate::data::centers::Centers;
use crate::error::Result;
use crate::exact::sums::ClusterSums;
use crate::numeric::dyadic::Dyadic;
use crate::numeric::random::{draw_uniform, scale_to_index};
use crate::seed::seed_rows::{SeedRows, find_first_positive_weight_row};

/// The cluster in `0..k` of `row` in the random partition that `key` generates.
pub fn draw_random_label(k: usize, key: u64, row: usize) -> u32 {
    scale_to_index(k, draw_uniform(key, 0, row)) as u32
}

/// The means of a random partition into `k` clusters. A cluster of zero weight gets the first row
/// of positive weight as its center.
pub fn seed_random_partition(seed_rows: &dyn SeedRows, k: usize, key: u64) -> Result<Centers> {
    let sums = ClusterSums::new(seed_rows.engine(), seed_rows.shape(), k);
    seed_rows.draw_random_partition(k, key, &sums)?;
    let mut centers =
        seed_rows.gather_centers(&vec![find_first_positive_weight_row(seed_rows)?; k])?;
    sums.write_stale_means(&mut centers)?;
    Ok(centers)
}

/// `k` uniformly random points in the bounding box of the rows of positive weight.
pub fn seed_uniform(seed_rows: &dyn SeedRows, k: usize, key: u64) -> Result<Centers> {
    let shape = seed_rows.shape();
    let bounding_box = seed_rows.compute_bounding_box()?;
    let mut centers = Centers::zeroed(k, shape.d)?;
    for center in 0..k {
        seed_rows.engine().check_interrupt()?;
        let coordinates = centers.get_mut(center).as_flattened_mut().iter_mut().zip(&bounding_box);
        for (draw, (coordinate, &(min, max))) in (center * shape.d..).zip(coordinates) {
            let exact_value =
                Dyadic::from(min) + (Dyadic::from(max) - min.into()) * draw_uniform(key, 0, draw);
            *coordinate = exact_value.divide_rounded(&1.0.into(), shape.precision);
        }
    }
    Ok(centers)
}
