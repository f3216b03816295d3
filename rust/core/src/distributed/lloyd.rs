//! Implements `LloydRows` for rows that are stored on the workers.

use crate::algorithms::empty_clusters::FarthestRows;
use crate::algorithms::lloyd::LloydRows;
use crate::assign::assigner::SquaredShifts;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::owned_rows::OwnedRows;
use crate::distributed::driver::Driver;
use crate::distributed::messages::{FarthestRow, PointsMessage, Request};
use crate::error::Result;
use crate::exact::sums::{ClusterSums, Move};
use crate::runtime::buffer::Buffer;
use crate::runtime::memory_budget::require_memory;

pub struct DistributedLloydRows<'a> {
    driver: &'a Driver<'a>,
    has_labels: bool,
    /// Copies of the rows that the last `relocate_rows` moved to empty clusters.
    relocated: OwnedRows,
}

impl<'a> DistributedLloydRows<'a> {
    /// Creates the driver's handle to the workers' rows for one Lloyd run, with no row labeled yet.
    pub fn new(driver: &'a Driver<'a>) -> Result<Self> {
        Ok(Self { driver, has_labels: false, relocated: driver.assemble_rows(Vec::new())? })
    }

    /// Sends the centers that moved to the workers, which reassign their rows, and adds the
    /// resulting changes to the cluster `sums`. With `reset`, the workers first discard their
    /// labels.
    fn send_centers(
        &self,
        centers: &Centers,
        shifts: SquaredShifts,
        reset: bool,
        sums: &ClusterSums,
    ) -> Result<()> {
        let squared_shifts: Vec<_> =
            (0..centers.k).filter_map(|center| Some((center, shifts[center]?))).collect();
        require_memory(16 * squared_shifts.len() * centers.d)?;
        let values = squared_shifts
            .iter()
            .flat_map(|&(center, _)| &centers.get(center).as_flattened()[..centers.d]);
        let centers = PointsMessage(values.copied().collect());
        self.driver.send_and_merge(&Request::AssignRows { reset, squared_shifts, centers }, sums)
    }

    /// Makes the workers relabel all rows, and rebuilds the cluster `sums`. Labels depend only on
    /// `centers`, so replacement workers can resume the fit at its current iteration.
    fn reset_labels(&self, centers: &Centers, sums: &ClusterSums) -> Result<()> {
        sums.clear();
        self.send_centers(centers, &vec![Some(f64::INFINITY); centers.k], true, sums)
    }

    /// Returns the moves of the workers' rows farthest from their centers into `empty_clusters`,
    /// and copies of the moved rows. The `row` of each move is an index into those copies.
    fn find_relocations(
        &self,
        k: usize,
        empty_clusters: &[u32],
        fixed_count: usize,
    ) -> Result<(Vec<Move>, OwnedRows)> {
        let mut farthest_rows = Vec::new();
        let mut cluster_sizes = vec![0; k];
        let replies: Vec<(Vec<FarthestRow>, Vec<u32>)> =
            self.driver.send_request(&Request::FindFarthestRows)?;
        for (rows, block_cluster_sizes) in replies {
            farthest_rows.extend(rows);
            cluster_sizes
                .iter_mut()
                .zip(block_cluster_sizes)
                .for_each(|(total, size)| *total += size);
        }
        farthest_rows.sort_by(|a, b| b.distance.cmp(&a.distance).then(a.row.cmp(&b.row)));
        let rows =
            farthest_rows.into_iter().map(|FarthestRow { row, label, .. }| (row, label)).collect();
        let relocations =
            FarthestRows { rows, cluster_sizes }.into_relocations(empty_clusters, fixed_count);
        let rows: Vec<_> = relocations.iter().map(|relocation| relocation.row as usize).collect();
        let relocations =
            (0..).zip(relocations).map(|(row, relocation)| Move { row, ..relocation });
        Ok((relocations.collect(), self.driver.fetch_rows(&rows)?))
    }
}

impl LloydRows for DistributedLloydRows<'_> {
    /// Makes the workers assign their rows to the nearest `centers`, and updates the cluster
    /// `sums`. After a worker loss, all rows are relabeled.
    fn assign_rows(
        &mut self,
        centers: &Centers,
        shifts: SquaredShifts,
        sums: &ClusterSums,
    ) -> Result<()> {
        let has_labels = std::mem::replace(&mut self.has_labels, true);
        self.driver.retry_on_worker_loss(|is_retry| match has_labels && !is_retry {
            true => self.send_centers(centers, shifts, false, sums),
            false => self.reset_labels(centers, sums),
        })
    }

    /// Returns the moves of the farthest rows into `empty_clusters`, and fetches those rows from
    /// the workers.
    fn relocate_rows(
        &mut self,
        centers: &Centers,
        empty_clusters: &[u32],
        fixed_count: usize,
        sums: &ClusterSums,
    ) -> Result<Vec<Move>> {
        let relocations;
        (relocations, self.relocated) = self.driver.retry_on_worker_loss(|is_retry| {
            if is_retry {
                self.reset_labels(centers, sums)?;
            }
            self.find_relocations(centers.k, empty_clusters, fixed_count)
        })?;
        Ok(relocations)
    }

    /// The local copies of the rows that the last `relocate_rows` moved to empty clusters.
    fn relocated_data(&self) -> Data<'_> {
        self.relocated.as_data()
    }

    /// Returns an empty buffer, because the labels stay on the workers.
    fn collect_labels(&self) -> Result<Buffer<u32>> {
        Ok(Buffer::default())
    }
}
