//! Switches the calling thread to the default floating-point mode, which every proof assumes:
//! round to nearest, keep subnormal numbers, and trap on nothing. Loading a library that was linked
//! with `-ffast-math` is enough to leave that mode.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use control::{DEFAULT_MODE, Mode, read_mode, write_mode};

#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code)]
mod control {
    use std::arch::asm;

    /// The control bits of MXCSR, and the x87 rounding bits, which apply to `numpy.longdouble`.
    pub type Mode = (u32, u16);
    pub const DEFAULT_MODE: Mode = (0x1f80, 0);
    const MXCSR_STATUS_BITS: u32 = 0x3f;
    const X87_ROUNDING_BITS: u16 = 0x0c00;

    /// Returns the x87 control word.
    fn read_x87_control() -> u16 {
        let mut word = 0;
        // SAFETY: the instruction only writes two bytes to `word`.
        unsafe { asm!("fnstcw [{}]", in(reg) &raw mut word, options(nostack, preserves_flags)) };
        word
    }

    /// Returns the floating-point mode of the calling thread.
    pub fn read_mode() -> Mode {
        let mut mxcsr = 0u32;
        // SAFETY: the instruction only writes four bytes to `mxcsr`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mxcsr, options(nostack, preserves_flags)) };
        (mxcsr & !MXCSR_STATUS_BITS, read_x87_control() & X87_ROUNDING_BITS)
    }

    /// Sets the floating-point mode of the calling thread.
    pub fn write_mode((mxcsr, x87_rounding): Mode) {
        let x87_control = read_x87_control() & !X87_ROUNDING_BITS | x87_rounding;
        // SAFETY: the mode is the default, or the one in which foreign code called this library.
        unsafe {
            asm!(
                "ldmxcsr [{}]",
                "fldcw [{}]",
                in(reg) &raw const mxcsr,
                in(reg) &raw const x87_control,
                options(nostack),
            );
        }
    }
}

#[cfg(target_arch = "aarch64")]
#[expect(unsafe_code)]
mod control {
    use std::arch::asm;

    /// FPCR, which has only control bits.
    pub type Mode = u64;
    pub const DEFAULT_MODE: Mode = 0;

    /// Returns the floating-point mode of the calling thread.
    pub fn read_mode() -> Mode {
        let fpcr;
        // SAFETY: the instruction only reads a register that user code may access.
        unsafe { asm!("mrs {}, fpcr", out(reg) fpcr, options(nostack, preserves_flags)) };
        fpcr
    }

    /// Sets the floating-point mode of the calling thread.
    pub fn write_mode(fpcr: Mode) {
        // SAFETY: the mode is the default, or the one in which foreign code called this library.
        unsafe { asm!("msr fpcr, {}", in(reg) fpcr, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub type Mode = ();
    pub const DEFAULT_MODE: Mode = ();

    /// Returns the default mode: the mode is read only on x86-64 and AArch64.
    pub fn read_mode() -> Mode {}

    /// Does nothing: the mode is set only on x86-64 and AArch64.
    pub fn write_mode((): Mode) {}
}

/// Sets the calling thread's floating-point `mode` if it differs, as a write stalls the CPU.
fn switch_mode(mode: Mode) {
    if read_mode() != mode {
        write_mode(mode);
    }
}

/// Restores a floating-point mode when it is dropped.
struct SavedMode(Mode);

impl Drop for SavedMode {
    /// Switches the calling thread back to the saved mode.
    fn drop(&mut self) {
        switch_mode(self.0);
    }
}

/// Calls `job` in the default floating-point mode, and then restores the previous mode, even if
/// `job` has changed it.
pub fn run_in_default_float_mode<T>(job: impl FnOnce() -> T) -> T {
    /// Calls `job`. The compiler assumes one mode throughout, so it could move the arithmetic of an
    /// inlined job across a switch.
    #[inline(never)]
    fn call_without_inlining<T>(job: impl FnOnce() -> T) -> T {
        job()
    }

    let _saved_mode = SavedMode(read_mode());
    switch_mode(DEFAULT_MODE);
    call_without_inlining(job)
}

/// Returns `function(*args, **kwargs)`, called in the default floating-point mode.
#[pyfunction]
pub fn call_in_default_float_mode<'py>(
    function: &Bound<'py, PyAny>,
    args: &Bound<'py, PyTuple>,
    kwargs: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    run_in_default_float_mode(|| function.call(args, Some(kwargs)))
}
