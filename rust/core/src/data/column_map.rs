//! Renumbers the columns that sparse rows use, so that arrays need not store the empty ones.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::runtime::heap::allocate_zeroed;
use crate::runtime::simd::Line;

/// Maps columns to packed indices 0, 1, 2, ..., in order of first appearance.
#[derive(Clone, Serialize, Deserialize)]
pub struct ColumnMap {
    /// For each column: its packed index plus one, or zero if it is not mapped.
    pub packed_indices: Vec<u32>,
    /// For each packed index: its column.
    pub columns: Vec<u32>,
}

impl ColumnMap {
    /// A map for `d` columns, none of which is mapped yet.
    pub fn new(d: usize) -> Result<Self> {
        Ok(Self { packed_indices: allocate_zeroed(d)?, columns: Vec::new() })
    }

    /// The index of `column` among the mapped (used) columns, or `None` if it is not mapped.
    pub fn packed_index(&self, column: usize) -> Option<usize> {
        (self.packed_indices[column] as usize).checked_sub(1)
    }

    /// Replaces each of `columns` by its packed index: its rank in order of first appearance. A new
    /// column gets the next free one.
    pub fn map_columns(&mut self, columns: &mut [u32]) {
        let packed_indices = &mut self.packed_indices[..];
        for column in columns {
            let index_plus_one = &mut packed_indices[*column as usize];
            if *index_plus_one == 0 {
                self.columns.push(*column);
                *index_plus_one = self.columns.len() as u32;
            }
            *column = *index_plus_one - 1;
        }
    }

    /// Returns the mapped columns of the dense row `lines` in packed order, padded with zeros.
    pub fn gather(&self, lines: &[Line]) -> Vec<Line> {
        let mut packed = vec![[0.0; 8]; self.columns.len().div_ceil(8)];
        let values = lines.as_flattened();
        let pairs = packed.as_flattened_mut().iter_mut().zip(&self.columns);
        pairs.for_each(|(value, &column)| *value = values[column as usize]);
        packed
    }

    /// Copies each of `packed` to its column in `values`. Unmapped columns are not changed.
    pub fn scatter<T: Clone>(&self, packed: &[T], values: &mut [T]) {
        let pairs = packed.iter().zip(&self.columns);
        pairs.for_each(|(value, &column)| values[column as usize] = value.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_numbered_in_order_of_first_appearance() {
        let mut map = ColumnMap::new(10).unwrap();
        for (mut columns, expected) in [([9, 0, 9], [0, 1, 0]), ([4, 0, 2], [2, 1, 3])] {
            map.map_columns(&mut columns);
            assert_eq!(columns, expected);
        }
        assert_eq!(map.columns, [9, 0, 4, 2]);
        assert_eq!([9, 2, 1].map(|column| map.packed_index(column)), [Some(0), Some(3), None]);
    }

    #[test]
    fn gather_and_scatter_touch_only_mapped_columns() {
        let row: [f64; 24] = std::array::from_fn(|column| column as f64);
        for count in [0, 1, 7, 8, 9, 17] {
            let mut map = ColumnMap::new(24).unwrap();
            map.map_columns(&mut Vec::from_iter((0..24).rev().take(count)));
            let packed = map.gather(row.as_chunks().0);
            let mut expected: Vec<f64> = row.into_iter().rev().take(count).collect();
            expected.resize(count.next_multiple_of(8), 0.0);
            assert_eq!(packed.as_flattened(), expected);
            let mut values = [-1.0; 24];
            map.scatter(packed.as_flattened(), &mut values);
            assert_eq!(values, row.map(|x| if x < (24 - count) as f64 { -1.0 } else { x }));
        }
    }
}
