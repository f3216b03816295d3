"""Wall-clock timing of calls."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

# After a call, a library's threads spin for a while and would slow down the next library.
SPIN_DOWN_SECONDS = 0.1


class Timing(NamedTuple):
    seconds: float
    result: Any


def wait_for_idle_threads() -> None:
    time.sleep(SPIN_DOWN_SECONDS)


def time_call(call: Callable[[], Any]) -> Timing:
    start_time = time.perf_counter()
    result = call()
    return Timing(time.perf_counter() - start_time, result)


def time_repeatedly(call: Callable[[], Any], budget_seconds: float, max_calls: int = 500) -> Timing:
    """Repeat `call` until `budget_seconds` or `max_calls` is reached.

    Returns the minimum duration and the last result.
    """
    durations: list[float] = []
    while sum(durations) < budget_seconds and len(durations) < max_calls:
        seconds, result = time_call(call)
        durations.append(seconds)
    return Timing(min(durations), result)


def measure_min_seconds(call: Callable[[], object], budget_seconds: float = 0.3) -> float:
    """Return the minimum duration of `call` within `budget_seconds`, starting from idle threads."""

    def call_and_free_result() -> None:
        call()

    wait_for_idle_threads()
    return time_repeatedly(call_and_free_result, budget_seconds).seconds


def time_adaptively(call: Callable[[], Any], repeat_below_seconds: float) -> Timing:
    """Time one `call`. If it takes under `repeat_below_seconds`, use the minimum of repeats."""
    wait_for_idle_threads()
    seconds, result = time_call(call)
    return Timing(seconds if seconds > repeat_below_seconds else measure_min_seconds(call), result)
