//! Remembers how near-ties were resolved, so that a repeated row is resolved only once.

use crate::data::element::Element;
use crate::data::rows::{Matrix, with_dense_values};

const ENTRY_COUNT: usize = 256;

/// The result of comparing one row with a list of candidate centers.
#[derive(Clone)]
pub struct ResolvedTie {
    pub row: usize,
    pub candidates: Vec<u32>,
    /// The float64 squared distance to each of `candidates`.
    pub distances: Vec<f64>,
    pub min_distance: f64,
    /// The index in `candidates` of the exactly nearest center.
    pub nearest: usize,
}

/// A direct-mapped cache for dense rows and one set of centers. The first insertion allocates it.
#[derive(Default)]
pub struct TieCache(Vec<Option<ResolvedTie>>);

impl TieCache {
    /// Whether a comparison of one of `rows` with `candidate_count` centers is worth caching, and
    /// small enough.
    pub fn accepts(rows: &Matrix, candidate_count: usize) -> bool {
        (3..=4096).contains(&candidate_count) && rows.as_sparse().is_none()
    }

    /// The result for a row of `rows` that equals `row` and had the same `candidates`, if any.
    #[inline]
    pub fn find(&self, rows: &Matrix, row: usize, candidates: &[u32]) -> Option<&ResolvedTie> {
        if self.0.is_empty() || !Self::accepts(rows, candidates.len()) {
            return None;
        }
        let tie = self.0[compute_entry_index(rows, row)].as_ref()?;
        (tie.candidates == candidates && rows.has_equal_rows(tie.row, row)).then_some(tie)
    }

    /// Stores `tie`, the result for one of `rows`, in place of any entry with the same index.
    pub fn insert(&mut self, rows: &Matrix, tie: ResolvedTie) {
        self.0.resize(ENTRY_COUNT, None);
        let index = compute_entry_index(rows, tie.row);
        self.0[index] = Some(tie);
    }
}

/// A hash of the values of the dense `row` of `rows`, below `ENTRY_COUNT`.
fn compute_entry_index(rows: &Matrix, row: usize) -> usize {
    const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    let sum = with_dense_values!(rows, |values| {
        let values = (1..).zip(&values[row * rows.stride..][..rows.d]);
        // Round values differ only in their high bits, which a product would lose.
        let terms = values
            .map(|(column, x)| (x.to_f64() + 0.0).to_bits().rotate_left(24).wrapping_mul(column));
        terms.fold(0, u64::wrapping_add)
    });
    (sum.wrapping_mul(MULTIPLIER) >> (u64::BITS - ENTRY_COUNT.ilog2())) as usize
}
