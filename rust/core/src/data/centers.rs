//! `Centers`, the matrix of cluster centers, with a cache of their squared norms.

use std::cmp::Ordering;
use std::sync::OnceLock;

use crate::data::element::Element;
use crate::data::rows::{Matrix, Values, with_dense_values};
use crate::error::{Result, require};
use crate::numeric::double_double::SquaredNorm;
use crate::numeric::dyadic::Dyadic;
use crate::numeric::exact_dot::ExactDot;
use crate::runtime::heap::{AlignedVec, allocate_zeroed};
use crate::runtime::simd::{Isa, Line};

/// `k` finite centers of `d` columns. They are stored in float64 whatever their precision, and each
/// is padded with zeros to complete lines.
pub struct Centers {
    lines: AlignedVec<Line>,
    /// One entry per center, allocated on first use. Only sparse rows need it.
    norm_cache: OnceLock<Vec<CachedSquaredNorm>>,
    pub(crate) k: usize,
    pub d: usize,
}

impl Centers {
    /// Allocates `k` centers of `d` columns, all at the origin.
    pub(crate) fn zeroed(k: usize, d: usize) -> Result<Self> {
        Ok(Self {
            lines: AlignedVec::zeroed(k * d.div_ceil(8))?,
            norm_cache: OnceLock::new(),
            k,
            d,
        })
    }

    /// Copies all rows of `matrix` as centers. Fails if a value is NaN or infinite.
    pub fn new(matrix: &Matrix) -> Result<Self> {
        require!(matrix.require_finite().is_ok(), "the centers contain NaN or infinity");
        Self::from_rows(matrix, 0..matrix.n)
    }

    /// Copies the rows of `matrix` whose indices are in `rows`, without checking their values.
    pub(crate) fn from_rows(
        matrix: &Matrix,
        rows: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Self> {
        let mut centers = Self::zeroed(rows.len(), matrix.d)?;
        for (center, row) in rows.enumerate() {
            centers.copy_row(center, matrix, row);
        }
        Ok(centers)
    }

    /// A copy of these centers, followed by `others`, which must have as many columns.
    pub(crate) fn concat(&self, others: &Self) -> Result<Self> {
        let mut centers = Self::zeroed(self.k + others.k, self.d)?;
        let (head, tail) = centers.lines.split_at_mut(self.lines.len());
        head.copy_from_slice(&self.lines);
        tail.copy_from_slice(&others.lines);
        Ok(centers)
    }

    /// Overwrites center number `center` with row number `row` of `matrix`.
    pub(crate) fn copy_row(&mut self, center: usize, matrix: &Matrix, row: usize) {
        let coordinates = self.get_mut(center).as_flattened_mut();
        if let Some(sparse) = matrix.as_sparse() {
            coordinates.fill(0.0);
            return sparse.row(row).for_each(|(column, value)| coordinates[column] = value + 0.0);
        }
        with_dense_values!(matrix, |values| {
            for (coordinate, value) in
                coordinates.iter_mut().zip(&values[row * matrix.stride..][..matrix.d])
            {
                // Adding zero turns -0.0 into +0.0.
                *coordinate = value.to_f64() + 0.0;
            }
        });
    }

    /// The number of lines that one center takes.
    #[inline(always)]
    pub(crate) fn lines_per_center(&self) -> usize {
        self.d.div_ceil(8)
    }

    /// The coordinates of center number `center`, with their padding.
    #[inline(always)]
    pub(crate) fn get(&self, center: usize) -> &[Line] {
        &self.lines[center * self.lines_per_center()..][..self.lines_per_center()]
    }

    /// A reference to center number `index`, with access to its coordinates and its cached norm.
    #[inline(always)]
    pub(crate) fn center(&self, index: usize) -> Center<'_> {
        Center { centers: self, index }
    }

    /// The lines of all centers.
    pub(crate) fn lines(&self) -> &[Line] {
        &self.lines
    }

    /// The lines of all centers, for writing. Clears the whole norm cache.
    pub(crate) fn lines_mut(&mut self) -> &mut [Line] {
        self.norm_cache.take();
        &mut self.lines
    }

    /// The coordinates of center number `center`, for writing. Clears its cached norm.
    #[inline]
    pub(crate) fn get_mut(&mut self, center: usize) -> &mut [Line] {
        if let Some(norms) = self.norm_cache.get_mut() {
            norms[center] = CachedSquaredNorm::default();
        }
        let line_count = self.lines_per_center();
        &mut self.lines[center * line_count..][..line_count]
    }

    /// Iterates over the coordinates and the cached norm of each center. A caller that changes the
    /// coordinates must replace the cached norm.
    pub(crate) fn iter_with_norms_mut(
        &mut self,
    ) -> impl Iterator<Item = (&mut [Line], &mut CachedSquaredNorm)> {
        let line_count = self.lines_per_center();
        self.cached_norms();
        self.lines.chunks_mut(line_count).zip(self.norm_cache.get_mut().into_iter().flatten())
    }

    /// The cache of squared norms, with one entry per center. The first call allocates it, empty.
    #[inline]
    fn cached_norms(&self) -> &[CachedSquaredNorm] {
        self.norm_cache.get_or_init(|| (0..self.k).map(|_| CachedSquaredNorm::default()).collect())
    }

    /// A view of the centers as a dense float64 matrix, with one row per center.
    pub(crate) fn as_matrix(&self) -> Matrix<'_> {
        let values = Values::F64(self.lines.as_flattened());
        Matrix { values, n: self.k, d: self.d, stride: 8 * self.lines_per_center() }
    }

    /// Returns the coordinates as a row-major `k` × `d` array without padding.
    pub fn to_vec(&self) -> Result<Vec<f64>> {
        let mut values = allocate_zeroed(self.k * self.d)?;
        for (center, output) in values.chunks_mut(self.d).enumerate() {
            output.copy_from_slice(&self.get(center).as_flattened()[..self.d]);
        }
        Ok(values)
    }
}

/// A center's approximate and exact squared norm, each computed on first use.
#[derive(Default)]
pub struct CachedSquaredNorm {
    approximate: OnceLock<SquaredNorm>,
    /// The exact value, and the float64 that equals it if there is one.
    exact: OnceLock<(Dyadic, Option<f64>)>,
}

impl From<SquaredNorm> for CachedSquaredNorm {
    /// A cache entry with the given approximate `squared_norm`, and no exact value yet.
    fn from(squared_norm: SquaredNorm) -> Self {
        Self { approximate: squared_norm.into(), exact: OnceLock::new() }
    }
}

/// A reference to one center of `Centers`, which gives access to its cached squared norm.
#[derive(Clone, Copy)]
pub struct Center<'a> {
    centers: &'a Centers,
    index: usize,
}

impl<'a> Center<'a> {
    /// The center's coordinates, in lines of eight padded with zeros.
    #[inline(always)]
    pub fn lines(self) -> &'a [Line] {
        self.centers.get(self.index)
    }

    /// Iterates over the (column, value) pairs whose value is nonzero, in column order.
    pub fn nonzero_entries(self) -> impl Iterator<Item = (u32, f64)> + 'a {
        let has_nonzero =
            |line: &Line| line.iter().fold(0, |bits, value| bits | value.to_bits()) != 0;
        let lines = (0..).zip(self.lines()).filter(move |(_, line)| has_nonzero(line));
        lines.flat_map(|(index, &line)| (8 * index..).zip(line)).filter(|&(_, value)| value != 0.0)
    }

    /// The squared norm in double-double precision.
    #[inline]
    pub fn squared_norm(self) -> SquaredNorm {
        let cached = &self.centers.cached_norms()[self.index].approximate;
        *cached.get_or_init(|| SquaredNorm::from_lines(Isa::detect_available()[0], self.lines()))
    }

    /// The exact squared norm, and the float64 that equals it if there is one.
    #[inline]
    fn cached_exact_norm(self) -> &'a (Dyadic, Option<f64>) {
        self.centers.cached_norms()[self.index].exact.get_or_init(|| {
            let exact =
                ExactDot::new(Isa::detect_available()[0]).compute_squared_norm(self.lines());
            let as_f64 = Some(exact.to_f64())
                .filter(|&rounded| rounded.is_finite() && exact == rounded.into());
            (exact, as_f64)
        })
    }

    /// The center's squared Euclidean norm without rounding, computed on first use.
    pub fn exact_squared_norm(self) -> &'a Dyadic {
        let (exact, _) = self.cached_exact_norm();
        exact
    }

    /// The exact squared norm, or `None` if float64 cannot represent it.
    pub fn exact_squared_norm_as_f64(self) -> Option<f64> {
        let &(_, as_f64) = self.cached_exact_norm();
        as_f64
    }

    /// Compares the exact squared norm of this center with that of `other`.
    pub fn compare_norms(self, other: Center) -> Ordering {
        match (self.cached_exact_norm(), other.cached_exact_norm()) {
            ((_, Some(left)), (_, Some(right))) => left.total_cmp(right),
            ((left, _), (right, _)) => left.cmp(right),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::sparse::{Csr, SparseValues};

    fn build_centers(values: &[f64], d: usize) -> Result<Centers> {
        Centers::new(&Matrix::new(Values::F64(values), d)?)
    }

    #[test]
    fn centers_are_padded_with_zeros_and_exported_without_padding() {
        for d in [1, 7, 8, 9, 17] {
            let values: Vec<f64> = (1..=3 * d).map(|i| i as f64).collect();
            let centers = build_centers(&values, d).unwrap();
            let mut expected = values[d..2 * d].to_vec();
            assert!(centers.as_matrix().row(1).eq(expected.iter().copied()));
            expected.resize(d.next_multiple_of(8), 0.0);
            assert_eq!(centers.get(1).as_flattened(), expected);
            assert_eq!(centers.to_vec().unwrap(), values);
        }
    }

    #[test]
    fn negative_zero_becomes_positive_and_infinity_is_rejected() {
        assert_eq!(build_centers(&[-0.0], 1).unwrap().get(0)[0][0].to_bits(), 0);
        assert!(build_centers(&[1.0, f64::INFINITY], 1).is_err());
    }

    #[test]
    fn sparse_row_replaces_every_coordinate() {
        let values = SparseValues::F32(&[3.0, 4.0]);
        let sparse = Csr { row_offsets: &[0, 2], columns: &[16, 7], values, column_count: 17 };
        let mut centers = build_centers(&[1.0; 17], 17).unwrap();
        centers.copy_row(0, &Matrix::from_sparse(sparse).unwrap(), 0);
        assert!(centers.center(0).nonzero_entries().eq([(7, 4.0), (16, 3.0)]));
    }

    #[test]
    fn writing_a_center_clears_its_cached_norm() {
        let mut centers = build_centers(&[3.0, 4.0], 2).unwrap();
        assert_eq!(centers.center(0).squared_norm().high, 25.0);
        centers.get_mut(0)[0][0] = 1.0;
        assert_eq!(centers.center(0).squared_norm().high, 17.0);
        centers.lines_mut()[0][1] = 2.0;
        assert_eq!(centers.center(0).squared_norm().high, 5.0);
    }

    #[test]
    fn norms_compare_exactly_beyond_float64() {
        let centers = build_centers(&[3.0, 4.0, 5.0, 0.0, 5.0, 1e-200], 2).unwrap();
        let [a, b, c] = [0, 1, 2].map(|index| centers.center(index));
        assert_eq!([a, c].map(Center::exact_squared_norm_as_f64), [Some(25.0), None]);
        assert_eq!([b, c].map(|other| a.compare_norms(other)), [Ordering::Equal, Ordering::Less]);
    }
}
