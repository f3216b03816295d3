"""The transport on a cluster: starts a block server on each worker, and replaces lost ones."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import pairwise
from typing import Any
from uuid import uuid4

from distributed import Client, LocalCluster, worker_client
from distributed.comm import CommClosedError
from distributed.worker import thread_state

from pykmeans.backends.dask.block_server import JobSpec
from pykmeans.backends.dask.local_transport import POLL_INTERVAL_SECONDS, wait_for_future
from pykmeans.backends.dask.worker import HANDLER_NAME, WorkerBlockServer, wait_for_servers

MAX_WORKER_LOSSES = 10
# How long to wait for a lost worker's replacement, before the other workers take its rows.
RESTART_TIMEOUT_SECONDS = 10


def assign_blocks(
    sizes: list[int], holders: list[list[str]], thread_counts: dict[str, int]
) -> dict[str, list[int]]:
    """Map each worker to the indices of its row blocks, in proportion to its thread count.

    A block stays on one of its `holders`, unless all of them have reached their quota.
    """
    total_rows, total_threads = sum(sizes), sum(thread_counts.values())
    quotas = {worker: total_rows * count / total_threads for worker, count in thread_counts.items()}
    assignment: dict[str, list[int]] = {}

    def assign_block(block: int, candidates: list[str]) -> None:
        worker = max(candidates, key=quotas.__getitem__)
        quotas[worker] -= sizes[block]
        assignment.setdefault(worker, []).append(block)

    unassigned = []
    for block in sorted(range(len(sizes)), key=lambda block: -sizes[block]):
        candidates = [name for name in holders[block] if quotas.get(name, 0) > sizes[block] / 2]
        if candidates:
            assign_block(block, candidates)
        else:
            unassigned.append(block)
    for block in unassigned:
        assign_block(block, list(quotas))
    return assignment


@contextmanager
def open_cluster_transport(
    client: Client, spec: JobSpec, blocks: list[Any]
) -> Iterator[ClusterTransport]:
    """A transport to the workers of `client`, which is closed on exit."""
    # A task leaves its worker's thread pool meanwhile, because the servers need a thread to start.
    secession = worker_client() if hasattr(thread_state, "key") else nullcontext()
    with secession, closing(ClusterTransport(client, spec, blocks)) as transport:
        yield transport


class ClusterTransport:
    """Sends requests to one block server on each Dask worker that holds some of `blocks`."""

    def __init__(self, client: Client, spec: JobSpec, blocks: list[Any]) -> None:
        self.client, self.spec = client, spec
        self.loss_count = 0
        # A future keeps its task graph, so the scheduler recomputes a lost block.
        indices, first_rows, *rows_and_weights = zip(*blocks, strict=True)
        futures = (
            tasks if tasks[0] is None else client.compute(list(tasks)) for tasks in rows_and_weights
        )
        self.blocks = list(zip(indices, first_rows, *futures, strict=True))
        self.sizes = [end - start for start, end in pairwise([*first_rows, spec.layout[0]])]
        self.thread_counts: dict[str, int] = {}
        self.actors: list[Any] = []
        self.keepalive_tasks: list[Any] = []
        self.addresses: list[str] = []

    def send_request(self, request: bytes) -> list[bytes] | None:
        try:
            if not self.actors:
                self.start_servers()
            return self.collect_replies(request)
        except Exception as error:
            lost_workers = self.thread_counts.keys() - self.client.nthreads().keys()
            if not (lost_workers or isinstance(error, ConnectionError | CommClosedError)):
                raise
            self.loss_count += 1
            if self.loss_count > MAX_WORKER_LOSSES:
                message = f"Workers were lost {self.loss_count} times. Do they have enough memory?"
                raise RuntimeError(message) from error
        self.close()
        return None

    def start_servers(self) -> None:
        """Distribute the row blocks over the Dask workers, and start a server actor for each."""
        self.thread_counts = self.wait_for_workers()
        holders = self.locate_futures([rows for _, _, rows, _ in self.blocks])
        self.job_id = uuid4().hex
        options = {"actor": True, "pure": False, "allow_other_workers": True}
        for worker, indices in assign_blocks(self.sizes, holders, self.thread_counts).items():
            arguments = self.job_id, self.spec, [self.blocks[index] for index in indices]
            self.actors.append(
                self.client.submit(WorkerBlockServer, *arguments, workers=[worker], **options)
            )
        self.addresses = list(set().union(*self.locate_futures(self.actors)))
        self.keepalive_tasks = [
            self.client.submit(wait_for_servers, self.job_id, workers=[address], pure=False)
            for address in self.addresses
        ]

    def wait_for_workers(self) -> dict[str, int]:
        """Return each Dask worker's thread count, after waiting for a lost one to be replaced."""
        deadline = time.monotonic() + RESTART_TIMEOUT_SECONDS
        while True:
            counts: dict[str, int] = self.client.nthreads()
            is_complete = len(counts) >= len(self.thread_counts) and counts != self.thread_counts
            if counts and (is_complete or time.monotonic() > deadline):
                return counts
            time.sleep(POLL_INTERVAL_SECONDS)

    def locate_futures(self, futures: list[Any]) -> list[list[str]]:
        """Wait for `futures`, and return the addresses of the workers that hold each."""
        for future in futures:
            while future.status in ("pending", "lost"):
                time.sleep(0.002)
            if future.status != "finished":
                # Raises the task's error.
                future.result()
        holders = self.client.who_has(futures)
        return [list(holders.get(future.key, ())) for future in futures]

    def collect_replies(self, request: bytes) -> list[bytes]:
        """Send `request`, and return each server's reply. Raises ConnectionError if one is lost."""

        def check_servers() -> None:
            # Otherwise the call retries a dead worker for half a minute.
            if any(actor.status != "finished" for actor in self.actors):
                raise ConnectionError("A worker was lost.")

        loop = self.client.loop.asyncio_loop
        future = asyncio.run_coroutine_threadsafe(self.broadcast_request(request), loop)
        try:
            replies_by_worker = wait_for_future(future, check_servers)
        finally:
            future.cancel()
        replies = [reply for worker_replies in replies_by_worker for reply in worker_replies]
        if len(replies) != len(self.actors):
            raise ConnectionError("A worker has lost its block server.")
        return replies

    async def broadcast_request(self, request: bytes) -> list[list[bytes]]:
        """Send `request` through the scheduler, unless the workers are directly reachable."""
        client, message = self.client, {"job_id": self.job_id, "request": request}
        if client.direct_to_workers or isinstance(client.cluster, LocalCluster):
            handlers = (getattr(client.rpc(address), HANDLER_NAME) for address in self.addresses)
            return list(await asyncio.gather(*(handler(**message) for handler in handlers)))
        message = {"op": HANDLER_NAME, **message}
        replies = await client.scheduler.broadcast(msg=message, workers=self.addresses)
        return list(replies.values())

    def close(self) -> None:
        self.client.cancel(self.actors + self.keepalive_tasks)
        self.actors, self.keepalive_tasks = [], []
