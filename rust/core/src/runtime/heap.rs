//! Heap allocations that return `Error::OutOfMemory` where an ordinary `Vec` would abort.
#![expect(unsafe_code)]

use std::collections::BinaryHeap;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

use crate::error::{Error, Result};
use crate::runtime::memory_budget::require_memory;
use crate::runtime::prefetch::CACHE_LINE_BYTES;

/// A `Vec` of `len` zeros, or `Error::OutOfMemory` if it does not fit.
pub fn allocate_zeroed<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    require_memory(bytes)?;
    let mut values = bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory(bytes))?;
    advise_huge_pages(&mut values);
    Ok(values)
}

/// A copy of `values` in a new `Vec`, or `Error::OutOfMemory` if it does not fit.
pub fn allocate_copy<T: Zeroable + Copy>(values: &[T]) -> Result<Vec<T>> {
    let mut copy = allocate_zeroed(values.len())?;
    copy.copy_from_slice(values);
    Ok(copy)
}

/// Grows `values` so that it can hold `capacity` elements in total without another allocation.
pub fn reserve_capacity<T>(values: &mut Vec<T>, capacity: usize) -> Result<()> {
    if capacity <= values.capacity() {
        return Ok(());
    }
    let bytes = capacity.saturating_mul(size_of::<T>());
    require_memory(bytes)?;
    values.try_reserve_exact(capacity - values.len()).map_err(|_| Error::OutOfMemory(bytes))
}

/// Grows `values`, by doubling, so that it can hold `additional` more elements.
#[inline(always)]
pub fn reserve_additional<T>(values: &mut Vec<T>, additional: usize) -> Result<()> {
    if values.capacity() - values.len() >= additional {
        return Ok(());
    }
    reserve_capacity(values, 2 * values.len() + additional)
}

/// Adds `value` to `heap`, which grows by doubling, or returns `Error::OutOfMemory`.
#[inline(always)]
pub fn push_to_heap<T: Ord>(heap: &mut BinaryHeap<T>, value: T) -> Result<()> {
    if heap.len() == heap.capacity() {
        let additional = heap.len().max(4);
        let bytes = (heap.len() + additional).saturating_mul(size_of::<T>());
        require_memory(bytes)?;
        heap.try_reserve_exact(additional).map_err(|_| Error::OutOfMemory(bytes))?;
    }
    heap.push(value);
    Ok(())
}

/// Collects `items` into a `Vec`, or returns `Error::OutOfMemory`. The iterator's size hint must
/// have an upper bound.
pub fn collect_vec<T>(items: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let mut values = Vec::new();
    reserve_capacity(&mut values, items.size_hint().1.expect("the iterator has an upper bound"))?;
    values.extend(items);
    Ok(values)
}

/// Asks the kernel to back `values` with huge pages. Faulting in small pages costs more than a
/// Lloyd iteration over the data that they hold.
#[cfg(target_os = "linux")]
fn advise_huge_pages<T>(values: &mut [T]) {
    use rustix::mm::{Advice, madvise};
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let start = values.as_mut_ptr().cast::<u8>();
    let offset = start.align_offset(HUGE_PAGE_BYTES);
    let len = size_of_val(values).saturating_sub(offset) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if len > 0 {
        // SAFETY: the range lies inside `values`, and this advice does not change its contents.
        _ = unsafe { madvise(start.add(offset).cast(), len, Advice::LinuxHugepage) };
    }
}

/// Does nothing: huge pages are requested only on Linux.
#[cfg(not(target_os = "linux"))]
fn advise_huge_pages<T>(_: &mut [T]) {}

/// A fixed-length heap array that starts on a cache line, so that no vector load straddles two.
pub struct AlignedVec<T> {
    /// Allocated with the default alignment, for which zeroed pages are mapped lazily.
    words: Vec<u64>,
    /// The index in `words` of the first element.
    offset: usize,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> AlignedVec<T> {
    /// An array of `len` zeros that starts on a cache line, or `Error::OutOfMemory`.
    pub fn zeroed(len: usize) -> Result<Self> {
        const { assert!(align_of::<T>() <= CACHE_LINE_BYTES) };
        let bytes = len.saturating_mul(size_of::<T>()).saturating_add(CACHE_LINE_BYTES);
        let words: Vec<u64> = allocate_zeroed(bytes.div_ceil(8))?;
        let offset = words.as_ptr().align_offset(CACHE_LINE_BYTES);
        Ok(Self { words, offset, len, element: PhantomData })
    }
}

impl<T: Pod> Deref for AlignedVec<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: `zeroed` allocated `len` aligned elements at `offset`; any bits are a valid `T`.
        unsafe { std::slice::from_raw_parts(self.words.as_ptr().add(self.offset).cast(), self.len) }
    }
}

impl<T: Pod> DerefMut for AlignedVec<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        let words = self.words.as_mut_ptr();
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(words.add(self.offset).cast(), self.len) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aligned_vec_starts_on_a_cache_line_and_is_zeroed() {
        for len in [0, 1, 15, 16, 17, 100_000] {
            let values = AlignedVec::<f32>::zeroed(len).unwrap();
            assert_eq!(values.as_ptr().addr() % 64, 0);
            assert_eq!(values[..], vec![0.0; len]);
        }
    }

    #[test]
    fn impossible_sizes_return_out_of_memory() {
        assert_eq!(allocate_zeroed::<u64>(1 << 58), Err(Error::OutOfMemory(1 << 61)));
        assert_eq!(collect_vec(0..1u64 << 58), Err(Error::OutOfMemory(1 << 61)));
        assert!(AlignedVec::<u64>::zeroed(usize::MAX).is_err());
    }
}
