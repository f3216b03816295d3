"""What `pykmeans fit` has found, from which its text, its JSON and its page are made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pykmeans.cli.read.dataset import Dataset
from pykmeans.segments.numbering import Move
from pykmeans.segments.summary import Summary

# `dataclass` evaluates the annotations, and these names would import scikit-learn.
if TYPE_CHECKING:
    from pykmeans import Report, Segmenter


@dataclass
class Study:
    dataset: Dataset
    model: Segmenter
    summary: Summary
    algorithm: str
    choice: Any = None
    """The result of `pykmeans.choose_k`, if that decided k."""
    moves: list[Move] | None = None
    """With --from, the rows whose cluster differs from the one that the old model gives them."""
    audit: Report | None = None
    fixed_names: Sequence[str | None] = ()

    @property
    def scale(self) -> str:
        """The value of --scale, or "sphere" for coordinates."""
        return "sphere" if self.summary.zones else self.model.scale
