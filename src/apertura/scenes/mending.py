"""Gives the marked pixels of a tile their most likely values, so that they do not ring."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from apertura.arrays import blocks_of
from apertura.methods.holes import HoleFiller
from apertura.optics import marks
from apertura.optics.forward import ForwardModel
from apertura.optics.frames import Window
from apertura.optics.transfer import Shape
from apertura.scenes.patches import Patch, cover
from apertura.scenes.tiles import Tiling

CACHED_MODELS = 6
VALUES_AT_ONCE = 300_000  # as many bands as this allows are filled together, within the cache


class Mender:
    def __init__(
        self,
        tiling: Tiling,
        factors: list[int],
        model: Callable[[Shape], ForwardModel],
        noise: Tensor,
    ) -> None:
        self._tiling, self._factors, self._period = tiling, factors, math.lcm(*factors)
        self._model, self._noise = model, noise
        self._fillers = functools.lru_cache(CACHED_MODELS)(self._make_fillers)

    def __call__(self, tiles: Sequence[Window], kinds: int) -> None:
        """Mend these kinds of marks in the frames' periodic tiles, in place."""
        marked = [
            blocks_of((tile.marks & kinds)[None], self._period // factor).max(3).max((0, 1, 4))
            for tile, factor in zip(tiles, self._factors, strict=True)
            if np.bitwise_or.reduce(tile.marks, None) & kinds
        ]
        for patch in cover(np.max(marked, 0) > 0, self._tiling, self._factors) if marked else ():
            self._mend(tiles, patch)

    def _mend(self, tiles: Sequence[Window], patch: Patch) -> None:
        cuts = list(map(functools.partial(self._cut, patch), tiles, self._factors))
        for bands, fill in self._fillers(patch.shape):
            holes = [part.marks[bands] > 0 for part, _ in cuts]
            if not any(hole.any() for hole in holes):
                continue
            filled = fill([part.values[bands] for part, _ in cuts], holes)
            for tile, (part, places), hole, new in zip(tiles, cuts, holes, filled, strict=True):
                rows, columns, own = places
                band, row, column = mended = np.nonzero(hole & own)
                # A saturated pixel says that the truth is at least as bright.
                saturated = part.marks[bands][mended] == marks.SATURATED
                least = np.where(saturated, part.values[bands][mended], -np.inf)
                tile.values[bands][band, rows[row], columns[column]] = np.fmax(new[mended], least)

    def _make_fillers(self, shape: Shape) -> list[tuple[slice, HoleFiller]]:
        model, bands = self._model(shape), list(range(self._noise.shape[1]))
        count = max(VALUES_AT_ONCE // math.prod(shape), 1)
        groups = (slice(first, first + count) for first in bands[::count])
        return [(g, HoleFiller(model.of_bands(bands[g]), self._noise[:, g])) for g in groups]

    def _cut(self, patch: Patch, tile: Window, factor: int) -> tuple[Window, list[NDArray]]:
        """A frame's periodic patch, its rows and columns in the tile, and which pixels it mends."""
        shorter = [axis for axis in (0, 1) if patch.shape[axis] < self._tiling.shape[axis]]
        ends = np.add(patch.corner, patch.shape)
        ends[shorter] += self._tiling.margin
        spans = zip(patch.corner, ends, tile.marks.shape[1:], strict=True)
        rows, columns = (np.arange(start // factor, end // factor) % n for start, end, n in spans)
        parts = (part.take(rows, 1).take(columns, 2) for part in (tile.values, tile.marks))
        part = self._tiling.wrapped(Window(*parts), factor, shorter)
        rows, columns = rows[: part.marks.shape[1]], columns[: part.marks.shape[2]]
        down, across = (places * factor // self._period for places in (rows, columns))
        return part, [rows, columns, patch.cells[down][:, across]]
