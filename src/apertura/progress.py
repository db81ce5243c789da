"""Progress through long jobs. Nothing is shown unless a caller asks to watch."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Watcher = Callable[[Iterable, str, int], Iterable]  # passes the items on, given a label and a count

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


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
