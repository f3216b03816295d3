"""The result of an audit, and its text."""

from collections.abc import Sequence
from dataclasses import dataclass

from pykmeans.public_names import export_class


@export_class
@dataclass(frozen=True)
class Report:
    """The result of `verify`. It prints as a summary of four lines."""

    n_rows: int
    checked_rows: int
    """The number of rows whose label was checked."""
    wrong_labels: list[int]
    """The indices of the checked rows whose label is not the one that the centers give."""
    stated_inertia: float
    """The model's `inertia_`."""
    exact_inertia: float
    """The objective's value for the model's centers and labels."""
    off_centers: list[int]
    """The indices of the clusters whose center is not the optimal one for their rows."""
    claims_fixed_point: bool
    """Whether the model states that it reached a fixed point, so `off_centers` must be empty."""
    wrong_centers: Sequence[int] = ()
    """The indices of the clusters whose center the fit cannot have returned."""
    inertia_tolerance: float = 0.0
    """The rounding error allowed in `stated_inertia`. It is 0 for a model in exact arithmetic."""
    label_kind: str = "nearest center"
    """What a correct label names."""
    center_kind: str = "mean"
    """The optimal center of the objective, such as "mean" or "median"."""
    center_note: str = ""
    """What the audit did and did not establish about centers that it did not prove optimal."""
    broken_limits: Sequence[int] = ()
    """The indices of the clusters whose size is outside the limits of a `BalancedKMeans`."""

    @property
    def centers_are_means(self) -> bool:
        """Whether `off_centers` is empty."""
        return not self.off_centers

    @property
    def inertia_is_correct(self) -> bool:
        """Whether `stated_inertia` is within `inertia_tolerance` of `exact_inertia`."""
        error = abs(self.stated_inertia - self.exact_inertia)
        return self.stated_inertia == self.exact_inertia or error < self.inertia_tolerance

    @property
    def ok(self) -> bool:
        """Whether no label, center or inertia is wrong. This is the truth value of the report."""
        has_wrong_center = self.wrong_centers or (self.claims_fixed_point and self.off_centers)
        has_wrong_label = self.wrong_labels or self.broken_limits
        return self.inertia_is_correct and not has_wrong_label and not has_wrong_center

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return (
            f"Audit {'passed' if self.ok else 'FAILED'}\n"
            f"  labels:  {self._describe_labels()}\n"
            f"  inertia: {self._describe_inertia()}\n"
            f"  centers: {self._describe_centers()}"
        )

    def _describe_labels(self) -> str:
        """The line of the summary on the labels."""
        coverage = f"({self.checked_rows:,} of {self.n_rows:,} rows checked)"
        if broken := self.broken_limits:
            return f"WRONG: {len(broken):,} clusters break a size limit, first cluster {broken[0]}"
        if self.wrong_labels:
            return f"{len(self.wrong_labels):,} WRONG, first row {self.wrong_labels[0]} {coverage}"
        precision = ", up to rounding" if self.inertia_tolerance else ""
        return f"each is the {self.label_kind}{precision} {coverage}"

    def _describe_inertia(self) -> str:
        """The line of the summary on the inertia."""
        stated, exact = self.stated_inertia, self.exact_inertia
        if not self.inertia_is_correct:
            return f"WRONG: {stated!r} is stated, {exact!r} is recomputed"
        if stated == exact:
            return f"{exact!r}, {'as recomputed' if self.inertia_tolerance else 'exact'}"
        return f"{stated!r}, within rounding of the recomputed {exact!r}"

    def _describe_centers(self) -> str:
        """The line of the summary on the centers."""
        if wrong := self.wrong_centers:
            return (
                f"{len(wrong):,} WRONG, first cluster {wrong[0]}: the fit cannot have ended there"
            )
        if self.off_centers:
            return (
                f"{len(self.off_centers):,} not the {self.center_kind} of their rows, "
                f"first cluster {self.off_centers[0]}; {self.center_note}"
            )
        precision = "" if self.inertia_tolerance else "exact "
        return self.center_note or f"each is the {precision}{self.center_kind} of its rows"
