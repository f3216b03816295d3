"""Converts embeddings as other libraries hold them: tensors, and columns of vectors."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays.frames import convert_series, is_series

# DLPack's device types of ordinary memory, and of memory that CUDA has pinned.
HOST_DEVICE_TYPES = (1, 3)


def convert_tensor(X: Any, name: str) -> Any:
    """`X` as a NumPy array on the same memory if it is another library's tensor, else `X` itself.

    Raises ValueError, which calls it `name`, if the tensor is not in the CPU's memory.
    """
    if isinstance(X, np.ndarray | np.generic) or not hasattr(type(X), "__dlpack__") or is_series(X):
        return X
    if X.__dlpack_device__()[0] not in HOST_DEVICE_TYPES:
        device = getattr(X, "device", "an accelerator")
        raise ValueError(f"{name} is on {device}. Move it to the CPU first.")
    # PyTorch exports no tensor that records gradients.
    X = X.detach() if hasattr(X, "detach") else X
    if str(getattr(X, "dtype", "")).endswith("bfloat16"):
        # NumPy does not import this type. float32 holds it exactly.
        X = X.float() if hasattr(X, "float") else X.astype("float32")
    return np.from_dlpack(X)


def convert_vector_column(
    series: Any, name: str, first_row: int = 0, width: int | None = None
) -> NDArray[Any] | None:
    """The polars or Arrow list column `series` with a row for each vector, or None for any other.

    Raises ValueError at a vector that is null or lacks `width` values, which defaults to the length
    of the first. It calls the column `name`, and numbers the rows from `first_row`.
    """
    if hasattr(getattr(series, "dtype", None), "pyarrow_dtype"):
        series = getattr(series, "array", series).__arrow_array__()
    if not len(series):
        return None
    if type(getattr(series, "dtype", None)).__name__ in ("List", "Array"):
        namespace = series.list if type(series.dtype).__name__ == "List" else series.arr
        lengths, values = namespace.len().to_numpy(), series.explode()
    elif "list" in str(getattr(series, "type", "")).partition("<")[0]:
        from pyarrow import compute

        lengths, values = (
            np.asarray(compute.list_value_length(series)),
            compute.list_flatten(series),
        )
    else:
        return None
    # The length of a null is NaN, which differs from any width.
    expected = lengths[0] if width is None else width
    if (is_invalid := lengths != expected).any():
        row = int(is_invalid.argmax())
        raise_vector_error(name, first_row + row, lengths[row], expected)
    return (
        convert_series(values).reshape(len(series), -1) if expected else np.empty((len(series), 0))
    )


def require_equal_vectors(vectors: NDArray[np.object_], name: str) -> None:
    """Raise ValueError, which calls them `name`, at one of `vectors` that is null or ragged."""
    lengths = np.array([len(item) if hasattr(item, "__len__") else np.nan for item in vectors])
    if (is_invalid := lengths != lengths[0]).any():
        row = int(is_invalid.argmax())
        raise_vector_error(name, row, lengths[row], lengths[0])


def raise_vector_error(name: str, row: int, length: float, expected_length: float) -> NoReturn:
    """Raise ValueError for the vector at `row` of `name`. A `length` of NaN means a null."""
    position = f"at row {row} (counting from 0)"
    if np.isnan(length):
        raise ValueError(f"{name} has no vector {position}. Drop such rows or fill them in.")
    raise ValueError(
        f"The vectors of {name} differ in length: the one {position} has {length:.0f} values, "
        f"and the first has {expected_length:.0f}."
    )
