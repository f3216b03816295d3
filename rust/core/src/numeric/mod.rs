//! Arithmetic on scalars and slices, exact or with a proved error bound.

pub mod common_exponent;
pub mod digits;
pub mod double_double;
pub mod dyadic;
pub mod elementary;
pub mod exact_dot;
pub mod exact_sum;
pub mod interval;
pub mod precision;
pub mod random;
pub mod ratio;
