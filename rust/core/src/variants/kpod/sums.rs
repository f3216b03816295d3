//! The exact sums of the observed cells, and of their weights, for each cluster and column.

use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::element::Element;
use crate::data::rows::{Matrix, Values, with_dense_values};
use crate::error::Result;
use crate::exact::sum_of_squares::compute_sum_of_squares;
use crate::exact::sums::{ClusterSums, Move};
use crate::numeric::dyadic::Dyadic;
use crate::numeric::precision::Precision;
use crate::runtime::engine::Engine;
use crate::runtime::heap::allocate_zeroed;

/// The number of cells that are copied at once. They fit in the L2 cache.
const CELLS_PER_BATCH: usize = 1 << 15;

/// A copy of some incomplete rows, as two complete matrices that the plain sums can read.
struct RowBatch {
    /// The cells, with 0 for a missing one.
    values: Vec<f64>,
    /// 1 for an observed cell, and 0 for a missing one.
    indicators: Vec<u8>,
    weights: Option<Vec<f64>>,
    d: usize,
}

impl RowBatch {
    /// The number of rows of `d` columns in a full batch.
    fn compute_capacity(engine: &Engine, d: usize) -> usize {
        engine.select_size(CELLS_PER_BATCH.div_ceil(d), 5)
    }

    /// Copies the rows of `data` at `row_indices`, and their weights.
    fn gather(
        data: &Data,
        row_indices: impl ExactSizeIterator<Item = usize> + Clone,
    ) -> Result<Self> {
        let Matrix { d, stride, .. } = data.rows;
        let mut values: Vec<f64> = allocate_zeroed(row_indices.len() * d)?;
        with_dense_values!(data.rows, |cells| {
            for (row, values) in row_indices.clone().zip(values.chunks_exact_mut(d)) {
                let pairs = values.iter_mut().zip(&cells[row * stride..]);
                pairs.for_each(|(value, cell)| *value = cell.to_f64());
            }
        });
        let indicators = values.iter().map(|value| u8::from(!value.is_nan())).collect();
        values.iter_mut().for_each(|value| *value = if value.is_nan() { 0.0 } else { *value });
        let weights = data.weights.map(|weights| row_indices.map(|row| weights[row]).collect());
        Ok(Self { values, indicators, weights, d })
    }

    /// `values`, which is one of the two matrices, with the weights of the rows.
    fn attach_weights<'a>(&'a self, values: Values<'a>) -> Result<Data<'a>> {
        Ok(Data { rows: Matrix::new(values, self.d)?, weights: self.weights.as_deref() })
    }
}

/// Returns Σ w·x² over the observed cells of `data`, exactly. Fails if one is infinite.
pub fn compute_observed_sum_of_squares(engine: &Engine, data: &Data) -> Result<Dyadic> {
    let batch_size = RowBatch::compute_capacity(engine, data.rows.d);
    let batch_starts = (0..data.rows.n).step_by(batch_size);
    let batch_sums = engine.map_tasks(batch_starts, |start| {
        let batch = RowBatch::gather(data, start..data.rows.n.min(start + batch_size))?;
        compute_sum_of_squares(engine, &batch.attach_weights(Values::F64(&batch.values))?)
    })?;
    Ok(batch_sums.into_iter().sum())
}

/// The observed cells of one column, in some set of rows.
#[derive(Clone, Default)]
pub struct ColumnSum {
    /// Σ w·x.
    pub sum: Dyadic,
    /// Σ w.
    pub weight: Dyadic,
}

impl ColumnSum {
    /// The weighted mean rounded once to `precision`, or `None` if the weight is zero.
    pub fn compute_mean(&self, precision: Precision) -> Option<f64> {
        (!self.weight.is_zero()).then(|| self.sum.divide_rounded(&self.weight, precision))
    }
}

/// Returns Σ w·((x − c)² − x²) over the observed cells of a cluster with these `columns`, where c
/// is the coordinate of `center`.
pub fn compute_reduced_inertia(columns: &[ColumnSum], center: &[f64]) -> Dyadic {
    let compute_term = |(ColumnSum { sum, weight }, &c): (&ColumnSum, &f64)| {
        (weight.clone() * c - sum.clone() * 2.0) * c
    };
    columns.iter().zip(center).map(compute_term).sum()
}

/// The sums of k clusters of the rows `data`, shared by all threads.
pub struct ObservedSums<'a> {
    engine: &'a Engine,
    data: Data<'a>,
    /// The sums of the observed cells. The weights are those of whole rows.
    pub values: ClusterSums<'a>,
    indicators: ClusterSums<'a>,
}

impl<'a> ObservedSums<'a> {
    /// Zero sums for `k` clusters of the rows `data`.
    pub fn new(engine: &'a Engine, data: Data<'a>, k: usize) -> Self {
        let [values, indicators] = [(); 2].map(|()| ClusterSums::new(engine, data.rows.shape(), k));
        Self { engine, data, values, indicators }
    }

    /// Moves rows between clusters. Many threads may call this at once.
    pub fn apply_moves(&self, moves: &[Move]) -> Result<()> {
        for moves in moves.chunks(RowBatch::compute_capacity(self.engine, self.data.rows.d)) {
            let batch = RowBatch::gather(&self.data, moves.iter().map(|step| step.row as usize))?;
            let moves: Vec<_> = (0..).zip(moves).map(|(row, &step)| Move { row, ..step }).collect();
            self.values.apply_moves(&batch.attach_weights(Values::F64(&batch.values))?, &moves)?;
            let indicators = batch.attach_weights(Values::U8(&batch.indicators))?;
            self.indicators.apply_moves(&indicators, &moves)?;
        }
        Ok(())
    }

    /// The sum and the weight of the observed cells of `cluster`, for each column.
    pub fn read_columns(&self, cluster: usize) -> Vec<ColumnSum> {
        let pairs =
            self.values.column_sums(cluster).into_iter().zip(self.indicators.column_sums(cluster));
        pairs.map(|(sum, weight)| ColumnSum { sum, weight }).collect()
    }

    /// Returns `compute_reduced_inertia` for each cluster and its row of `centers`.
    pub fn compute_reduced_inertias(&self, centers: &Centers) -> Result<Vec<Dyadic>> {
        self.engine.map_tasks(0..centers.k, |cluster| {
            let center = centers.get(cluster).as_flattened();
            Ok(compute_reduced_inertia(&self.read_columns(cluster), center))
        })
    }
}
