"""The call into the native extension, with its thread count and its timeout."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from pykmeans import _native
from pykmeans.thread_limit import THREAD_STATE, read_default_thread_count

# Below this much estimated work, waking the thread pool costs more than it saves.
MIN_PARALLEL_WORK = 12_000_000
# Caps the instruction set, to measure or rule out one of them. Results do not depend on it.
INSTRUCTION_SET = os.environ.get("PYKMEANS_ISA") or None
NATIVE_TIMEOUT: ContextVar[float | None] = ContextVar("NATIVE_TIMEOUT", default=None)


def resolve_thread_count(n_threads: int | None) -> int:
    """`n_threads` if it is given, else threadpoolctl's limit, else the default."""
    return n_threads or THREAD_STATE.limit or read_default_thread_count()


@contextmanager
def limit_native_calls(timeout_seconds: float) -> Iterator[None]:
    """Make each large native call in the block raise TimeoutError after `timeout_seconds`."""
    with NATIVE_TIMEOUT.set(timeout_seconds if timeout_seconds < threading.TIMEOUT_MAX else None):
        yield


@contextmanager
def interrupt_after(engine: _native.Engine, timeout_seconds: float) -> Iterator[None]:
    """Interrupt `engine` after `timeout_seconds`, and raise TimeoutError if that ends the block."""
    deadline = time.monotonic() + timeout_seconds
    timer = threading.Timer(timeout_seconds, engine.interrupt)
    timer.start()
    try:
        yield
    except KeyboardInterrupt:
        if time.monotonic() < deadline:
            raise
        raise TimeoutError(f"The native call took over {timeout_seconds} seconds.") from None
    finally:
        timer.cancel()
        timer.join()


class Matrix(Protocol):
    """What the work estimate reads from a dense or sparse matrix."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis, starting with the number of rows."""

    @property
    def size(self) -> int:
        """The number of stored values."""


class NativeCaller:
    """Calls native functions, each with a new engine.

    `engine_options` are keyword arguments of `_native.Engine`. Tests use them to force a code path.
    """

    def __init__(self, n_threads: int | None = None, **engine_options: Any) -> None:
        self.n_threads = n_threads
        self.engine_options = {"isa": INSTRUCTION_SET, **engine_options}

    def call[Result](
        self, function: Callable[..., Result], rows: Matrix, *arguments: object, work_per_row: int
    ) -> Result:
        """Return `function(engine, rows, *arguments)`, a Rust function run on a thread pool.

        `work_per_row` estimates the distance evaluations for each row. A small job runs on the
        calling thread. A large one runs on the pool, while the calling thread polls for Ctrl-C.
        """
        row_count, column_count = rows.shape
        work = (rows.size + 8 * row_count + 4 * column_count) * (work_per_row + 32)
        is_parallel = work >= MIN_PARALLEL_WORK or "small_blocks" in self.engine_options
        thread_count = resolve_thread_count(self.n_threads) if is_parallel else None
        self._last_engine = _native.Engine(thread_count, **self.engine_options)
        try:
            if is_parallel and (timeout_seconds := NATIVE_TIMEOUT.get()) is not None:
                with interrupt_after(self._last_engine, timeout_seconds):
                    return function(self._last_engine, rows, *arguments)
            return function(self._last_engine, rows, *arguments)
        except _native.NotFiniteError:
            self.locate_nonfinite_value(rows)
            raise

    def locate_nonfinite_value(self, rows: Any) -> None:
        """Do nothing. A subclass raises an error with the position of NaN or infinity in `rows`."""

    def get_counters(self) -> dict[str, int]:
        """The last call's distance evaluations by stage, and its time in parallel regions."""
        return self._last_engine.get_counters()
