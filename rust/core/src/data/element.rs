//! The element types of dense rows, and their conversion to SIMD vectors.

use fearless_simd::{f32x4, f32x8, f32x16, f64x4, f64x8, prelude::*, u8x16, u64x2};

use crate::runtime::simd::{
    Line, build_array, load_f64x8, load_line, load_padded, mask_first_lanes,
};

/// The element type of a matrix. The vector conversions are explicit, because the compiler does not
/// vectorize them reliably.
pub trait Element: bytemuck::Pod + PartialEq + Into<f64> {
    /// Converts one matrix element to float64, exactly.
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }

    /// Converts eight `values` to float64, exactly.
    fn widen_line<S: Simd>(simd: S, values: &[Self; 8]) -> f64x8<S>;

    /// Converts 16 `values` to float32. Only float64 values are rounded.
    fn load_f32x16<S: Simd>(simd: S, values: &[Self; 16]) -> f32x16<S>;

    /// Converts four `values` to float64, exactly.
    #[inline(always)]
    fn widen_quad<S: Simd>(simd: S, &[a, b, c, d]: &[Self; 4]) -> f64x4<S> {
        f64x4::load_array(simd, [a.into(), b.into(), c.into(), d.into()])
    }

    /// Converts four `values` to float32. Only float64 values are rounded.
    #[inline(always)]
    fn load_f32x4<S: Simd>(simd: S, values: &[Self; 4]) -> f32x4<S> {
        f32x4::load_array(simd, build_array(|lane| values[lane].to_f64() as f32))
    }
}

impl Element for f64 {
    #[inline(always)]
    fn widen_line<S: Simd>(simd: S, values: &Line) -> f64x8<S> {
        load_line(simd, values)
    }

    #[inline(always)]
    fn load_f32x16<S: Simd>(simd: S, values: &[f64; 16]) -> f32x16<S> {
        load_f64x8(simd, values, 0).narrow(load_f64x8(simd, values, 8))
    }
}

impl Element for f32 {
    #[inline(always)]
    fn widen_line<S: Simd>(simd: S, values: &[f32; 8]) -> f64x8<S> {
        let (low, _) = f32x8::load_array_ref(simd, values).combine(0.0).widen();
        low
    }

    #[inline(always)]
    fn load_f32x16<S: Simd>(simd: S, values: &[f32; 16]) -> f32x16<S> {
        f32x16::load_array_ref(simd, values)
    }

    #[inline(always)]
    fn load_f32x4<S: Simd>(simd: S, values: &[f32; 4]) -> f32x4<S> {
        f32x4::load_array_ref(simd, values)
    }
}

impl Element for u8 {
    #[inline(always)]
    fn widen_line<S: Simd>(simd: S, values: &[u8; 8]) -> f64x8<S> {
        let bytes: u8x16<S> = u64x2::splat(simd, u64::from_ne_bytes(*values)).bitcast();
        let (low, _) = Self::load_f32x16(simd, &bytes).widen();
        low
    }

    #[inline(always)]
    fn load_f32x16<S: Simd>(simd: S, values: &[u8; 16]) -> f32x16<S> {
        let (low, high) = u8x16::load_array_ref(simd, values).widen();
        let (low, high) = low.combine(high).widen();
        low.combine(high).cast_signed().to_float()
    }
}

// Flipping the sign bit adds 128, which gives an unsigned byte.
impl Element for i8 {
    #[inline(always)]
    fn widen_line<S: Simd>(simd: S, values: &[i8; 8]) -> f64x8<S> {
        let bytes = u64::from_ne_bytes(bytemuck::cast(*values)) ^ 0x8080_8080_8080_8080;
        u8::widen_line(simd, &bytes.to_ne_bytes()) - 128.0
    }

    #[inline(always)]
    fn load_f32x16<S: Simd>(simd: S, values: &[i8; 16]) -> f32x16<S> {
        let bytes = u8x16::load_array(simd, bytemuck::cast(*values)) ^ 0x80;
        u8::load_f32x16(simd, &bytes) - 128.0
    }
}

/// Converts the first `count` of `values` to float64, and sets the other lanes to zero. `values`
/// should extend into the next row, because a masked full load is faster than a scalar tail.
#[inline(always)]
pub fn widen_partial_line<S: Simd, T: Element>(simd: S, values: &[T], count: usize) -> f64x8<S> {
    mask_first_lanes(simd, count)
        .select(T::widen_line(simd, &load_padded(values)), f64x8::splat(simd, 0.0))
}

/// Converts the first `count` of `values` to float64, into the first `count.div_ceil(8)` of
/// `lines`. The last of those lines is padded with zeros.
#[inline(always)]
pub fn widen_into_lines<S: Simd, T: Element>(
    simd: S,
    values: &[T],
    count: usize,
    lines: &mut [Line],
) {
    let (chunks, tail) = values[..count].as_chunks::<8>();
    for (line, chunk) in lines.iter_mut().zip(chunks) {
        *line = *T::widen_line(simd, chunk);
    }
    if !tail.is_empty() {
        lines[chunks.len()] = *widen_partial_line(simd, &values[8 * chunks.len()..], tail.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::simd::{Isa, with_simd};

    /// Checks the vector conversions of 24 `values` against the scalar ones.
    fn assert_conversions<T: Element>(values: [T; 24]) {
        for isa in Isa::detect_available() {
            for count in 0..=24usize {
                let mut expected = values.map(Into::<f64>::into)[..count].to_vec();
                expected.resize(count.next_multiple_of(8), 0.0);
                expected.resize(32, -1.0);
                for input in [&values[..count], &values[..]] {
                    let mut lines = [[-1.0; 8]; 4];
                    with_simd!(isa, |simd| widen_into_lines(simd, input, count, &mut lines));
                    assert_eq!(lines.as_flattened(), expected);
                }
            }
            let chunk = values.first_chunk().unwrap();
            let actual = with_simd!(isa, |simd| *T::load_f32x16(simd, chunk));
            assert_eq!(actual, chunk.map(|value| value.into() as f32));
        }
    }

    #[test]
    fn vector_conversions_match_scalar_casts_at_every_length() {
        assert_conversions(std::array::from_fn(|i| 255 - 11 * i as u8));
        assert_conversions(std::array::from_fn(|i| (11 * i as i32 - 128) as i8));
        assert_conversions(std::array::from_fn(|i| 0.1 * i as f32 - 0.75));
        assert_conversions(std::array::from_fn(|i| 0.1 * i as f64 - 0.75));
    }
}
