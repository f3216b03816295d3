"""Positions on the unit sphere, as (latitude, longitude) in radians and as vectors."""

import numpy as np
from numpy.typing import ArrayLike

from pykmeans.arrays.types import FloatArray


def convert_to_unit_vectors(radians: ArrayLike) -> FloatArray:
    """The n × 3 float64 unit vectors of the n rows (latitude, longitude) in `radians`."""
    latitudes, longitudes = np.asarray(radians, np.float64).T
    radii = np.cos(latitudes)
    return np.column_stack(
        [radii * np.cos(longitudes), radii * np.sin(longitudes), np.sin(latitudes)]
    )


def convert_to_coordinates(vectors: ArrayLike) -> FloatArray:
    """The rows (latitude, longitude), in radians, of the directions of the n × 3 `vectors`.

    The vectors may have any length. Longitudes are from −π to π.
    """
    x, y, z = np.asarray(vectors, np.float64).T
    return np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])


def convert_chords_to_angles(chords: ArrayLike) -> FloatArray:
    """The angles in radians between unit vectors whose Euclidean distances are `chords`.

    Near π a chord determines its angle only to about 3e-8, which is 20 cm on the Earth.
    """
    angles: FloatArray = 2 * np.arcsin(np.minimum(np.asarray(chords, np.float64) / 2, 1))
    return angles
