"""Solves many tiles at once on this machine's cores, or on its GPU."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import torch

from apertura.model.parallel import map_on_threads
from apertura.pipeline.solving import SceneSolver, Tile
from apertura.pipeline.tiles import Core
from apertura.threads import one_blas_thread

MAX_THREADS = 8  # each holds a tile's working arrays
MAX_BANDS_AT_ONCE = 64
SHARED_ROUNDS = 8  # past it, sharing the odd tiles gains little, and stalls on a busy machine
GPU_BATCH_BANDS = 12  # over the tiles of one batch

Scheduler = Callable[[SceneSolver, Sequence[Core]], Iterator[tuple[Core, Tile]]]


def on_threads(solver: SceneSolver, cores: Sequence[Core]) -> Iterator[tuple[Core, Tile]]:
    """Solve the tiles of these cores on this machine, and yield each core with its tile."""
    count = min(
        torch.get_num_threads(), MAX_THREADS, len(cores) // 2, MAX_BANDS_AT_ONCE // solver.shape[0]
    )
    schedule = _in_parallel if solver.method.device.type == "cpu" else _in_batches
    with one_blas_thread():
        solver.set_up()
        yield from zip(cores, schedule(solver, cores, max(count, 1)), strict=True)


def _in_parallel(solver: SceneSolver, cores: Sequence[Core], threads: int) -> Iterator[Tile]:
    """Solve one tile on each thread, which is faster than all threads on one tile at a time."""
    odd = len(cores) % threads if threads > 1 else len(cores)
    if threads > 1 and len(cores) > SHARED_ROUNDS * threads:
        odd = 0
    yield from map(solver.solve, cores[:odd])
    yield from map_on_threads(solver.solve, cores[odd:], threads)


def _in_batches(solver: SceneSolver, cores: Sequence[Core], threads: int) -> Iterator[Tile]:
    """Threads read and weigh the tiles, while the GPU solves those that are ready."""
    size = max(GPU_BATCH_BANDS // solver.shape[0], 1)
    ready = map_on_threads(solver.load, cores, threads)
    while batch := list(itertools.islice(ready, size)):
        yield from solver.solve_loaded(batch)
