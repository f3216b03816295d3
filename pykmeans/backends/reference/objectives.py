"""Turns a `Variant` into the reference's objective."""

from collections.abc import Callable

from pykmeans.arrays.types import DenseRows
from pykmeans.backends.jobs import Variant
from pykmeans.backends.reference.conversion import get_precision
from pykmeans.reference.flats import FlatsObjective
from pykmeans.reference.fuzzy import FuzzyObjective, HarmonicObjective
from pykmeans.reference.medians import MediansObjective
from pykmeans.reference.minkowski import MinkowskiObjective
from pykmeans.reference.mixture import MixtureObjective
from pykmeans.reference.modes import ModesObjective
from pykmeans.reference.objective import Objective


def create_objective(variant: Variant, rows: DenseRows) -> Objective:
    """The reference `Objective` that `variant` names, with centers in the precision of `rows`."""
    precision = get_precision(rows)
    constructors: dict[str, Callable[..., Objective]] = {
        "medians": lambda: MediansObjective(precision),
        "modes": lambda numeric_count, gamma: ModesObjective(int(numeric_count), gamma, precision),
        "minkowski": lambda p, smoothing: MinkowskiObjective(p, smoothing, precision),
        "flats": lambda dimension: FlatsObjective(int(dimension)),
        "fuzzy": FuzzyObjective,
        "harmonic": HarmonicObjective,
    }
    if variant.name in constructors:
        return constructors[variant.name](*variant.parameters)
    # A mixture's name is its covariance type.
    return MixtureObjective(variant.name, *variant.parameters)
