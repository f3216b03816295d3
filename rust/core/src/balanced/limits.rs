//! The limits on each cluster's load, in integers.

use std::borrow::Cow;

use crate::data::centers::Centers;
use crate::data::rows::Matrix;
use crate::error::{Result, require};
use crate::runtime::heap::collect_vec;

/// A row's *amount* is its weight in units of 2^`exponent`, and a cluster's *load* is the sum of
/// the amounts of its rows.
#[derive(Clone)]
pub struct SizeLimits<'a> {
    /// Each row's amount, which is an integer. `None` means 1 for every row.
    amounts: Option<Cow<'a, [f64]>>,
    pub(crate) exponent: i32,
    pub(crate) min_loads: Vec<i128>,
    pub(crate) max_loads: Vec<i128>,
}

impl<'a> SizeLimits<'a> {
    /// The k × k table of move costs takes 12 bytes for each pair of clusters.
    const MAX_CLUSTERS: usize = 10_000;
    /// Leaves room in an `i128` for the sum of `MAX_CLUSTERS` limits.
    const MAX_TOTAL_LOAD: f64 = (1u128 << 111) as f64;

    /// Creates the limits for `rows`, or fails if the arguments do not match.
    pub fn new(
        rows: &Matrix,
        amounts: Option<&'a [f64]>,
        exponent: i32,
        min_loads: Vec<i128>,
        max_loads: Vec<i128>,
    ) -> Result<Self> {
        let (n, k) = (rows.n, min_loads.len());
        require!(
            (1..=Self::MAX_CLUSTERS).contains(&k) && max_loads.len() == k,
            "size limits need one minimum and one maximum for each of at most {} clusters",
            Self::MAX_CLUSTERS
        );
        require!(
            amounts.is_none_or(|amounts| amounts.len() == n
                && amounts.iter().all(|&amount| amount >= 0.0)
                && amounts.iter().sum::<f64>() < Self::MAX_TOTAL_LOAD),
            "`amounts` must be {n} values that are not negative, with a sum below 2^111"
        );
        Ok(Self { amounts: amounts.map(Cow::Borrowed), exponent, min_loads, max_loads })
    }

    /// Fails unless there are limits for each of `centers`.
    pub(crate) fn require_centers(&self, centers: &Centers) -> Result<()> {
        let count = self.min_loads.len();
        require!(count == centers.k, "there are {count} size limits for {} centers", centers.k);
        Ok(())
    }

    /// Whether the limits are on total weight, and not on the number of rows.
    pub(crate) fn has_weights(&self) -> bool {
        self.amounts.is_some()
    }

    /// The amount of row number `row`.
    #[inline(always)]
    pub(crate) fn amount(&self, row: usize) -> i128 {
        self.amounts.as_ref().map_or(1, |amounts| amounts[row] as i128)
    }

    /// The amount of row number `row`, as a float.
    #[inline(always)]
    pub(crate) fn float_amount(&self, row: usize) -> f64 {
        self.amounts.as_ref().map_or(1.0, |amounts| amounts[row])
    }

    /// Whether row number `row` has a positive amount. The limits do not apply to other rows.
    #[inline(always)]
    pub(crate) fn is_counted(&self, row: usize) -> bool {
        self.float_amount(row) > 0.0
    }

    /// Returns the indices below `row_count` of the rows that are counted.
    pub(crate) fn list_counted_rows(&self, row_count: usize) -> Result<Vec<u32>> {
        collect_vec((0..row_count as u32).filter(|&row| self.is_counted(row as usize)))
    }

    /// Takes the weighted row number `row` out of the problem, and out of the limits of `cluster`.
    pub(crate) fn pin_row(&mut self, row: usize, cluster: usize) {
        let amount = self.amount(row);
        self.min_loads[cluster] = (self.min_loads[cluster] - amount).max(0);
        self.max_loads[cluster] -= amount;
        self.amounts.as_mut().expect("the rows have weights").to_mut()[row] = 0.0;
    }

    /// Returns the load of each cluster under `labels`.
    pub(crate) fn compute_loads(&self, labels: &[u32]) -> Vec<i128> {
        let mut loads = vec![0; self.min_loads.len()];
        for (row, &label) in labels.iter().enumerate() {
            loads[label as usize] += self.amount(row);
        }
        loads
    }

    /// Whether `load` is within the limits of `cluster`.
    pub(crate) fn admits_load(&self, cluster: usize, load: i128) -> bool {
        (self.min_loads[cluster]..=self.max_loads[cluster]).contains(&load)
    }

    /// Whether `labels` keep every limit.
    pub(crate) fn admits_labels(&self, labels: &[u32]) -> bool {
        let loads = self.compute_loads(labels);
        loads.into_iter().enumerate().all(|(cluster, load)| self.admits_load(cluster, load))
    }
}
