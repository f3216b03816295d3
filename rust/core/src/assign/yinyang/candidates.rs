//! The centers that the filter could not exclude, as a linked list for each row of a block.

/// A row with more candidates than this is compared with every center in float64.
pub const MAX_CANDIDATES: u32 = 256;

/// A center that may be the nearest to a row.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub center: u32,
    /// A lower bound on its squared distance to the row, in frame units.
    pub squared_lower_bound: f32,
}

#[derive(Clone, Copy)]
struct ListHead {
    /// The index in `links` of the row's most recent candidate.
    last: u32,
    /// The number of candidates pushed, including those beyond `MAX_CANDIDATES`.
    len: u32,
}

const EMPTY_LIST: ListHead = ListHead { last: u32::MAX, len: 0 };

pub struct CandidateLists {
    /// By row.
    heads: Vec<ListHead>,
    /// Each candidate, and the index in `links` of the same row's previous candidate.
    links: Vec<(Candidate, u32)>,
    /// The rows that have at least one candidate.
    pub rows: Vec<u32>,
}

impl CandidateLists {
    /// An empty list of candidate centers for each of `row_count` rows.
    pub fn new(row_count: usize) -> Self {
        Self { heads: vec![EMPTY_LIST; row_count], links: Vec::new(), rows: Vec::new() }
    }

    /// Empties the candidate list of every row, and keeps the allocations.
    pub fn clear(&mut self) {
        for row in self.rows.drain(..) {
            self.heads[row as usize] = EMPTY_LIST;
        }
        self.links.clear();
    }

    /// Adds `candidate` to the list of `row`. Beyond `MAX_CANDIDATES` it is counted but not stored.
    #[inline(always)]
    pub fn push(&mut self, row: usize, candidate: Candidate) {
        let head = &mut self.heads[row];
        if head.len == 0 {
            self.rows.push(row as u32);
        }
        head.len += 1;
        if head.len <= MAX_CANDIDATES {
            let previous = std::mem::replace(&mut head.last, self.links.len() as u32);
            self.links.push((candidate, previous));
        }
    }

    /// Whether `row` has more than `MAX_CANDIDATES` candidates, so that `candidates` omits some.
    pub fn has_overflowed(&self, row: usize) -> bool {
        self.heads[row].len > MAX_CANDIDATES
    }

    /// The stored candidates of `row`, the most recent first.
    pub fn candidates(&self, row: usize) -> impl Iterator<Item = Candidate> + use<'_> {
        let last = self.links.get(self.heads[row].last as usize);
        std::iter::successors(last, |&&(_, previous)| self.links.get(previous as usize))
            .map(|&(candidate, _)| candidate)
    }
}
