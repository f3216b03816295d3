"""The k-means settings that quantization and segmentation share."""

from pykmeans.algorithms.draws import compute_default_trials, draw_plusplus_uniforms
from pykmeans.algorithms.generators import RandomGenerator
from pykmeans.backends.jobs import FitJob

TOLERANCE = 1e-3


def create_plusplus_job(k: int, run_count: int, generator: RandomGenerator) -> FitJob:
    """A job of `run_count` runs of Lloyd's algorithm, each seeded by greedy k-means++."""
    starts = [
        draw_plusplus_uniforms(k, compute_default_trials(k), generator) for _ in range(run_count)
    ]
    return FitJob(k, starts, tol=TOLERANCE)
