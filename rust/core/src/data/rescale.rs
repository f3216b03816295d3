//! Multiplies float64 rows by a power of two, so that their squares neither overflow nor underflow.
//! No value is rounded, so no comparison of distances changes.

use std::ops::RangeInclusive;

use crate::data::dataset::Data;
use crate::data::rows::{Matrix, Values};
use crate::error::Result;
use crate::numeric::dyadic::{Dyadic, extract_exponent, power_of_two};
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;

/// A copy of dense float64 rows, multiplied by a power of two.
pub struct RescaledRows {
    values: Buffer<f64>,
    d: usize,
}

impl RescaledRows {
    /// Copies `values`, rows of `d` columns, times 2^`exponent`.
    pub fn new(engine: &Engine, values: &[f64], d: usize, exponent: i32) -> Result<Self> {
        let mut scaled = Buffer::zeroed(values.len())?;
        engine.map_chunks(&mut scaled, 1, |first_index, scaled| {
            for (out, value) in scaled.iter_mut().zip(&values[first_index..]) {
                *out = value * power_of_two(exponent);
            }
            Ok(())
        })?;
        Ok(Self { values: scaled, d })
    }

    /// The copy, with the weights of `original`.
    pub fn as_data<'a>(&'a self, original: &Data<'a>) -> Result<Data<'a>> {
        Ok(Data { rows: Matrix::new(Values::F64(&self.values), self.d)?, ..*original })
    }

    /// Whether `data` is dense float64, and its `sum_of_squares` shows that the k-means++ potential
    /// may overflow or underflow.
    pub fn is_needed_for_seeding(data: &Data, sum_of_squares: &Dyadic) -> bool {
        matches!(data.rows.values, Values::F64(_))
            && !(1e-200..1e290).contains(&sum_of_squares.to_f64())
    }

    /// A copy of `data` whose largest values have squares well below overflow, if
    /// `is_needed_for_seeding` holds and that rounds no value.
    pub fn for_seeding(
        engine: &Engine,
        data: &Data,
        sum_of_squares: &Dyadic,
    ) -> Result<Option<Self>> {
        let Values::F64(values) = data.rows.values else { return Ok(None) };
        if !Self::is_needed_for_seeding(data, sum_of_squares) {
            return Ok(None);
        }
        let Some(exponents) = find_exponent_range(values) else { return Ok(None) };
        let exponent = (460 - exponents.end()).min(1000);
        let is_exact = exponent > 0 || exponents.start() + exponent >= -1022;
        is_exact.then(|| Self::new(engine, values, data.rows.d, exponent)).transpose()
    }
}

/// The smallest and the largest exponent of the nonzero `values`, or `None` if there are none.
pub fn find_exponent_range<'a>(
    values: impl IntoIterator<Item = &'a f64>,
) -> Option<RangeInclusive<i32>> {
    let exponents =
        values.into_iter().filter(|&&value| value != 0.0).map(|&value| extract_exponent(value));
    let (min, max) = exponents.fold((i32::MAX, i32::MIN), |(min, max), e| (min.min(e), max.max(e)));
    (min <= max).then_some(min..=max)
}
