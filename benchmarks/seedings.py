"""Inertia and time for each seeding and algorithm, relative to k-means++ with Lloyd's algorithm.

Each figure is a geometric mean over the data sets, of single runs from ten random seeds.
"""

import argparse
from functools import partial

import numpy as np
from environment import describe_cpu
from markdown_table import print_header, print_row
from sklearn import datasets
from timing import time_call

from pykmeans import KMeans

SEEDINGS = (
    "k-means++", "k-means||", "maximin", "bradley-fayyad", "lbg", "first",
    "random", "random-partition", "uniform",
)  # fmt: skip
ALGORITHMS = ("lloyd", "macqueen", "hartigan-wong", "hartigan-wong-best")
SEED_COUNT = 10

# The rows and k.
type Problem = tuple[np.ndarray, int]


def load_problem(argument: str) -> Problem:
    """Read the command-line argument FILE.csv:K."""
    path, _, k = argument.rpartition(":")
    return np.loadtxt(path, delimiter=",", ndmin=2), int(k)


def sum_inertia_over_seeds(X: np.ndarray, k: int, **options: str) -> float:
    models = (KMeans(k, n_init=1, random_state=seed, **options) for seed in range(SEED_COUNT))
    return sum(model.fit(X).inertia_ for model in models)


def measure_geometric_means(problems: list[Problem], **options: str) -> np.ndarray:
    """Return the geometric means of the seconds and of the inertia of `KMeans(**options)`."""
    timings = [time_call(partial(sum_inertia_over_seeds, X, k, **options)) for X, k in problems]
    return np.exp(np.log(timings).mean(axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", type=load_problem, metavar="FILE.csv:K")
    default_problems = [(datasets.load_digits().data, 10), (datasets.load_wine().data, 7)]
    problems = parser.parse_args().problems or default_problems
    print(describe_cpu())
    print_header(["`init`"], ALGORITHMS)
    sum_inertia_over_seeds(*problems[0])  # Warm-up.
    baseline = measure_geometric_means(problems)
    for init in SEEDINGS:
        cells = []
        for algorithm in ALGORITHMS:
            means = measure_geometric_means(problems, init=init, algorithm=algorithm)
            time_ratio, inertia_ratio = means / baseline
            cells.append(f"{inertia_ratio - 1:+.1%}, {time_ratio:.1f}×")
        print_row(f"`{init}`", *cells)


if __name__ == "__main__":
    main()
