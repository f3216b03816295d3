"""What the audits of all objectives share: their interface, and the check of the labels."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.arrays.types import Centers, FloatArray, Indices, Weights, get_stored_values
from pykmeans.reference.arithmetic import Exact

EPSILON = float(np.finfo(float).eps)
# The relative tolerance for objectives with roots or powers, which is that of their parity tests.
RELATIVE_TOLERANCE = 1e-9
MAX_BLOCK_VALUES = 1 << 19

type Mask = NDArray[np.bool_]
# A lower and an upper bound for each pair of a row and a center.
type Bounds = tuple[FloatArray, FloatArray]


class Clustering(NamedTuple):
    """The rows that a model was fitted to, and its result. The rows may be sparse."""

    rows: NDArray[Any]
    weights: Weights
    centers: Centers
    labels: Indices

    def get_weights(self) -> FloatArray:
        """The weight of each row, which is 1 if `weights` is None."""
        return np.ones(len(self.rows)) if self.weights is None else self.weights

    def group_rows(self) -> list[Indices]:
        """For each cluster, the ascending indices of its rows of positive weight."""
        k = len(self.centers)
        labels = np.where(self.get_weights() > 0, self.labels, k)
        offsets = np.bincount(labels, minlength=k).cumsum()[:k]
        return np.split(np.argsort(labels, kind="stable"), offsets)[:k]


class LabelFindings(NamedTuple):
    """The row indices of the wrong labels, and of the near-ties that were left undecided."""

    wrong: list[int]
    undecided: list[int]
    broken_limits: Sequence[int] = ()
    """The clusters whose size is outside its limits."""


class CenterFindings(NamedTuple):
    """The fields of `Report` on the centers."""

    off_centers: list[int]
    wrong_centers: list[int]
    claims_fixed_point: bool
    center_note: str = ""


class Audit(ABC):
    """Recomputes the labels, the inertia and the centers of `clustering` under one objective."""

    label_kind = "nearest center"
    center_kind: str
    # Whether the model decides labels exactly. If not, any label within the bounds is correct.
    is_exact = False

    def __init__(self, clustering: Clustering) -> None:
        self.clustering = clustering
        self.rows, self.centers, self.labels = (
            clustering.rows,
            clustering.centers,
            clustering.labels,
        )
        self.weights = clustering.get_weights()

    @abstractmethod
    def bound_distances(self, indices: Indices) -> Bounds:
        """Bounds on the distances, or an increasing function of them, from the rows `indices`."""

    @abstractmethod
    def compute_inertia(self) -> tuple[float, float]:
        """The objective's value, and the rounding error that is allowed in the model's."""

    @abstractmethod
    def check_centers(self) -> CenterFindings:
        """Compare each center with the optimal one for its rows, and with the stopping rule."""

    def compute_exact_distances(self, row_index: int, clusters: Sequence[int]) -> list[Exact]:
        """The exact distance, or its square, from one row to each of `clusters`, if `is_exact`."""
        raise NotImplementedError

    def iterate_blocks(self, indices: Indices) -> Iterator[Indices]:
        """Yield consecutive parts of the row `indices`, so that no n × k array is needed."""
        width = len(self.centers) + get_stored_values(self.rows).size // len(self.rows)
        for block in scratch.iterate_blocks((len(indices), width), MAX_BLOCK_VALUES):
            yield indices[block]

    def check_labels(self, indices: Indices, max_multiplications: float) -> LabelFindings:
        """Check the labels of the rows `indices`.

        The bounds decide most. Near-ties take exact arithmetic, up to `max_multiplications`.
        """
        findings = LabelFindings([], [])
        row_width = 1 + get_stored_values(self.rows).size // len(self.rows)
        for block in self.iterate_blocks(indices):
            lower, upper = self.bound_distances(block)
            is_candidate = lower <= upper.min(axis=1, keepdims=True)
            is_possible = is_candidate[np.arange(len(block)), self.labels[block]]
            findings.wrong.extend(block[~is_possible].tolist())
            is_near_tie = self.is_exact & is_possible & (is_candidate.sum(axis=1) > 1)
            for row, mask in zip(
                block[is_near_tie].tolist(), is_candidate[is_near_tie], strict=True
            ):
                if max_multiplications <= 0:
                    findings.undecided.append(row)
                    continue
                clusters = np.flatnonzero(mask).tolist()
                max_multiplications -= row_width * len(clusters)
                distances = self.compute_exact_distances(row, clusters)
                if clusters[distances.index(min(distances))] != self.labels[row]:
                    findings.wrong.append(row)
        return findings


def widen_distances(distances: FloatArray, absolute_error: float = 1e-300) -> Bounds:
    """Bounds on float64 `distances` that are free of cancellation. The default covers underflow."""
    return (
        distances * (1 - RELATIVE_TOLERANCE) - absolute_error,
        distances * (1 + RELATIVE_TOLERANCE) + absolute_error,
    )
