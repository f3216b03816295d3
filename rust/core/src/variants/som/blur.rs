//! The center update of a map: the mean of the rows in each unit's Gaussian neighborhood.

use crate::data::centers::Centers;
use crate::error::Result;
use crate::exact::sums::ClusterSums;
use crate::numeric::precision::Precision;
use crate::runtime::engine::Engine;
use crate::runtime::heap::{AlignedVec, collect_vec};
use crate::runtime::simd::{Line, load_line, with_simd};
use crate::variants::som::grid::{Grid, find_window};

/// The neighborhood ends at this many radii along each axis of the grid.
const NEIGHBORHOOD_RADII: f64 = 4.0;

/// The workspace of the update. A table has, for each unit, `d` weighted sums and then the weight.
pub struct Blur<'a> {
    engine: &'a Engine,
    grid: Grid,
    precision: Precision,
    lines_per_unit: usize,
    table: AlignedVec<Line>,
    partial_table: AlignedVec<Line>,
}

impl<'a> Blur<'a> {
    /// Allocates the workspace for centers of `d` columns, which are rounded to `precision`.
    pub fn new(engine: &'a Engine, grid: Grid, d: usize, precision: Precision) -> Result<Self> {
        let lines_per_unit = (d + 1).div_ceil(8);
        let allocate_table = || AlignedVec::zeroed(grid.height * grid.width * lines_per_unit);
        let (table, partial_table) = (allocate_table()?, allocate_table()?);
        Ok(Self { engine, grid, precision, lines_per_unit, table, partial_table })
    }

    /// Moves each of `centers` to the mean of its neighborhood in `sums`, unless that has no rows.
    pub fn update_centers(
        &mut self,
        sums: &ClusterSums,
        radius: f64,
        centers: &mut Centers,
    ) -> Result<()> {
        let Grid { height, width } = self.grid;
        let reach = ((NEIGHBORHOOD_RADII * radius) as usize).min(height.max(width) - 1);
        if reach == 0 {
            // Radii never rise, and wider ones leave the means stale.
            return sums.write_stale_means(centers);
        }
        let compute_factor = |offset| (-0.5 * (offset as f64 / radius).powi(2)).exp();
        let kernel = collect_vec((0..=reach).map(compute_factor))?;
        self.fill_table(sums, centers)?;
        // The Gaussian is separable, so one axis at a time needs no sum over all pairs of units.
        self.convolve_table(&kernel, width, height)?;
        self.convolve_table(&kernel, 1, width)?;

        let d = centers.d;
        for (unit, totals) in self.table.chunks(self.lines_per_unit).enumerate() {
            let (column_sums, weight) = (&totals.as_flattened()[..d], totals.as_flattened()[d]);
            if weight > 0.0 {
                for (value, sum) in
                    centers.get_mut(unit).as_flattened_mut().iter_mut().zip(column_sums)
                {
                    *value = self.precision.round(sum / weight) + 0.0;
                }
            }
        }
        Ok(())
    }

    /// Writes `sums` to the table, divided by the largest weight so that no product underflows.
    fn fill_table(&mut self, sums: &ClusterSums, centers: &Centers) -> Result<()> {
        let weights = collect_vec((0..centers.k).map(|unit| sums.weight(unit).to_f64()))?;
        let max_weight = weights.iter().copied().fold(0.0, f64::max);
        let mut units = collect_vec(self.table.chunks_mut(self.lines_per_unit))?;
        self.engine.map_chunks(
            &mut units,
            300 + 40 * self.lines_per_unit,
            |first_unit, units| {
                for (unit, lines) in (first_unit..).zip(units) {
                    lines.fill([0.0; 8]);
                    if weights[unit] > 0.0 {
                        let mean = &mut lines[..centers.lines_per_center()];
                        sums.write_mean(unit, Precision::Double, mean);
                        let (values, fraction) =
                            (lines.as_flattened_mut(), weights[unit] / max_weight);
                        values[centers.d] = 1.0;
                        values.iter_mut().for_each(|value| *value *= fraction);
                    }
                }
                Ok(())
            },
        )?;
        Ok(())
    }

    /// Convolves the table along the axis of `length` units whose numbers differ by `unit_step`.
    /// `kernel` has the factor for each absolute offset.
    fn convolve_table(&mut self, kernel: &[f64], unit_step: usize, length: usize) -> Result<()> {
        let (engine, table, line_count) = (self.engine, &self.table[..], self.lines_per_unit);
        let cycles_per_unit = 20 + length.min(2 * kernel.len()) * (4 + 2 * line_count);
        let mut units = collect_vec(self.partial_table.chunks_mut(line_count))?;
        engine.map_chunks(&mut units, cycles_per_unit, |first_unit, units| {
            with_simd!(engine.isa, |simd| {
                for (unit, totals) in (first_unit..).zip(units.iter_mut()) {
                    let position = unit / unit_step % length;
                    let axis_start = unit - position * unit_step;
                    totals.fill([0.0; 8]);
                    for source in find_window(position, kernel.len() - 1, length) {
                        let factor = kernel[source.abs_diff(position)];
                        let lines = &table[(axis_start + source * unit_step) * line_count..];
                        for (total, line) in totals.iter_mut().zip(lines) {
                            *total =
                                (load_line(simd, total) + load_line(simd, line) * factor).into();
                        }
                    }
                }
            });
            Ok(())
        })?;
        std::mem::swap(&mut self.table, &mut self.partial_table);
        Ok(())
    }
}
