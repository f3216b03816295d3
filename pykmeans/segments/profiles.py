"""The profile of a column: its value in each cluster, compared with that in all rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays.scaling import Scaling
from pykmeans.arrays.types import FloatArray, Labels, Weights
from pykmeans.formatting import format_exactly, format_numbers, format_percent
from pykmeans.tables.schema import CodedTable
from pykmeans.tables.statistics import compute_cluster_means, sum_category_weights

# Of a column with more categories, a table shows only those that lead in some cluster.
MAX_LISTED_CATEGORIES = 8
SIGN_SAMPLE_ROWS = 10_000


class ProfileRow(NamedTuple):
    """One line of a table that has a column for each cluster, and a last one for all rows."""

    label: str
    cells: list[str]
    scores: list[float]
    """For each cluster, how far it is from all rows, on the scale of standard deviations."""


class NumberProfile(NamedTuple):
    """A column of numbers, in its original units."""

    name: str
    centers: FloatArray
    overall: float
    deviation: float
    scores: FloatArray
    is_nonnegative: bool
    fixed_count: int = 0
    """The number of fixed centers, which come first and are shown with every digit."""

    def get_strength(self, cluster: int) -> float:
        """How much the column distinguishes `cluster`, in standard deviations."""
        return float(abs(self.scores[cluster]))

    def describe_trait(self, cluster: int) -> str:
        """A phrase such as "high Milk (6.0×)", whose factor is left out if it is near 1."""
        center, score = self.centers[cluster], self.scores[cluster]
        has_ratio = self.is_nonnegative and center >= 0 and self.overall > 0
        ratio = center / self.overall if has_ratio else 1
        factor = "" if 0.67 < ratio < 1.5 else f" ({ratio:z.{1 if ratio > 1 else 2}f}×)"
        return f"{'high' if score > 0 else 'low'} {self.name}{factor}"

    def format_center_row(self) -> ProfileRow:
        """Each cluster's center, and then that of all rows."""
        cells = format_numbers([*self.centers.tolist(), self.overall], self.deviation)
        cells[: self.fixed_count] = map(format_exactly, self.centers[: self.fixed_count])
        return ProfileRow(self.name, cells, self.scores.tolist())

    def format_rows(self) -> list[ProfileRow]:
        """The lines that describe the column in full."""
        return [self.format_center_row()]

    def get_fields(self) -> dict[str, Any]:
        """The members of the column's JSON object."""
        return {"centers": self.centers, "all_rows": self.overall}


class CategoryProfile(NamedTuple):
    """A column of categories, or of booleans as "no" and "yes"."""

    name: str
    categories: Sequence[Any]
    fractions: FloatArray
    """By cluster and category. The last row is for all rows."""
    scores: FloatArray
    """Each fraction minus that of all rows, over 1/2, the largest deviation of an indicator."""
    is_boolean: bool

    def get_strength(self, cluster: int) -> float:
        """The score of the category that is most overrepresented in `cluster`."""
        return float(self.scores[cluster].max())

    def describe_trait(self, cluster: int) -> str:
        """A phrase such as "color = blue (90%)", for the most overrepresented category."""
        code = int(self.scores[cluster].argmax())
        fraction = format_percent(self.fractions[cluster, code])
        return f"{self.name} = {self.categories[code]} ({fraction})"

    def format_center_row(self) -> ProfileRow:
        """Each cluster's most frequent category, or for a boolean the percentage of yes."""
        if self.is_boolean:
            return self.format_rows()[0]
        modes = (
            self.categories[int(row.argmax())] if row[0] >= 0 else "-" for row in self.fractions
        )
        return ProfileRow(self.name, list(map(str, modes)), [0.0] * (len(self.fractions) - 1))

    def format_rows(self) -> list[ProfileRow]:
        """A line of percentages for each main category, by decreasing frequency."""
        overall, scores = self.fractions[-1], self.scores
        codes = np.flatnonzero(overall).tolist()
        if len(codes) > MAX_LISTED_CATEGORIES:
            leaders = [*np.nan_to_num(self.fractions).argmax(axis=1), *scores.argmax(axis=1)]
            codes = np.unique([*leaders, *np.argsort(-overall, kind="stable")[:3]]).tolist()
        return [
            ProfileRow(
                f"{self.name} = {self.categories[code]}",
                list(map(format_percent, self.fractions[:, code])),
                scores[:, code].tolist(),
            )
            for code in ([1] if self.is_boolean else sorted(codes, key=lambda c: -overall[c]))
        ]

    def get_fields(self) -> dict[str, Any]:
        """The members of the column's JSON object."""
        fields = {"categories": list(map(str, self.categories)), "fractions": self.fractions[:-1]}
        return fields | {"all_rows": self.fractions[-1]}


type Profile = NumberProfile | CategoryProfile


def build_profiles(
    table: CodedTable,
    labels: Labels,
    weights: Weights,
    k: int,
    *,
    number_centers: NDArray[Any] | None = None,
    scale: str = "standard",
    fixed_count: int = 0,
) -> list[Profile]:
    """A profile for each column of `table`.

    `number_centers` has a column for each column of numbers, by default its means. With the `scale`
    "log", centers are compared with all rows by their logarithms. The first `fixed_count` centers
    are fixed.
    """
    if not table.columns:
        return []
    numbers = table.select_numbers()
    if number_centers is None:
        number_centers = compute_cluster_means(numbers, labels, weights, k)
    overall = Scaling.fit(numbers, "log" if scale == "log" else "standard", weights)
    with np.errstate(all="ignore"):
        means, upper_values = overall.inverse_transform(np.array([[0.0], [1.0]]))
        scores = np.nan_to_num(overall.transform(number_centers)) * (overall.deviations > 0)
        deviations = np.abs(upper_values - means) * (overall.deviations > 0)
    has_negative = (numbers[:: 1 + len(numbers) // SIGN_SAMPLE_ROWS] < 0).any(axis=0)
    number_fields = zip(number_centers.T, means, deviations, scores.T, ~has_negative, strict=True)

    profiles: list[Profile] = []
    for index, column in enumerate(table.columns):
        if column.kind == "number":
            profiles.append(NumberProfile(column.name, *next(number_fields), fixed_count))
            continue
        totals = sum_category_weights(table, index, labels, weights, k)
        totals = np.vstack([totals, totals.sum(axis=0)])
        row_totals = totals.sum(axis=1, keepdims=True)
        fractions = totals / np.where(row_totals > 0, row_totals, np.nan)
        is_boolean = column.kind == "boolean"
        categories = ("no", "yes") if is_boolean else column.categories
        excess = np.nan_to_num(2 * (fractions[:-1] - fractions[-1]))
        profiles.append(CategoryProfile(column.name, categories, fractions, excess, is_boolean))
    return profiles
