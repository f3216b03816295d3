//! Squared distances over the observed cells of a row: in float64 for a tile, or exact for one row.

use fearless_simd::{f64x8, prelude::*};

use crate::data::centers::{Center, Centers};
use crate::data::element::Element;
use crate::data::rows::{Matrix, Values, with_dense_values};
use crate::error::{Result, require};
use crate::exact::distance::{ExactDistance, compute_exact_distance};
use crate::kernel::row_tile::{CenterColumns, RowTile, fold_columns};
use crate::runtime::engine::Engine;

/// Computes the distances from incomplete `rows` to `centers`.
pub struct ObservedDistances<'a> {
    pub engine: &'a Engine,
    pub rows: Matrix<'a>,
    pub centers: &'a Centers,
    center_columns: CenterColumns<1>,
}

impl<'a> ObservedDistances<'a> {
    /// Transposes `centers` for the kernel. Fails unless they have as many columns as `rows`.
    pub fn new(engine: &'a Engine, rows: Matrix<'a>, centers: &'a Centers) -> Result<Self> {
        let d = rows.d;
        require!(d == centers.d, "X has {d} columns, but the centers have {}", centers.d);
        let matrix = centers.as_matrix();
        let center_columns =
            CenterColumns::new(centers.k, d, |cluster, column| [matrix.get(cluster, column)])?;
        Ok(Self { engine, rows, centers, center_columns })
    }

    /// Allocates a tile for `write_scores`.
    pub fn create_tile(&self) -> Result<RowTile> {
        RowTile::new(self.engine.isa, self.rows.d, self.centers.k, 0)
    }

    /// Loads the rows at `row_indices` into the first lanes of `tile`, and writes their squared
    /// distances to each center into `tile.scores`, with the error of `DistanceError`.
    pub fn write_scores(&self, tile: &mut RowTile, row_indices: impl Iterator<Item = usize>) {
        let rows = &self.rows;
        with_dense_values!(rows, |values| for (lane, row) in row_indices.enumerate() {
            let cells = &values[row * rows.stride..][..rows.d];
            tile.columns.iter_mut().zip(cells).for_each(|(lanes, x)| lanes[lane] = x.to_f64());
        });
        let (columns, scores) = (&tile.columns, &mut tile.scores);
        fold_columns!(tile.isa, self.center_columns, columns, 0, scores, |simd, sum, x, [c]| {
            // The selections do not depend on the center, so the centers of a pass share them. The
            // product with -1 or 0 is exact.
            let (is_observed, zero) = (x.simd_eq(x), f64x8::splat(simd, 0.0));
            let factor = is_observed.select(f64x8::splat(simd, -1.0), zero);
            let difference = factor.mul_add(c, is_observed.select(x, zero));
            difference.mul_add(difference, sum)
        });
    }

    /// Calls `measure` with the center of `cluster`, and a one-row matrix that holds row number
    /// `row` with its missing cells taken from that center. Their plain distance is the one over
    /// the observed cells.
    pub fn measure_imputed<T>(
        &self,
        row: usize,
        cluster: usize,
        measure: impl FnOnce(&Matrix, Center) -> T,
    ) -> T {
        let pairs = self.rows.row(row).zip(self.centers.get(cluster).as_flattened());
        let cells: Vec<f64> = pairs.map(|(x, &c)| if x.is_nan() { c } else { x }).collect();
        let imputed_row = Matrix { values: Values::F64(&cells), n: 1, ..self.rows };
        measure(&imputed_row, self.centers.center(cluster))
    }

    /// The exact squared distance from row number `row` to the center of `cluster`.
    pub fn compute_exact(&self, row: usize, cluster: usize) -> ExactDistance {
        self.measure_imputed(row, cluster, |imputed_row, center| {
            compute_exact_distance(self.engine, imputed_row, 0, center)
        })
    }
}
