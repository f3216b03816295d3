//! Sorts rows along a Morton (Z-order) curve. The order affects only how tight the bounding boxes
//! of the k-d trees are, never a result.

use std::ops::Range;

use crate::data::element::Element;
use crate::data::rows::{Matrix, with_dense_values};
use crate::kdtree::dimensions::{MAX_KDTREE_COLUMNS, with_column_count};

/// Key bits per column, indexed by the column count. Eight bits distinguish all 8-bit colors.
const KEY_BITS_PER_COLUMN: [u32; MAX_KDTREE_COLUMNS + 1] = [0, 22, 11, 8, 8, 6, 5];
const RADIX_BITS: u32 = 11;
/// All rows whose keys share this many leading bits belong to the same region.
const REGION_BITS: u32 = 14;

/// A row index and its Morton key: the interleaved bits of its grid cell's coordinates.
#[derive(Clone, Copy, Default)]
pub struct MortonEntry {
    pub key: u32,
    pub row: u32,
}

/// The indices of up to 4,096 evenly spaced rows.
pub fn sample_rows(rows: &Matrix) -> Vec<usize> {
    let sample_size = rows.n.min((rows.n / 64).clamp(64, 4096));
    (0..sample_size).map(|index| index * rows.n / sample_size).collect()
}

/// A grid of cubic cells. A row outside the grid is clamped to the nearest cell.
pub struct MortonGrid {
    origin: [f64; MAX_KDTREE_COLUMNS],
    cells_per_unit: f64,
}

impl MortonGrid {
    /// A grid over the rows listed in `sample`. It ignores 1/512 of the values at each end of a
    /// column, so that outliers cannot force all other rows into one cell.
    pub fn from_sample(sample: &[usize], rows: &Matrix) -> Self {
        Self::from_rows(sample, rows, sample.len() / 512)
    }

    /// A grid over `row_indices`, ignoring `trim_count` values at each end of every column.
    fn from_rows(row_indices: &[usize], rows: &Matrix, trim_count: usize) -> Self {
        let mut origin = [0.0; MAX_KDTREE_COLUMNS];
        let mut extent = 0.0f64;
        for column in 0..rows.d {
            let mut values: Vec<f64> =
                row_indices.iter().map(|&row| rows.get(row, column)).collect();
            let mut select_rank = |rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1;
            origin[column] = select_rank(trim_count);
            extent = extent.max(select_rank(row_indices.len() - 1 - trim_count) - origin[column]);
        }
        Self { origin, cells_per_unit: f64::from((1 << KEY_BITS_PER_COLUMN[rows.d]) - 1) / extent }
    }

    /// The Morton key of each row in `row_indices`.
    pub fn compute_entries(
        &self,
        rows: &Matrix,
        row_indices: impl Iterator<Item = usize>,
    ) -> Vec<MortonEntry> {
        with_column_count!(rows.d, |D| with_dense_values!(rows, |values| {
            let values = values.as_chunks::<D>().0;
            row_indices
                .map(|row| MortonEntry { key: self.compute_key(&values[row]), row: row as u32 })
                .collect()
        }))
    }

    /// The Morton key of the grid cell that contains `point`: its cell coordinates,
    /// bit-interleaved.
    #[inline(always)]
    fn compute_key<T: Element, const D: usize>(&self, point: &[T; D]) -> u32 {
        const ROUNDING_BIAS: f64 = (1u64 << 52) as f64;
        let table = const { &build_interleave_table::<D>() };
        let last_cell = f64::from((1 << KEY_BITS_PER_COLUMN[D]) - 1);
        (0..D).fold(0, |key, column| {
            let position = (point[column].to_f64() - self.origin[column]) * self.cells_per_unit;
            let position = if position > 0.0 { position } else { 0.0 };
            let cell = (if position < last_cell { position } else { last_cell } + ROUNDING_BIAS)
                .to_bits() as u32;
            let interleaved = if D == 1 { cell } else { table[cell as usize % 2048] };
            key | interleaved << column
        })
    }

    /// Splits the Morton curve into up to `count` intervals that hold about equal parts of the rows
    /// in `sample`, and returns the map from a key to its interval.
    pub fn split_into_regions(&self, rows: &Matrix, sample: &[usize], count: usize) -> RegionMap {
        let prefix_bits = if count == 1 { 0 } else { REGION_BITS };
        let shift = KEY_BITS_PER_COLUMN[rows.d] * rows.d as u32 - prefix_bits;
        // Holds each cell's sample count, until the second loop replaces that with its region.
        let mut region_of_cell = vec![0u32; 1 << prefix_bits];
        for entry in self.compute_entries(rows, sample.iter().copied()) {
            region_of_cell[(u64::from(entry.key) >> shift) as usize] += 1;
        }
        let mut preceding_count = 0;
        for cell in &mut region_of_cell {
            let region = (preceding_count * count / sample.len()).min(count - 1);
            preceding_count += std::mem::replace(cell, region as u32) as usize;
        }
        RegionMap { region_of_cell, shift, count }
    }
}

/// For each cell coordinate, the value with its bit `i` moved to position `D * i`.
const fn build_interleave_table<const D: usize>() -> [u32; 2048] {
    let mut table = [0u32; 2048];
    let mut cell = 1;
    while cell < 2048 {
        table[cell] = table[cell / 2].wrapping_shl(D as u32) | (cell as u32 & 1);
        cell += 1;
    }
    table
}

/// Maps a Morton key to one of `count` regions, by the prefix `key >> shift`.
pub struct RegionMap {
    region_of_cell: Vec<u32>,
    shift: u32,
    count: usize,
}

/// Entries sorted by region. `ends` holds the end offset of each region.
pub struct RegionEntries {
    entries: Vec<MortonEntry>,
    ends: Vec<u32>,
}

impl RegionMap {
    /// Returns a copy of the (Morton key, row) `entries`, sorted by the region of space of each
    /// key.
    pub fn group_entries(&self, entries: &[MortonEntry]) -> RegionEntries {
        let mut groups = RegionEntries {
            entries: vec![MortonEntry::default(); entries.len()],
            ends: vec![0; self.count],
        };
        let get_region = |entry: &MortonEntry| {
            self.region_of_cell[(u64::from(entry.key) >> self.shift) as usize] as usize
        };
        counting_sort(entries, &mut groups.entries, &mut groups.ends, get_region);
        groups
    }
}

impl RegionEntries {
    /// The (Morton key, row) entries that lie in region number `region`.
    pub fn region(&self, region: usize) -> &[MortonEntry] {
        let start = region.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.entries[start as usize..self.ends[region] as usize]
    }
}

/// Sorts `input` into `output` by `get_bucket`, stably. `ends` must be zeroed, and receives the end
/// offset of each bucket.
#[inline(always)]
fn counting_sort(
    input: &[MortonEntry],
    output: &mut [MortonEntry],
    ends: &mut [u32],
    get_bucket: impl Fn(&MortonEntry) -> usize,
) {
    for entry in input {
        ends[get_bucket(entry)] += 1;
    }
    let mut total = 0;
    for count in ends.iter_mut() {
        total += std::mem::replace(count, total);
    }
    for entry in input {
        let next = &mut ends[get_bucket(entry)];
        output[*next as usize] = *entry;
        *next += 1;
    }
}

/// Sorts `entries` by Morton key. The rows of a grid cell with more than `max_cell_size` entries
/// are then sorted on a finer grid over that cell.
pub fn sort_entries(rows: &Matrix, entries: &mut Vec<MortonEntry>, max_cell_size: usize) {
    const MAX_GRID_REFINEMENTS: usize = 3;
    sort_recursively(rows, entries, max_cell_size, MAX_GRID_REFINEMENTS);
}

/// Sorts `entries` by Morton key, then sorts each grid cell with more than `max_cell_size` entries
/// on a finer grid, at most `remaining_refinements` levels deep.
fn sort_recursively(
    rows: &Matrix,
    entries: &mut Vec<MortonEntry>,
    max_cell_size: usize,
    remaining_refinements: usize,
) {
    radix_sort(entries);
    let mut index = 0;
    while remaining_refinements > 0 && index + max_cell_size < entries.len() {
        // At this stride, two consecutive probes fall into every cell that has more than
        // `max_cell_size` entries.
        let key = entries[index].key;
        let probe = index + max_cell_size / 2;
        if entries[probe].key != key {
            index = probe;
            continue;
        }
        let cell = find_cell_range(entries, index);
        index = cell.end;
        let cell = &mut entries[cell];
        if cell.len() > max_cell_size && !has_identical_rows(rows, cell) {
            let row_indices: Vec<usize> = cell.iter().map(|entry| entry.row as usize).collect();
            let mut refined_entries = MortonGrid::from_rows(&row_indices, rows, 0)
                .compute_entries(rows, row_indices.into_iter());
            sort_recursively(rows, &mut refined_entries, max_cell_size, remaining_refinements - 1);
            cell.iter_mut().zip(refined_entries).for_each(|(entry, sorted)| entry.row = sorted.row);
        }
    }
}

/// The range of the sorted `entries` that have the same key as `entries[index]`.
fn find_cell_range(entries: &[MortonEntry], index: usize) -> Range<usize> {
    let is_in_cell = |entry: &&MortonEntry| entry.key == entries[index].key;
    let preceding_count = entries[..index].iter().rev().take_while(is_in_cell).count();
    index - preceding_count..index + entries[index..].iter().take_while(is_in_cell).count()
}

/// Whether all the rows that `entries` lists are equal in every column.
fn has_identical_rows(rows: &Matrix, entries: &[MortonEntry]) -> bool {
    with_column_count!(rows.d, |D| with_dense_values!(rows, |values| {
        let values = values.as_chunks::<D>().0;
        entries.iter().all(|entry| values[entry.row as usize] == values[entries[0].row as usize])
    }))
}

/// Sorts `entries` by ascending Morton key. Fewer than 512 are sorted by comparison instead.
fn radix_sort(entries: &mut Vec<MortonEntry>) {
    if entries.len() < 512 {
        return entries
            .sort_unstable_by_key(|entry| u64::from(entry.key) << 32 | u64::from(entry.row));
    }
    let keys = entries.iter().map(|entry| entry.key);
    let (min_key, max_key) =
        keys.fold((u32::MAX, 0), |(min_key, max_key), key| (min_key.min(key), max_key.max(key)));
    let key_bits = u32::BITS - (max_key - min_key).leading_zeros();
    let pass_count = key_bits.div_ceil(RADIX_BITS);
    let mut buffer = vec![MortonEntry::default(); entries.len()];
    for pass in 0..pass_count {
        let digit_bits = key_bits.div_ceil(pass_count);
        let get_digit = |entry: &MortonEntry| {
            ((entry.key - min_key) >> (pass * digit_bits)) as usize & ((1 << digit_bits) - 1)
        };
        counting_sort(entries, &mut buffer, &mut vec![0; 1 << digit_bits], get_digit);
        std::mem::swap(entries, &mut buffer);
    }
}
