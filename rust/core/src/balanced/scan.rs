//! One pass over the rows at fixed prices: it gives each row its cheapest cluster, and bounds the
//! gaps of all moves from there. It skips rows whose earlier bounds are still positive.

use fearless_simd::{f32x16, prelude::*};

use crate::balanced::costs::{CostWorkspace, Costs};
use crate::balanced::filter::{BATCH_SIZE, GapFilter, transpose_centers};
use crate::balanced::limits::SizeLimits;
use crate::balanced::members::{Member, MemberList, ScanState};
use crate::data::centers::Centers;
use crate::error::Result;
use crate::kernel::distance::compute_dense_distance;
use crate::runtime::heap::{allocate_copy, reserve_additional};
use crate::runtime::simd::{build_array, iter_set_bits, with_simd};

/// The bounds on whole edges only loosen until a scan reads every row.
const SCANS_PER_FULL_SCAN: usize = 16;
/// With smaller clusters, updating the bounds takes longer than reading the rows.
const MIN_SIZE_TO_SKIP_ROWS: usize = 64;

/// The counted rows, divided among the clusters.
pub struct Membership<'a> {
    pub limits: &'a SizeLimits<'a>,
    labels: Vec<u32>,
    loads: Vec<i128>,
    /// By cluster. After `move_row`, a row may also remain in the list of its previous cluster.
    lists: Vec<MemberList>,
    /// What the bounds in `lists` refer to, if the next scan may use them.
    last_scan: Option<ScanState>,
    scan_count: usize,
}

impl<'a> Membership<'a> {
    /// Divides the rows by `labels`.
    pub fn new(limits: &'a SizeLimits<'a>, labels: &[u32]) -> Result<Self> {
        let loads = limits.compute_loads(labels);
        let mut lists: Vec<_> = loads.iter().map(|_| MemberList::default()).collect();
        for (row, &label) in labels.iter().enumerate().filter(|&(row, _)| limits.is_counted(row)) {
            lists[label as usize].push_unscanned(row as u32)?;
        }
        let labels = allocate_copy(labels)?;
        Ok(Self { limits, labels, loads, lists, last_scan: None, scan_count: 0 })
    }

    /// The cluster of each row.
    pub fn labels(&self) -> &[u32] {
        &self.labels
    }

    /// The load of each cluster.
    pub fn loads(&self) -> &[i128] {
        &self.loads
    }

    /// The rows of each cluster. They are valid from a scan until the next `move_row`.
    pub fn lists(&self) -> &[MemberList] {
        &self.lists
    }

    /// Gives row number `row` the cluster `label`. A row may move only once between two scans.
    pub fn move_row(&mut self, row: u32, label: u32) -> Result<()> {
        if self.labels[row as usize] != label {
            self.relabel_row(row, label);
            self.lists[label as usize].push_unscanned(row)?;
        }
        Ok(())
    }

    /// Updates the labels and the loads for a move of row number `row` to the cluster `label`.
    fn relabel_row(&mut self, row: u32, label: u32) {
        let amount = self.limits.amount(row as usize);
        let previous_label = std::mem::replace(&mut self.labels[row as usize], label);
        self.loads[previous_label as usize] -= amount;
        self.loads[label as usize] += amount;
    }

    /// Moves each row to its cheapest cluster under `costs`, and updates `lists`. On a tie a row
    /// stays, or else takes the lowest index.
    pub fn scan_rows(&mut self, costs: &Costs) -> Result<()> {
        let (engine, centers) = (costs.distances.engine, &costs.distances.scaled_centers);
        let scanner = Scanner { costs, panels: transpose_centers(costs.distances)? };
        let groups = self.take_rows_to_scan(costs)?;
        let moved_rows = scanner.scan_groups(&groups, true, &mut self.lists)?;
        let mut groups = vec![Vec::new(); centers.k];
        for (row, label) in moved_rows.into_iter().flatten() {
            self.relabel_row(row, label);
            reserve_additional(&mut groups[label as usize], 1)?;
            groups[label as usize].push(row);
        }
        scanner.scan_groups(&groups, false, &mut self.lists)?;

        self.scan_count += 1;
        if !costs.is_refined()
            && !self.scan_count.is_multiple_of(SCANS_PER_FULL_SCAN)
            && self.labels.len() >= centers.k * engine.select_size(MIN_SIZE_TO_SKIP_ROWS, 0)
        {
            let centers = Centers::from_rows(&centers.as_matrix(), 0..centers.k)?;
            self.last_scan = Some(ScanState { centers, prices: costs.compute_prices() });
        }
        Ok(())
    }

    /// Removes from each cluster's list the rows that a scan under `costs` must read.
    fn take_rows_to_scan(&mut self, costs: &Costs) -> Result<Vec<Vec<u32>>> {
        let (engine, labels) = (costs.distances.engine, &self.labels);
        let tasks = self.lists.iter_mut().enumerate();
        let Some(previous) = self.last_scan.take().filter(|_| !costs.is_refined()) else {
            return engine.map_tasks(tasks, |(cluster, list)| list.take_all_rows(cluster, labels));
        };
        let centers = costs.distances.scaled_centers.as_matrix();
        let compute_shift = |cluster| {
            let origin = previous.centers.get(cluster);
            with_simd!(engine.isa, |simd| compute_dense_distance(simd, &centers, cluster, origin))
                .sqrt()
        };
        let shifts: Vec<f64> = (0..centers.n).map(compute_shift).collect();
        engine.map_tasks(tasks, |(cluster, list)| {
            list.take_uncertain_rows(cluster, labels, (&previous, costs), &shifts)
        })
    }
}

struct Scanner<'a> {
    costs: &'a Costs<'a>,
    panels: Vec<[f64; 16]>,
}

impl Scanner<'_> {
    /// Adds each cluster's rows in `groups` to its entry of `lists`. With `may_move`, a row that has
    /// a cheaper cluster is returned with it instead.
    fn scan_groups(
        &self,
        groups: &[Vec<u32>],
        may_move: bool,
        lists: &mut [MemberList],
    ) -> Result<Vec<Vec<(u32, u32)>>> {
        let (engine, row_count) = (self.costs.distances.engine, groups.iter().map(Vec::len).sum());
        let cycles_per_row = 30 + self.panels.len() + self.costs.distances.rows.d;
        let task_size = engine.compute_task_size(row_count, cycles_per_row).max(8 * BATCH_SIZE);
        engine.counters.filtered_pairs.add(row_count * groups.len());
        let moved_rows =
            engine.map_tasks(groups.iter().zip(lists).enumerate(), |(cluster, (rows, list))| {
                let parts = engine.map_tasks(rows.chunks(task_size), |rows| {
                    with_simd!(engine.isa, |simd| self.scan_group(simd, cluster, rows, may_move))
                })?;
                let merge_part = |(part, moved_rows)| list.merge(part).map(|()| moved_rows);
                parts.into_iter().map(merge_part).collect::<Result<Vec<_>>>()
            })?;
        Ok(moved_rows.into_iter().flatten().collect())
    }

    /// Scans `rows` of `cluster`. Returns those that stay, and the others with their new labels.
    #[inline(always)]
    fn scan_group<S: Simd>(
        &self,
        simd: S,
        cluster: usize,
        rows: &[u32],
        may_move: bool,
    ) -> Result<(MemberList, Vec<(u32, u32)>)> {
        let matrix = &self.costs.distances.rows;
        let mut filter = GapFilter::new(simd, self.costs, &self.panels, cluster)?;
        let mut workspace = self.costs.allocate_workspace();
        let (mut list, mut moved_rows) = (MemberList::default(), Vec::new());
        list.reserve(rows.len())?;
        for (batch_index, batch) in rows.chunks(BATCH_SIZE).enumerate() {
            for &row in rows.iter().skip((batch_index + 1) * BATCH_SIZE).take(BATCH_SIZE) {
                matrix.prefetch_row(row as usize);
            }
            let margins = filter.bound_gaps(simd, build_array(|i| batch[i.min(batch.len() - 1)]));
            for (index, (&row, margin)) in batch.iter().zip(margins).enumerate() {
                let bounds = filter.iter_bounds(index);
                if may_move
                    && margin < 0.0
                    && let Some(label) =
                        self.find_cheaper_cluster(simd, &mut workspace, row, cluster, bounds)
                {
                    moved_rows.push((row, label));
                } else {
                    list.push(Member::new(row, margin), filter.radii[index]);
                }
            }
        }
        list.min_gaps = filter.min_bounds.into_flattened();
        Ok((list, moved_rows))
    }

    /// Returns the cluster with the least gap for `row`, if that is negative. `bounds` are the
    /// filter's, by panel.
    #[inline(always)]
    fn find_cheaper_cluster<'b, S: Simd>(
        &self,
        simd: S,
        workspace: &mut CostWorkspace,
        row: u32,
        cluster: usize,
        bounds: impl Iterator<Item = &'b [f32; 16]>,
    ) -> Option<u32> {
        let (mut min_gap, mut label) = (0.0, None);
        for (panel, bounds) in bounds.enumerate() {
            for lane in
                iter_set_bits(f32x16::load_array_ref(simd, bounds).simd_lt(0.0).to_bitmask())
            {
                let to = 16 * panel + lane;
                if self.costs.convert_bound(bounds[lane]) < min_gap
                    && let gap = self.costs.compute_gap(workspace, row as usize, (cluster, to))
                    && gap < min_gap
                {
                    (min_gap, label) = (gap, Some(to as u32));
                }
            }
        }
        label
    }
}
