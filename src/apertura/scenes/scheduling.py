"""Solves many tiles at once on this machine's cores."""

import collections
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from apertura.scenes.solving import SceneSolver, Tile
from apertura.scenes.tiles import Core
from apertura.threads import one_blas_thread

MAX_THREADS = 8  # each holds a tile's working arrays
MAX_BANDS_AT_ONCE = 64

Scheduler = Callable[[SceneSolver, Sequence[Core]], Iterator[tuple[Core, Tile]]]


def on_threads(solver: SceneSolver, cores: Sequence[Core]) -> Iterator[tuple[Core, Tile]]:
    with one_blas_thread():
        yield from _solve(solver, cores)


def _solve(solver: SceneSolver, cores: Sequence[Core]) -> Iterator[tuple[Core, Tile]]:
    """A tile for each core is faster than all cores on one tile, which they fill in turns."""
    available = torch.get_num_threads()
    count = min(available, MAX_THREADS, len(cores) // 2, MAX_BANDS_AT_ONCE // solver.shape[0])
    odd = len(cores) % count if count > 1 else len(cores)
    yield from ((core, solver.solve(core)) for core in cores[:odd])
    if not (cores := cores[odd:]):
        return
    solver.set_up()
    pool = ThreadPoolExecutor(count, "apertura", torch.set_num_threads, (available // count,))
    waiting: collections.deque[tuple[Core, Future[Tile]]] = collections.deque()
    try:
        for core in cores:
            waiting.append((core, pool.submit(solver.solve, core)))
            if len(waiting) > 2 * count:
                done, future = waiting.popleft()
                yield done, future.result()
        yield from ((done, future.result()) for done, future in waiting)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(available)
