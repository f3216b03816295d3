//! The optimal quantizer of one unsorted column.

use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::rows::{Matrix, Values};
use crate::error::{Result, require};
use crate::numeric::dyadic::Dyadic;
use crate::numeric::exact_sum::{ExactSum, sum_terms_exactly};
use crate::numeric::precision::Precision;
use crate::optimal::breaks::solve_1d_partition;
use crate::runtime::engine::Engine;
use crate::runtime::heap::collect_vec;

/// The `k` centers of minimum inertia for the one dense column `data`, in ascending order. With
/// fewer than `k` distinct values, the last center is repeated.
pub fn find_optimal_levels(engine: &Engine, data: Data, k: usize) -> Result<Centers> {
    require!(data.rows.d == 1, "algorithm='optimal' needs one column, not {}", data.rows.d);
    data.rows.require_finite()?;
    let (values, weights) = sort_column(data)?;
    let sorted = Data { rows: Matrix::new(Values::F64(&values), 1)?, weights: weights.as_deref() };
    let ends = solve_1d_partition(engine, sorted, k)?;

    let mut centers = Centers::zeroed(k, 1)?;
    let (mut start, mut mean) = (0, 0.0);
    for center in 0..k {
        if let Some(&end) = ends.get(center) {
            let class = std::mem::replace(&mut start, end)..end;
            let weights = sorted.weights.map(|weights| &weights[class.clone()]);
            mean = compute_mean(&values[class], weights, data.rows.precision());
        }
        centers.get_mut(center)[0][0] = mean;
    }
    Ok(centers)
}

/// The weighted mean of `values`, rounded once to `precision`.
fn compute_mean(values: &[f64], weights: Option<&[f64]>, precision: Precision) -> f64 {
    let Some(weights) = weights else {
        let count = Dyadic::from(values.len() as f64);
        return sum_terms_exactly(values.iter().copied()).divide_rounded(&count, precision) + 0.0;
    };
    let mut sum = ExactSum::default();
    values.iter().zip(weights).for_each(|(&value, &weight)| sum.add_product(value, weight));
    sum.into_dyadic().divide_rounded(&sum_terms_exactly(weights.iter().copied()), precision) + 0.0
}

/// The values of positive weight in the one column `data`, in ascending order, and their weights.
fn sort_column(data: Data) -> Result<(Vec<f64>, Option<Vec<f64>>)> {
    // This involution orders the bits of floats as integers, which sort several times faster.
    let flip_negative = |bits: i64| bits ^ (bits >> 63 & i64::MAX);
    let get_key = |row: usize| flip_negative(data.rows.get(row, 0).to_bits().cast_signed());
    let get_value = |key: i64| f64::from_bits(flip_negative(key).cast_unsigned());
    if data.weights.is_none() {
        let mut keys = collect_vec((0..data.rows.n).map(get_key))?;
        keys.sort_unstable();
        return Ok((keys.into_iter().map(get_value).collect(), None));
    }
    let rows = data.positive_weight_rows();
    let mut pairs = collect_vec(rows.map(|row| (get_key(row), data.weight(row))))?;
    pairs.sort_unstable_by_key(|&(key, _)| key);
    let values = collect_vec(pairs.iter().map(|&(key, _)| get_value(key)))?;
    Ok((values, Some(collect_vec(pairs.iter().map(|&(_, weight)| weight))?)))
}
