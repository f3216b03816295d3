"""Bit-for-bit comparisons of results."""

import numpy as np


def serialize_array(array):
    """Return a value that is equal for two arrays only if their dtype, shape and bytes are."""
    return array.dtype, array.shape, array.tobytes()


def serialize_fields(result):
    """Return `serialize_array` of each field of the tuple `result`, scalars included."""
    return [serialize_array(np.asarray(field)) for field in result]


def serialize_fit_result(model):
    """Return the centers, labels, inertia and any iteration count of a fitted estimator."""
    return (
        serialize_array(model.cluster_centers_),
        serialize_array(np.asarray(model.labels_)),
        model.inertia_,
        getattr(model, "n_iter_", None),
    )


def assert_same_fit(actual, expected, message=""):
    """Assert that two of a backend's `FitResult`s are equal in every field."""
    assert actual.labels.tolist() == expected.labels.tolist(), message
    assert serialize_array(actual.centers) == serialize_array(expected.centers), message
    assert actual[2:] == expected[2:], message
