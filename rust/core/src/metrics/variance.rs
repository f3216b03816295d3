//! Sums of squares by cluster and column, about the exact means.

use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::element::Element;
use crate::data::rows::{Matrix, Values, with_dense_values};
use crate::error::Result;
use crate::exact::sum_of_squares::compute_sum_of_squares;
use crate::exact::sums::ClusterSums;
use crate::numeric::dyadic::Dyadic;
use crate::numeric::ratio::Ratio;
use crate::runtime::engine::Engine;
use crate::runtime::heap::allocate_zeroed;
use crate::runtime::memory_budget::require_memory;

/// The number of values that one task transposes into columns.
const VALUES_PER_BATCH: usize = 1 << 16;

/// The `[within, between, total]` sums of squares of each of the `k` clusters in each column, in
/// cluster-major order. Each is exact, then rounded once.
pub fn decompose_variance(
    engine: &Engine,
    data: Data,
    labels: &[u32],
    k: usize,
) -> Result<Vec<[f64; 3]>> {
    let d = data.rows.d;
    data.require_labels(labels, &Centers::zeroed(k, d)?)?;
    engine.map_ranges(data.rows.n, d, |rows| data.rows.slice(rows).require_finite())?;
    let sums = ClusterSums::new(engine, data.rows.shape(), k);
    sums.add_all_rows(&data, labels)?;
    require_memory(8 * labels.len())?;
    let mut members = vec![Vec::new(); k];
    data.positive_weight_rows().for_each(|row| members[labels[row] as usize].push(row as u32));

    let total_weight: Dyadic = (0..k).map(|cluster| sums.weight(cluster)).sum();
    let partial_sums = engine.map_ranges(k, 200 * d, |clusters| {
        Ok(sum_by_column(d, clusters.map(|cluster| sums.column_sums(cluster))))
    })?;
    let total_sums = sum_by_column(d, partial_sums.into_iter());
    let mut components = allocate_zeroed(k * d)?;
    let tasks = components.chunks_mut(d).zip(&members).enumerate();
    let tasks = tasks.filter(|(_, (_, members))| !members.is_empty());
    engine.map_tasks(tasks, |(cluster, (components, members))| {
        let batches = members.chunks((VALUES_PER_BATCH / d).max(64));
        let batch_sums =
            engine.map_tasks(batches, |rows| sum_column_squares(engine, &data, rows))?;
        let sums_of_squares = sum_by_column(d, batch_sums.into_iter());
        let weight = sums.weight(cluster);
        let column_sums = sums.column_sums(cluster);
        for (((component, sum_of_squares), sum), total_sum) in
            components.iter_mut().zip(sums_of_squares).zip(column_sums).zip(&total_sums)
        {
            let difference = sum.clone() * &total_weight - total_sum.clone() * &weight;
            let within = Ratio {
                numerator: sum_of_squares * &weight - sum.clone() * &sum,
                denominator: weight.clone(),
            };
            let between = Ratio {
                numerator: difference.clone() * &difference,
                denominator: weight.clone() * &total_weight * &total_weight,
            };
            *component = [within.to_f64(), between.to_f64(), (within + between).to_f64()];
        }
        Ok(())
    })?;
    Ok(components)
}

/// The exact Σ w·x² over `rows`, by column.
fn sum_column_squares(engine: &Engine, data: &Data, rows: &[u32]) -> Result<Vec<Dyadic>> {
    let d = data.rows.d;
    let weights: Option<Vec<f64>> =
        data.weights.map(|weights| rows.iter().map(|&row| weights[row as usize]).collect());
    let mut column = vec![0.0; rows.len()];
    let sum_squares = |column_index: usize| {
        with_dense_values!(data.rows, |values| for (out, &row) in column.iter_mut().zip(rows) {
            *out = values[row as usize * d + column_index].to_f64();
        });
        compute_sum_of_squares(
            engine,
            &Data { rows: Matrix::new(Values::F64(&column), 1)?, weights: weights.as_deref() },
        )
    };
    (0..d).map(sum_squares).collect()
}

/// The element-wise sum of vectors of length `d`.
fn sum_by_column(d: usize, partial_sums: impl Iterator<Item = Vec<Dyadic>>) -> Vec<Dyadic> {
    let mut totals = vec![Dyadic::default(); d];
    partial_sums
        .for_each(|part| totals.iter_mut().zip(part).for_each(|(total, part)| *total += part));
    totals
}
