"""The summary of a clustered table, which `pykmeans fit` prints and a notebook renders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.arrays.types import FloatArray, Labels, Weights
from pykmeans.formatting import format_exactly, format_percent, format_table
from pykmeans.segments.profiles import Profile, ProfileRow, build_profiles
from pykmeans.segments.zones import ZoneDistances, measure_zones
from pykmeans.tables.coordinates import SphereEncoding
from pykmeans.tables.encoding import Encoding, replace_first_rows
from pykmeans.tables.schema import CodedTable
from pykmeans.tables.statistics import count_cluster_rows, sum_cluster_weights
from pykmeans.templates import render_template

MAX_TRAITS = 3
# In standard deviations. For a category, it is an excess of 20 percentage points.
MIN_TRAIT_STRENGTH = 0.4
# These limit the tables only. The attributes are complete.
MAX_CLUSTERS, MAX_COLUMNS, MAX_SIDE_BY_SIDE_CLUSTERS = 40, 40, 10
LIMIT_PHRASES = {"size_min": "at least", "size_max": "at most"}


@dataclass(frozen=True, repr=False)
class Summary:
    """The result of `Segmenter.summarize`. It prints as text, and a notebook shows it as tables."""

    sizes: NDArray[np.intp]
    """The number of rows in each cluster."""
    weights: FloatArray | None
    """The total weight of each cluster, if the rows have weights."""
    centers: NDArray[Any]
    """In the original units."""
    explained: float | None
    """The fraction of the scaled rows' variance that lies between clusters, or within flats."""
    profiles: list[Profile]
    """One for each column that was clustered, unless these are coordinates."""
    other_profiles: list[Profile]
    """One for each other column that can describe a cluster."""
    fixed_count: int = 0
    """The number of clusters, from the first, whose center is fixed."""
    zones: ZoneDistances | None = None
    """The distances to the centers in kilometers, if the columns are coordinates."""
    size_limits: Mapping[str, FloatArray] = field(default_factory=dict)
    """Each cluster's "size_min" and "size_max", of those that the model has."""
    names: Sequence[str | None] = ()
    """A name or None for each of the first centers."""
    directions: Sequence[str] = ()
    """If the clusters are flats, a phrase for each that names its axes."""

    @property
    def shares(self) -> FloatArray:
        """Each cluster's fraction of the total weight."""
        totals = self.sizes if self.weights is None else self.weights
        return np.asarray(totals / (totals.sum() or 1))

    @cached_property
    def traits(self) -> list[list[str]]:
        """For each cluster, up to three phrases such as "high Milk (6.0×)", strongest first."""
        return [self.list_traits(cluster, self.profiles) for cluster in range(len(self.sizes))]

    def list_traits(self, cluster: int, profiles: Sequence[Profile]) -> list[str]:
        """The phrases from `profiles` that distinguish `cluster` most."""
        strengths = np.array([profile.get_strength(cluster) for profile in profiles]).round(9)
        indices = np.argsort(-strengths, kind="stable")[: MAX_TRAITS if self.sizes[cluster] else 0]
        is_trait = strengths >= MIN_TRAIT_STRENGTH
        return [
            profiles[index].describe_trait(cluster) for index in indices.tolist() if is_trait[index]
        ]

    def describe_cluster(self, cluster: int) -> str:
        """The traits of `cluster` in one line, after its name and whether its center is fixed."""
        name = self.names[cluster] if cluster < len(self.names) else None
        if cluster < self.fixed_count:
            name = f"{name} (fixed)" if name else "fixed"
        if self.zones is not None:
            return name or ""
        default = "close to the average" if self.sizes[cluster] else "empty"
        traits = (
            ", ".join([*self.directions[cluster : cluster + 1], *self.traits[cluster]]) or default
        )
        return f"{name}: {traits}" if name else traits

    def format_position(self, cluster: int) -> list[str]:
        """The latitude and longitude of the center of `cluster`: to 10 m, or as given if fixed."""
        format_degrees = format_exactly if cluster < self.fixed_count else "{:z.4f}".format
        return list(map(format_degrees, self.centers[cluster]))

    @property
    def shown_clusters(self) -> range:
        """The clusters that the tables show."""
        return range(min(len(self.sizes), MAX_CLUSTERS))

    @property
    def is_truncated(self) -> bool:
        """Whether the tables omit some clusters or columns."""
        column_count = max(len(self.profiles), len(self.other_profiles))
        return len(self.sizes) > MAX_CLUSTERS or column_count > MAX_COLUMNS

    def format_size_rows(self) -> list[list[str]]:
        """A header, and a line for each cluster with its size, share and traits."""
        clusters, shown = self.shown_clusters, slice(MAX_CLUSTERS)
        columns = {"cluster": map(str, clusters), "rows": map("{:,}".format, self.sizes[shown])}
        if self.weights is not None:
            columns["weight"] = map(format_weight, self.weights[shown])
        for name, limits in self.size_limits.items():
            if (limits != limits[0]).any():
                columns[name.removeprefix("size_")] = map(format_weight, limits[shown])
        columns["share"] = map(partial(format_percent, decimals=1), self.shares[shown])
        if self.zones is not None:
            positions = list(map(self.format_position, clusters))
            columns["latitude"], columns["longitude"] = (
                map(itemgetter(i), positions) for i in (0, 1)
            )
            columns["mean km"] = map(self.format_distance, self.zones.mean_km[shown])
            columns["max km"] = map(self.format_distance, self.zones.max_km[shown])
        title = "what sets it apart" if self.zones is None else "center"
        descriptions = list(map(self.describe_cluster, clusters))
        header = [*columns, title if any(descriptions) else ""]
        return [header, *map(list, zip(*columns.values(), descriptions, strict=True))]

    def format_distance(self, kilometers: float) -> str:
        """`kilometers` with one decimal, or with three if the zones are small. NaN is "-"."""
        is_small = self.zones is not None and self.zones.overall_mean_km < 2
        return "-" if np.isnan(kilometers) else f"{kilometers:,.{3 if is_small else 1}f}"

    def list_totals(self) -> list[str]:
        """Lines on all clusters together: the distances of zones, and the sizes under limits."""
        lines = []
        if self.zones is not None:
            mean, largest = self.zones.overall_mean_km, float(np.nanmax(self.zones.max_km))
            lines.append(
                f"distance to the center: mean {self.format_distance(mean)} km, "
                f"largest {self.format_distance(largest)} km"
            )
        if self.size_limits:
            totals = self.sizes.astype(float) if self.weights is None else self.weights
            ratios = self.shares * len(totals)
            limits = [
                f"{LIMIT_PHRASES[name]} {format_weight(values[0])}"
                for name, values in self.size_limits.items()
                if (values == values[0]).all()
            ]
            lines.append(
                f"{'rows' if self.weights is None else 'weight'} of a cluster: "
                f"{format_weight(totals.min())} to {format_weight(totals.max())}, or "
                f"{ratios.min():.2f}× to {ratios.max():.2f}× the mean"
                + (f" (limits: {', '.join(limits)})" if limits else "")
            )
        return lines

    def format_profile_rows(self, profiles: Sequence[Profile]) -> list[ProfileRow]:
        """The lines that describe the first of `profiles` in full."""
        return [row for profile in profiles[:MAX_COLUMNS] for row in profile.format_rows()]

    def format_profile_table(self, title: str, rows: Sequence[ProfileRow]) -> str:
        """A text table of `rows`, with a column for each cluster, or a line if there are many."""
        count = len(self.shown_clusters)
        lines = [[title, *map(str, self.shown_clusters), "all rows"]]
        lines += [[row.label, *row.cells[:count], row.cells[-1]] for row in rows]
        if count > max(MAX_SIDE_BY_SIDE_CLUSTERS, len(rows)):
            lines = [list(line) for line in zip(*lines, strict=True)]
        return format_table(lines, left_aligned=(0,))

    def __repr__(self) -> str:
        size_rows = self.format_size_rows()
        center_rows = [profile.format_center_row() for profile in self.profiles[:MAX_COLUMNS]]
        parts = [format_table(size_rows, left_aligned=(len(size_rows[0]) - 1,))]
        if totals := self.list_totals():
            parts.append("\n".join(totals))
        if center_rows:
            parts.append(self.format_profile_table("center", center_rows))
        if other_rows := self.format_profile_rows(self.other_profiles):
            parts.append(self.format_profile_table("not clustered", other_rows))
        if self.explained is not None:
            parts.append(f"variance explained: {self.explained:z.1%}")
        if self.is_truncated:
            parts.append(f"The tables are truncated to {MAX_CLUSTERS} clusters and columns.")
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        """The tables as HTML, which Jupyter displays."""
        return render_template("summary.html", summary=self)


def format_weight(weight: float) -> str:
    """`weight` as an integer with digit groups, or with four significant digits if it is small."""
    return f"{weight:,.0f}" if 1000 <= weight < 1e15 else f"{weight:.4g}"


def summarize_segments(
    table: CodedTable,
    other_table: CodedTable,
    labels: Labels,
    weights: Weights,
    encoding: Encoding,
    centers: NDArray[Any],
    exact_centers: NDArray[Any],
    fixed_count: int,
    axes: FloatArray,
) -> Summary:
    """The `Summary` of the rows of `table` and `other_table`. `centers` are in `encoding`.

    `exact_centers` are the same in original units, of which the first `fixed_count` are fixed.
    `axes` has the unit basis vectors of each cluster's flat, or none if the clusters are not flats.
    """
    k, sizes = len(centers), count_cluster_rows(labels, len(centers))
    totals = None if weights is None else sum_cluster_weights(labels, weights, k)
    if sizes.sum() < len(labels):
        weights = (labels >= 0) * (1.0 if weights is None else weights)
    other_profiles = build_profiles(other_table, labels, weights, k)
    if isinstance(encoding, SphereEncoding):
        zones = measure_zones(table.values, exact_centers, labels, weights)
        return Summary(sizes, totals, exact_centers, None, [], other_profiles, fixed_count, zones)
    fixed_centers = exact_centers[:fixed_count]
    number_centers = encoding.unscale_centers(centers)[:, encoding.is_number_feature]
    is_number = [column.kind == "number" for column in table.columns]
    number_centers = replace_first_rows(number_centers, fixed_centers[:, is_number].astype(float))
    profiles = build_profiles(
        table,
        labels,
        weights,
        k,
        number_centers=number_centers,
        scale=encoding.scaling.kind,
        fixed_count=fixed_count,
    )
    explained = compute_explained_variance(table, labels, weights, encoding, centers, axes)
    decoded_centers = replace_first_rows(encoding.decode_centers(centers), fixed_centers)
    summary = Summary(
        sizes, totals, decoded_centers, explained, profiles, other_profiles, fixed_count
    )
    if not axes.size:
        return summary
    return replace(summary, directions=[describe_flat(flat, encoding) for flat in axes])


def describe_flat(axes: FloatArray, encoding: Encoding) -> str:
    """A phrase such as "along (x 0.71, y -0.71)", with the largest entries of each of `axes`."""
    names, phrases = encoding.feature_names, []
    for axis in axes[axes.any(axis=1)].round(2):
        indices = np.argsort(-abs(axis), kind="stable")[:MAX_TRAITS]
        phrases.append(f"({', '.join(f'{names[i]} {axis[i]:.2f}' for i in indices if axis[i])})")
    return f"along {' and '.join(phrases)}" if phrases else "one point"


def compute_explained_variance(
    table: CodedTable,
    labels: Labels,
    weights: Weights,
    encoding: Encoding,
    centers: NDArray[Any],
    axes: FloatArray,
) -> float | None:
    """One minus the squared residuals over the total squares, for the observed encoded cells.

    It is None for codes, which have no variance, and for constant or overflowing rows.
    """
    if encoding.indicator_values is None and not encoding.is_number_feature.all():
        return None
    # Relative to a point among the rows, the total squares lose no digits to cancellation.
    origin = centers.mean(axis=0, dtype=np.float64)
    residual_squares, (totals, sums, squares) = 0.0, np.zeros((3, len(origin)))
    with np.errstate(all="ignore"):
        for rows in scratch.iterate_blocks((len(labels), len(origin))):
            offsets = encoding.encode_rows(table.values[rows]) - origin
            residuals = offsets - (centers.take(labels[rows], axis=0) - origin)
            row_weights = np.ones(len(offsets)) if weights is None else weights[rows]
            totals += row_weights.sum()
            if (is_missing := np.isnan(offsets)).any():
                totals -= row_weights @ is_missing
                offsets[is_missing] = residuals[is_missing] = 0
            for cluster_axes in axes.swapaxes(0, 1):
                row_axes = cluster_axes.take(labels[rows], axis=0)
                residuals -= np.vecdot(residuals, row_axes)[:, None] * row_axes
            sums += row_weights @ offsets
            squares += row_weights @ np.square(offsets, out=offsets)
            residual_squares += (row_weights @ np.square(residuals, out=residuals)).sum()
        fraction = 1 - residual_squares / (squares - np.nan_to_num(sums**2 / totals)).sum()
    return float(fraction) if np.isfinite(fraction) else None
