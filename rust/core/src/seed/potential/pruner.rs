//! The interface through which k-means++ finds the points that may be nearer to a trial than to
//! their nearest seed.

use crate::data::centers::Centers;
use crate::error::Result;

/// The maximum number of trials that one pass screens.
pub const MAX_TRIALS: usize = 16;

/// A point of a region, with its float64 squared distance to a trial.
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct TrialDistance {
    pub point: u32,
    pub distance: f64,
}

/// By point of one region: the float64 squared distance to its nearest seed, and that seed's index.
#[derive(Clone, Copy)]
pub struct NearestSeeds<'a> {
    pub distances: &'a [f64],
    pub labels: &'a [u32],
}

/// Screens trials over regions of points, the units of parallel work. A point is a row, or several
/// identical rows.
pub trait SeedPruner: Sync {
    type Region: Send + Sync;

    /// Divides the rows into regions, the units of parallel work, each with its own pruning data.
    fn create_regions(&self) -> Result<Vec<Self::Region>>;

    /// The number of points (rows, or merged identical rows) in `region`, and the padded length of
    /// its part of the distance and label arrays.
    fn point_count_and_padded_len(&self, region: &Self::Region) -> (usize, usize);

    /// The index of the entry for `row` in the distance and label arrays, which have one entry per
    /// point (a row, or merged identical rows) of all regions.
    fn point_index(&self, row: usize) -> usize;

    /// The index of the first row that `point` of `region` represents, and the total weight of its
    /// rows.
    fn row_and_weight(&self, region: &Self::Region, point: usize) -> (usize, f64);

    /// Calls `visit` with the index of each row that `point` represents.
    fn for_each_row(&self, region: &Self::Region, point: usize, mut visit: impl FnMut(usize)) {
        visit(self.row_and_weight(region, point).0);
    }

    /// The approximate CPU cycles to run `screen_region` on all regions, if `changed_count` points
    /// changed to the last seed.
    fn estimate_screening_cost(&self, changed_count: usize) -> usize;

    /// Prepares the possible seeds `trials` for the next `screen_region` calls. The first
    /// `seed_count` of `seeds` are the seeds chosen so far.
    fn set_trials(&mut self, seeds: &Centers, seed_count: usize, trials: &Centers) -> Result<()>;

    /// Adds to each trial's entry of `gains` an upper bound on how much it would lower the
    /// k-means++ potential of `region`, up to the error of the float64 distances. NaN means
    /// unknown.
    fn screen_region(
        &self,
        region: &mut Self::Region,
        nearest_seeds: NearestSeeds,
        trials: &Centers,
        gains: &mut [f64],
    ) -> Result<()>;

    /// The points of `region`, in ascending order, that may be strictly nearer to `trial` than to
    /// their seed, each with its squared distance to `trial`. `screen_region` must have run on the
    /// same `trials`.
    fn find_affected_points(
        &self,
        region: &Self::Region,
        nearest_seeds: NearestSeeds,
        trials: &Centers,
        trial: usize,
    ) -> Vec<TrialDistance>;

    /// Updates the pruning bounds of `region` after the squared `distances` to the nearest seed
    /// changed at `changed_points`, or at all points if that is `None`.
    fn update_region(
        &self,
        region: &mut Self::Region,
        distances: &[f64],
        changed_points: Option<&[TrialDistance]>,
    );
}
