"""Validated sparse rows.

SciPy takes longer to import than a small job takes to run. So the modules that images and breaks
need call `is_sparse`, and import this one only when they have sparse rows.
"""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array


class SparseRows(csr_array):  # type: ignore[misc]
    """A float32 or float64 CSR matrix in which no row stores a column twice.

    The extension reads `row_offsets`, `columns`, `data` and `shape`.
    """

    def __len__(self) -> int:
        return int(self.shape[0])

    @cached_property
    def row_offsets(self) -> NDArray[np.int64]:
        """The offset of each row's first entry, and then the number of entries."""
        return np.require(self.indptr, np.int64, ["C", "ALIGNED"])

    @cached_property
    def columns(self) -> NDArray[np.int32]:
        """The column index of each entry."""
        return np.require(self.indices, np.int32, ["C", "ALIGNED"])

    def take(self, indices: NDArray[np.intp], axis: Literal[0]) -> Any:
        """A new `SparseRows` of the rows at the given indices, like `ndarray.take`."""
        return self[indices]
