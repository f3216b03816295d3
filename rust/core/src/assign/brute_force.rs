//! The assigner without pruning: computes the distance from every row to every center in each step.

use std::iter::repeat;

use crate::assign::assigner::{Assigner, MoveCallback, SquaredShifts};
use crate::assign::relabel::relabel_blocks;
use crate::data::centers::Centers;
use crate::data::rows::Matrix;
use crate::error::Result;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;

pub struct BruteForceAssigner<'a> {
    pub engine: &'a Engine,
    pub rows: Matrix<'a>,
    pub labels: Buffer<u32>,
}

impl Assigner for BruteForceAssigner<'_> {
    fn assign_rows(
        &mut self,
        centers: &Centers,
        _: SquaredShifts,
        on_moves: MoveCallback,
    ) -> Result<()> {
        let Self { engine, rows, labels } = self;
        let block_size =
            engine.compute_task_size(rows.n, centers.k * (8 + rows.entries_per_row() / 4));
        relabel_blocks(
            engine,
            (*rows, centers),
            (labels, block_size),
            repeat(()),
            on_moves,
            |block, ()| {
                block.resolver.set_candidates(0..centers.k as u32);
                for (index, row) in block.rows.clone().enumerate() {
                    // Called even if k is 1, because it also detects NaN and infinity.
                    let nearest = block.resolver.find_nearest_candidate(row)?;
                    block.set_label(index, nearest as u32);
                }
                Ok(())
            },
        )
    }

    fn collect_labels(&self) -> Result<Buffer<u32>> {
        Buffer::from_slice(&self.labels)
    }
}
