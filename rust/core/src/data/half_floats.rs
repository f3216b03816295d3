//! Widens 16-bit floats to float32, which is exact.

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use half::{bf16, f16};

use crate::error::{Result, require};
use crate::runtime::engine::Engine;

const TASK_SIZE: usize = 1 << 17;

/// Writes the value of each of `bits` to `out`. They are bfloat16 if `is_bfloat`, else float16.
pub fn widen_half_floats(
    engine: &Engine,
    bits: &[u16],
    is_bfloat: bool,
    out: &mut [f32],
) -> Result<()> {
    require!(bits.len() == out.len(), "`out` has length {}, expected {}", out.len(), bits.len());
    engine.map_tasks(bits.chunks(TASK_SIZE).zip(out.chunks_mut(TASK_SIZE)), |(bits, out)| {
        match is_bfloat {
            true => bits.reinterpret_cast::<bf16>().convert_to_f32_slice(out),
            false => bits.reinterpret_cast::<f16>().convert_to_f32_slice(out),
        }
        Ok(())
    })?;
    Ok(())
}
