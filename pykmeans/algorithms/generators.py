"""Converts `random_state` to a random generator, and saves and restores its state."""

import threading
from numbers import Integral
from typing import Any

import numpy as np

from pykmeans.validation.parameters import validate_count

type RandomGenerator = np.random.RandomState | np.random.Generator

MAX_SEED = 2**32 - 1
_thread_local = threading.local()


def resolve_generator(random_state: Any, *, is_temporary: bool = True) -> RandomGenerator:
    """The NumPy random generator for `random_state`, as scikit-learn interprets that parameter.

    With `is_temporary`, an integer reseeds a generator that the next such call on this thread
    reuses. The caller must then neither store the result nor pass it to user code.
    """
    if isinstance(random_state, np.random.Generator):
        return random_state
    generator: RandomGenerator
    if is_seed := isinstance(random_state, Integral):
        validate_count("random_state", int(random_state), 0, MAX_SEED)
    if is_temporary and is_seed:
        # Constructing a RandomState takes as long as a small fit. Reseeding one does not.
        if not hasattr(_thread_local, "generator"):
            _thread_local.generator = np.random.RandomState()
        _thread_local.generator.seed(random_state)
        generator = _thread_local.generator
    else:
        from sklearn.utils import check_random_state

        generator = check_random_state(random_state)
    return generator


def draw_key(generator: RandomGenerator) -> int:
    """A random 64-bit integer, which seeds other random draws."""
    return int.from_bytes(generator.bytes(8))


def derive_generator(random_state: Any) -> np.random.Generator:
    """A new generator that `random_state` seeds."""
    return np.random.default_rng(draw_key(resolve_generator(random_state)))


def draw_seed(random_state: Any) -> Any:
    """`random_state` itself if it is an integer, and else an integer seed drawn from it."""
    if isinstance(random_state, Integral):
        return random_state
    return draw_key(resolve_generator(random_state)) & MAX_SEED


def get_generator_state(generator: RandomGenerator) -> Any:
    """The state of a NumPy `Generator` or `RandomState`, as a dictionary."""
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.bit_generator.state


def set_generator_state(generator: RandomGenerator, state: Any) -> None:
    """Restore the `state` from `get_generator_state` to a NumPy `Generator` or `RandomState`."""
    if isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state
