"""Keeps glibc from handing each tile's arrays back to the system, only to fault them in again."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3
USUAL_PAD, HELD_PAD = 2**17, 2**27
LARGEST_ON_HEAP = 2**25


@contextmanager
def held_heap() -> Iterator[None]:
    """Any setting stops glibc's thresholds from growing, so they are left as large as they get."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_THRESHOLD, LARGEST_ON_HEAP)
    libc.mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_ON_HEAP)
    libc.mallopt(M_TOP_PAD, HELD_PAD)
    try:
        yield
    finally:
        libc.mallopt(M_TOP_PAD, USUAL_PAD)
