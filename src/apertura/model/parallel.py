"""Shares PyTorch's allowance of threads among separate pieces of work."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch

from apertura.threads import Item, Result, one_blas_thread, prefetched_map


def map_on_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Map `work` over the items in order, dividing PyTorch's threads equally among the workers."""
    available = torch.get_num_threads()
    try:
        yield from prefetched_map(
            work, items, threads, lambda: torch.set_num_threads(available // threads)
        )
    finally:
        torch.set_num_threads(available)


@contextmanager
def one_thread() -> Iterator[None]:
    """For small tensors, on which more threads gain nothing, and stall on a busy machine."""
    available = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with one_blas_thread():
            yield
    finally:
        torch.set_num_threads(available)
