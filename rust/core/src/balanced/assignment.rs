//! Labels within the size limits for given centers.

use crate::balanced::capacities::{
    SearchRows, pack_and_improve, round_relaxation, solve_for_rounding,
};
use crate::balanced::distances::Distances;
use crate::balanced::limits::SizeLimits;
use crate::balanced::relaxation::Relaxation;
use crate::balanced::rounding::FINAL_EFFORT;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::error::{Error, Result};
use crate::inference::predict::predict_labels;
use crate::runtime::engine::Engine;
use crate::runtime::heap::allocate_copy;

/// Returns labels for `centers` that keep `limits`. Without weights, they have the least cost of
/// those that do. The labels of rows of zero weight are not defined.
pub fn assign_within_limits(
    engine: &Engine,
    data: Data,
    centers: &Centers,
    limits: &SizeLimits,
) -> Result<Vec<u32>> {
    limits.require_centers(centers)?;
    let labels = predict_labels(engine, data.rows, centers)?.into_vec()?;
    if limits.admits_labels(&labels) {
        return Ok(labels);
    }
    let mut relaxation = Relaxation::new(engine, data.rows, limits, &labels)?;
    Solution::new(&mut relaxation, centers)?.find_first_labels(FINAL_EFFORT)
}

/// A relaxation that is solved for given centers, from which labels can be found repeatedly.
pub struct Solution<'a> {
    relaxation: &'a Relaxation<'a>,
    distances: Distances<'a>,
    /// `None` without weights, where no row is split.
    search_rows: Option<SearchRows>,
}

impl<'a> Solution<'a> {
    /// Solves `relaxation` for `centers`.
    pub fn new(relaxation: &'a mut Relaxation, centers: &'a Centers) -> Result<Self> {
        let distances = relaxation.prepare_distances(centers)?;
        let search_rows = if relaxation.membership.limits.has_weights() {
            Some(solve_for_rounding(relaxation, &distances)?)
        } else {
            relaxation.solve(&distances, 0)?;
            None
        };
        Ok(Self { relaxation, distances, search_rows })
    }

    /// Whether `find_labels` searches among all counted rows, and so ignores `heavy_labels`.
    pub fn searches_all_rows(&self) -> bool {
        matches!(self.search_rows, Some(SearchRows::All(_)))
    }

    /// Returns labels that keep the limits: without weights the solution itself, and otherwise the
    /// best that a search of this `effort` finds, if any. `heavy_labels` is as in
    /// `round_relaxation`.
    pub fn find_labels(
        &self,
        effort: usize,
        heavy_labels: Option<&[u32]>,
    ) -> Result<Option<Vec<u32>>> {
        match &self.search_rows {
            Some(rows) => {
                round_relaxation(self.relaxation, &self.distances, rows, effort, heavy_labels)
            }
            None => allocate_copy(self.relaxation.membership.labels()).map(Some),
        }
    }

    /// Like `find_labels`, but falls back on labels far from the solution, and fails without any.
    pub fn find_first_labels(&self, effort: usize) -> Result<Vec<u32>> {
        if let Some(labels) = self.find_labels(effort, None)? {
            return Ok(labels);
        }
        pack_and_improve(self.relaxation.membership.limits, &self.distances, effort)?
            .ok_or(Error::LabelingNotFound)
    }
}
