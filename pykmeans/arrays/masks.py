"""Finds the masks that `np.asarray` would discard."""

from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays.checks import MissingValueError, format_position

# An image has the most axes of any input.
MAX_NESTING_DEPTH = 3
SCALAR_TYPES = {float, int, bool, str}


def may_contain_mask(sequence: list[Any] | tuple[Any, ...]) -> bool:
    """Whether the nested lists or tuples `sequence` hold a masked array or a Dask array."""
    for _ in range(MAX_NESTING_DEPTH):
        item_types = set(map(type, sequence))
        if item_types <= SCALAR_TYPES:
            break
        for item_type in item_types - {list, tuple}:
            if issubclass(item_type, np.ma.MaskedArray) or hasattr(item_type, "__dask_graph__"):
                return True
        sequence = list(chain.from_iterable(x for x in sequence if isinstance(x, (list, tuple))))
    return False


def split_mask(array: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """The values of `array` as a plain ndarray, and its mask, or None if no cell is masked."""
    if type(array) is np.ndarray:
        return array, None
    mask = np.ma.getmask(array)
    # The mask of a structured array has one Boolean field for each of its fields.
    if mask.dtype.names:
        mask = np.ascontiguousarray(mask)[..., None].view(np.bool_).any(axis=-1)
    return np.asarray(array), np.asarray(mask) if mask.any() else None


def require_unmasked(array: NDArray[Any], name: str) -> NDArray[Any]:
    """`array` as a plain ndarray. Raises ValueError, which calls it `name`, at a masked cell."""
    values, mask = split_mask(array)
    if mask is not None:
        position = format_position(np.unravel_index(mask.argmax(), mask.shape))
        raise (MissingValueError if name == "X" else ValueError)(
            f"{name} has masked cells, the first at {position}. Drop their rows or fill them in."
        )
    return values
