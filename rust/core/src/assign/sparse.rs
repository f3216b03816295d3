//! The assigner for sparse rows. It keeps bounds between steps only for two centers: in high
//! dimensions bounds stay valid for only a few steps, so a more elaborate scheme does not pay off.

use std::iter::repeat;
use std::sync::OnceLock;

use crate::assign::assigner::{Assigner, MoveCallback, SquaredShifts};
use crate::assign::brute_force::BruteForceAssigner;
use crate::assign::relabel::{RelabelBlock, relabel_blocks};
use crate::data::centers::Centers;
use crate::data::rows::Matrix;
use crate::data::sparse::Csr;
use crate::error::Result;
use crate::kernel::sparse::centers_by_column::{CentersByColumn, LowerBounds};
use crate::kernel::sparse::hyperplane::{Hyperplane, ProjectionCache};
use crate::kernel::sparse::packed_rows::PackedRows;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::runtime::simd::{RowSelection, with_simd};

/// The float32 filter, with each block's packed rows once they have been built.
enum SparseFilter {
    /// Too few entries to benefit from a filter.
    None,
    /// For exactly two centers.
    Hyperplane(Hyperplane, Vec<Option<(PackedRows, ProjectionCache)>>),
    ByColumn(CentersByColumn, Vec<Option<PackedRows>>),
}

pub struct SparseAssigner<'a> {
    brute_force: BruteForceAssigner<'a>,
    sparse: Csr<'a>,
    /// Rows in a block.
    block_size: usize,
    filter: SparseFilter,
}

/// The number of sparse rows in a block: few enough to stay in the L2 cache, and enough that many
/// have the same entry count.
fn compute_block_size(engine: &Engine, rows: &Matrix, k: usize) -> usize {
    let entries_per_row = rows.entries_per_row();
    engine
        .compute_task_size(rows.n, 20 + entries_per_row * (2 + k / 8))
        .min((1 << 15) / entries_per_row + 256)
}

impl<'a> SparseAssigner<'a> {
    /// An assigner for `k` centers that starts from the initial `labels`, with a filter chosen for
    /// `k` and the entry count. `sparse` is the storage of `rows`.
    pub fn new(
        engine: &'a Engine,
        rows: Matrix<'a>,
        sparse: Csr<'a>,
        k: usize,
        labels: Buffer<u32>,
    ) -> Result<Self> {
        let block_size = compute_block_size(engine, &rows, k);
        let blocks = 0..rows.n.div_ceil(block_size);
        let filter = match k {
            _ if rows.has_few_entries() => SparseFilter::None,
            2 => SparseFilter::Hyperplane(
                Hyperplane::new(rows.d, &sparse)?,
                blocks.map(|_| None).collect(),
            ),
            _ => SparseFilter::ByColumn(
                CentersByColumn::new(k, rows.d, &sparse)?,
                blocks.map(|_| None).collect(),
            ),
        };
        Ok(Self {
            brute_force: BruteForceAssigner { engine, rows, labels },
            sparse,
            block_size,
            filter,
        })
    }

    /// For each row, the nearest of the `centers` that are enabled in `centers_by_column`.
    pub fn label_once(
        engine: &Engine,
        (rows, sparse): (Matrix, &Csr),
        centers: &Centers,
        centers_by_column: &CentersByColumn,
    ) -> Result<Buffer<u32>> {
        let mut labels = Buffer::zeroed(rows.n)?;
        let block_size = compute_block_size(engine, &rows, centers.k);
        relabel_blocks(
            engine,
            (rows, centers),
            (&mut labels, block_size),
            repeat(()),
            &|_| Ok(()),
            |block, ()| {
                let packed_rows = PackedRows::new(
                    engine.isa,
                    sparse,
                    block.rows.clone(),
                    centers_by_column.scale,
                );
                label_packed_rows(engine, block, &packed_rows, centers_by_column, centers.k)
            },
        )?;
        Ok(labels)
    }
}

impl Assigner for SparseAssigner<'_> {
    fn assign_rows(
        &mut self,
        centers: &Centers,
        shifts: SquaredShifts,
        on_moves: MoveCallback,
    ) -> Result<()> {
        let engine = self.brute_force.engine;
        let sparse = &self.sparse;
        let inputs = (self.brute_force.rows, centers);
        let labels = (&mut self.brute_force.labels[..], self.block_size);
        let pack_rows = |block: &RelabelBlock, scale| {
            PackedRows::new(engine.isa, sparse, block.rows.clone(), scale)
        };
        match &mut self.filter {
            SparseFilter::None => self.brute_force.assign_rows(centers, shifts, on_moves),
            SparseFilter::ByColumn(centers_by_column, cache) => {
                let changed: Vec<_> =
                    (0..centers.k).filter(|&center| shifts[center].is_some()).collect();
                centers_by_column.update_centers(engine, centers, &changed)?;
                relabel_blocks(
                    engine,
                    inputs,
                    labels,
                    cache.iter_mut(),
                    on_moves,
                    |block, cache| {
                        let packed_rows =
                            cache.get_or_insert_with(|| pack_rows(block, centers_by_column.scale));
                        label_packed_rows(engine, block, packed_rows, centers_by_column, centers.k)
                    },
                )
            }
            SparseFilter::Hyperplane(hyperplane, cache) => {
                hyperplane.update_centers(engine.isa, centers);
                let min_norm_center = OnceLock::new();
                relabel_blocks(
                    engine,
                    inputs,
                    labels,
                    cache.iter_mut(),
                    on_moves,
                    |block, cache| {
                        let (packed_rows, projections) = cache.get_or_insert_with(|| {
                            let packed_rows = pack_rows(block, hyperplane.scale);
                            let projections = ProjectionCache::new(&packed_rows);
                            (packed_rows, projections)
                        });
                        let mut selection = RowSelection::default();
                        block.resolver.set_candidates([0, 1]);
                        let dot_count = with_simd!(engine.isa, |simd| hyperplane
                            .select_unresolved_rows(
                                simd,
                                packed_rows,
                                projections,
                                &mut selection
                            ));
                        engine.counters.filtered_pairs.add(2 * dot_count);
                        for &packed_index in selection.rows() {
                            let index = packed_rows.row_indices[packed_index as usize] as usize;
                            match hyperplane.resolve_side(packed_index as usize, projections) {
                                Some(label) => block.set_label(index, label),
                                None if hyperplane.is_zero_in_columns(
                                    sparse.row_columns(block.rows.start + index),
                                ) =>
                                {
                                    let order =
                                        || centers.center(1).compare_norms(centers.center(0));
                                    block.set_label(
                                        index,
                                        *min_norm_center.get_or_init(|| order().is_lt().into()),
                                    )
                                }
                                None => block.resolve_label(index)?,
                            }
                        }
                        Ok(())
                    },
                )
            }
        }
    }

    fn collect_labels(&self) -> Result<Buffer<u32>> {
        self.brute_force.collect_labels()
    }
}

/// Labels the rows of `block`, given as `packed_rows`, with the nearest of the `k` centers.
fn label_packed_rows(
    engine: &Engine,
    block: &mut RelabelBlock,
    packed_rows: &PackedRows,
    centers_by_column: &CentersByColumn,
    k: usize,
) -> Result<()> {
    let mut lower_bounds = LowerBounds::new();
    engine.counters.filtered_pairs.add(block.rows.len() * k);
    with_simd!(engine.isa, |simd| {
        for (packed_index, &index) in packed_rows.row_indices.iter().enumerate() {
            centers_by_column.find_candidates(
                simd,
                (packed_rows, packed_index),
                &mut lower_bounds,
                &mut block.resolver.candidates,
            );
            block.resolve_label(index as usize)?;
        }
        Ok(())
    })
}
