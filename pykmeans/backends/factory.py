"""Chooses the backend. No other module tests which backend it holds."""

import sys
import warnings
from typing import Any

from pykmeans.arrays.dask_collections import is_partitioned
from pykmeans.backends.protocol import Backend, LocalBackend
from pykmeans.backends.reference.backend import ReferenceBackend
from pykmeans.backends.rust.backend import RustBackend

BACKEND_NAMES = ("rust", "reference")


def select_backend(name: str, n_threads: int | None = None) -> LocalBackend:
    """The backend called `name`, which is one of `BACKEND_NAMES`."""
    return RustBackend(n_threads) if name == "rust" else ReferenceBackend()


def select_backend_for_input(
    X: object, local_backend: LocalBackend, algorithm: object = "lloyd"
) -> Backend[Any]:
    """The Dask backend if `X` is a Dask array or frame, else `local_backend`.

    The reference has no distributed form, so it stays, and `gather_if_dask` applies to `X`.
    Raises ValueError if the Dask backend cannot run `algorithm`.
    """
    if not (is_partitioned(X) and isinstance(local_backend, RustBackend)):
        return local_backend
    if algorithm not in ("lloyd", "elkan"):
        raise ValueError(
            f"algorithm={algorithm!r} does not run on Dask input. Use 'lloyd', or pass X.compute()."
        )
    from pykmeans.backends.dask.backend import DaskBackend

    return DaskBackend(local_backend.n_threads, local_backend.engine_options)


def detach_labels(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's `state` with a Dask array `labels_` as NumPy's, so that it needs no cluster.

    If workers hold the labels and cannot be asked for them, they are left out with a warning.
    """
    if not is_partitioned(labels := state.get("labels_")):
        return state
    # Without a client, `distributed` need not be installed.
    futures = sys.modules["distributed"].futures_of(labels) if "distributed" in sys.modules else []
    if not futures:
        return state | {"labels_": state["labels_"].compute(scheduler="sync")}
    # A worker pickles a task's result in its event loop, where it cannot wait for a client.
    client = futures[0].client
    if client.status == "running" and not client.asynchronous:
        return state | {"labels_": client.compute(labels, sync=True)}
    message = "labels_ is left out, as its workers cannot be reached. predict(X) gives it again."
    warnings.warn(message, stacklevel=2)
    return {name: value for name, value in state.items() if name != "labels_"}
