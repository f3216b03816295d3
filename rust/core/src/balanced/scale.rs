//! The power of two by which coordinates are scaled, so that no distance overflows.

use fearless_simd::{f64x8, prelude::*};

use crate::data::centers::Centers;
use crate::data::rows::Matrix;
use crate::error::Result;
use crate::numeric::dyadic::{extract_exponent, power_of_two};
use crate::runtime::engine::Engine;
use crate::runtime::simd::{Line, load_line, with_simd};

/// The largest coordinate is scaled to this exponent, at which float32 holds every squared distance
/// and still resolves much smaller ones.
const SCALED_EXPONENT: i32 = 40;
/// Coordinates from this exponent up to `SCALED_EXPONENT` are not scaled, which saves time.
const MIN_UNSCALED_EXPONENT: i32 = -8;

/// The scale of the distances in one run.
#[derive(Clone, Copy)]
pub struct Scale {
    /// Coordinates are multiplied by 2 to this power.
    pub exponent: i32,
    /// The squared diagonal of the scaled bounding box of the rows and the centers.
    pub max_distance: f64,
}

/// The least and the greatest value in each column.
#[derive(Clone)]
pub struct BoundingBox(Vec<[Line; 2]>);

impl BoundingBox {
    /// Returns the box of `rows`.
    pub fn new(engine: &Engine, rows: Matrix) -> Result<Self> {
        let empty = Self(vec![[[f64::INFINITY; 8], [f64::NEG_INFINITY; 8]]; rows.lines_per_row()]);
        let parts = engine.map_ranges(rows.n, 4 + rows.d, |range| {
            Ok(empty.clone().include_rows(engine, rows.slice(range)))
        })?;
        let corners = parts.iter().flat_map(|part| [0, 1].map(|side| part.get_corner(side)));
        Ok(corners.fold(empty, |all, corner| all.include_rows(engine, Matrix::from_lines(&corner))))
    }

    /// The least values if `side` is 0, and the greatest if it is 1.
    fn get_corner(&self, side: usize) -> Vec<Line> {
        self.0.iter().map(|bounds| bounds[side]).collect()
    }

    /// Returns the box that also contains `rows`.
    fn include_rows(mut self, engine: &Engine, rows: Matrix) -> Self {
        let mut lines = vec![[0.0; 8]; rows.lines_per_row()];
        with_simd!(engine.isa, |simd| for row in 0..rows.n {
            rows.widen_row(simd, row, &mut lines);
            for (line, [min, max]) in lines.iter().zip(&mut self.0) {
                let values: f64x8<_> = load_line(simd, line);
                (*min, *max) = (*values.min(*min), *values.max(*max));
            }
        });
        self
    }

    /// Returns the scale for the rows of this box and `centers`. It keeps the exponent of
    /// `previous`, because later centers are not much larger than the rows or the first centers.
    pub fn compute_scale(
        &self,
        engine: &Engine,
        centers: &Centers,
        previous: Option<Scale>,
    ) -> Scale {
        let bounds = self.clone().include_rows(engine, centers.as_matrix());
        let [min, max] = [0, 1].map(|side| bounds.get_corner(side).into_flattened());
        let magnitude = min.iter().chain(&max).fold(0.0, |max, value| value.abs().max(max));
        let exponent = match extract_exponent(magnitude) {
            MIN_UNSCALED_EXPONENT..=SCALED_EXPONENT => 0,
            exponent => (SCALED_EXPONENT - exponent).min(1000),
        };
        let exponent = previous.map_or(exponent, |scale| scale.exponent);
        let factor = power_of_two(exponent);
        let widths = min.iter().zip(&max).map(|(min, max)| max * factor - min * factor);
        Scale { exponent, max_distance: widths.map(|width| width * width).sum() }
    }
}
