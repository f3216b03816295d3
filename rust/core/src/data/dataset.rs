//! Rows together with their weights.

use std::ops::Range;

use crate::data::centers::Centers;
use crate::data::rows::Matrix;
use crate::error::{Result, require};

/// Rows with their sample weights. If `weights` is `None`, every row has weight 1.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub rows: Matrix<'a>,
    pub(crate) weights: Option<&'a [f64]>,
}

impl<'a> Data<'a> {
    /// Pairs `rows` with their `weights`. Fails unless there is one finite, nonnegative weight per
    /// row, and at least one is positive.
    pub fn new(rows: Matrix<'a>, weights: Option<&'a [f64]>) -> Result<Self> {
        let data = Self::from_block(rows, weights)?;
        require!(
            data.positive_weight_rows().next().is_some(),
            "all weights are zero: at least one of the {} rows needs a positive weight",
            rows.n
        );
        Ok(data)
    }

    /// One block of a larger data set. Validates that `weights` has one finite, nonnegative value
    /// per row; all of them may be zero.
    pub fn from_block(rows: Matrix<'a>, weights: Option<&'a [f64]>) -> Result<Self> {
        if let Some(weights) = weights {
            require!(
                weights.len() == rows.n,
                "`weights` has length {}, expected {} (one per row)",
                weights.len(),
                rows.n
            );
            for (row, weight) in weights.iter().enumerate() {
                require!(
                    (0.0..=f64::MAX).contains(weight),
                    "weights must be finite and not negative, but row {row} has weight {weight:?}"
                );
            }
        }
        Ok(Self { rows, weights })
    }

    /// A view of the consecutive `rows` and their weights, which may all be zero.
    pub(crate) fn slice(&self, rows: Range<usize>) -> Self {
        Self {
            rows: self.rows.slice(rows.clone()),
            weights: self.weights.map(|weights| &weights[rows]),
        }
    }

    /// Fails unless `centers` has as many columns as the rows, and `labels` has the index of a
    /// center for each row.
    pub(crate) fn require_labels(&self, labels: &[u32], centers: &Centers) -> Result<()> {
        let Matrix { n, d, .. } = self.rows;
        require!(d == centers.d, "X has {d} columns, but the centers have {}", centers.d);
        require!(
            labels.len() == n,
            "`labels` has length {}, expected {n} (one per row)",
            labels.len()
        );
        let max_label = labels.iter().fold(0, |max, &label| label.max(max));
        require!(
            max_label < centers.k as u32,
            "`labels` contains {max_label}, but there are only {} centers",
            centers.k
        );
        Ok(())
    }

    /// Iterates over the indices of the rows whose sample weight is not zero, in ascending order.
    pub(crate) fn positive_weight_rows(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.rows.n).filter(|&row| self.weight(row) > 0.0)
    }

    /// The maximum weight, or the smallest positive float if all weights are zero.
    pub(crate) fn max_weight(&self) -> f64 {
        self.weights.map_or(1.0, |weights| weights.iter().copied().fold(0f64.next_up(), f64::max))
    }

    /// The index of the first row whose sample weight is not zero. Panics if there is none.
    pub(crate) fn first_positive_weight_row(&self) -> usize {
        self.positive_weight_rows().next().expect("`Data::new` requires a positive weight")
    }

    /// The sample weight of row number `row`, or 1 if the data is unweighted.
    #[inline(always)]
    pub(crate) fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::rows::Values;

    fn build_rows() -> Matrix<'static> {
        Matrix::new(Values::U8(&[1, 2, 3]), 1).unwrap()
    }

    #[test]
    fn weights_default_to_one_and_zero_weights_are_skipped() {
        let data = Data::new(build_rows(), None).unwrap();
        assert_eq!((data.weight(2), data.max_weight()), (1.0, 1.0));
        let data = Data::new(build_rows(), Some(&[0.0, 0.5, 0.25])).unwrap();
        assert!(data.positive_weight_rows().eq([1, 2]));
        assert_eq!((data.first_positive_weight_row(), data.max_weight()), (1, 0.5));
    }

    #[test]
    fn invalid_weights_are_rejected_with_their_position() {
        let cases: [(&[f64], &str); 5] = [
            (&[1.0, 1.0], "length 2, expected 3"),
            (&[1.0, -1.0, 1.0], "row 1 has weight -1.0"),
            (&[1.0, 1.0, f64::NAN], "row 2 has weight NaN"),
            (&[f64::INFINITY, 1.0, 1.0], "row 0 has weight inf"),
            (&[0.0; 3], "all weights are zero"),
        ];
        for (weights, expected) in cases {
            let message = Data::new(build_rows(), Some(weights)).err().unwrap().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn block_may_have_only_zero_weights() {
        assert!(Data::from_block(build_rows(), Some(&[0.0; 3])).unwrap().max_weight() > 0.0);
    }

    #[test]
    fn labels_must_match_the_rows_and_the_centers() {
        let data = Data::new(build_rows(), None).unwrap();
        let centers = Centers::zeroed(2, 1).unwrap();
        assert!(data.require_labels(&[0, 1, 1], &centers).is_ok());
        assert!(data.require_labels(&[0, 2, 1], &centers).is_err());
        assert!(data.require_labels(&[0, 1], &centers).is_err());
        assert!(data.require_labels(&[0, 1, 1], &Centers::zeroed(2, 2).unwrap()).is_err());
    }
}
