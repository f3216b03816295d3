"""The deadline of the solver, and the counters of its work."""

import math
import time
from dataclasses import dataclass, field
from typing import Self

# A low estimate of one core's rate in LAPACK, by which a call that cannot be interrupted is timed.
OPERATIONS_PER_SECOND = 1e10


@dataclass
class WorkCounters:
    """The field names are the keys of `OptimalKMeans.work_`."""

    nodes: int = 0
    steps: int = 0
    eigendecompositions: int = 0


@dataclass(frozen=True)
class SolverBudget:
    """A `deadline` on the `time.monotonic` clock, and `counters` of the work done so far."""

    deadline: float
    counters: WorkCounters = field(default_factory=WorkCounters)

    @classmethod
    def from_timeout(cls, timeout_seconds: float | None) -> Self:
        """A budget that expires `timeout_seconds` from now, or never if that is None."""
        return cls(math.inf if timeout_seconds is None else time.monotonic() + timeout_seconds)

    def get_remaining_seconds(self) -> float:
        """The time until the deadline: 0 once it has passed, and infinity if there is none."""
        return max(0.0, self.deadline - time.monotonic())

    def has_time_for(self, operation_count: float) -> bool:
        """Whether a call of about `operation_count` operations would end before the deadline."""
        return self.get_remaining_seconds() > operation_count / OPERATIONS_PER_SECOND
