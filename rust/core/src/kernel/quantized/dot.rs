//! Integer dot products of quantized values: the only kernel with CPU-specific intrinsics. Those
//! for Arm are in `dot_neon`.
//!
//! A 32-bit word holds two int16 values, or four int8 values if `IS_INT8`.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

#[cfg(target_arch = "x86_64")]
use fearless_simd::{Level, i32x8, kernel, u16x32};
use fearless_simd::{i16x32, i32x4, i32x16, prelude::*};

#[cfg(target_arch = "aarch64")]
pub use crate::kernel::quantized::dot_neon::add_word_dots;
use crate::runtime::simd::Isa;

/// Four words: the unit in which quantized rows and centers are stored.
pub type Quad = [i32; 4];

/// Added to the int8 values of rows, because x86 multiplies unsigned bytes by signed bytes. Arm
/// multiplies signed bytes.
pub const ROW_BYTE_OFFSET: i32 = if cfg!(target_arch = "x86_64") { 128 } else { 0 };

/// The maximum magnitude of a center's int8 values on `isa`. AVX2 adds pairs of products in 16
/// bits, which limits it to 64: 2 × 255 × 64 < 2^15.
pub fn get_max_center_byte(isa: Isa) -> f32 {
    if isa.f32_lane_count() == 8 { 64.0 } else { 127.0 }
}

/// The words in a segment. On AVX2, the int8 products of a segment are summed in the two 16-bit
/// halves of a lane, which needs half as many multiplications as widening each word. Partial sums
/// may wrap, but the segment's total is in range.
pub const WORDS_PER_SEGMENT: usize = 16;
/// The maximum norm, in quantization steps, of a row's 32 values that are summed in one 16-bit half
/// within one segment. Rounding adds less than 3 to this norm and to a center's, so the sum is at
/// most 243 × 134 < 2^15.
pub const MAX_ROW_HALF_NORM: f32 = 240.0;
/// The counterpart of `MAX_ROW_HALF_NORM` for centers.
pub const MAX_CENTER_HALF_NORM: f32 = 131.0;

/// Whether products are summed in the 16-bit halves of a lane, `WORDS_PER_SEGMENT` words at a time:
/// true for int8 on AVX2.
#[inline(always)]
pub const fn has_16_bit_sums<S: Simd, const IS_INT8: bool>() -> bool {
    IS_INT8 && S::f32s::LEN == 8
}

/// Adds the dot product of each lane's row word and center word to `sum`, the accumulator of one
/// segment: a run of words short enough not to overflow it. Pass the final `sum` to
/// `finish_segment`.
#[inline(always)]
pub fn add_segment_dots<S: Simd, const IS_INT8: bool>(
    sum: i32x16<S>,
    rows: i32x16<S>,
    centers: i32x16<S>,
) -> i32x16<S> {
    #[cfg(target_arch = "x86_64")]
    if let (Level::Avx2(token), true) = (sum.token().level(), IS_INT8) {
        let simd = sum.token();
        let (sum_low, sum_high) = sum.split();
        let (rows_low, rows_high) = rows.split();
        let (centers_low, centers_high) = centers.split();
        let low: i32x8<S> =
            add_int8_half_dots_avx2(token, sum_low.into(), rows_low.into(), centers_low.into())
                .simd_into(simd);
        let high: i32x8<S> =
            add_int8_half_dots_avx2(token, sum_high.into(), rows_high.into(), centers_high.into())
                .simd_into(simd);
        return low.combine(high);
    }
    add_word_dots::<S, IS_INT8>(sum, rows, centers)
}

/// Returns `previous_total` plus the 16-bit partial dot products in `sum`, which cover one segment
/// (run of words), as 32-bit integers. A kernel without 16-bit sums has only one segment, and `sum`
/// is the result.
#[inline(always)]
pub fn finish_segment<S: Simd, const IS_INT8: bool>(
    previous_total: i32x16<S>,
    sum: i32x16<S>,
) -> i32x16<S> {
    if !has_16_bit_sums::<S, IS_INT8>() {
        return sum;
    }
    previous_total + sum.bitcast::<i16x32<S>>().pairwise_dot_product(i16x32::splat(sum.token(), 1))
}

/// Adds to each lane of `sum` the dot product of that lane's row word and center word.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn add_word_dots<S: Simd, const IS_INT8: bool>(
    sum: i32x16<S>,
    rows: i32x16<S>,
    centers: i32x16<S>,
) -> i32x16<S> {
    match (sum.token().level(), IS_INT8) {
        (Level::Avx512(token), _) => {
            let add_dots = if IS_INT8 { add_int8_dots_vnni } else { add_int16_dots_vnni };
            return add_dots(token, sum.into(), rows.into(), centers.into()).simd_into(sum.token());
        }
        (Level::Avx2(token), true) => {
            let simd = sum.token();
            let (rows_low, rows_high) = rows.split();
            let (centers_low, centers_high) = centers.split();
            let low: i32x8<S> =
                compute_int8_dots_avx2(token, rows_low.into(), centers_low.into()).simd_into(simd);
            let high: i32x8<S> =
                compute_int8_dots_avx2(token, rows_high.into(), centers_high.into())
                    .simd_into(simd);
            return sum + low.combine(high);
        }
        _ => {}
    }
    let centers: i16x32<S> = centers.bitcast();
    if !IS_INT8 {
        return sum + rows.bitcast::<i16x32<S>>().pairwise_dot_product(centers);
    }
    let rows: u16x32<S> = rows.bitcast();
    let even = (rows & 255).bitcast::<i16x32<S>>().pairwise_dot_product((centers << 8) >> 8);
    sum + even + (rows >> 8).bitcast::<i16x32<S>>().pairwise_dot_product(centers >> 8)
}

/// Transposes 16 `quads` into four vectors: lane i of vector j is `quads[i][j]`.
#[inline(always)]
pub fn transpose_quads<S: Simd>(simd: S, quads: [&Quad; 16]) -> [i32x16<S>; 4] {
    let mut mixed = [i32x16::splat(simd, 0); 4];
    for i in 0..4 {
        let low = i32x4::load_array_ref(simd, quads[i]).combine(*quads[i + 4]);
        let high = i32x4::load_array_ref(simd, quads[i + 8]).combine(*quads[i + 12]);
        mixed[i] = low.combine(high);
    }
    transpose_quad_groups(mixed)
}

/// Finishes `transpose_quads`: `mixed[i]` holds the quads i, i + 4, i + 8 and i + 12.
#[inline(always)]
pub fn transpose_quad_groups<S: Simd>(mixed: [i32x16<S>; 4]) -> [i32x16<S>; 4] {
    let (first, second) = interleave_within_quads(mixed[0], mixed[2]);
    let (third, fourth) = interleave_within_quads(mixed[1], mixed[3]);
    let (a, b) = interleave_within_quads(first, third);
    let (c, d) = interleave_within_quads(second, fourth);
    [a, b, c, d]
}

/// Interleaves `a` and `b` within each quad. Each quad of the first result is a0 b0 a1 b1, and of
/// the second a2 b2 a3 b3.
#[inline(always)]
fn interleave_within_quads<S: Simd>(a: i32x16<S>, b: i32x16<S>) -> (i32x16<S>, i32x16<S>) {
    #[cfg(target_arch = "x86_64")]
    if let Level::Avx512(token) = a.token().level() {
        let (low, high) = interleave_avx512(token, a.into(), b.into());
        return (low.simd_into(a.token()), high.simd_into(a.token()));
    }
    let (a_low, a_high) = a.split();
    let (b_low, b_high) = b.split();
    let (first_low, second_low) = interleave_within_two_quads(a_low, b_low);
    let (first_high, second_high) = interleave_within_two_quads(a_high, b_high);
    (first_low.combine(first_high), second_low.combine(second_high))
}

/// Interleaves the eight-lane vectors `a` and `b` within each quad. Each quad of the first result
/// is a0 b0 a1 b1, and of the second a2 b2 a3 b3.
#[inline(always)]
fn interleave_within_two_quads<S: Simd>(
    a: HalfVector<S>,
    b: HalfVector<S>,
) -> (HalfVector<S>, HalfVector<S>) {
    #[cfg(target_arch = "x86_64")]
    if let Level::Avx2(token) = a.token().level() {
        let (low, high) = interleave_avx2(token, a.into(), b.into());
        return (low.simd_into(a.token()), high.simd_into(a.token()));
    }
    let (a_low, a_high) = a.split();
    let (b_low, b_high) = b.split();
    let (first_low, second_low) = a_low.interleave(b_low);
    let (first_high, second_high) = a_high.interleave(b_high);
    (first_low.combine(first_high), second_low.combine(second_high))
}

type HalfVector<S> = fearless_simd::i32x8<S>;

#[cfg(target_arch = "x86_64")]
kernel!(
    /// Adds to each lane of `sum` the dot product of four unsigned row and signed center bytes.
    #[inline(always)]
    fn add_int8_dots_vnni(token: Avx512, sum: __m512i, rows: __m512i, centers: __m512i) -> __m512i {
        _mm512_dpbusd_epi32(sum, rows, centers)
    }
);

#[cfg(target_arch = "x86_64")]
kernel!(
    /// Adds to each lane of `sum` the dot product of two int16 row and center values.
    #[inline(always)]
    fn add_int16_dots_vnni(
        token: Avx512,
        sum: __m512i,
        rows: __m512i,
        centers: __m512i,
    ) -> __m512i {
        _mm512_dpwssd_epi32(sum, rows, centers)
    }
);

#[cfg(target_arch = "x86_64")]
kernel!(
    /// For each 32-bit lane, the dot product of four unsigned row and signed center bytes.
    #[inline(always)]
    fn compute_int8_dots_avx2(token: Avx2, rows: __m256i, centers: __m256i) -> __m256i {
        _mm256_madd_epi16(_mm256_maddubs_epi16(rows, centers), _mm256_set1_epi16(1))
    }
);

#[cfg(target_arch = "x86_64")]
kernel!(
    /// Adds to each 16-bit lane of `sum` the dot product of two unsigned row and signed center
    /// bytes.
    #[inline(always)]
    fn add_int8_half_dots_avx2(
        token: Avx2,
        sum: __m256i,
        rows: __m256i,
        centers: __m256i,
    ) -> __m256i {
        _mm256_add_epi16(sum, _mm256_maddubs_epi16(rows, centers))
    }
);

#[cfg(target_arch = "x86_64")]
kernel!(
    /// Interleaves `a` and `b` within each of four quads: a0 b0 a1 b1, and a2 b2 a3 b3.
    #[inline(always)]
    fn interleave_avx512(token: Avx512, a: __m512i, b: __m512i) -> (__m512i, __m512i) {
        (_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b))
    }
);

#[cfg(target_arch = "x86_64")]
kernel!(
    /// Interleaves `a` and `b` within each of two quads: a0 b0 a1 b1, and a2 b2 a3 b3.
    #[inline(always)]
    fn interleave_avx2(token: Avx2, a: __m256i, b: __m256i) -> (__m256i, __m256i) {
        (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b))
    }
);
