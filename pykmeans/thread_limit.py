"""Thread limits: those that the user sets on the extension, and those that it sets on BLAS."""

import ctypes
import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import threadpoolctl

MAX_THREADS = 1024

# A library's path, and the thread that its thread count applies to, or None for all threads.
type BlasScope = tuple[str, int | None]

BLAS_LOCK = threading.Lock()
BLAS_BLOCKS: defaultdict[BlasScope, set[object]] = defaultdict(set)
BLAS_ORIGINAL_COUNTS: dict[BlasScope, int] = {}


class DefaultThreadCount(int):
    """A count that is no limit. threadpoolctl lifts a limit by setting the count that it read."""


class ThreadState(threading.local):
    """As in OpenMP, a limit belongs to the thread that set it, so limits may overlap in time."""

    limit: int | None = None


THREAD_STATE = ThreadState()


class ThreadLimitController(threadpoolctl.LibController):  # type: ignore[misc]
    """Lets threadpoolctl limit pykmeans along with OpenMP, which scikit-learn's k-means uses."""

    user_api, internal_api = "openmp", "pykmeans"
    filename_prefixes, check_symbols = ("_native",), ("PYKMEANS_EXTENSION",)

    def get_num_threads(self) -> int:
        """For threadpoolctl: the calling thread's limit, else the default."""
        return THREAD_STATE.limit or DefaultThreadCount(read_default_thread_count())

    def set_num_threads(self, num_threads: int) -> None:
        """For threadpoolctl: limit the threads of the calling thread's jobs, or lift the limit."""
        is_default = isinstance(num_threads, DefaultThreadCount)
        THREAD_STATE.limit = None if is_default else min(max(num_threads, 1), MAX_THREADS)

    def get_version(self) -> None:
        """For threadpoolctl, which requires this method: None, as no version is reported."""
        return None


def register_with_threadpoolctl() -> None:
    """Make the extension visible to threadpoolctl, which limits only libraries that are loaded."""
    threadpoolctl.register(ThreadLimitController)
    # Not an import, because `pykmeans.reference` works without the extension.
    if spec := find_spec("pykmeans._native"):
        ctypes.CDLL(spec.origin)


def read_thread_variable(name: str) -> int | None:
    """The first entry of the environment variable `name`, if it is a positive integer."""
    first_entry = os.environ.get(name, "").split(",")[0].strip()
    return min(int(first_entry), MAX_THREADS) or None if first_entry.isdecimal() else None


def read_default_thread_count() -> int:
    """OMP_NUM_THREADS if it is set, else the number of usable cores; at most OMP_THREAD_LIMIT."""
    from pykmeans import _native

    thread_count = read_thread_variable("OMP_NUM_THREADS") or _native.count_usable_cores()
    return min(thread_count, read_thread_variable("OMP_THREAD_LIMIT") or MAX_THREADS)


def set_blas_thread_count(library: threadpoolctl.LibController, thread_count: int) -> None:
    """Set the thread count of the BLAS `library`, and let any thread change it again."""
    library.set_num_threads(thread_count)
    # Otherwise threadpoolctl ignores other threads' settings for as long as this thread lives.
    threadpoolctl.OpenBLASController.clear_controlling_thread()


@contextmanager
def limit_blas_threads(thread_count: int) -> Iterator[None]:
    """Lower each loaded BLAS library to at most `thread_count` threads in the `with` block.

    Blocks may overlap on several threads. The lowest count then holds until the last one ends.
    """
    libraries: dict[BlasScope, threadpoolctl.LibController] = {}
    for library in threadpoolctl.get_cached_controller().select(user_api="blas").lib_controllers:
        is_process_wide = getattr(library, "threading_layer", None) == "pthreads"
        libraries[library.filepath, None if is_process_wide else threading.get_ident()] = library
    block = object()

    def restore_counts() -> None:
        """End `block`, and restore each library that is in no other. It may be called twice."""
        for scope, library in libraries.items():
            BLAS_BLOCKS[scope].discard(block)
            if not BLAS_BLOCKS[scope] and scope in BLAS_ORIGINAL_COUNTS:
                set_blas_thread_count(library, BLAS_ORIGINAL_COUNTS[scope])
                del BLAS_ORIGINAL_COUNTS[scope]

    try:
        with BLAS_LOCK:
            for scope, library in libraries.items():
                BLAS_BLOCKS[scope].add(block)
                if library.num_threads > thread_count:
                    BLAS_ORIGINAL_COUNTS.setdefault(scope, library.num_threads)
                    set_blas_thread_count(library, thread_count)
        yield
        with BLAS_LOCK:
            restore_counts()
    except BaseException:
        # This includes a KeyboardInterrupt while the counts are lowered or restored.
        with BLAS_LOCK:
            restore_counts()
        raise
