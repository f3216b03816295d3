"""The plot of a self-organizing map's grid."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.ticker import MaxNLocator

from pykmeans.estimators.clusterers import has_grid
from pykmeans.plot.drawing import FOREGROUND_COLOR, resolve_axes, set_axis_labels

# The diameter of the largest dot, as a fraction of a unit's side.
MAX_DOT_DIAMETER = 0.6


def u_matrix(model: Any, *, hits: bool = True, ax: Axes | None = None) -> Axes:
    """Plot the U-matrix of a fitted `SelfOrganizingMap`, or of a `Segmenter` around one.

    Light areas are clusters, and dark lines are the borders between them. With `hits`, each unit
    has a dot whose area follows its number of training rows.
    """
    model = getattr(model, "model_", model)
    if not has_grid(model):
        raise ValueError(f"model must be a fitted SelfOrganizingMap, not {type(model).__name__}.")
    distances, ax = model.compute_u_matrix(), resolve_axes(ax)
    image = ax.imshow(distances, cmap="YlOrBr", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="mean distance to adjacent units")
    if hits:
        units, counts = np.unique(model.labels_, return_counts=True)
        diameters = MAX_DOT_DIAMETER * np.sqrt(counts / counts.max())
        y, x = np.divmod(units, distances.shape[1])
        dots = EllipseCollection(
            diameters,
            diameters,
            0,
            units="xy",
            offsets=np.column_stack([x, y]),
            offset_transform=ax.transData,
            facecolors=FOREGROUND_COLOR,
        )
        ax.add_collection(dots, autolim=False)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(
            MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        )
    ax.set_title("U-matrix, with dots for the rows" if hits else "U-matrix", size="medium")
    return set_axis_labels(ax, "grid column", "grid row")
