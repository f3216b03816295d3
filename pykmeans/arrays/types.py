"""The types of validated arrays."""

from typing import TYPE_CHECKING, Any, Protocol, TypeIs

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from pykmeans.arrays.sparse_rows import SparseRows

# Two-dimensional, C-contiguous and aligned: float32, float64, or bytes that stand for float64.
type DenseRows = NDArray[Any]
# Dense, float32 or float64, with one row for each cluster.
type Centers = NDArray[Any]
type FloatArray = NDArray[np.float64]
# None means that every row has weight 1.
type Weights = FloatArray | None
type Labels = NDArray[np.int32]
type Indices = NDArray[np.intp]
# Rows that this process can address, in memory or in a mapped file.
type LocalRows = DenseRows | SparseRows


class DistributedRows(Protocol):
    """Rows stored in blocks, possibly on other machines.

    `source` and `header` are free to read. Any other member computes the blocks, and raises
    ValueError if one holds NaN or infinity.
    """

    source: Any
    """The object that the user passed."""
    header: Any
    """An array or frame with the same columns and no rows."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns, over all blocks."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The floating-point type of the centers that are fitted to these rows."""

    def __len__(self) -> int: ...

    def __getitem__(self, indices: Indices) -> DenseRows: ...


type AnyRows = LocalRows | DistributedRows


def is_sparse(X: object) -> TypeIs[SparseRows]:
    """SciPy's `issparse`, which dense input does not import."""
    if not hasattr(type(X), "nnz"):
        return False
    from scipy.sparse import issparse

    return bool(issparse(X))


def get_center_dtype(rows: AnyRows) -> type[np.floating[Any]]:
    """The type of the centers of `rows`: float32 for float32 rows, else float64."""
    return np.float32 if rows.dtype == np.float32 else np.float64


def allocate_distances(rows: LocalRows, centers: Centers) -> DenseRows:
    """An uninitialized rows × centers matrix, which is float32 only if both arguments are."""
    dtype = np.promote_types(get_center_dtype(rows), get_center_dtype(centers))
    return np.empty((len(rows), len(centers)), dtype)


def densify_rows(rows: LocalRows) -> DenseRows:
    """`rows` as a dense array. Dense rows are not copied."""
    if not is_sparse(rows):
        return rows
    # `toarray` checks no bounds, and another thread may write to the user's column indices.
    private_rows = rows.copy()
    private_rows.check_format()
    dense_rows: DenseRows = private_rows.toarray()
    return dense_rows


def get_stored_values(rows: LocalRows) -> NDArray[Any]:
    """All values of dense rows, or the explicit entries of sparse rows."""
    values: NDArray[Any] = rows.data if is_sparse(rows) else rows
    return values
