//! Hints that load memory into the cache before it is read.
#![expect(unsafe_code)]

pub const CACHE_LINE_BYTES: usize = 64;

/// Starts loading `values` into the cache.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    let start = values.as_ptr().cast::<u8>();
    let end = values.as_ptr_range().end.cast();
    let mut address = start.wrapping_sub(start.addr() % CACHE_LINE_BYTES);
    while address < end {
        prefetch_cache_line(address);
        address = address.wrapping_add(CACHE_LINE_BYTES);
    }
}

/// Starts loading the cache line that holds `address`, which need not be valid.
#[inline(always)]
pub fn prefetch_cache_line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE, and a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register or memory.
    unsafe {
        std::arch::asm!(
            "prfm pldl1keep, [{}]",
            in(reg) address,
            options(readonly, nostack, preserves_flags),
        );
    }
}
