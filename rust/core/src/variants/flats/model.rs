//! The objective of k q-flats: the sum of squared distances to the nearest flats.

use fearless_simd::prelude::*;

use crate::error::{Result, require};
use crate::kernel::row_tile::{CenterColumns, RowTile, TILE_ROWS, TileColumn, fold_columns};
use crate::runtime::heap::allocate_copy;
use crate::runtime::simd::{build_array, with_simd};
use crate::variants::flats::least_squares::{Eigensolver, fit_flat};
use crate::variants::hard_assignment::group_rows_by_cluster;
use crate::variants::objective::{Objective, VariantJob, label_rows, sum_weighted_costs};

/// Vectors of rows whose residuals and sums fit in 16 registers together.
const VECTORS_PER_PASS: usize = 7;

/// A cluster's row of the state is a point of its flat, and then `dimension` orthogonal basis
/// vectors, each of norm 1 or 0.
pub struct FlatsObjective {
    dimension: usize,
    solver: &'static dyn Eigensolver,
    state: Vec<f64>,
    /// The basis vectors of all flats. Each entry follows that of the flat's center.
    axes: CenterColumns<2>,
    /// By cluster: its rows in the last iteration. If they are unchanged, so is its flat.
    members: Vec<Vec<u32>>,
}

impl FlatsObjective {
    /// Creates the objective for flats of `dimension` basis vectors, with no flats yet.
    pub fn new(dimension: usize, solver: &'static dyn Eigensolver) -> Self {
        let (state, axes, members) = Default::default();
        Self { dimension, solver, state, axes, members }
    }
}

/// Writes to `out` the squared norm of each row of `columns` minus its projection on `flat`, in which
/// it has the `coordinates`. Subtracting squared norms would lose half the digits of a small distance.
#[inline(always)]
fn write_squared_residuals<S: Simd>(
    simd: S,
    columns: &[TileColumn],
    flat: &[f64],
    coordinates: &[TileColumn],
    out: &mut TileColumn,
) {
    let (d, lane_count) = (columns.len(), S::f64s::LEN);
    for pass in 0..TILE_ROWS / (VECTORS_PER_PASS * lane_count) {
        let get_lanes = |vector| {
            let offset = (pass * VECTORS_PER_PASS + vector) * lane_count;
            offset..offset + lane_count
        };
        let mut sums = [S::f64s::splat(simd, 0.0); VECTORS_PER_PASS];
        for (column, values) in columns.iter().enumerate() {
            let center = S::f64s::splat(simd, flat[column]);
            let mut residuals: [_; VECTORS_PER_PASS] = build_array(
                #[inline(always)]
                |vector| S::f64s::from_slice(simd, &values[get_lanes(vector)]) - center,
            );
            for (axis, coordinates) in coordinates.iter().enumerate() {
                let factor = S::f64s::splat(simd, -flat[(1 + axis) * d + column]);
                for vector in 0..VECTORS_PER_PASS {
                    let coordinate = S::f64s::from_slice(simd, &coordinates[get_lanes(vector)]);
                    residuals[vector] = coordinate.mul_add(factor, residuals[vector]);
                }
            }
            for vector in 0..VECTORS_PER_PASS {
                sums[vector] = residuals[vector].mul_add(residuals[vector], sums[vector]);
            }
        }
        for vector in 0..VECTORS_PER_PASS {
            sums[vector].store_slice(&mut out[get_lanes(vector)]);
        }
    }
}

impl Objective for FlatsObjective {
    /// The number of parameters per cluster: `d` for the center, and `d` for each basis vector.
    fn state_width(&self, d: usize) -> usize {
        (1 + self.dimension) * d
    }

    /// The number of scratch columns per tile, for the coordinates in each flat.
    fn workspace_columns(&self, job: &VariantJob) -> usize {
        job.k * self.dimension
    }

    /// Stores the flats in `state`. Fails unless their dimension is below the column count.
    fn set_state(&mut self, job: &VariantJob, state: &[f64]) -> Result<()> {
        let (d, dimension) = (job.data.rows.d, self.dimension);
        require!(dimension < d, "n_dims must be below the column count {d}, but is {dimension}");
        self.state = allocate_copy(state)?;
        self.axes = CenterColumns::new(job.k * dimension, d, |axis, column| {
            let flat = &state[axis / dimension * (1 + dimension) * d..];
            [flat[column], flat[(1 + axis % dimension) * d + column]]
        })?;
        Ok(())
    }

    /// Writes each tile row's squared distance to every flat, its nearest flat, and its cost.
    fn evaluate_tile(&self, job: &VariantJob, tile: &mut RowTile) {
        let (isa, columns) = (tile.isa, &tile.columns);
        fold_columns!(
            isa,
            self.axes,
            columns,
            0,
            &mut tile.workspace,
            |simd, sum, x, [c, entry]| (x - c).mul_add(entry, sum)
        );
        let flats = self.state.chunks(self.state_width(job.data.rows.d));
        with_simd!(isa, |simd| for (cluster, flat) in flats.enumerate() {
            let coordinates = &tile.workspace[cluster * self.dimension..][..self.dimension];
            write_squared_residuals(simd, columns, flat, coordinates, &mut tile.scores[cluster]);
        });
        tile.assign_labels();
    }

    /// Runs one iteration: assigns the rows, fills empty clusters, and refits the flat of each
    /// cluster whose rows changed. Returns the new flats, and the cost of `state`.
    fn compute_next_state(
        &mut self,
        job: &VariantJob,
        state: &[f64],
    ) -> Result<(Vec<f64>, Option<f64>)> {
        let (mut labels, costs) = label_rows(job, self, None)?;
        let members = group_rows_by_cluster(job, &mut labels, &costs)?;
        let mut next_state = allocate_copy(state)?;
        let tasks = next_state.chunks_mut(self.state_width(job.data.rows.d)).enumerate();
        job.engine.map_tasks(tasks, |(cluster, parameters)| {
            let rows = &members[cluster];
            if !rows.is_empty() && self.members.get(cluster) != Some(rows) {
                fit_flat(job, self.solver, rows, parameters)?;
            }
            Ok(())
        })?;
        self.members = members;
        Ok((next_state, Some(sum_weighted_costs(job, &costs))))
    }

    /// Whether the cost decreased by at most the fraction `tol`. An increase also ends the run,
    /// because rounding could otherwise move a row back and forth between flats that contain it.
    fn has_converged(&self, previous_cost: f64, cost: f64, tol: f64) -> bool {
        previous_cost - cost <= tol * cost
    }
}
