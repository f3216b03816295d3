"""Temporary arrays as large as the data: in memory if they fit, and otherwise in a scratch file.

A forked child shares a scratch file with its parent. So these arrays must live for one call only:
results and model state are ordinary memory.
"""

import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pykmeans import _native

# Reading the available memory takes longer than filling an array of this size.
MAX_UNCHECKED_BYTES = 8 << 20
# Reserved for libraries, and for the blocks that are being processed.
MARGIN_BYTES = 128 << 20
BLOCK_ELEMENTS = 1 << 16


class ScratchMapping(mmap.mmap):
    """A mapping of a scratch file. Its type distinguishes it from a mapping of a user's file."""


def read_available_memory() -> int:
    """The number of bytes that this process can still allocate."""
    return _native.read_available_memory()


def has_memory_for(byte_count: int) -> bool:
    """Whether `byte_count` bytes fit in memory, together with a workspace of the same size."""
    return (
        byte_count <= MAX_UNCHECKED_BYTES
        or 2 * byte_count + MARGIN_BYTES <= read_available_memory()
    )


def allocate_array(
    shape: tuple[int, ...], dtype: DTypeLike = np.float64, max_memory_bytes: float = math.inf
) -> NDArray[Any]:
    """An uninitialized array, mapped to a temporary file if it does not fit in memory.

    So is one of over `max_memory_bytes`. The file is unlinked, so it is deleted when the array is
    freed or the process ends.
    """
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    if byte_count <= max_memory_bytes and has_memory_for(byte_count):
        return np.empty(shape, dtype)
    try:
        directory = tempfile.gettempdir()
        if byte_count > (free_bytes := shutil.disk_usage(directory).free):
            raise OSError(f"{directory} has only {free_bytes:,} bytes free")
        with tempfile.TemporaryFile() as file:
            # Writing to a mapping on a full disk raises SIGBUS, so reserve the disk blocks.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, byte_count)
            else:
                file.truncate(byte_count)
            return np.ndarray(shape, dtype, ScratchMapping(file.fileno(), byte_count))
    except OSError as error:
        if byte_count <= read_available_memory():
            return np.empty(shape, dtype)
        raise MemoryError(
            f"{byte_count:,} bytes fit neither in memory nor in a temporary file: {error}. "
            "TMPDIR sets the directory for temporary files."
        ) from None


def move_to_memory(array: NDArray[Any]) -> NDArray[Any]:
    """`array` itself, or a copy in ordinary memory if it is mapped to a temporary file."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return array.copy() if isinstance(owner, ScratchMapping) else array


def iterate_blocks(shape: tuple[int, ...], max_elements: int = BLOCK_ELEMENTS) -> Iterator[slice]:
    """Slices that partition the rows of `shape`, each of at most `max_elements` or one row."""
    step = max(1, max_elements // max(1, math.prod(shape[1:])))
    return (slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step))


def copy_as_contiguous(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """A C-contiguous copy of the 2-D `array` as `dtype`, made in one pass for any strides."""
    out = allocate_array(array.shape, dtype)
    # A tile spans at least a memory page along both axes, so no page of either array is read twice.
    tile_height = max(1024, BLOCK_ELEMENTS // array.shape[1])
    for rows in iterate_blocks((len(array),), tile_height):
        tile_width = max(1024, BLOCK_ELEMENTS // len(array))
        for columns in iterate_blocks(array.shape[1:], tile_width):
            out[rows, columns] = array[rows, columns]
    return out
