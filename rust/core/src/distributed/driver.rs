//! Sends requests to the workers, and collects their replies in block order.

use serde::de::DeserializeOwned;

use crate::data::owned_rows::OwnedRows;
use crate::data::rows::Shape;
use crate::distributed::messages::{
    BlockSummary, Request, RowMessage, decode_message, encode_message,
};
use crate::error::{Error, Result, require};
use crate::exact::sums::{ClusterSums, SumChanges};
use crate::runtime::engine::Engine;
use crate::runtime::heap::reserve_capacity;
use crate::seed::seed_rows::BlockTarget;

/// Sends an encoded request to every worker, and returns their encoded replies. `Error::WorkerLost`
/// means that all workers have been replaced by new ones, which have the same blocks but no state.
pub type Broadcast<'a> = &'a (dyn Fn(&[u8]) -> Result<Vec<Vec<u8>>> + Sync);

pub struct Driver<'a> {
    pub engine: &'a Engine,
    pub broadcast: Broadcast<'a>,
    pub shape: Shape,
    pub blocks: Vec<BlockSummary>,
}

impl Driver<'_> {
    /// Returns the result of `job`, which it repeats for as long as it fails with
    /// `Error::WorkerLost`. The argument of `job` is true on a retry, when the workers have lost
    /// their labels and bounds.
    pub fn retry_on_worker_loss<T>(&self, mut job: impl FnMut(bool) -> Result<T>) -> Result<T> {
        let mut result = job(false);
        while matches!(result, Err(Error::WorkerLost)) {
            result = self.require_same_blocks().and_then(|()| job(true));
        }
        result
    }

    /// Fails if the workers' chunks of X differ from those at the start of the fit, as judged by
    /// each one's first row index, total weight and sum of squares.
    fn require_same_blocks(&self) -> Result<()> {
        let blocks: Vec<BlockSummary> = self.send_request(&Request::SummarizeBlocks)?;
        require!(
            self.blocks.is_empty() || blocks == self.blocks,
            "A worker was lost, and its part of X had other values when it was computed again. \
             Store X on disk, or fix the random seed of the computation that produces it."
        );
        Ok(())
    }

    /// Sends `request` to all workers, and returns their decoded replies, sorted by the index of
    /// the block of rows that each is about.
    pub fn send_request<T: DeserializeOwned>(&self, request: &Request) -> Result<Vec<T>> {
        self.engine.check_interrupt()?;
        let mut replies: Vec<(usize, T)> = Vec::new();
        for message in (self.broadcast)(&encode_message(request)?)? {
            replies.extend(decode_message::<Vec<_>>(&message)?);
        }
        replies.sort_by_key(|&(block, _)| block);
        Ok(replies.into_iter().map(|(_, reply)| reply).collect())
    }

    /// Sends `request` to all workers, and adds the changes in cluster sums that they reply with to
    /// `sums`.
    pub fn send_and_merge(&self, request: &Request, sums: &ClusterSums) -> Result<()> {
        self.send_request::<SumChanges>(request)?
            .into_iter()
            .for_each(|changes| sums.merge_changes(changes));
        Ok(())
    }

    /// Copies the rows with the indices `rows`, and their weights, from the workers.
    pub fn fetch_rows(&self, rows: &[usize]) -> Result<OwnedRows> {
        let find_block = |row| self.blocks.partition_point(|block| block.first_row <= row) - 1;
        let targets: Vec<_> = rows.iter().map(|&row| (find_block(row), row)).collect();
        let replies = self.send_request(&Request::GatherRows(targets.clone()))?;
        self.assemble_rows(order_by_target(&targets, replies))
    }

    /// Joins the `rows` received from workers into one dense matrix with weights.
    pub fn assemble_rows(&self, rows: Vec<RowMessage>) -> Result<OwnedRows> {
        let Shape { d, precision, .. } = self.shape;
        let mut values = Vec::new();
        reserve_capacity(&mut values, rows.len() * d)?;
        values.extend(rows.iter().flat_map(|row| &row.values));
        let weights = rows.iter().map(|row| row.weight).collect();
        OwnedRows::from_values(values, d, precision, Some(weights))
    }
}

/// Merges the workers' `replies`, one list per block of rows, into one list with the answer to each
/// (block index, query) pair of `targets`, in that order.
pub fn order_by_target<A, T>(targets: &[BlockTarget<A>], replies: Vec<Vec<T>>) -> Vec<T> {
    let mut replies: Vec<_> = replies.into_iter().map(Vec::into_iter).collect();
    targets.iter().filter_map(|&(block, _)| replies[block].next()).collect()
}
