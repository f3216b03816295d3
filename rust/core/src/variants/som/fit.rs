//! The training of a map: Lloyd's assignment step, and a center update that blurs the means.

use crate::algorithms::lloyd::{Clustering, StopReason, StoppingCriteria};
use crate::assign::strategy::AssignmentIndex;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::error::{Result, require};
use crate::exact::sum_of_squares::compute_sum_of_squares;
use crate::exact::sums::{ClusterSums, Move};
use crate::kernel::distance::compute_dense_distance;
use crate::runtime::engine::Engine;
use crate::runtime::heap::collect_vec;
use crate::runtime::simd::with_simd;
use crate::variants::som::blur::Blur;
use crate::variants::som::grid::Grid;
use crate::variants::som::transfers::find_transfers;

pub struct MapJob<'a> {
    pub grid: Grid,
    /// The radius of each of the first steps. All later ones have `final_radius`.
    pub ordering_radii: &'a [f64],
    pub final_radius: f64,
    /// Whether the steps at `final_radius` move rows to adjacent units.
    pub has_transfers: bool,
    /// The fit stops when a step at `final_radius`, other than the first, lowers the inertia by at
    /// most the fraction `tol`.
    pub stopping: StoppingCriteria,
}

/// Trains the map from the initial `centers`, on dense rows.
pub fn fit_map(
    engine: &Engine,
    data: Data,
    mut centers: Centers,
    job: MapJob,
) -> Result<Clustering> {
    let (rows, k) = (data.rows, centers.k);
    require!(
        job.grid.height.checked_mul(job.grid.width) == Some(k) && centers.d == rows.d,
        "init must have a row for each unit of the grid, and the {} columns of X",
        rows.d
    );
    let sum_of_squares = compute_sum_of_squares(engine, &data)?;
    let index = AssignmentIndex::new(engine, &data, k)?;
    let mut assigner = index.build_assigner(engine, rows, &centers, None)?;
    let sums = ClusterSums::new(engine, rows.shape(), k);
    let apply_moves = |moves: &[Move]| sums.apply_moves(&data, moves);
    assigner.assign_rows(&centers, &vec![Some(f64::INFINITY); k], &apply_moves)?;

    let mut blur = Blur::new(engine, job.grid, rows.d, rows.precision())?;
    let mut previous_centers = Centers::zeroed(k, rows.d)?;
    let (mut n_iter, mut previous_inertia) = (0, None);
    let stop_reason = loop {
        if job.stopping.max_iter == Some(n_iter) {
            break StopReason::MaxIter;
        }
        let ordering_radius = job.ordering_radii.get(n_iter).copied();
        n_iter += 1;

        // As in Lloyd's algorithm, moves hold for one update only, so the bounds stay valid.
        let mut transfers = Vec::new();
        if job.has_transfers && ordering_radius.is_none() {
            let labels = assigner.collect_labels()?;
            transfers = find_transfers(engine, &data, job.grid, &centers, &labels)?;
        }
        apply_moves(&transfers)?;
        previous_centers.lines_mut().copy_from_slice(centers.lines());
        blur.update_centers(&sums, ordering_radius.unwrap_or(job.final_radius), &mut centers)?;
        transfers.iter_mut().for_each(Move::reverse);
        apply_moves(&transfers)?;

        let shifts = measure_shifts(engine, &previous_centers, &centers)?;
        assigner.assign_rows(&centers, &shifts, &apply_moves)?;
        if ordering_radius.is_none() {
            let inertia = sums.compute_inertia(&sum_of_squares, &centers)?;
            let threshold = inertia.clone() + inertia.clone() * job.stopping.tol;
            if previous_inertia.replace(inertia).is_some_and(|previous| previous <= threshold) {
                break StopReason::Tolerance;
            }
        }
    };
    let labels = assigner.collect_labels()?;
    Clustering::new(centers, labels, sums, &sum_of_squares, n_iter, stop_reason)
}

/// The squared distance of each of `centers` from its `previous` position, or `None` if equal.
fn measure_shifts(
    engine: &Engine,
    previous: &Centers,
    centers: &Centers,
) -> Result<Vec<Option<f64>>> {
    let previous_rows = previous.as_matrix();
    collect_vec((0..centers.k).map(|unit| {
        let center = centers.get(unit);
        (center != previous.get(unit)).then(|| {
            with_simd!(engine.isa, |simd| compute_dense_distance(
                simd,
                &previous_rows,
                unit,
                center
            ))
        })
    }))
}
