//! Implements `SeedRows`, `Potential` and `CandidatePool` for rows that are stored on the workers.

use serde::de::DeserializeOwned;

use crate::data::centers::Centers;
use crate::data::owned_rows::OwnedRows;
use crate::data::rows::Shape;
use crate::distributed::driver::{Driver, order_by_target};
use crate::distributed::messages::{PointsMessage, PotentialRequest, Request, RowMessage};
use crate::error::Result;
use crate::exact::sums::ClusterSums;
use crate::numeric::dyadic::Dyadic;
use crate::numeric::interval::Interval;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::seed::local_rows::merge_bounding_boxes;
use crate::seed::seed_rows::{
    BlockTarget, CandidatePool, Potential, SamplingRound, SeedRows, Trials,
};

impl SeedRows for Driver<'_> {
    /// The driver's engine, which provides its threads and interrupt checks.
    fn engine(&self) -> &Engine {
        self.engine
    }

    /// The row count, column count and precision of all workers' rows together.
    fn shape(&self) -> Shape {
        self.shape
    }

    /// Copies the rows with the indices `rows`, and their weights, from the workers.
    fn gather_rows(&self, rows: &[usize]) -> Result<OwnedRows> {
        self.fetch_rows(rows)
    }

    /// Returns each block's total weight and count of positive-weight rows, as the workers reported
    /// them at the start of the fit.
    fn sum_block_weights(&self) -> Result<Vec<(Dyadic, usize)>> {
        Ok(self.blocks.iter().map(|block| block.weight_and_count.clone()).collect())
    }

    /// Asks a worker for the index of the first row at which its block's cumulative weight exceeds
    /// `target`.
    fn find_row_by_weight(&self, target: BlockTarget<Dyadic>) -> Result<usize> {
        Ok(self.send_request::<Vec<usize>>(&Request::FindRowByWeight(vec![target]))?.concat()[0])
    }

    /// Asks the workers for the index of the row with each target's rank among its block's rows of
    /// positive weight.
    fn find_rows_by_rank(&self, targets: &[BlockTarget<usize>]) -> Result<Vec<usize>> {
        Ok(order_by_target(targets, self.send_request(&Request::FindRowsByRank(targets.to_vec()))?))
    }

    /// Returns each column's `(min, max)` over all workers' rows of positive weight.
    fn compute_bounding_box(&self) -> Result<Vec<(f64, f64)>> {
        self.send_request(&Request::ComputeBoundingBox).map(merge_bounding_boxes)
    }

    /// Makes the workers assign each row to a random cluster, and adds their cluster sums to
    /// `sums`.
    fn draw_random_partition(&self, _: usize, key: u64, sums: &ClusterSums) -> Result<()> {
        self.send_and_merge(&Request::DrawRandomPartition(key), sums)
    }

    /// Makes the workers track each row's squared distance to its nearest k-means++ seed, starting
    /// with `first_seed`, and returns the driver's handle to those distances.
    fn create_potential(&self, _: usize, first_seed: &Centers) -> Result<Box<dyn Potential + '_>> {
        let totals =
            self.send_request(&Request::CreatePotential(PointsMessage::from_centers(first_seed)?))?;
        Ok(Box::new(DistributedPotential {
            driver: self,
            totals,
            totals_if_accepted: Default::default(),
            accepted_slot: None,
        }))
    }

    /// Makes the workers start an empty set of k-means|| candidates, and returns the driver's
    /// handle to it.
    fn create_candidate_pool(&self) -> Result<Box<dyn CandidatePool + '_>> {
        self.send_request::<()>(&Request::CreateCandidatePool)?;
        Ok(Box::new(DistributedCandidatePool { driver: self }))
    }
}

struct DistributedPotential<'a> {
    driver: &'a Driver<'a>,
    /// By block: bounds on its total mass.
    totals: Vec<Interval>,
    /// By slot: the totals if that trial is accepted.
    totals_if_accepted: [Vec<Interval>; 2],
    /// The slot of an accepted trial that has not been sent to the workers yet.
    accepted_slot: Option<usize>,
}

impl DistributedPotential<'_> {
    /// Sends a k-means++ query to all workers, together with any seed accepted since the last one,
    /// and returns one reply per block of rows.
    fn send_request<T: DeserializeOwned>(&mut self, request: PotentialRequest) -> Result<Vec<T>> {
        self.driver
            .send_request(&Request::Potential { accepted_slot: self.accepted_slot.take(), request })
    }
}

impl Potential for DistributedPotential<'_> {
    /// Returns bounds on each block's sum of weighted squared distances to the nearest seed: the
    /// cached ones, or with `recompute` new ones from the workers.
    fn bound_totals(&mut self, recompute: bool) -> Result<Vec<Interval>> {
        if recompute {
            self.totals = self.send_request(PotentialRequest::BoundTotals)?;
        }
        Ok(self.totals.clone())
    }

    /// Fetches from the workers the row at each cumulative mass in `targets`, as possible next
    /// seeds. Returns `None` if rounding errors leave any of them uncertain.
    fn locate_trials(&mut self, targets: &[BlockTarget<Interval>]) -> Result<Option<Trials>> {
        let messages: Vec<Option<RowMessage>> = order_by_target(
            targets,
            self.send_request(PotentialRequest::LocateTrials(targets.to_vec()))?,
        );
        let Some(messages) = messages.into_iter().collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let rows = messages.iter().map(|message| message.index).collect();
        Ok(Some(Trials {
            rows,
            centers: Centers::new(&self.driver.assemble_rows(messages)?.as_data().rows)?,
        }))
    }

    /// Asks the workers for each block's exact sum of weighted squared distances to the nearest
    /// seed.
    fn compute_exact_totals(&mut self) -> Result<Vec<Dyadic>> {
        self.send_request(PotentialRequest::ComputeExactTotals)
    }

    /// Asks the workers for the index of the row at each exact cumulative mass in `targets`.
    fn locate_rows_exactly(&mut self, targets: &[BlockTarget<Dyadic>]) -> Result<Vec<usize>> {
        Ok(order_by_target(
            targets,
            self.send_request(PotentialRequest::LocateRowsExactly(targets.to_vec()))?,
        ))
    }

    /// Returns the index of the row farthest from its nearest seed among all workers, and its exact
    /// squared distance.
    fn find_farthest_row(&mut self) -> Result<Option<(usize, Dyadic)>> {
        let block_results = self
            .send_request::<Option<(usize, Dyadic)>>(PotentialRequest::FindFarthestRow)?
            .into_iter()
            .flatten();
        // `min_by` keeps the first of equal elements, which is the lowest row.
        Ok(block_results.min_by(|(_, left), (_, right)| right.cmp(left)))
    }

    /// Sends the possible seeds `trials` to the workers, and returns for each an upper bound on how
    /// much it would lower the k-means++ potential.
    fn screen_trials(&mut self, trials: &Centers) -> Result<Vec<f64>> {
        let block_bounds: Vec<Vec<f64>> = self
            .send_request(PotentialRequest::ScreenTrials(PointsMessage::from_centers(trials)?))?;
        let sum_bounds = |trial: usize| {
            block_bounds.iter().fold(0.0, |sum: f64, bounds| (sum + bounds[trial]).next_up())
        };
        Ok((0..trials.k).map(sum_bounds).collect())
    }

    /// Returns bounds on how much the possible seed `trial` would lower the k-means++ potential of
    /// all workers, which store its effect in buffer `slot`.
    fn evaluate_trial(&mut self, _: &Centers, trial: usize, slot: usize) -> Result<Interval> {
        let blocks: Vec<(Interval, Interval)> =
            self.send_request(PotentialRequest::EvaluateTrial { trial, slot })?;
        self.totals_if_accepted[slot] = blocks.iter().map(|&(gain, total)| total - gain).collect();
        Ok(blocks.into_iter().map(|(gain, _)| gain).sum())
    }

    /// Returns the exact decrease in potential, over all workers, from the possible seed in buffer
    /// `slot`.
    fn compute_exact_gain(&mut self, slot: usize) -> Result<Dyadic> {
        Ok(self.send_request(PotentialRequest::ComputeExactGain(slot))?.into_iter().sum())
    }

    /// Makes the possible seed in buffer `slot` the next seed. The workers learn of it with the
    /// next request.
    fn accept_trial(&mut self, slot: usize) -> Result<()> {
        self.totals = std::mem::take(&mut self.totals_if_accepted[slot]);
        self.accepted_slot = Some(slot);
        Ok(())
    }

    /// Returns `None`, because the rows' nearest seeds stay on the workers.
    fn into_labels(self: Box<Self>) -> Result<Option<Buffer<u32>>> {
        Ok(None)
    }
}

struct DistributedCandidatePool<'a> {
    driver: &'a Driver<'a>,
}

impl CandidatePool for DistributedCandidatePool<'_> {
    /// Sends new k-means|| candidates to the workers, and returns bounds on the total weighted
    /// squared distance from the rows to their nearest candidates.
    fn add_candidates(&mut self, new_candidates: &Centers) -> Result<Interval> {
        let request = Request::AddCandidates(PointsMessage::from_centers(new_candidates)?);
        Ok(self.driver.send_request(&request)?.into_iter().sum())
    }

    /// Returns the exact weighted sum of squared distances from all workers' rows to their nearest
    /// k-means|| candidates.
    fn compute_exact_potential(&mut self) -> Result<Dyadic> {
        Ok(self.driver.send_request(&Request::ComputeExactPotential)?.into_iter().sum())
    }

    /// Returns the indices of the rows that the workers draw in one k-means|| `round`, or `None` if
    /// rounding errors leave a draw uncertain.
    fn draw_candidates(&mut self, round: &SamplingRound) -> Result<Option<Vec<usize>>> {
        let drawn_rows: Vec<Option<Vec<usize>>> =
            self.driver.send_request(&Request::DrawCandidates(round.clone()))?;
        Ok(drawn_rows.into_iter().collect::<Option<Vec<_>>>().map(|drawn_rows| drawn_rows.concat()))
    }

    /// Returns, for each k-means|| candidate, the total weight of all workers' rows nearest to it.
    fn sum_candidate_weights(&mut self) -> Result<Vec<Dyadic>> {
        let add_weights = |left: Vec<Dyadic>, right: Vec<Dyadic>| {
            left.into_iter().zip(right).map(|(a, b)| a + b).collect()
        };
        let block_weights = self.driver.send_request(&Request::SumCandidateWeights)?;
        Ok(block_weights.into_iter().reduce(add_weights).unwrap_or_default())
    }
}
