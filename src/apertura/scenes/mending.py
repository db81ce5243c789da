"""Gives the marked pixels of a tile their most likely values, so that they do not ring."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from torch import Tensor

from apertura.methods.holes import HoleFiller
from apertura.optics import marks
from apertura.optics.forward import ForwardModel, grid_step
from apertura.optics.frames import Window
from apertura.optics.transfer import Shape
from apertura.scenes.tiles import Tiling

SIDE_STEP_PX = 40  # few sizes of patch, so that their models are used again
CACHED_MODELS = 4


class Mender:
    """Fills within the smallest patch that holds the marks, since the cost goes with its area."""

    def __init__(
        self,
        tiling: Tiling,
        factors: list[int],
        model: Callable[[Shape], ForwardModel],
        noise: Tensor,
    ) -> None:
        self._tiling, self._factors = tiling, factors
        self._model, self._noise = model, noise
        self._fillers = functools.lru_cache(CACHED_MODELS)(self._make_fillers)

    def __call__(self, tiles: Sequence[Window]) -> None:
        """Mend the frames' periodic tiles in place, a band at a time to keep the arrays small."""
        spans = [self._span(tiles, axis) for axis in (0, 1)]
        cuts = list(map(functools.partial(self._cut, spans), tiles, self._factors))
        for band, fill in enumerate(self._fillers((spans[0][1], spans[1][1]))):
            holes = [patch.marks[band, None] > 0 for _, patch in cuts]
            if not any(hole.any() for hole in holes):
                continue
            filled = fill([patch.values[band, None] for _, patch in cuts], holes)
            for tile, ((rows, columns), patch), new in zip(tiles, cuts, filled, strict=True):
                row, column = marked = np.nonzero(patch.marks[band])
                # A saturated pixel says that the truth is at least as bright.
                saturated = patch.marks[band][marked] == marks.SATURATED
                least = np.where(saturated, patch.values[band][marked], -np.inf)
                values = np.maximum(new[0][marked], least)
                tile.values[band, rows[row], columns[column]] = values

    def borders(self, tiles: Sequence[Window]) -> None:
        """Mend marked rows, then marked columns: at a corner, two strips cost less than a tile."""
        for axis in (2, 1):
            lines = [tile.marks * tile.marks.all(axis, keepdims=True) for tile in tiles]
            if any(line.any() for line in lines):
                self([Window(tile.values, line) for tile, line in zip(tiles, lines, strict=True)])

    def _make_fillers(self, shape: Shape) -> list[HoleFiller]:
        model, bands = self._model(shape), range(self._noise.shape[1])
        return [HoleFiller(model.of_bands([band]), self._noise[:, [band]]) for band in bands]

    def _cut(
        self, spans: list[tuple[int, int]], tile: Window, factor: int
    ) -> tuple[list[NDArray], Window]:
        """The rows and columns of a tile that a patch takes, and the periodic patch."""
        shorter = [axis for axis in (0, 1) if spans[axis][1] < self._tiling.shape[axis]]
        places = []
        for axis, (start, side) in enumerate(spans):
            stop = start + side + self._tiling.margin * (axis in shorter)
            places.append(np.arange(start // factor, stop // factor) % tile.marks.shape[axis + 1])
        parts = (part.take(places[0], 1).take(places[1], 2) for part in (tile.values, tile.marks))
        return places, self._tiling.wrapped(Window(*parts), factor, shorter)

    def _span(self, tiles: Sequence[Window], axis: int) -> tuple[int, int]:
        """The patch's start and side along an axis. It may run on around the tile's end."""
        marked = np.any(
            [
                t.marks.any((0, 2 - axis)).repeat(f)
                for t, f in zip(tiles, self._factors, strict=True)
            ],
            0,
        )
        places, length, margin = np.flatnonzero(marked), len(marked), self._tiling.margin
        gaps = np.diff(places, append=places[0] + length)
        first, extent = places[(gaps.argmax() + 1) % len(places)], length - gaps.max() + 1
        period, step = math.lcm(*self._factors), grid_step(self._factors)
        step *= math.ceil(SIDE_STEP_PX / step)
        side = step * fft.next_fast_len(math.ceil((extent + period + 3 * margin) / step))
        return (
            (int(first) // period * period - 2 * margin, side)
            if side + margin < length
            else (0, length)
        )
