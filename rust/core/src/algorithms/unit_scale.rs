//! Fits very small or very large float64 rows at a scale near 1, where their sums have a fast path.

use crate::algorithms::lloyd::Clustering;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::rescale::{RescaledRows, find_exponent_range};
use crate::data::rows::Values;
use crate::error::Result;
use crate::numeric::dyadic::{Dyadic, power_of_two};
use crate::runtime::engine::Engine;
use crate::seed::init::Init;

/// Rows are rescaled if a sample of their values is all above this exponent, or all below its
/// negative.
const MAX_ORDINARY_EXPONENT: i32 = 150;
/// If nonzero values are within 2^±`MAX_VALUE_EXPONENT` and weights within
/// 2^±`MAX_WEIGHT_EXPONENT`, a nonzero mean is a normal float, so rounding it commutes with
/// scaling.
const MAX_VALUE_EXPONENT: i32 = 700;
const MAX_WEIGHT_EXPONENT: i32 = 64;

/// Calls `fit` on `data` and `starts` times a power of two, and scales its result back. Rows of an
/// ordinary scale, or whose result could change, are passed on unchanged.
pub fn fit_at_unit_scale<'a>(
    engine: &Engine,
    data: Data,
    mut starts: Vec<Init<'a>>,
    fit: impl FnOnce(Data, Vec<Init<'a>>) -> Result<Clustering>,
) -> Result<Clustering> {
    let Values::F64(values) = data.rows.values else { return fit(data, starts) };
    let Some(exponent) = choose_exponent(values, data.weights, &mut starts) else {
        return fit(data, starts);
    };
    for centers in starts.iter_mut().flat_map(Init::get_explicit_centers) {
        scale_centers(centers, exponent);
    }
    let rescaled = RescaledRows::new(engine, values, data.rows.d, exponent)?;
    let mut clustering = fit(rescaled.as_data(&data)?, starts)?;
    scale_centers(&mut clustering.centers, -exponent);
    for inertia in clustering.reduced_inertias.iter_mut().chain([&mut clustering.inertia]) {
        *inertia = std::mem::take(inertia) * &Dyadic::new(1, -2 * exponent);
    }
    Ok(clustering)
}

/// The exponent of the power of two by which to multiply `values` and the centers in `starts`, if
/// they need one and it changes no result.
fn choose_exponent(values: &[f64], weights: Option<&[f64]>, starts: &mut [Init]) -> Option<i32> {
    let sample = find_exponent_range(values.iter().step_by(values.len() / 64 + 1))?;
    if *sample.end() > -MAX_ORDINARY_EXPONENT && *sample.start() < MAX_ORDINARY_EXPONENT {
        return None;
    }
    let exponent = -sample.end();
    let centers = starts.iter_mut().flat_map(Init::get_explicit_centers);
    let center_values = centers.flat_map(|centers| centers.lines().as_flattened());
    let (min, max) = find_exponent_range(values.iter().chain(center_values))?.into_inner();
    let weight_range = find_exponent_range(weights.unwrap_or(&[1.0]))?;
    let is_safe =
        [min, max, min + exponent, max + exponent].iter().all(|e| e.abs() <= MAX_VALUE_EXPONENT)
            && weight_range.start().abs().max(weight_range.end().abs()) <= MAX_WEIGHT_EXPONENT;
    is_safe.then_some(exponent)
}

/// Multiplies `centers` by 2^`exponent`.
fn scale_centers(centers: &mut Centers, exponent: i32) {
    centers.lines_mut().as_flattened_mut().iter_mut().for_each(|x| *x *= power_of_two(exponent));
}
