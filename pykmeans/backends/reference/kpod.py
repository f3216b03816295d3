"""`KpodBackend` on `pykmeans.reference.kpod`. The protocol documents each method."""

import math
from fractions import Fraction

import numpy as np

from pykmeans import reference
from pykmeans.arrays.types import Centers, DenseRows, Labels, Weights, allocate_distances
from pykmeans.backends.jobs import FitJob, FitResult, Start, concatenate_centers
from pykmeans.backends.reference.conversion import (
    convert_clustering,
    convert_observer,
    convert_to_exact_points,
    convert_to_exact_weights,
    get_precision,
)
from pykmeans.reference import kpod


def convert_to_incomplete_points(rows: DenseRows) -> list[kpod.IncompletePoint]:
    """`rows` as lists of `Fraction`s, with None for NaN."""
    return [[None if math.isnan(x) else Fraction(x) for x in row] for row in rows.tolist()]


class ReferenceKpodBackend:
    def fit(self, rows: DenseRows, weights: Weights, job: FitJob) -> FitResult:
        data = convert_to_incomplete_points(rows), convert_to_exact_weights(rows, weights)
        precision, tol = get_precision(rows), Fraction(job.tol)
        observer = convert_observer(job.observer)

        def run_from_start(start: Start) -> reference.Clustering:
            centers = convert_to_exact_points(concatenate_centers(start))
            return kpod.run_kpod(
                *data, centers, precision, tol, job.max_iter, observer, job.fixed_count
            )

        best_run = reference.select_best_run(map(run_from_start, job.starts))
        return convert_clustering(best_run, rows, data[1], job.fixed_centers)

    def predict(self, rows: DenseRows, centers: Centers) -> Labels:
        points = convert_to_incomplete_points(rows)
        return np.array(kpod.assign_labels(points, convert_to_exact_points(centers)), np.int32)

    def transform(self, rows: DenseRows, centers: Centers) -> DenseRows:
        distances = allocate_distances(rows, centers)
        with np.errstate(over="ignore"):
            for row, out in zip(rows, distances, strict=True):
                is_observed = ~np.isnan(row)
                out[:] = [math.dist(row[is_observed], center[is_observed]) for center in centers]
        return distances

    def compute_inertia(self, rows: DenseRows, weights: Weights, centers: Centers) -> float:
        data = convert_to_incomplete_points(rows), convert_to_exact_weights(rows, weights)
        labels = self.predict(rows, centers).tolist()
        inertia = kpod.compute_inertia(*data, convert_to_exact_points(centers), labels)
        return reference.round_to_float(inertia)
