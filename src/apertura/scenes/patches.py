"""Covers a tile's marks with small patches, since the cost of filling goes with the area."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from apertura.optics.forward import grid_step
from apertura.optics.transfer import Shape
from apertura.scenes.tiles import Tiling

SIDE_STEP_PX = 40  # few sizes of patch, so that their models are used again
OVERHEAD_PIXELS = 15_000  # a patch costs as much to start as this many pixels do to fill


@dataclass(frozen=True)
class Patch:
    """A part of a periodic tile, in output pixels. It may run on around the tile's end.

    Attributes:
        cells: Over the whole tile, the cells that it is there to mend.
    """

    corner: Shape
    shape: Shape
    cells: NDArray


def cover(marked: NDArray, tiling: Tiling, factors: list[int]) -> list[Patch]:
    """Strips and clusters, or else one patch for all if that is cheaper.

    `marked` has a cell for each square that holds whole pixels of every frame.
    """
    rows, columns = (np.broadcast_to(marked.all(a, keepdims=True), marked.shape) for a in (1, 0))
    rest, reach = marked & ~rows & ~columns, 3 * tiling.margin // math.lcm(*factors)
    labels, count = ndimage.label(ndimage.maximum_filter(rest, reach))
    parts = [rows, columns & ~rows, *(rest & (labels == i + 1) for i in range(count))]
    apart = [_around(part, tiling, factors) for part in parts if part.any()]
    return min([_around(marked, tiling, factors)], apart, key=_cost)


def _cost(patches: list[Patch]) -> int:
    return sum(math.prod(patch.shape) + OVERHEAD_PIXELS for patch in patches)


def _around(cells: NDArray, tiling: Tiling, factors: list[int]) -> Patch:
    (top, height), (left, width) = (_span(cells.max(a), tiling.margin, factors) for a in (1, 0))
    return Patch((top, left), (height, width), cells)


def _span(marked: NDArray, margin: int, factors: list[int]) -> tuple[int, int]:
    """A start and a side that leave out the widest gap between marks, or else the whole length."""
    period, step = math.lcm(*factors), grid_step(factors)
    places, length = period * np.flatnonzero(marked), period * len(marked)
    gaps = np.diff(places, append=places[0] + length)
    first, extent = places[(gaps.argmax() + 1) % len(places)], length - gaps.max() + period
    step *= math.ceil(SIDE_STEP_PX / step)
    side = step * fft.next_fast_len(math.ceil((extent + 3 * margin) / step))
    return (int(first) - 2 * margin, side) if side + margin < length else (0, length)
