"""The ProductQuantizer estimator."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from pykmeans.algorithms.codebook.sample import Sample, draw_sample_indices
from pykmeans.algorithms.codebook.subspaces import (
    BLOCK_ROWS,
    compute_sample_size,
    encode_subspaces,
    train_subspaces,
)
from pykmeans.algorithms.generators import derive_generator
from pykmeans.arrays.checks import format_position
from pykmeans.arrays.convert import convert_to_array, convert_to_dense
from pykmeans.arrays.types import DenseRows
from pykmeans.estimators.base import BaseModel, get_feature_attributes
from pykmeans.public_names import export_class
from pykmeans.validation.inputs import DENSE_INPUT, require_enough_rows
from pykmeans.validation.parameters import validate_count, validate_positive
from pykmeans.validation.training_rows import TrainingRows


@export_class
class ProductQuantizer(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    BaseModel,
):
    """Compresses a vector to one code for each of several equal ranges of its columns.

    Each range, or *subspace*, has its own codebook (Jégou, Douze and Schmid 2011). X may be
    anything that `train_codebook` takes.

    Parameters
    ----------
    n_subspaces : int
        The number of codes for each row. It must divide the number of columns.
    n_clusters : int, default=256
        The number of centers in each subspace, at most the number of rows.
    effort : float, default=1.0
        The time of a fit grows about in step with it, and the error falls.
    random_state : int, RandomState, Generator or None, default=None
    n_threads : int or None, default=None
    backend : {"rust", "reference"}, default="rust"

    Attributes
    ----------
    codebooks_ : ndarray of shape (n_subspaces, n_clusters, n_features / n_subspaces)
        The centers, in the order in which faiss stores them. A subspace with fewer distinct
        values than `n_clusters` has centers that no row uses.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> quantizer = ProductQuantizer(2, 2, random_state=0).fit([[0, 5], [2, 9], [50, 5], [52, 9]])
    >>> codes = quantizer.transform([[3, 8]])
    >>> codes.dtype, quantizer.inverse_transform(codes).tolist()
    (dtype('uint8'), [[1.0, 9.0]])
    """

    codebooks_: NDArray[Any]

    def __init__(
        self,
        n_subspaces: int,
        n_clusters: int = 256,
        *,
        effort: float = 1.0,
        random_state: Any = None,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_subspaces = n_subspaces
        self.n_clusters = n_clusters
        self.effort = effort
        self.random_state = random_state
        self.n_threads = n_threads
        self.backend = backend

    def fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train the codebooks on a sample of X. If this fails, the model is unchanged."""
        subspace_count = validate_count("n_subspaces", self.n_subspaces)
        k = validate_count("n_clusters", self.n_clusters)
        effort = validate_positive("effort", self.effort)
        backend, generator = self._select_backend(), derive_generator(self.random_state)
        source = TrainingRows(X, sample_weight, backend)
        n, d = source.rows.shape
        require_divisor(subspace_count, d)
        require_enough_rows(source.rows, k)
        indices, weights = draw_sample_indices(
            n, source.weights, compute_sample_size(k, effort), generator
        )
        sample = Sample(source.gather_rows(indices), weights)
        if len(sample.rows) < k:
            raise ValueError(
                f"n_clusters={k} needs as many rows of positive weight, not {len(sample.rows)}."
            )
        codebooks = train_subspaces(backend, sample, subspace_count, k, effort, generator)
        self._commit({"codebooks_": codebooks, **get_feature_attributes(d, source.feature_names)})
        return self

    def transform(self, X: Any) -> NDArray[np.unsignedinteger]:
        """For each row and subspace, the index of the nearest center; the lowest wins a tie.

        The type is the smallest unsigned one that holds every index.
        """
        codebooks = self._get_codebooks()
        subspace_count, _, width = codebooks.shape
        query = partial(encode_subspaces, subspace_count=subspace_count)
        centers, d = codebooks.reshape(-1, width), subspace_count * width
        codes: NDArray[Any] = self._map_rows(X, query, centers, d, DENSE_INPUT, BLOCK_ROWS)
        return codes

    def inverse_transform(self, X: Any) -> DenseRows:
        """The vectors that the codes X stand for."""
        codebooks, codes = self._get_codebooks(), convert_to_array(X, "X")
        subspace_count, k, _ = codebooks.shape
        if codes.ndim != 2 or codes.shape[1] != subspace_count or codes.dtype.kind not in "iu":
            raise ValueError(
                f"X must hold integer codes in {subspace_count} columns, "
                f"not {codes.dtype} of shape {codes.shape}."
            )
        if (is_invalid := (codes < 0) | (codes >= k)).any():
            index = np.unravel_index(is_invalid.argmax(), codes.shape)
            raise ValueError(
                f"X has the code {codes[index]} at {format_position(index)}. "
                f"Codes are from 0 to {k - 1}."
            )
        offsets = np.arange(subspace_count) * k + codes.astype(np.intp)
        vectors = codebooks.reshape(subspace_count * k, -1).take(offsets, axis=0)
        return vectors.reshape(len(codes), codebooks[:, 0].size)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    @property
    def _n_features_out(self) -> int:
        """The number of columns that `transform` returns."""
        return len(self.codebooks_)

    def _get_codebooks(self) -> NDArray[Any]:
        """`codebooks_` as the backends read them. Raises NotFittedError before a fit."""
        self._require_fitted("codebooks_")
        if len(shape := np.shape(self.codebooks_)) != 3:
            raise ValueError(f"codebooks_ must have three axes, but has shape {shape}.")
        return convert_to_dense(np.reshape(self.codebooks_, (-1, shape[2])), "codebooks_").reshape(
            shape
        )


def require_divisor(subspace_count: int, column_count: int) -> None:
    """Raise ValueError, with the counts that do, unless `subspace_count` divides the columns."""
    if column_count % subspace_count:
        small = [
            count for count in range(1, math.isqrt(column_count) + 1) if not column_count % count
        ]
        divisors = sorted({*small, *(column_count // count for count in small)})
        raise ValueError(
            f"n_subspaces={subspace_count} does not divide the {column_count} columns of X. "
            f"These do: {', '.join(map(str, divisors))}."
        )
