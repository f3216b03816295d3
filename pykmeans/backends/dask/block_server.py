"""Holds some blocks of rows for the duration of a fit, and replies to the driver's requests."""

import threading
import weakref
from collections.abc import Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from pykmeans import _native
from pykmeans.arrays.convert import convert_to_rows
from pykmeans.arrays.types import LocalRows, Weights
from pykmeans.engine import NativeCaller

# The block's index among all blocks, the index of its first row, its rows and their weights.
type Block = tuple[int, int, LocalRows, Weights]
# Requests, each with the future for its reply. None stops the server.
type RequestQueue = SimpleQueue[tuple[bytes, Future[bytes]] | None]


class JobSpec(NamedTuple):
    """The settings that all servers of a fit share."""

    layout: tuple[int, int, bool]
    """The total row count, the column count, and whether the rows are float32."""
    k: int
    n_threads: int | None
    engine_options: dict[str, Any]


class BlockServer:
    """Runs a thread on whose stack the extension keeps the labels and bounds of `blocks`."""

    def __init__(
        self, spec: JobSpec, blocks: Sequence[Block], default_threads: int, **engine_options: Any
    ) -> None:
        engine_options |= spec.engine_options
        engine = _native.Engine(spec.n_threads or default_threads, **engine_options)
        self.requests: RequestQueue = SimpleQueue()
        arguments = engine, spec, [align_block(*block) for block in blocks], self.requests
        self.thread = threading.Thread(
            target=serve_requests, args=arguments, name="pykmeans-server", daemon=True
        )
        self.close = weakref.finalize(self, stop_server, engine, self.requests, self.thread)
        self.thread.start()

    def submit_request(self, request: bytes) -> Future[bytes]:
        """Queue the serialized `request` for the server's thread; return its reply's future."""
        reply: Future[bytes] = Future()
        # A running future cannot be canceled while the thread computes its result.
        reply.set_running_or_notify_cancel()
        self.requests.put((request, reply))
        return reply


def align_block(index: int, first_row: int, rows: LocalRows, weights: Weights) -> Block:
    """A block of rows and weights, copied if unaligned, as it may be after a network transfer."""
    weights = weights if weights is None else np.require(weights, None, ["C", "ALIGNED"])
    return index, first_row, convert_to_rows(rows, caller=NativeCaller()), weights


def serve_requests(
    engine: _native.Engine, spec: JobSpec, blocks: Sequence[Block], requests: RequestQueue
) -> None:
    """Reply to `requests` until None arrives. An error goes to the pending request's future."""
    pending = requests.get()

    def exchange_messages(reply: bytes | None) -> bytes | None:
        """Deliver `reply` if there is one, and return the next request."""
        nonlocal pending
        if pending and reply is not None:
            pending[1].set_result(reply)
            pending = requests.get()
        return pending[0] if pending else None

    try:
        _native.serve_requests(engine, spec.layout, spec.k, blocks, exchange_messages)
    except BaseException as error:
        # A KeyboardInterrupt must not reach a worker's event loop, which it would stop.
        failure = error if isinstance(error, Exception) else RuntimeError(str(error))
        if pending:
            pending[1].set_exception(failure)


def stop_server(engine: _native.Engine, requests: RequestQueue, thread: threading.Thread) -> None:
    """Interrupt the running request, end the loop of the server's `thread`, and wait for it."""
    engine.interrupt()
    requests.put(None)
    if thread is not threading.current_thread():
        thread.join()
