"""Progress through long jobs. Nothing is shown unless a caller asks to watch."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Watcher = Callable[[Iterable, str, int], Iterable]  # passes the items on, given a label and a count

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, step: str) -> None:
        """Record the time since the last step ended."""
        last, self._last = self._last, time.perf_counter()
        self.seconds[step] = self._last - last


def tracked(items: Iterable[Item], label: str, count: int) -> Iterable[Item]:
    watcher = _watcher.get()
    return watcher(items, label, count) if watcher and count > 1 else items


@contextmanager
def watched(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
