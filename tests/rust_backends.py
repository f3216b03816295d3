"""Rust backends that force each assignment strategy, instruction set and thread count."""

import os
import random
from itertools import product

from pykmeans._native import detect_instruction_sets
from pykmeans.backends.rust.backend import RustBackend

STRATEGIES = [
    (None, None),
    ("brute_force", None),
    ("kdtree", None),
    *product(["elkan", "hamerly", "yinyang"], ["int8", "int16"]),
]
# If positive, each input runs under only this many random configurations, and the default one.
SAMPLED = int(os.environ.get("PYKMEANS_BACKENDS", 0))


def iterate_backends(thread_counts=(1, 3)):
    """Yield (description, backend): the default, then each strategy on each instruction set.

    Each runs with the normal block sizes, and with small blocks on each of `thread_counts`.
    """
    yield "default", RustBackend()
    configurations = list(product([None, *thread_counts], STRATEGIES, detect_instruction_sets()))
    if SAMPLED:
        configurations = random.sample(configurations, SAMPLED)
    for thread_count, (strategy, quantization_width), isa in configurations:
        overrides = {"strategy": strategy, "quantization_width": quantization_width, "isa": isa}
        overrides |= {"small_blocks": True} if thread_count else {}
        yield f"{overrides}, {thread_count} threads", RustBackend(thread_count, **overrides)
