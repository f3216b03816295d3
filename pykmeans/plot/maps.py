"""The equirectangular map on which a model of coordinates is drawn."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pykmeans.plot.inputs import Array
from pykmeans.plot.points import Points

# Nearer to a pole, a map in true proportions would be too narrow to read.
MAX_TRUE_SCALE_LATITUDE = 75


def place_on_map(points: Points) -> Points:
    """`points` of latitude and longitude as x and y, with the map's edge in their widest gap."""
    longitudes = np.sort(np.concatenate([points.rows[:, 1], points.centers[:, 1]]) % 360)
    gaps = np.diff(longitudes, append=longitudes[0] + 360)
    # The middle of the map is from −180 to 180, so that most ticks need no wrapping.
    edge = (longitudes[gaps.argmax()] + gaps.max() / 2) % 360 - 360

    def convert_rows(rows: Array) -> Array:
        return np.column_stack([edge + (rows[:, 1] - edge) % 360, rows[:, 0]])

    rows, centers = convert_rows(points.rows), convert_rows(points.centers)
    return points._replace(rows=rows, centers=centers, names=points.names[::-1])


def format_map_axes(ax: Axes) -> None:
    """Give `ax` true proportions at its middle latitude, and longitudes from −180 to 180."""
    bottom, top = np.clip(ax.get_ylim(), -90, 90)
    ax.set_ylim(bottom, top)
    ax.set_aspect(1 / np.cos(np.radians(min(abs(bottom + top) / 2, MAX_TRUE_SCALE_LATITUDE))))
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 3, 6, 10]))
    ax.xaxis.set_major_formatter(lambda x, _: format_degrees(180 - (180 - x) % 360))
    ax.yaxis.set_major_formatter(lambda y, _: format_degrees(y))


def format_degrees(degrees: float) -> str:
    """A tick label such as "−12.5°"."""
    return f"{round(degrees, 7):z.10g}°".replace("-", "−")
