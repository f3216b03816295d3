//! Exact cluster sums that persist between batches, for streams of any length.

use std::sync::{Mutex, PoisonError};

use crate::data::centers::{CachedSquaredNorm, Centers};
use crate::data::dataset::Data;
use crate::error::{Error, Result, require};
use crate::exact::cluster_sum::{ClusterSum, DigitGrid, DigitPlane};
use crate::exact::sums::{ClusterSums, SumEntry};
use crate::numeric::double_double::SquaredNorm;
use crate::numeric::dyadic::Dyadic;
use crate::numeric::precision::Precision;
use crate::runtime::engine::Engine;
use crate::runtime::memory_budget::require_memory;
use crate::runtime::ranges::split_range;

/// The number of rows that can be added between two carry propagations without a digit overflowing.
const ROWS_PER_CARRY: usize = 1 << 18;

/// The result of `Dyadic::to_parts`.
type SavedDyadic = (String, i32);
/// A `ClusterSum` as plain values: its weight, the exponent and digits of each plane, and its
/// overflow by column.
pub type SavedCluster = (SavedDyadic, Vec<(i32, Vec<[i64; 8]>)>, Vec<SavedDyadic>);

/// The exact weight and column sums of all rows that were added to each cluster.
pub struct RunningSums {
    d: usize,
    precision: Precision,
    entries: Vec<Mutex<SumEntry>>,
    rows_since_carry: usize,
}

impl RunningSums {
    /// Zero sums for `k` clusters of `d` columns, whose means will be rounded to `precision`.
    pub fn new(k: usize, d: usize, precision: Precision) -> Self {
        Self {
            d,
            precision,
            entries: (0..k).map(|_| Mutex::default()).collect(),
            rows_since_carry: 0,
        }
    }

    /// Returns a copy, or `Error::OutOfMemory` if it does not fit.
    pub fn try_clone(&mut self) -> Result<Self> {
        require_memory(self.cluster_sums_mut().map(|cluster| cluster.heap_bytes()).sum())?;
        let entries = self.entries_mut().map(|entry| Mutex::new(entry.clone())).collect();
        Ok(Self { entries, ..*self })
    }

    /// Iterates over each cluster's sum together with its `is_stale` flag, without locking.
    fn entries_mut(&mut self) -> impl Iterator<Item = &mut SumEntry> {
        self.entries.iter_mut().map(|entry| entry.get_mut().unwrap_or_else(PoisonError::into_inner))
    }

    /// Iterates over each cluster's exact weight and column sums, without locking.
    fn cluster_sums_mut(&mut self) -> impl Iterator<Item = &mut ClusterSum> {
        self.entries_mut().map(|entry| &mut entry.sum)
    }

    /// Adds each row of `data` to the cluster that `labels` gives it, and sets the center of each
    /// cluster that received rows to its mean.
    pub fn add_and_write_means(
        &mut self,
        engine: &Engine,
        data: Data,
        labels: &[u32],
        centers: &mut Centers,
    ) -> Result<()> {
        self.accumulate_batch(engine, data, labels, centers)?;
        self.write_stale_means(engine, centers, &mut vec![false; centers.k]).map(drop)
    }

    /// Adds each row of `data` to the cluster that `labels` gives it. `centers` is used only to
    /// validate the shapes and the labels.
    pub(crate) fn accumulate_batch(
        &mut self,
        engine: &Engine,
        data: Data,
        labels: &[u32],
        centers: &Centers,
    ) -> Result<()> {
        require!(
            (centers.k, centers.d) == (self.entries.len(), self.d),
            "the centers have shape ({}, {}), but the running sums have shape ({}, {})",
            centers.k,
            centers.d,
            self.entries.len(),
            self.d
        );
        data.require_labels(labels, centers)?;
        let grid = DigitGrid::for_rows(ROWS_PER_CARRY);
        let rows_per_carry = engine.select_size(ROWS_PER_CARRY, 9);
        for rows in split_range(0..data.rows.n, rows_per_carry) {
            if self.rows_since_carry + rows.len() > rows_per_carry {
                self.cluster_sums_mut().for_each(|cluster| cluster.propagate_carries(grid));
                self.rows_since_carry = 0;
            }
            self.rows_since_carry += rows.len();
            let block = data.slice(rows.clone());
            let mut sums = ClusterSums::new(engine, block.rows.shape(), 0);
            sums.grid = grid;
            sums.packs_sparse_columns = true;
            sums.entries = std::mem::take(&mut self.entries);
            let result = sums.add_all_rows(&block, &labels[rows]);
            self.entries = sums.entries;
            result?;
        }
        Ok(())
    }

    /// Sets the center of each nonempty cluster whose sum has changed to its mean. Returns the
    /// index and the rounded weight of those clusters.
    ///
    /// `has_only_mapped_columns[j]` states that center j is zero outside the mapped columns of its
    /// sum, so that it need not be cleared first. It becomes true for each center that is written.
    pub(crate) fn write_stale_means(
        &mut self,
        engine: &Engine,
        centers: &mut Centers,
        has_only_mapped_columns: &mut [bool],
    ) -> Result<Vec<(usize, f64)>> {
        let precision = self.precision;
        let line_count = centers.lines_per_center();
        let mut updates: Vec<_> = self
            .entries_mut()
            .zip(centers.iter_with_norms_mut())
            .zip(has_only_mapped_columns)
            .enumerate()
            .collect();
        updates.retain_mut(|(_, ((entry, _), _))| {
            std::mem::take(&mut entry.is_stale) && !entry.sum.weight.is_zero()
        });
        engine.map_chunks(&mut updates, 300 + 40 * line_count, |_, updates| {
            let mut packed_mean = Vec::new();
            for (_, ((SumEntry { sum, .. }, (mean, cached_norm)), is_cleared)) in updates {
                let is_packed = sum.column_map.is_some();
                if !std::mem::replace(*is_cleared, true) && is_packed {
                    mean.fill([0.0; 8]);
                }
                sum.write_mean_of_mapped_columns(engine.isa, precision, mean, &mut packed_mean);
                **cached_norm = if is_packed {
                    SquaredNorm::from_lines(engine.isa, &packed_mean).into()
                } else {
                    CachedSquaredNorm::default()
                };
            }
            Ok(())
        })?;
        Ok(updates
            .iter()
            .map(|(cluster, ((entry, _), _))| (*cluster, entry.sum.weight.to_f64()))
            .collect())
    }

    /// Sets the weight and the sums of cluster number `cluster` to zero, if it exists.
    pub fn reset_cluster(&mut self, cluster: usize) {
        if let Some(entry) = self.entries.get_mut(cluster) {
            entry.get_mut().unwrap_or_else(PoisonError::into_inner).sum = ClusterSum::default();
        }
    }

    /// The total weight of each cluster, rounded to float64.
    pub fn weights(&mut self) -> Vec<f64> {
        self.cluster_sums_mut().map(|cluster| cluster.weight.to_f64()).collect()
    }

    /// Returns the column count, the precision and the sum of each cluster, for serialization.
    pub fn export_state(&mut self) -> Result<(usize, Precision, Vec<SavedCluster>)> {
        let (d, precision) = (self.d, self.precision);
        require_memory(self.cluster_sums_mut().map(|cluster| 8 * d * cluster.planes.len()).sum())?;
        let export_cluster = |cluster: &mut ClusterSum| {
            let (planes, overflow) = cluster.to_unpacked();
            (
                cluster.weight.to_parts(),
                planes.into_iter().map(|plane| (plane.exponent, plane.digits)).collect(),
                overflow.iter().map(Dyadic::to_parts).collect(),
            )
        };
        Ok((d, precision, self.cluster_sums_mut().map(export_cluster).collect()))
    }

    /// Restores the clusters from `export_state` into newly created sums of the same shape.
    pub fn import_state(&mut self, saved: Vec<SavedCluster>) -> Result<()> {
        let (d, line_count) = (self.d, self.d.div_ceil(8));
        let k = self.cluster_sums_mut().count();
        require!(
            saved.is_empty() || saved.len() == k,
            "the saved running sums are corrupt: they have {} clusters, expected {k}",
            saved.len()
        );
        for (cluster, (sum, (weight, planes, overflow))) in
            self.cluster_sums_mut().zip(saved).enumerate()
        {
            let parse_dyadic = |parts: &SavedDyadic| {
                Dyadic::from_parts(parts).ok_or_else(|| {
                    let (text, _) = parts;
                    Error::InvalidInput(format!(
                        "the saved running sum of cluster {cluster} is corrupt: \
                         {text:?} is not an integer"
                    ))
                })
            };
            require!(
                overflow.is_empty() || overflow.len() == d,
                "the saved running sum of cluster {cluster} is corrupt: it has {} columns, expected {d}",
                overflow.len()
            );
            sum.weight = parse_dyadic(&weight)?;
            sum.overflow = overflow.iter().map(parse_dyadic).collect::<Result<_>>()?;
            for (exponent, digits) in planes {
                require!(
                    digits.len() == line_count && (-900..900).contains(&exponent),
                    "the saved running sum of cluster {cluster} is corrupt: a plane has {} lines \
                     and exponent {exponent}, expected {line_count} lines and -900 to 899",
                    digits.len()
                );
                sum.planes.push(DigitPlane { exponent, digits });
            }
        }
        // `rows_since_carry` is not saved, so propagate carries before the next row is added.
        self.rows_since_carry = ROWS_PER_CARRY;
        Ok(())
    }
}
