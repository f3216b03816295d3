"""The transport without a cluster: one server in this process holds all blocks."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import dask

from pykmeans.backends.dask.block_server import BlockServer, JobSpec
from pykmeans.engine import resolve_thread_count

POLL_INTERVAL_SECONDS = 0.1


def wait_for_future[Result](
    future: Future[Result], check: Callable[[], None] = lambda: None
) -> Result:
    """Return the result of `future`, calling `check` every `POLL_INTERVAL_SECONDS`."""
    # On Windows, Ctrl-C does not interrupt a wait without a timeout.
    while not wait([future], POLL_INTERVAL_SECONDS).done:
        check()
    return future.result()


class LocalTransport:
    def __init__(self, spec: JobSpec, blocks: list[Any]) -> None:
        computed_blocks = dask.compute(*blocks, scheduler="sync")
        self.server = BlockServer(spec, computed_blocks, resolve_thread_count(None))

    def send_request(self, request: bytes) -> list[bytes] | None:
        return [wait_for_future(self.server.submit_request(request))]

    def close(self) -> None:
        self.server.close()
