"""Tables of latitude and longitude in degrees: their validation, encoding and distances."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.arrays.scaling import Scaling
from pykmeans.arrays.sphere import (
    convert_chords_to_angles,
    convert_to_coordinates,
    convert_to_unit_vectors,
)
from pykmeans.arrays.types import FloatArray, Labels
from pykmeans.formatting import format_exactly
from pykmeans.tables.encoding import Encoding
from pykmeans.tables.schema import CodedTable

# The mean radius of the WGS 84 ellipsoid.
EARTH_RADIUS_KM = 6371.0088
MAX_LATITUDE, MAX_LONGITUDE = 90, 360
LATITUDE_NAME = re.compile(r"(?<![a-z])lat(itude)?(?![a-z])")
LONGITUDE_NAME = re.compile(r"(?<![a-z])(lng|lon|long|longitude)(?![a-z])")


class CoordinateError(ValueError):
    """A cell is not a latitude or a longitude. `reason` is the message without the position."""

    row_index: int
    column_index: int
    reason: str


@dataclass(frozen=True)
class SphereEncoding(Encoding):
    """Converts rows of latitude and longitude to unit vectors. Nothing is scaled."""

    uses_radians: bool = False
    """Whether the encoded rows are the two angles in radians instead, for the haversine metric."""

    @classmethod
    def create(cls, table: CodedTable, *, uses_radians: bool = False) -> Self:
        """The encoding of the two columns of `table`."""
        return cls(table.columns, Scaling.fit(table.values, "none"), np.ones(2), uses_radians)

    def encode_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        """The encoded rows of `values`, which are in degrees. Large results are memory-mapped."""
        encoded = scratch.allocate_array((len(values), 2 if self.uses_radians else 3))
        for rows in scratch.iterate_blocks(encoded.shape):
            radians = np.radians(values[rows], dtype=np.float64)
            encoded[rows] = radians if self.uses_radians else convert_to_unit_vectors(radians)
        return encoded

    def unscale_centers(self, centers: NDArray[Any]) -> NDArray[Any]:
        """Encoded `centers` as latitude and longitude in degrees."""
        return np.asarray(
            np.degrees(centers if self.uses_radians else convert_to_coordinates(centers))
        )

    def import_centers(self, centers: NDArray[Any], source: Encoding) -> FloatArray:
        """`centers` of the encoding `source` in this one."""
        return self.encode_rows(source.unscale_centers(centers))


def require_coordinate_columns(table: CodedTable) -> None:
    """Raise ValueError unless both columns of `table` hold numbers, and the latitude is first."""
    for column in table.columns:
        if column.kind != "number":
            raise ValueError(f'column "{column.name}" must hold degrees, as numbers.')
    first, second = table.column_names
    # Swapped columns within ±90 would give wrong distances, and no other error.
    if LONGITUDE_NAME.search(first.lower()) and LATITUDE_NAME.search(second.lower()):
        raise ValueError(
            f'the coordinates "{first}" and "{second}" look swapped. Name the latitude first.'
        )


def require_coordinates(values: NDArray[Any], name: str = "X") -> None:
    """Raise CoordinateError at the first cell of `values`, called `name`, that is out of range."""
    for rows in scratch.iterate_blocks(values.shape):
        is_invalid = np.abs(values[rows]) > (MAX_LATITUDE, MAX_LONGITUDE)
        if not is_invalid.any():
            continue
        row_index, column_index = np.argwhere(is_invalid)[0].tolist()
        row_index += rows.start
        noun, limit = (("latitude", MAX_LATITUDE), ("longitude", MAX_LONGITUDE))[column_index]
        value = format_exactly(values[row_index, column_index])
        reason = f"the {noun} {value} is not from -{limit} to {limit} degrees."
        if (np.fmax.reduce(np.abs(values)) <= (MAX_LONGITUDE, MAX_LATITUDE)).all():
            reason += " The columns look swapped: the latitude comes first."
        error = CoordinateError(f"Row {row_index} of {name} (counting from 0): {reason}")
        error.row_index, error.column_index, error.reason = row_index, column_index, reason
        raise error


def compute_kilometers(degrees: NDArray[Any], centers: NDArray[Any], labels: Labels) -> FloatArray:
    """The great-circle distance from each row of `degrees` to the row of `centers` of its label."""
    center_vectors = convert_degrees_to_vectors(centers)
    kilometers = scratch.allocate_array((len(degrees),))
    for rows in scratch.iterate_blocks(degrees.shape):
        vectors = convert_degrees_to_vectors(degrees[rows])
        chords = np.linalg.norm(vectors - center_vectors.take(labels[rows], axis=0), axis=1)
        kilometers[rows] = EARTH_RADIUS_KM * convert_chords_to_angles(chords)
    return kilometers


def compute_pairwise_kilometers(degrees: NDArray[Any], centers: NDArray[Any]) -> FloatArray:
    """The great-circle distance from each row of `degrees` to each of `centers`."""
    # It is slow to import, and only `transform` needs it.
    from scipy.spatial.distance import cdist

    chords = cdist(*map(convert_degrees_to_vectors, (degrees, centers)))
    return EARTH_RADIUS_KM * convert_chords_to_angles(chords)


def convert_degrees_to_vectors(degrees: NDArray[Any]) -> FloatArray:
    """The unit vectors of the rows `degrees`."""
    return convert_to_unit_vectors(np.radians(degrees, dtype=np.float64))
