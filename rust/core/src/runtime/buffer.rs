//! `Buffer`, the only array type that may be backed by a scratch file.
#![expect(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::{Pod, Zeroable};
use memmap2::MmapRaw;

use crate::error::Result;
use crate::runtime::heap::{AlignedVec, allocate_copy, allocate_zeroed};
use crate::runtime::memory_budget::{compute_margin, require_margin, try_claim_surplus};
use crate::runtime::prefetch::CACHE_LINE_BYTES;
use crate::runtime::system_memory::read_remaining_address_space;

/// A fixed-length array that lives for one job: on the heap, or in a scratch file if memory is low.
///
/// A mapped file is shared with forked children, so model state must not hold a `Buffer`, and
/// results leave a job through `into_vec`.
pub struct Buffer<T> {
    /// Points into `storage`, so that indexing does not branch on the storage variant.
    values: NonNull<[T]>,
    storage: Storage<T>,
}

enum Storage<T> {
    Heap(Vec<T>),
    AlignedHeap { _owner: AlignedVec<T> },
    ScratchFile { _owner: MmapRaw },
}

// SAFETY: a buffer owns its elements exclusively, as a `Vec` does.
unsafe impl<T: Send> Send for Buffer<T> {}
// SAFETY: a shared reference gives only shared access to the elements.
unsafe impl<T: Sync> Sync for Buffer<T> {}

impl<T: Zeroable + Copy> Buffer<T> {
    /// An array of `len` zeros: on the heap, or in a scratch file if memory is low.
    pub fn zeroed(len: usize) -> Result<Self> {
        Self::zeroed_part(len, 1)
    }

    /// `len` zeros, as one of `part_count` buffers of about this size. Their total size decides
    /// whether it goes to a scratch file, because each would fit by itself until memory is full.
    pub fn zeroed_part(len: usize, part_count: usize) -> Result<Self> {
        Self::spill_if_memory_is_low(len, part_count)?
            .map_or_else(|| allocate_zeroed(len).map(Self::on_heap), Ok)
    }

    /// A buffer of `len` zeros that starts on a cache line.
    pub fn zeroed_aligned(len: usize) -> Result<Self>
    where
        T: Pod,
    {
        if let Some(buffer) = Self::spill_if_memory_is_low(len, 1)? {
            return Ok(buffer);
        }
        let mut owner = AlignedVec::zeroed(len)?;
        let values = NonNull::from_mut(&mut *owner);
        Ok(Self { values, storage: Storage::AlignedHeap { _owner: owner } })
    }

    /// An array of `len` copies of `value`: on the heap, or in a scratch file if memory is low.
    pub fn filled(value: T, len: usize) -> Result<Self> {
        let mut buffer = Self::zeroed(len)?;
        buffer.fill(value);
        Ok(buffer)
    }

    /// A copy of `values`: on the heap, or in a scratch file if memory is low.
    pub fn from_slice(values: &[T]) -> Result<Self> {
        let mut buffer = Self::zeroed(values.len())?;
        buffer.copy_from_slice(values);
        Ok(buffer)
    }

    /// Takes ownership of `values` without a copy, or moves them to a scratch file if memory is
    /// low.
    pub fn from_vec(values: Vec<T>) -> Result<Self> {
        Self::from_vec_part(values, 1)
    }

    /// Takes ownership of `values`, or moves them to a scratch file if memory is too low for
    /// `part_count` buffers of about this size.
    pub fn from_vec_part(values: Vec<T>, part_count: usize) -> Result<Self> {
        let Some(mut buffer) = Self::spill_if_memory_is_low(values.len(), part_count)? else {
            return Ok(Self::on_heap(values));
        };
        buffer.copy_from_slice(&values);
        Ok(buffer)
    }

    /// Returns the elements on the heap, which is private to this process. A heap buffer is moved;
    /// an aligned or file-backed one is copied.
    pub fn into_vec(self) -> Result<Vec<T>> {
        match self.storage {
            Storage::Heap(values) => Ok(values),
            _ => allocate_copy(&self),
        }
    }

    /// Wraps `values` without a copy and without checking the available memory.
    fn on_heap(mut values: Vec<T>) -> Self {
        Self { values: NonNull::from_mut(values.as_mut_slice()), storage: Storage::Heap(values) }
    }

    /// Returns `len` zeros in a scratch file if memory is too low for `part_count` such arrays and
    /// the file can be created. `None` means that the caller should allocate on the heap.
    fn spill_if_memory_is_low(len: usize, part_count: usize) -> Result<Option<Self>> {
        if try_claim_surplus(len.saturating_mul(size_of::<T>()), part_count) {
            return Ok(None);
        }
        require_margin()?;
        Ok(Self::in_scratch_file(len))
    }

    /// Maps `len` zeros from a new scratch file. `None` if disk or address space is insufficient.
    fn in_scratch_file(len: usize) -> Option<Self> {
        const { assert!(align_of::<T>() <= CACHE_LINE_BYTES) };
        let bytes = len.checked_mul(size_of::<T>())?;
        if read_remaining_address_space() < bytes.saturating_add(compute_margin()) {
            return None;
        }
        let mapping = MmapRaw::map_raw(&create_scratch_file(bytes as u64)?).ok()?;
        let values = NonNull::slice_from_raw_parts(NonNull::new(mapping.as_mut_ptr())?.cast(), len);
        Some(Self { values, storage: Storage::ScratchFile { _owner: mapping } })
    }
}

/// Creates an unnamed file of `bytes` zeros, which is deleted with its mapping or with the process.
/// Its blocks are reserved, because a write to a mapping on a full disk raises SIGBUS.
#[cfg(target_os = "linux")]
fn create_scratch_file(bytes: u64) -> Option<std::fs::File> {
    use rustix::fs::{FallocateFlags, fallocate, fstatvfs};
    let file = tempfile::tempfile().ok()?;
    // A reservation that fails would fill the disk for a moment.
    let disk = fstatvfs(&file).ok()?;
    let has_space = bytes <= disk.f_bavail.saturating_mul(disk.f_frsize);
    (has_space && fallocate(&file, FallocateFlags::empty(), 0, bytes).is_ok()).then_some(file)
}

/// Returns `None`: systems other than Linux report no memory limit, and their swap file does the
/// job of a scratch file.
#[cfg(not(target_os = "linux"))]
fn create_scratch_file(_: u64) -> Option<std::fs::File> {
    None
}

impl<T: Zeroable + Copy> Default for Buffer<T> {
    /// An empty array, which allocates nothing.
    fn default() -> Self {
        Self::on_heap(Vec::new())
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: `storage` keeps the initialized elements alive at a fixed, aligned address.
        unsafe { self.values.as_ref() }
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { self.values.as_mut() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heap_buffer_becomes_a_vec_without_a_copy() {
        let buffer = Buffer::filled(7u32, 100).unwrap();
        let address = buffer.as_ptr();
        let values = buffer.into_vec().unwrap();
        assert_eq!((values.as_ptr(), values), (address, vec![7; 100]));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn scratch_file_buffer_is_zeroed_and_is_copied_into_a_vec() {
        for len in [1, 1023, 1024, 1025] {
            let mut buffer = Buffer::<u32>::in_scratch_file(len).unwrap();
            assert_eq!(buffer[..], vec![0; len]);
            buffer.fill(7);
            let address = buffer.as_ptr();
            let values = buffer.into_vec().unwrap();
            assert_ne!(values.as_ptr(), address);
            assert_eq!(values, vec![7; len]);
        }
    }
}
