"""Plots of clusterings. Each function draws on the matplotlib axes `ax`, or on new axes, and
returns them.

A parameter `model` also accepts an array of labels. `X` may be sparse. Each category becomes a
column of its own. A row counts `sample_weight` times. Column names are never parsed as mathtext.

`labels` replace those that `model` predicts. Under size limits, the rows of the fit have `labels_`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from pykmeans.arrays.sphere import convert_to_coordinates, convert_to_unit_vectors
from pykmeans.arrays.weights import convert_to_weights
from pykmeans.estimators import clusterers
from pykmeans.estimators.kmeans import KMeans
from pykmeans.plot.drawing import (
    FOREGROUND_COLOR,
    LITERAL_TEXT,
    MAX_NUMBERED_CLUSTERS,
    colors,
    draw_cells,
    draw_centers,
    draw_histogram,
    draw_points,
    format_name,
    resolve_axes,
    set_axis_labels,
)
from pykmeans.plot.inputs import Array, PlotInput, read_numeric_table, validate_plot_input
from pykmeans.plot.maps import format_map_axes, place_on_map
from pykmeans.plot.points import Points, locate_points
from pykmeans.plot.projection import Projection
from pykmeans.plot.silhouettes import (
    MIN_CLUSTER_ROWS,
    compute_sample_silhouettes,
    draw_silhouette_sample,
)
from pykmeans.plot.statistics import compute_profile
from pykmeans.plot.unit_grid import u_matrix
from pykmeans.validation.parameters import validate_count, validate_string_option

__all__ = ["clusters", "colors", "elbow", "profile", "silhouette", "steps", "u_matrix"]

MAX_SCATTER_POINTS = 20_000
MAX_ANNOTATED_CLUSTERS = 12
MAX_PROFILE_COLUMNS = 25
# Under these metrics, the points between the rows have no meaningful label.
METRICS_WITHOUT_CELLS = ("correlation", "hamming", "jaccard", "mismatch", "precomputed")


def clusters(
    X: Any,
    model: Any,
    *,
    names: Sequence[str] | None = None,
    cells: bool = True,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the rows of `X` colored by cluster, the centers, and with `cells` the region in which
    `model` predicts each label. `names` are the column names.

    With more than two columns, the plot shows the plane of the first two principal components, and
    the intersection of each cell with that plane. A row off the plane may be drawn over another
    cluster's cell. With one column, the plot is a histogram. No cells are drawn for categories,
    for a metric on sets or correlations, or above 10,000 columns. A missing cell is drawn at the
    value of the row's center, and a point's area follows its `sample_weight`.

    A `Segmenter` with `coordinates` gives a map. A fixed center is a square. Size limits override
    the nearest center, so no cells are drawn under them.
    """
    data = validate_plot_input(X, model, names, sample_weight, labels)
    points, segmenter = sample_points(data), data.segmenter
    points = place_on_map(points) if data.is_geographic else points
    ax, palette = resolve_axes(ax), colors(len(points.centers))
    if len(points.names) == 1:
        draw_histogram(ax, points, palette)
        return set_axis_labels(ax, points.names[0], "rows" if data.weights is None else "weight")

    projection = Projection(points.rows, points.weights, points.names)
    draw_points(ax, projection, points, palette, is_weighted=data.weights is not None)
    fixed_count = segmenter._fixed_count if segmenter else 0
    draw_centers(ax, projection.project_rows(points.centers), palette, fixed_count)
    if data.is_geographic:
        format_map_axes(ax)
    has_cells = cells and data.has_only_numbers() and data.metric not in METRICS_WITHOUT_CELLS
    has_cells &= not (segmenter and clusterers.has_size_limits(segmenter.model_))
    if has_cells and segmenter and hasattr(segmenter.model_, "predict"):

        def predict_labels(grid: Array) -> Any:
            """With more than two columns, the `grid` is already scaled."""
            if data.is_geographic:
                grid = grid[:, ::-1]
            grid = segmenter._encoding.encode_rows(grid) if len(points.names) == 2 else grid
            if data.metric == "haversine" and grid.shape[1] == 2:
                # The margins of the plot may extend beyond a pole.
                grid = convert_to_coordinates(convert_to_unit_vectors(grid))
            # Another library's model may accept only the type of its centers.
            grid = grid.astype(segmenter._get_centers().dtype)
            return np.argsort(segmenter.order_)[segmenter.model_.predict(grid)]

        draw_cells(ax, projection, predict_labels, palette)
    return set_axis_labels(ax, *projection.axis_labels)


def sample_points(data: PlotInput) -> Points:
    """The points to draw: a sample for a scatter plot, or all rows for a histogram."""
    is_histogram = len(data.table.columns) == 1 and data.has_only_numbers()
    sample_size = len(data.labels) if is_histogram else MAX_SCATTER_POINTS
    sampler = data.create_sampler()
    indices, weights = sampler.draw_sample(sample_size, MIN_CLUSTER_ROWS)
    points = locate_points(data, indices, weights)
    return points._replace(weights=weights * sampler.max_weight)


def steps(
    X: Any,
    start: Any,
    n_steps: int | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot Lloyd's algorithm from the initial centers `start`, after `n_steps` steps or at
    convergence: the cells, and the path of each center. To animate a run, call it with `n_steps`
    equal to 0, 1, 2 and so on."""
    table, model = read_numeric_table(X), KMeans.from_centers(start)
    rows = table.values
    max_steps = math.inf if n_steps is None else validate_count("n_steps", n_steps, minimum=0)
    if rows.shape[1] < 2:
        raise ValueError(f"plot.steps needs at least two columns, but X has {rows.shape[1]}.")
    center_history, labels = [model.cluster_centers_], model.predict(rows)
    weights = convert_to_weights(sample_weight, labels)
    while len(center_history) <= max_steps:
        model = KMeans.from_centers(center_history[-1], max_iter=1, tol=0)
        model.fit(rows, sample_weight=weights)
        if np.array_equal(model.cluster_centers_, center_history[-1]):
            break
        center_history.append(model.cluster_centers_)
        labels = model.labels_

    ax, palette = resolve_axes(ax), colors(len(center_history[0]))
    points = sample_points(PlotInput(table, labels, weights, "euclidean", None))
    projection = Projection(points.rows, points.weights, points.names)
    draw_points(ax, projection, points, palette, is_weighted=weights is not None)
    paths = np.array([projection.project_rows(centers) for centers in center_history])
    ax.plot(paths[..., 0], paths[..., 1], ".-", color=FOREGROUND_COLOR, linewidth=1, markersize=4)
    draw_centers(ax, paths[-1], palette)
    draw_cells(ax, projection, model.predict, palette)
    inertia = -model.score(rows, sample_weight=weights)
    ax.set_title(f"step {len(center_history) - 1}, inertia {inertia:.5g}")
    return set_axis_labels(ax, *projection.axis_labels)


def elbow(choice: Any, *, score: str = "inertia", ax: Axes | None = None) -> Axes:
    """Plot the column `score` of `choice`, a result of `choose_k`, against k, and mark the chosen
    k."""
    scores = choice.table[validate_string_option("score", score, list(choice.table))]
    ax = resolve_axes(ax)
    ax.plot(choice.table["k"], scores, "o-")
    ax.axvline(choice.k, color=FOREGROUND_COLOR, linestyle=":", label=f"chosen: k = {choice.k}")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return set_axis_labels(ax, "clusters", score.replace("_", "-"))


def silhouette(
    X: Any,
    model: Any,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each row's silhouette, sorted within its cluster, and the mean. The distance is that of
    `model`, or the Euclidean for an array of labels. A large `X` is sampled."""
    data = validate_plot_input(X, model, None, sample_weight, labels)
    sampler = data.create_sampler()
    indices = draw_silhouette_sample(data, sampler)
    labels, widths = data.labels[indices], compute_sample_silhouettes(data, indices)
    # Small clusters are oversampled, so each counts by its weight in `X`.
    weights = sampler.segment_weights[labels] / np.bincount(labels)[labels]
    mean_width = np.average(widths, weights=weights)
    ax, palette = resolve_axes(ax), colors(labels.max() + 1)
    distinct_labels, offset, tick_positions = np.unique(labels), 0.0, []
    gap = len(labels) / 8 / len(distinct_labels)
    for label in distinct_labels:
        cluster_widths = np.sort(widths[labels == label])[::-1]
        edges = offset + np.arange(len(cluster_widths) + 1)
        ax.stairs(cluster_widths, edges, orientation="horizontal", fill=True, color=palette[label])
        tick_positions.append(offset + len(cluster_widths) / 2)
        offset += len(cluster_widths) + gap
    ax.axvline(mean_width, color=FOREGROUND_COLOR, linestyle=":")
    tick_step = math.ceil(len(distinct_labels) / MAX_NUMBERED_CLUSTERS)
    ax.set_yticks(tick_positions[::tick_step], map(str, distinct_labels[::tick_step]))
    ax.set_ylim(offset, -len(labels) / 50)
    sampled_count, row_count = (
        len(np.unique(indices)),
        np.count_nonzero(sampler.read_weights(slice(None))),
    )
    sample_note = f", {sampled_count:,} sampled rows" if sampled_count < row_count else ""
    ax.set_title(f"mean {mean_width:.2f} ({data.metric} distance{sample_note})", size="medium")
    return set_axis_labels(ax, "silhouette", "cluster")


def profile(
    X: Any,
    model: Any,
    *,
    names: Sequence[str] | None = None,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a heat map of each cluster's mean minus the mean of all rows, in standard deviations of
    each column. `names` are the column names. Missing cells are skipped.

    With many columns, it shows those whose variance the clusters explain best. With many clusters,
    a color bar replaces the numbers in the cells.
    """
    data = validate_plot_input(X, model, names, sample_weight)
    sizes = data.create_sampler().segment_weights
    z_scores, names = compute_profile(data, len(sizes))
    between_cluster_squares = sizes @ np.nan_to_num(z_scores) ** 2
    columns = np.sort(np.argsort(-between_cluster_squares, kind="stable")[:MAX_PROFILE_COLUMNS])
    z_scores, ax = z_scores[:, columns].T, resolve_axes(ax)
    image = ax.imshow(
        z_scores, cmap="RdBu_r", vmin=-2.5, vmax=2.5, aspect="auto", interpolation="nearest"
    )
    column_labels = [format_name(names[column]) for column in columns]
    ax.set_yticks(range(len(columns)), column_labels, **LITERAL_TEXT)
    if len(sizes) <= MAX_ANNOTATED_CLUSTERS:
        tick_labels = [f"{label}\n{size / sizes.sum():.1%}" for label, size in enumerate(sizes)]
        ax.set_xticks(range(len(sizes)), tick_labels)
        for y, x in np.argwhere(np.isfinite(z_scores)).tolist():
            color = "white" if abs(z_scores[y, x]) > 1.5 else FOREGROUND_COLOR
            ax.text(x, y, f"{z_scores[y, x]:+z.1f}", ha="center", va="center", color=color, size=9)
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        ax.figure.colorbar(image, ax=ax, extend="both")
    ax.set_title("standard deviations above or below the mean", size="medium")
    return set_axis_labels(ax, "cluster", "")
