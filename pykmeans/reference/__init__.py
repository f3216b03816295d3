"""The specification: textbook k-means in exact arithmetic, on lists, with the standard library.

Start with `lloyd.py`. Throughout, `rows` are the data points, `weights` has one entry per row,
`i` is the index of a row and `j` that of a cluster. The members of a cluster are row indices.

>>> rows = convert_to_exact_rows([[0.0], [1.0], [10.0], [12.0]])
>>> result = run_lloyd(rows, [1, 1, 1, 1], seed_forgy(rows, [0, 1]))
>>> result.labels, [float(center[0]) for center in result.centers], float(result.inertia)
([0, 0, 1, 1], [0.5, 11.0], 2.5)
"""

from pykmeans.reference.arithmetic import (
    FLOAT32,
    FLOAT64,
    Precision,
    compute_squared_distance,
    convert_to_exact_rows,
    round_to_float,
    round_to_precision,
)
from pykmeans.reference.classic_seedings import (
    seed_bradley_fayyad,
    seed_maximin,
    seed_random_partition,
    seed_uniform,
)
from pykmeans.reference.lloyd import (
    Clustering,
    assign_labels,
    compute_inertia,
    compute_mean,
    find_nearest_center,
    run_lloyd,
    select_best_run,
)
from pykmeans.reference.minibatch import RunningSums
from pykmeans.reference.scalable import draw_scalable_plusplus_indices
from pykmeans.reference.seeding import draw_plusplus_indices, seed_forgy

__all__ = [
    "FLOAT32",
    "FLOAT64",
    "Clustering",
    "Precision",
    "RunningSums",
    "assign_labels",
    "compute_inertia",
    "compute_mean",
    "compute_squared_distance",
    "convert_to_exact_rows",
    "draw_plusplus_indices",
    "draw_scalable_plusplus_indices",
    "find_nearest_center",
    "round_to_float",
    "round_to_precision",
    "run_lloyd",
    "seed_bradley_fayyad",
    "seed_forgy",
    "seed_maximin",
    "seed_random_partition",
    "seed_uniform",
    "select_best_run",
]
