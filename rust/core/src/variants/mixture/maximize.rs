//! The M step: each component's weight, mean and covariance from the rows' responsibilities.

use fearless_simd::{f64x8, prelude::*};

use crate::error::Result;
use crate::kernel::row_tile::{
    RowTile, TILE_ROWS, add_column_dots, iter_tile_offsets, load_lanes, store_lanes, sum_values,
};
use crate::runtime::heap::{allocate_copy, collect_vec};
use crate::runtime::simd::with_simd;
use crate::variants::mixture::model::{
    Covariance, MAX_CANCELLATION, Mixture, compute_mixture_mean, subtract_point,
};
use crate::variants::objective::{Objective, VariantJob, reduce_tiles};

impl Mixture {
    /// Runs one EM iteration from the mixture parameters `state`. Returns the next parameters, and
    /// the weighted sum of the row costs that `run_e_step` leaves in `tile.costs`. `run_e_step`
    /// must write the responsibilities into `tile.scores`.
    pub(crate) fn run_m_step(
        &self,
        job: &VariantJob,
        state: &[f64],
        run_e_step: impl Fn(&mut RowTile) + Sync,
    ) -> Result<(Vec<f64>, f64)> {
        if self.covariance == Covariance::Tied
            && let Some(result) = self.run_tied_m_step(job, state, &run_e_step)?
        {
            return Ok(result);
        }
        // Moments are taken about the current means. If a mean moves so far that its variance
        // suffers cancellation, they are recomputed about the new means.
        let (next_state, cost, has_cancellation) =
            self.run_centered_m_step(job, state, &run_e_step)?;
        if !has_cancellation {
            return Ok((next_state, cost));
        }
        let (recentered_state, _, _) = self.run_centered_m_step(job, &next_state, &run_e_step)?;
        Ok((recentered_state, cost))
    }

    /// Computes the next mixture parameters from moments about the means in `state`. Returns them,
    /// the weighted sum of the row costs, and whether a squared shift of a mean exceeds
    /// `MAX_CANCELLATION` times the new variance.
    fn run_centered_m_step(
        &self,
        job: &VariantJob,
        state: &[f64],
        run_e_step: &(impl Fn(&mut RowTile) + Sync),
    ) -> Result<(Vec<f64>, f64, bool)> {
        let d = job.data.rows.d;
        let state_width = self.state_width(job.data.rows.d);
        let (sums, cost) =
            reduce_tiles(job, self.workspace_columns(job), state.len(), |tile, sums| {
                run_e_step(tile);
                weight_responsibilities(tile);
                for (component, (parameters, sums)) in
                    state.chunks(state_width).zip(sums.chunks_mut(state_width)).enumerate()
                {
                    let mean = &parameters[1..=d];
                    with_simd!(tile.isa, |simd| match self.has_covariance_matrices() {
                        true => add_full_moments(simd, tile, component, mean, sums),
                        false => add_diagonal_moments(simd, tile, component, mean, sums),
                    });
                }
            })?;
        let total_mass: f64 = sums.iter().step_by(state_width).sum();
        let mut next_state = allocate_copy(state)?;
        let mut has_cancellation = false;
        for (parameters, sums) in next_state.chunks_mut(state_width).zip(sums.chunks(state_width)) {
            let mass = sums[0];
            let (first_moments, second_moments) = sums[1..].split_at(d);
            parameters[0] = mass / total_mass;
            if mass == 0.0 {
                continue;
            }
            let (mean, covariance) = parameters[1..].split_at_mut(d);
            let shifts: Vec<f64> = first_moments.iter().map(|moment| moment / mass).collect();
            for i in 0..d {
                mean[i] += shifts[i];
                let diagonal = if self.has_covariance_matrices() { i * d + i } else { i };
                covariance[diagonal] =
                    second_moments[diagonal] / mass - shifts[i] * shifts[i] + self.regularization;
                has_cancellation |= shifts[i] * shifts[i] > MAX_CANCELLATION * covariance[diagonal];
                for j in (0..i).filter(|_| self.has_covariance_matrices()) {
                    covariance[i * d + j] =
                        second_moments[i * d + j] / mass - shifts[i] * shifts[j];
                    covariance[j * d + i] = covariance[i * d + j];
                }
            }
            if self.covariance == Covariance::Spherical {
                covariance.fill(covariance.iter().sum::<f64>() / d as f64);
            }
        }
        if self.covariance == Covariance::Tied {
            let pool_entry = |index| {
                next_state
                    .chunks(state_width)
                    .map(|parameters| parameters[0] * parameters[index])
                    .sum()
            };
            let pooled: Vec<f64> = collect_vec((1 + d..state_width).map(pool_entry))?;
            next_state
                .chunks_mut(state_width)
                .for_each(|parameters| parameters[1 + d..].copy_from_slice(&pooled));
        }
        Ok((next_state, cost, has_cancellation))
    }

    /// Computes the next mixture parameters for a tied covariance, as the scatter matrix of the
    /// rows minus that of the means, which takes one matrix product for all components. Returns
    /// them and the weighted sum of the row costs, or `None` if the subtraction exceeds
    /// `MAX_CANCELLATION`.
    fn run_tied_m_step(
        &self,
        job: &VariantJob,
        state: &[f64],
        run_e_step: &(impl Fn(&mut RowTile) + Sync),
    ) -> Result<Option<(Vec<f64>, f64)>> {
        let isa = job.engine.isa;
        let d = job.data.rows.d;
        let state_width = self.state_width(job.data.rows.d);
        let origin = compute_mixture_mean(state, state_width, d);
        let first_moments_len = job.k * (d + 1);
        // The sums are d first moments and the mass for each component, and then the d × d second
        // moments of all rows, all about `origin`.
        let (sums, cost) = reduce_tiles(
            job,
            self.workspace_columns(job),
            first_moments_len + d * d,
            |tile, sums| {
                run_e_step(tile);
                weight_responsibilities(tile);
                let (differences, weighted_differences) = tile.workspace.split_at_mut(d);
                let (first_moments, second_moments) = sums.split_at_mut(first_moments_len);
                subtract_point(isa, &tile.columns, &origin, differences);
                with_simd!(isa, |simd| {
                    for (component, responsibilities) in tile.scores.iter().enumerate() {
                        first_moments[component * (d + 1) + d] +=
                            sum_values(simd, responsibilities);
                    }
                    for (out, column) in weighted_differences.iter_mut().zip(differences.iter()) {
                        (0..TILE_ROWS)
                            .for_each(|lane| out[lane] = column[lane] * tile.weights[lane]);
                    }
                });
                add_column_dots(
                    isa,
                    (&tile.scores, differences),
                    TILE_ROWS,
                    false,
                    first_moments,
                    d + 1,
                );
                add_column_dots(
                    isa,
                    (weighted_differences, differences),
                    TILE_ROWS,
                    true,
                    second_moments,
                    d,
                );
            },
        )?;
        let (first_moments, second_moments) = sums.split_at(first_moments_len);
        let total_mass: f64 = first_moments.chunks(d + 1).map(|moments| moments[d]).sum();
        let mut next_state = allocate_copy(state)?;
        let mut pooled = allocate_copy(second_moments)?;
        for (parameters, first_moments) in
            next_state.chunks_mut(state_width).zip(first_moments.chunks(d + 1))
        {
            parameters[0] = first_moments[d] / total_mass;
            for i in (0..d).filter(|_| first_moments[d] > 0.0) {
                let shift = first_moments[i] / first_moments[d];
                parameters[1 + i] = origin[i] + shift;
                (0..=i).for_each(|j| pooled[i * d + j] -= shift * first_moments[j]);
            }
        }
        for i in 0..d {
            for j in 0..=i {
                pooled[i * d + j] /= total_mass;
                pooled[j * d + i] = pooled[i * d + j];
            }
            pooled[i * d + i] += self.regularization;
            if second_moments[i * d + i] / total_mass > MAX_CANCELLATION * pooled[i * d + i] {
                return Ok(None);
            }
        }
        next_state
            .chunks_mut(state_width)
            .for_each(|parameters| parameters[1 + d..].copy_from_slice(&pooled));
        Ok(Some((next_state, cost)))
    }
}

/// Multiplies the responsibilities in `tile.scores` by the row weights.
fn weight_responsibilities(tile: &mut RowTile) {
    with_simd!(tile.isa, |simd| for scores in tile.scores.iter_mut() {
        for offset in iter_tile_offsets() {
            store_lanes(
                load_lanes(simd, scores, offset) * load_lanes(simd, &tile.weights, offset),
                scores,
                offset,
            );
        }
    });
}

/// Adds to `sums` the mass of `component` (its total weighted responsibility), its d first moments
/// about `mean`, and its d second moments.
#[inline(always)]
fn add_diagonal_moments<S: Simd>(
    simd: S,
    tile: &RowTile,
    component: usize,
    mean: &[f64],
    sums: &mut [f64],
) {
    let responsibilities = &tile.scores[component];
    let d = mean.len();
    let mass = sum_values(simd, responsibilities);
    sums[0] += mass;
    for (column, values) in tile.columns.iter().enumerate().filter(|_| mass > 0.0) {
        let mut moments = [[f64x8::splat(simd, 0.0); 2]; 2];
        for pair in 0..TILE_ROWS / 16 {
            for (half, [first, second]) in moments.iter_mut().enumerate() {
                let difference = load_lanes(simd, values, 16 * pair + 8 * half) - mean[column];
                let weighted_difference =
                    difference * load_lanes(simd, responsibilities, 16 * pair + 8 * half);
                (*first, *second) = (
                    *first + weighted_difference,
                    weighted_difference.mul_add(difference, *second),
                );
            }
        }
        sums[1 + column] += (moments[0][0] + moments[1][0]).reduce_sum();
        sums[1 + d + column] += (moments[0][1] + moments[1][1]).reduce_sum();
    }
}

/// Adds to `sums` the total weighted responsibility of `component` for the rows of `tile`, its d
/// first moments about `mean`, and the lower triangle of its d × d second moments. In high
/// dimensions most rows have zero responsibility, so the other rows are compacted first.
#[inline(always)]
fn add_full_moments<S: Simd>(
    simd: S,
    tile: &mut RowTile,
    component: usize,
    mean: &[f64],
    sums: &mut [f64],
) {
    let mut responsibilities = tile.scores[component];
    let d = mean.len();
    let nonzero_count =
        responsibilities.iter().filter(|&&responsibility| responsibility > 0.0).count();
    if nonzero_count == 0 {
        return;
    }
    sums[0] += sum_values(simd, &responsibilities);
    let (differences, weighted_differences) = tile.workspace.split_at_mut(d);
    let mut lane_count = TILE_ROWS;
    if nonzero_count * (d + 16) < TILE_ROWS * d {
        let mut nonzero_lanes = [0; TILE_ROWS + 1];
        let mut end = 0;
        for lane in 0..TILE_ROWS {
            nonzero_lanes[end] = lane;
            end += usize::from(responsibilities[lane] > 0.0);
        }
        lane_count = nonzero_count.next_multiple_of(8);
        nonzero_lanes[nonzero_count] = 0;
        (0..nonzero_count)
            .for_each(|index| responsibilities[index] = responsibilities[nonzero_lanes[index]]);
        responsibilities[nonzero_count..].fill(0.0);
        for ((values, mean), differences) in
            tile.columns.iter().zip(mean).zip(differences.iter_mut())
        {
            differences
                .iter_mut()
                .zip(&nonzero_lanes[..lane_count])
                .for_each(|(difference, &lane)| *difference = values[lane] - mean);
        }
    } else {
        subtract_point(tile.isa, &tile.columns, mean, differences);
    }
    for (column, (differences, weighted_differences)) in
        differences.iter().zip(weighted_differences.iter_mut()).enumerate()
    {
        let mut first_moment = f64x8::splat(simd, 0.0);
        for offset in iter_tile_offsets().take(lane_count / 8) {
            let weighted_difference =
                load_lanes(simd, differences, offset) * load_lanes(simd, &responsibilities, offset);
            first_moment += weighted_difference;
            store_lanes(weighted_difference, weighted_differences, offset);
        }
        sums[1 + column] += first_moment.reduce_sum();
    }
    add_column_dots(
        tile.isa,
        (weighted_differences, differences),
        lane_count,
        true,
        &mut sums[1 + d..],
        d,
    );
}
