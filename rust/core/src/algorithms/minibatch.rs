//! The center updates of mini-batch k-means. State persists between steps, so that a step on sparse
//! rows does not iterate over all columns.

use crate::assign::sparse::SparseAssigner;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::owned_rows::OwnedRows;
use crate::data::rows::Matrix;
use crate::error::{Result, require};
use crate::exact::running_sums::RunningSums;
use crate::inference::predict::{compute_inertia, predict_labels};
use crate::kernel::sparse::centers_by_column::CentersByColumn;
use crate::numeric::dyadic::power_of_two;
use crate::numeric::precision::Precision;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;

/// The factor by which a cluster's weight may exceed its reference weight before all its values in
/// `centers_by_column` are rewritten.
const MAX_WEIGHT_GROWTH: f64 = 1024.0;

/// The centers of a mini-batch fit, with the caches that label sparse batches.
pub struct MiniBatchUpdater {
    pub centers: Centers,
    /// By center: whether it is zero outside the columns that its running sum has mapped.
    has_only_mapped_columns: Vec<bool>,
    /// The float32 centers for sparse batches. It stores each cluster's sum divided by its
    /// reference weight instead of its current weight, so a batch changes only the columns of its
    /// own rows.
    centers_by_column: Option<CentersByColumn>,
    /// By center: its weight when all its values in `centers_by_column` were last written, or NaN
    /// if they must be rewritten.
    reference_weights: Vec<f64>,
}

impl MiniBatchUpdater {
    /// Starts a mini-batch fit from `centers`, with empty caches.
    pub fn new(centers: Centers) -> Self {
        let has_only_mapped_columns = vec![false; centers.k];
        let reference_weights = vec![f64::NAN; centers.k];
        Self { centers, has_only_mapped_columns, centers_by_column: None, reference_weights }
    }

    /// Adds each row of `data` to its nearest cluster in `sums`, and updates the centers. Returns
    /// the batch's inertia against the centers before the update.
    pub fn run_step(&mut self, engine: &Engine, data: Data, sums: &mut RunningSums) -> Result<f64> {
        let (labels, inertia) = self.evaluate_batch(engine, data)?;
        self.add_batches(engine, &[(data, &labels)], sums).map(|()| inertia)
    }

    /// Returns the label of each row's nearest center, and the batch's inertia.
    pub fn evaluate_batch(&mut self, engine: &Engine, data: Data) -> Result<(Buffer<u32>, f64)> {
        let Centers { k, d, .. } = self.centers;
        require!(
            data.rows.d == d,
            "the batch has {} columns, but the centers have {d}",
            data.rows.d
        );
        if let Some(sparse) = data.rows.as_sparse() {
            data.rows.require_finite()?;
            if self.centers_by_column.is_none() {
                let mut centers_by_column = CentersByColumn::new(k, d, sparse)?;
                centers_by_column.update_centers(
                    engine,
                    &self.centers,
                    &(0..k).collect::<Vec<_>>(),
                )?;
                self.centers_by_column = Some(centers_by_column);
            }
        }
        let labels = self.label_rows(engine, data.rows, &[])?;
        compute_inertia(engine, data, &self.centers, &labels).map(|inertia| (labels, inertia))
    }

    /// Returns, in increasing order, those of `low_weight_clusters` whose removal costs less than
    /// `max_cost`. That cost is the cluster's entry in `weights` times the squared distance from
    /// its center to the nearest center outside `low_weight_clusters`.
    pub fn find_reassignable_clusters(
        &mut self,
        engine: &Engine,
        low_weight_clusters: &[u32],
        weights: &[f64],
        max_cost: f64,
    ) -> Result<Vec<u32>> {
        self.require_valid_clusters(low_weight_clusters, low_weight_clusters)?;
        let compute_norm =
            |center: u32| self.centers.center(center as usize).squared_norm().high.sqrt();
        let min_other_norm = self
            .list_other_centers(low_weight_clusters)
            .into_iter()
            .map(compute_norm)
            .fold(f64::INFINITY, f64::min);
        // The triangle inequality through the origin bounds that distance, and decides nearly all
        // clusters when the rows are sparse.
        let is_proven_by_norms = |center: u32, weight: f64| {
            let distance_upper =
                (compute_norm(center) + min_other_norm).powi(2) * 1.001 + power_of_two(-900);
            self.centers_by_column.is_some() && weight * distance_upper < max_cost
        };
        let pairs = low_weight_clusters.iter().copied().zip(weights.iter().copied());
        let (mut reassignable, undecided): (Vec<_>, Vec<_>) =
            pairs.partition(|&(center, weight)| is_proven_by_norms(center, weight));
        if !undecided.is_empty() {
            let clusters: Vec<_> = undecided.iter().map(|&(center, _)| center).collect();
            let center_rows = self.copy_centers(&clusters)?;
            let rows = center_rows.as_data().rows;
            for (index, &nearest) in
                self.label_rows(engine, rows, low_weight_clusters)?.iter().enumerate()
            {
                let single_row = Data { rows: rows.slice(index..index + 1), weights: None };
                let (_, weight) = undecided[index];
                if weight * compute_inertia(engine, single_row, &self.centers, &[nearest])?
                    < max_cost
                {
                    reassignable.push(undecided[index]);
                }
            }
        }
        reassignable.sort_unstable_by_key(|&(center, _)| center);
        Ok(reassignable.into_iter().map(|(center, _)| center).collect())
    }

    /// Resets each cluster in `reassigned` to the weighted mean of two vectors: its row of `rows`,
    /// with `weights[0]`, and the center nearest to that row outside `low_weight_clusters`, with
    /// `weights[1]`.
    pub fn reassign_clusters(
        &mut self,
        engine: &Engine,
        Data { rows, .. }: Data,
        (low_weight_clusters, reassigned): (&[u32], &[u32]),
        weights: [f64; 2],
        sums: &mut RunningSums,
    ) -> Result<()> {
        self.require_valid_clusters(low_weight_clusters, reassigned)?;
        require!(
            (rows.n, rows.d) == (reassigned.len(), self.centers.d),
            "the rows for reassignment have shape ({}, {}), expected ({}, {})",
            rows.n,
            rows.d,
            reassigned.len(),
            self.centers.d
        );
        let nearest = self.label_rows(engine, rows, low_weight_clusters)?;
        let nearest_centers = self.copy_centers(&nearest)?;
        for &cluster in reassigned {
            sums.reset_cluster(cluster as usize);
            self.has_only_mapped_columns[cluster as usize] = false;
            self.reference_weights[cluster as usize] = f64::NAN;
        }
        let [row_weights, center_weights] = weights.map(|weight| vec![weight; reassigned.len()]);
        let row_batch = Data { rows, weights: Some(&row_weights) };
        let center_batch =
            Data { rows: nearest_centers.as_data().rows, weights: Some(&center_weights) };
        self.add_batches(engine, &[(row_batch, reassigned), (center_batch, reassigned)], sums)
    }

    /// Fails unless every cluster index in both lists is below k, and some cluster is outside
    /// `low_weight_clusters`.
    fn require_valid_clusters(
        &self,
        low_weight_clusters: &[u32],
        reassigned: &[u32],
    ) -> Result<()> {
        let k = self.centers.k;
        for &cluster in low_weight_clusters.iter().chain(reassigned) {
            require!((cluster as usize) < k, "cluster index {cluster} is not below n_clusters={k}");
        }
        let count = low_weight_clusters.len();
        require!(count < k, "{count} clusters have low weight, expected fewer than n_clusters={k}");
        Ok(())
    }

    /// Returns the indices of the centers that are not in `excluded`, in increasing order.
    fn list_other_centers(&self, excluded: &[u32]) -> Vec<u32> {
        let mut is_included = vec![true; self.centers.k];
        excluded.iter().for_each(|&center| is_included[center as usize] = false);
        (0..self.centers.k as u32).filter(|&center| is_included[center as usize]).collect()
    }

    /// Returns the index of each row's nearest center outside `excluded`.
    fn label_rows(
        &mut self,
        engine: &Engine,
        rows: Matrix,
        excluded: &[u32],
    ) -> Result<Buffer<u32>> {
        if let (Some(by_column), Some(sparse)) = (&mut self.centers_by_column, rows.as_sparse()) {
            excluded.iter().for_each(|&center| by_column.set_enabled(center as usize, false));
            let labels =
                SparseAssigner::label_once(engine, (rows, sparse), &self.centers, by_column);
            excluded.iter().for_each(|&center| by_column.set_enabled(center as usize, true));
            return labels;
        }
        if excluded.is_empty() {
            return predict_labels(engine, rows, &self.centers);
        }
        let included = self.list_other_centers(excluded);
        let indices = included.iter().map(|&center| center as usize);
        let mut labels =
            predict_labels(engine, rows, &Centers::from_rows(&self.centers.as_matrix(), indices)?)?;
        labels.iter_mut().for_each(|label| *label = included[*label as usize]);
        Ok(labels)
    }

    /// Copies the centers at `indices` into rows, which are sparse if the batches are.
    fn copy_centers(&self, indices: &[u32]) -> Result<OwnedRows> {
        let indices = indices.iter().map(|&center| center as usize);
        if self.centers_by_column.is_none() {
            let values = Centers::from_rows(&self.centers.as_matrix(), indices)?.to_vec()?;
            return OwnedRows::from_values(values, self.centers.d, Precision::Double, None);
        }
        let entries = indices.map(|center| self.centers.center(center).nonzero_entries());
        OwnedRows::from_entries(entries, self.centers.d)
    }

    /// Adds each (rows, labels) pair of `batches` to the cluster `sums`, and updates the centers,
    /// and their float32 copy for sparse batches, to the new means.
    fn add_batches(
        &mut self,
        engine: &Engine,
        batches: &[(Data, &[u32])],
        sums: &mut RunningSums,
    ) -> Result<()> {
        let Self { centers, has_only_mapped_columns, centers_by_column, reference_weights } = self;
        for &(data, labels) in batches {
            sums.accumulate_batch(engine, data, labels, centers)?;
        }
        let updated_centers = sums.write_stale_means(engine, centers, has_only_mapped_columns)?;
        if batches.iter().any(|(data, _)| data.rows.as_sparse().is_none()) {
            reference_weights.fill(f64::NAN);
            *centers_by_column = None;
        }
        let Some(centers_by_column) = centers_by_column else { return Ok(()) };

        // Outside this range of scales, a mean's underflow or a weight's rounding error would
        // exceed the filter's error bound.
        let is_in_range = |value: f64| (power_of_two(-30)..power_of_two(30)).contains(&value);
        let mut growths = vec![None; centers.k];
        let mut stale_centers = Vec::new();
        for (center, weight) in updated_centers {
            let growth = weight / reference_weights[center];
            if growth <= MAX_WEIGHT_GROWTH && is_in_range(centers_by_column.scale) {
                let squared_norm = centers.center(center).squared_norm().high
                    * centers_by_column.scale
                    * centers_by_column.scale;
                centers_by_column.set_norm(center, squared_norm, growth);
                growths[center] = Some(growth);
            } else {
                reference_weights[center] = if weight.is_normal() { weight } else { f64::NAN };
                stale_centers.push(center);
            }
        }
        for (data, labels) in batches {
            let Some(sparse) = data.rows.as_sparse() else { continue };
            for (row, center) in labels.iter().map(|&label| label as usize).enumerate() {
                if let Some(growth) = growths[center] {
                    centers_by_column.update_columns(
                        centers,
                        center,
                        sparse.row_columns(row),
                        growth,
                    );
                }
            }
        }
        if stale_centers.is_empty() {
            Ok(())
        } else {
            centers_by_column.update_centers(engine, centers, &stale_centers)
        }
    }
}
