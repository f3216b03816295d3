"""A block server on a Dask worker. As an actor, it stays on that worker and ends with its future.

Requests reach it through a handler on the worker, in a third of the time of an actor call.
"""

import asyncio
from collections.abc import Awaitable, Callable
from weakref import WeakSet

from distributed import get_worker, secede

from pykmeans.backends.dask.block_server import Block, BlockServer, JobSpec

HANDLER_NAME = "pykmeans_request"
# The fraction of a worker's memory limit to use. Dask pauses a worker at 0.8.
MEMORY_FRACTION = 0.7
# What a server needs for each row even with a memory budget of zero.
MIN_BYTES_PER_ROW = 40

live_servers: WeakSet[WorkerBlockServer] = WeakSet()


class WorkerBlockServer(BlockServer):
    def __init__(self, job_id: str, spec: JobSpec, blocks: list[Block]) -> None:
        worker, engine_options = get_worker(), {}
        if memory_limit := worker.memory_manager.memory_limit:
            free_bytes = MEMORY_FRACTION * memory_limit - worker.monitor.get_process_memory()
            row_count = sum(len(rows) for _, _, rows, _ in blocks)
            budget = max(int(free_bytes / row_count) - MIN_BYTES_PER_ROW, 0)
            engine_options["budget_per_row"] = budget
        super().__init__(spec, blocks, worker.state.nthreads, **engine_options)
        # Several workers can share a process, and so `live_servers`.
        self.route = worker.address, job_id
        worker.loop.add_callback(live_servers.add, self)
        worker.handlers[HANDLER_NAME] = create_request_handler(worker.address)


def list_servers(address: str, job_id: str) -> list[WorkerBlockServer]:
    """The block servers of the job `job_id` on the worker `address`."""
    return [server for server in live_servers if server.route == (address, job_id)]


def wait_for_servers(job_id: str) -> None:
    """A task that runs, outside the thread pool, until the job's servers on its worker stop.

    The scheduler does not see requests. Without this task, it would close the worker as idle.
    """
    # A reference to a server would keep it from stopping.
    threads = [server.thread for server in list_servers(get_worker().address, job_id)]
    secede()
    for thread in threads:
        thread.join()


def create_request_handler(address: str) -> Callable[[str, bytes], Awaitable[list[bytes]]]:
    """An async function that passes a request to its job's servers on the worker `address`."""

    async def handle_request(job_id: str, request: bytes) -> list[bytes]:
        replies = [server.submit_request(request) for server in list_servers(address, job_id)]
        return [await asyncio.wrap_future(reply) for reply in replies]

    return handle_request
