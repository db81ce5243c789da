"""Solves tiles on a Dask cluster. The workers read the frames themselves."""

import itertools
import logging
import queue
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version

import torch

from apertura.errors import InputError, missing_extra
from apertura.pipeline.scheduling import Scheduler
from apertura.pipeline.solving import SceneSolver, Tile
from apertura.pipeline.tiles import Core
from apertura.threads import Result

try:
    import dask
    import distributed
    from distributed.comm.core import CommClosedError, FatalCommClosedError
except ImportError as error:
    raise missing_extra("dask") from error

TILES_AHEAD = 3  # for each thread; finished ones wait in the cluster's memory
WORKER_WAIT_S, POLL_S = 60, 1
PRE_SPAWN = "distributed.nanny.pre-spawn-environ."
# By default Dask has glibc give every large buffer back at once, and page faults then take most
# of a worker's time.
WORKER_ENV = {
    "MALLOC_TRIM_THRESHOLD_": 2**28,
    "MALLOC_MMAP_THRESHOLD_": 2**25,
    "GDAL_CACHEMAX": 256,
}


@contextmanager
def on_cluster(address: str | None, workers: int | None) -> Iterator[Scheduler]:
    """A scheduler on the cluster at this address, or else on a new one on this machine."""
    with ExitStack() as stack:
        if address:
            client = stack.enter_context(_connected(address))
        else:
            stack.enter_context(dask.config.set({PRE_SPAWN + k: v for k, v in WORKER_ENV.items()}))
            client = stack.enter_context(stack.enter_context(_local(workers or 0)).get_client())
        yield lambda solver, cores: _solve(client, solver, cores)


@contextmanager
def _connected(address: str) -> Iterator[distributed.Client]:
    with ExitStack() as stack:
        try:
            client = stack.enter_context(
                distributed.Client(address, timeout=10, set_as_default=False)
            )
            client.wait_for_workers(1, WORKER_WAIT_S)
        except (TypeError, RuntimeError, ssl.SSLError, FatalCommClosedError) as error:
            raise InputError(
                f"Cannot connect securely to {address}. Set the cluster's certificates in Dask's "
                "configuration, under distributed.comm.tls."
            ) from error
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler with workers answers at {address}. "
                "Start them, and give the address as tcp://HOST:PORT."
            ) from error
        own = version("apertura")
        if any(
            theirs != own for theirs in client.run(version, "apertura", on_error="return").values()
        ):
            raise InputError(f"Some workers lack Apertura {own}. Install it all over the cluster.")
        yield client


def _local(workers: int) -> distributed.LocalCluster:
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        # Whoever can reach a cluster can run code on it: hence loopback, and keys of its own.
        host="127.0.0.1",
        security=True,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        memory_limit=None,
        silence_logs=logging.CRITICAL,
    )


def _solve(
    client: distributed.Client, solver: SceneSolver, cores: Sequence[Core]
) -> Iterator[tuple[Core, Tile]]:
    if solver.method.device.type == "cuda" and not all(client.run(_has_gpu).values()):
        raise InputError("Some workers have no CUDA GPU. Give each one, or use the cpu.")
    # As a task's result, the solver is sent to each worker once, and outlives the loss of any.
    shared = client.submit(_itself, solver, pure=False)
    futures = (client.submit(_tile, shared, core, pure=False) for core in cores)
    finished: queue.SimpleQueue[distributed.Future] = queue.SimpleQueue()

    def start(count: int) -> None:
        for future in itertools.islice(futures, count):
            future.add_done_callback(finished.put)

    try:
        start(TILES_AHEAD * max(sum(client.nthreads().values()), 1))
        for _ in cores:
            future = _patiently(client, finished.get)
            start(1)
            yield _patiently(client, future.result)
    except (distributed.KilledWorker, CancelledError, ConnectionError, CommClosedError) as error:
        raise OSError("The cluster lost its workers. The same command resumes the job") from error


def _patiently(client: distributed.Client, wait: Callable[..., Result]) -> Result:
    """Call `wait` with a timeout until it returns, unless the cluster stays without workers.

    Dask itself would wait for ever for new ones.
    """
    last_seen = time.monotonic()
    while True:
        with suppress(TimeoutError, queue.Empty):
            return wait(timeout=POLL_S)
        if client.status == "running" and client.nthreads():
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > WORKER_WAIT_S:
            raise ConnectionError


def _has_gpu() -> bool:
    return torch.cuda.is_available()


def _itself(solver: SceneSolver) -> SceneSolver:
    return solver


def _tile(solver: SceneSolver, core: Core) -> tuple[Core, Tile]:
    return core, solver.solve(core)
