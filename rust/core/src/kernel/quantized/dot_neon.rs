//! Integer dot products of quantized values on 64-bit Arm.
#![expect(unsafe_code)]

use std::arch::aarch64::*;
use std::arch::asm;

use fearless_simd::{i32x16, kernel, prelude::*};

/// Adds to each lane of `sum` the dot product of that lane's row word and center word. With
/// `IS_INT8`, the words must come from `QuantizedRows`, which uses int8 only if the CPU has `sdot`.
#[inline(always)]
pub fn add_word_dots<S: Simd, const IS_INT8: bool>(
    sum: i32x16<S>,
    rows: i32x16<S>,
    centers: i32x16<S>,
) -> i32x16<S> {
    let simd = sum.token();
    let token = simd.level().as_neon().expect("every `Isa` on Arm has NEON");
    let (sum, rows, centers): (int32x4x4_t, int32x4x4_t, int32x4x4_t) =
        (sum.into(), rows.into(), centers.into());
    let (low, high) = if IS_INT8 {
        (
            [add_int8_dots(sum.0, rows.0, centers.0), add_int8_dots(sum.1, rows.1, centers.1)],
            [add_int8_dots(sum.2, rows.2, centers.2), add_int8_dots(sum.3, rows.3, centers.3)],
        )
    } else {
        (
            add_int16_dots(token, [sum.0, sum.1], [rows.0, rows.1], [centers.0, centers.1]),
            add_int16_dots(token, [sum.2, sum.3], [rows.2, rows.3], [centers.2, centers.3]),
        )
    };
    int32x4x4_t(low[0], low[1], high[0], high[1]).simd_into(simd)
}

/// Adds to each lane of `sum` the dot product of four signed row and center bytes.
///
/// The intrinsic `vdotq_s32` is inlined only into functions that enable `dotprod`, which
/// `fearless_simd` never does. Assembly needs no such caller.
#[inline(always)]
fn add_int8_dots(mut sum: int32x4_t, rows: int32x4_t, centers: int32x4_t) -> int32x4_t {
    debug_assert!(std::arch::is_aarch64_feature_detected!("dotprod"));
    // SAFETY: `sdot` changes only `sum`. `QuantizedRows` uses int8 only for `Isa::Dotprod`. The
    // block is not `pure`, so the compiler cannot move it ahead of that choice.
    unsafe {
        asm!(
            ".arch_extension dotprod",
            "sdot {sum:v}.4s, {rows:v}.16b, {centers:v}.16b",
            sum = inout(vreg) sum,
            rows = in(vreg) rows,
            centers = in(vreg) centers,
            options(nomem, nostack, preserves_flags),
        );
    }
    sum
}

kernel!(
    /// Adds to each of the eight lanes of `sum` the dot product of two int16 row and center values.
    /// Separating the even from the odd values leaves two instructions per register of sums, and
    /// the kernels separate each operand once for several sums.
    #[inline(always)]
    fn add_int16_dots(
        token: Neon,
        sum: [int32x4_t; 2],
        rows: [int32x4_t; 2],
        centers: [int32x4_t; 2],
    ) -> [int32x4_t; 2] {
        let rows = vuzpq_s16(vreinterpretq_s16_s32(rows[0]), vreinterpretq_s16_s32(rows[1]));
        let centers =
            vuzpq_s16(vreinterpretq_s16_s32(centers[0]), vreinterpretq_s16_s32(centers[1]));
        let low = vmlal_s16(sum[0], vget_low_s16(rows.0), vget_low_s16(centers.0));
        let high = vmlal_high_s16(sum[1], rows.0, centers.0);
        [
            vmlal_s16(low, vget_low_s16(rows.1), vget_low_s16(centers.1)),
            vmlal_high_s16(high, rows.1, centers.1),
        ]
    }
);
