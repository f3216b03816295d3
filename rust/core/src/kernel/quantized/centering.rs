//! Converts values to float32 frame coordinates.

use fearless_simd::{f32x16, prelude::*};

use crate::data::element::Element;
use crate::runtime::simd::load_f64x8;

/// Compiles `$body` once per element type and `Centering`, and runs it with `$values` bound to the
/// dense `$matrix` and `$centering` to the fastest centering for them. `$origins` is a float64
/// origin in chunks of 16 values, and its float32 copy if `Frame::origin_f32` exists.
macro_rules! with_centering {
    ($matrix:expr, $origins:expr, $scale:expr, |$centering:ident, $values:ident| $body:expr) => {{
        use $crate::data::rows::{Values, with_dense_values};
        use $crate::kernel::quantized::centering::{CenteringF32, CenteringF64};
        let (origin, origin_f32): (&[f64], Option<&[f32]>) = $origins;
        let centering_f32 = origin_f32
            .map(|origin| CenteringF32 { origin: origin.as_chunks().0, scale: $scale as f32 });
        match ($matrix.values, centering_f32) {
            (Values::F32($values), Some($centering)) => $body,
            (Values::U8($values), Some($centering)) => $body,
            (Values::I8($values), Some($centering)) => $body,
            _ => {
                let $centering = CenteringF64 { origin: origin.as_chunks().0, scale: $scale };
                with_dense_values!($matrix, |$values| $body)
            }
        }
    }};
}
pub(crate) use with_centering;

/// Converts values to frame coordinates, (x − origin) × scale, 16 columns at a time.
pub trait Centering<T>: Copy {
    type Origin;

    /// The frame's origin, in chunks of 16 columns.
    fn origin(&self) -> &[Self::Origin];
    /// Converts 16 `values` to float32 frame coordinates, given the `origin` of their columns.
    fn apply<S: Simd>(self, simd: S, values: &[T; 16], origin: &Self::Origin) -> f32x16<S>;
    /// Like `apply`, for 16 values that are stored as four `quads`.
    fn apply_to_quads<S: Simd>(
        self,
        simd: S,
        quads: [&[T; 4]; 4],
        origin: &Self::Origin,
    ) -> f32x16<S>;
}

/// Centering in float64, for any frame.
#[derive(Clone, Copy)]
pub struct CenteringF64<'a> {
    pub origin: &'a [[f64; 16]],
    pub scale: f64,
}

/// Centering in float32, for values and a frame that are exact in float32.
#[derive(Clone, Copy)]
pub struct CenteringF32<'a> {
    pub origin: &'a [[f32; 16]],
    pub scale: f32,
}

impl<T: Element> Centering<T> for CenteringF64<'_> {
    type Origin = [f64; 16];

    #[inline(always)]
    fn origin(&self) -> &[[f64; 16]] {
        self.origin
    }

    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, values: &[T; 16], origin: &[f64; 16]) -> f32x16<S> {
        let halves = values.as_chunks::<8>().0;
        let low = T::widen_line(simd, &halves[0]) - load_f64x8(simd, origin, 0);
        let high = T::widen_line(simd, &halves[1]) - load_f64x8(simd, origin, 8);
        (low * self.scale).narrow(high * self.scale)
    }

    #[inline(always)]
    fn apply_to_quads<S: Simd>(
        self,
        simd: S,
        [a, b, c, d]: [&[T; 4]; 4],
        origin: &[f64; 16],
    ) -> f32x16<S> {
        let low = T::widen_quad(simd, a).combine(T::widen_quad(simd, b));
        let high = T::widen_quad(simd, c).combine(T::widen_quad(simd, d));
        let (low, high) = (low - load_f64x8(simd, origin, 0), high - load_f64x8(simd, origin, 8));
        (low * self.scale).narrow(high * self.scale)
    }
}

impl<T: Element> Centering<T> for CenteringF32<'_> {
    type Origin = [f32; 16];

    #[inline(always)]
    fn origin(&self) -> &[[f32; 16]] {
        self.origin
    }

    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, values: &[T; 16], origin: &[f32; 16]) -> f32x16<S> {
        (T::load_f32x16(simd, values) - f32x16::load_array_ref(simd, origin)) * self.scale
    }

    #[inline(always)]
    fn apply_to_quads<S: Simd>(
        self,
        simd: S,
        [a, b, c, d]: [&[T; 4]; 4],
        origin: &[f32; 16],
    ) -> f32x16<S> {
        let low = T::load_f32x4(simd, a).combine(T::load_f32x4(simd, b));
        let high = T::load_f32x4(simd, c).combine(T::load_f32x4(simd, d));
        (low.combine(high) - f32x16::load_array_ref(simd, origin)) * self.scale
    }
}
