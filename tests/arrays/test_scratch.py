"""Arrays that go to a scratch file when memory is short."""

import errno
import os

import numpy as np
import pytest
from assertions import serialize_array

from pykmeans.arrays import scratch


def test_an_array_larger_than_a_tile_on_both_axes_is_copied_completely():
    X = np.arange(1100 * 1030).reshape(1100, 1030).T
    expected = serialize_array(np.ascontiguousarray(X, np.float32))
    assert serialize_array(scratch.copy_as_contiguous(X, np.float32)) == expected


def test_a_failed_allocation_names_the_size_and_the_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "read_available_memory", lambda: 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    with pytest.raises(MemoryError, match=r"80,000,000 bytes .*absent.*TMPDIR"):
        scratch.allocate_array((10**7,))


def test_an_array_that_just_fits_in_memory_needs_no_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "read_available_memory", lambda: 10**7)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    array = scratch.allocate_array((10**6, 10), np.uint8)
    assert (array.shape, array.dtype) == ((10**6, 10), np.uint8)


def test_a_disk_without_free_blocks_fails_the_allocation_before_any_write(monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(scratch, "read_available_memory", lambda: 0)
    monkeypatch.setattr(os, "posix_fallocate", raise_disk_full, raising=False)
    with pytest.raises(MemoryError, match="No space left on device"):
        scratch.allocate_array((10**7,), np.uint8)
