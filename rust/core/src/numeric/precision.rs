//! The floating-point types that results are rounded to.

/// The floating-point type that centers are rounded to: float32 or float64.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    Single,
    Double,
}

/// The element type of an output array.
pub trait Float: Copy + Send {
    /// Rounds `value` to the nearest value of this type.
    fn narrow(value: f64) -> Self;
}

impl Float for f32 {
    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value
    }
}

impl Precision {
    /// Rounds `value` to this precision, and returns it as a float64.
    #[inline(always)]
    pub(crate) fn round(self, value: f64) -> f64 {
        if self == Self::Single { f64::from(value as f32) } else { value }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn single_precision_rounds_to_24_bits_with_ties_to_even() {
        for (value, expected) in [
            (16_777_217.0, 16_777_216.0),
            (16_777_219.0, 16_777_220.0),
            (1e39, f64::INFINITY),
            (1e-46, 0.0),
        ] {
            assert_eq!(Precision::Single.round(value), expected);
            assert_eq!(f64::from(f32::narrow(value)), expected);
            assert_eq!((Precision::Double.round(value), f64::narrow(value)), (value, value));
        }
    }
}
