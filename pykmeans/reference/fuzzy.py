"""Fuzzy c-means and k-harmonic means, in which every row contributes to every center.

Bezdek, Ehrlich and Full (1984), doi:10.1016/0098-3004(84)90020-7.
Zhang, "Generalized k-harmonic means" (SDM 2001).
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pykmeans.reference.arithmetic import (
    Vector,
    compute_dot_product,
    compute_inverse_powers,
    normalize_sum,
)
from pykmeans.reference.objective import Objective, RowEvaluation, State


class RowTerms(NamedTuple):
    """One row's cost, its membership in each cluster, and its coefficient in each one's mean."""

    cost: float
    memberships: list[float]
    coefficients: list[float]


class SoftAssignment(Objective):
    """An objective whose step moves each center toward a weighted mean of all rows."""

    @abstractmethod
    def compute_row_terms(self, distances: Vector) -> RowTerms:
        """Return a row's cost, its memberships, and its coefficients in the centers' means.

        `distances` are the Euclidean distances from the row to the centers.
        """

    @property
    def step_size(self) -> float:
        """The fraction of the distance to its weighted mean that a center moves in one step."""
        return 1.0

    def evaluate_rows(self, rows: Sequence[Vector], state: State) -> list[RowEvaluation]:
        """Return each row's nearest center in `state`, its cost, and its memberships."""
        evaluations = []
        for row in rows:
            distances = [math.dist(row, center) for center in state]
            cost, memberships, _ = self.compute_row_terms(distances)
            evaluations.append(RowEvaluation(distances.index(min(distances)), cost, memberships))
        return evaluations

    def update_state(self, rows: Sequence[Vector], weights: Vector, state: State) -> State:
        """Return the centers `state`, each moved by `step_size` toward its weighted mean."""
        terms = [self.compute_row_terms([math.dist(row, c) for c in state]) for row in rows]
        columns = list(zip(*rows, strict=True))
        step_size, new_state = self.step_size, list(state)
        for j, center in enumerate(state):
            coefficients = [weight * terms[i].coefficients[j] for i, weight in enumerate(weights)]
            if any(coefficients):
                fractions = normalize_sum(coefficients)
                mean = [compute_dot_product(fractions, column) for column in columns]
                pairs = zip(center, mean, strict=True)
                new_state[j] = [(1 - step_size) * c + step_size * x for c, x in pairs]
        return new_state


@dataclass
class FuzzyObjective(SoftAssignment):
    """Fuzzy c-means with fuzzifier `m`: a row's cost is Σ uᵐ·distance² at optimal memberships u."""

    m: float

    def compute_row_terms(self, distances: Vector) -> RowTerms:
        """Return a row's cost Σ uᵐ·d², its memberships u, and its coefficients uᵐ in the means."""
        memberships = normalize_sum(compute_inverse_powers(distances, 2 / (self.m - 1)))
        coefficients = [membership**self.m for membership in memberships]
        cost = compute_dot_product(coefficients, [distance**2 for distance in distances])
        return RowTerms(cost, memberships, coefficients)


@dataclass
class HarmonicObjective(SoftAssignment):
    """K-harmonic means: a row's cost is the harmonic mean of distance^`p` over the centers."""

    p: float

    def compute_row_terms(self, distances: Vector) -> RowTerms:
        """Return a row's cost k / Σ d⁻ᵖ, its memberships, and its coefficients in the means."""
        min_distance = min(distances)
        inverse_sum = math.fsum(compute_inverse_powers(distances, self.p))
        affinities = compute_inverse_powers(distances, self.p + 2)
        coefficients = [
            min_distance ** (self.p - 2) * affinity / inverse_sum**2 for affinity in affinities
        ]
        cost = len(distances) * min_distance**self.p / inverse_sum
        return RowTerms(cost, normalize_sum(affinities), coefficients)

    @property
    def step_size(self) -> float:
        """The fraction of the distance to its weighted mean that a center moves in one step.

        A full step overshoots by a factor of up to p − 1, and can diverge for p > 3.
        """
        return 2 / self.p
