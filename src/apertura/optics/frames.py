"""One frame of a capture, read a window at a time on a grid that lines up with the others'."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from apertura.arrays import Pixels, patched, with_nans
from apertura.optics import marks, resampling
from apertura.optics.transfer import Blur, Shape


@dataclass(frozen=True)
class Window:
    """`(bands, rows, columns)` float32 values with a rough guess for each gap, and their marks."""

    values: NDArray
    marks: NDArray


@dataclass(frozen=True)
class Frame:
    """One frame, which reads as `(pixels - level) / unit` so that float32 suits any units.

    Attributes:
        name: What messages call it.
        pixels: `(bands, rows, columns)`, as the user gave them.
        ratio: The side of its pixel over that of the finest frame's.
        blur: What it is expected to have, on the finest frame's grid.
        level, unit: `(bands, 1, 1)`.
        turn: Its rotation and scale about its middle against the first frame, as a factor on
            x + iy. Reading takes it out.
    """

    name: str
    pixels: Pixels
    ratio: float
    blur: Blur
    level: NDArray
    unit: NDArray
    turn: complex = 1

    @property
    def factor(self) -> int:
        """The side of the pixels that it reads in: the next whole number of finest pixels."""
        return int(np.ceil(self.ratio))

    @property
    def bands(self) -> int:
        return self.pixels.shape[0]

    @property
    def ground(self) -> NDArray:
        """The rows and columns of finest pixels that it covers."""
        return np.floor(np.multiply(self.pixels.shape[1:], self.ratio) + 1e-6).astype(int)

    def read(self, corner: NDArray, shape: Sequence[int] | NDArray) -> Window:
        """A window, in pixels `factor` times the finest."""
        shape, growth = np.asarray(shape), self.factor / self.ratio
        if growth == 1:
            return self._turned(corner, shape)
        first, start = np.divmod(corner * growth, 1)
        own = self._turned(first.astype(int), np.ceil(start + shape * growth).astype(int))
        kept = np.s_[:, : shape[0], : shape[1]]
        values = resampling.enlarge_pixels(own.values, growth, start)[kept].astype(np.float32)
        middles = start + growth / 2 - 0.5
        return Window(values, resampling.sampled(own.marks, growth * np.eye(2), middles, shape, 0))

    def _turned(self, corner: NDArray, shape: NDArray) -> Window:
        if self.turn == 1:
            return self._mirrored(corner, shape)
        matrix, middle = (
            resampling.turn_matrix(self.turn),
            np.subtract(self.pixels.shape[1:], 1) / 2,
        )
        corners = corner + np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * shape
        places = middle + (corners - middle) @ matrix.T
        first = np.floor(places.min(0)).astype(int) - resampling.SPLINE_REACH_PX
        last = np.ceil(places.max(0)).astype(int) + resampling.SPLINE_REACH_PX
        own, origin = self._mirrored(first, last - first), places[0] - first
        return Window(
            resampling.sampled(own.values, matrix, origin, shape, 3),
            resampling.sampled(marks.spread(own.marks, 1), matrix, origin, shape, 0),
        )

    def _mirrored(self, corner: NDArray, shape: NDArray) -> Window:
        size = np.array(self.pixels.shape[1:])
        first = np.clip(corner, 0, np.maximum(size - shape, 0))
        last = np.minimum(first + shape, size)
        window = self._within(slice(first[0], last[0]), slice(first[1], last[1]))
        pads = np.maximum([first - corner, corner + shape - last], 0).T
        if not pads.any():
            return window
        top, left = np.maximum(corner - first, 0)
        kept = np.s_[..., top : top + shape[0], left : left + shape[1]]
        values, flags = (
            np.pad(part, [(0, 0), *pads], "symmetric")[kept]
            for part in (window.values, window.marks)
        )
        beyond = np.pad(np.zeros(last - first, np.uint8), pads, constant_values=marks.OUTSIDE)
        return Window(values, flags | beyond[kept])

    def _within(self, rows: slice, columns: slice) -> Window:
        values = with_nans(
            self.pixels[:, rows, columns], np.result_type(self.pixels.dtype, "f4").type
        )
        flags = marks.mark(values)
        values -= self.level.astype(values.dtype)
        values /= self.unit.astype(values.dtype)
        values = values.astype(np.float32, copy=False)
        return Window(patched(values, flags & marks.ABSENT > 0) if flags.any() else values, flags)


def output_shape(frames: Sequence[Frame]) -> Shape:
    """In finest pixels: the first frame, less any part of its last pixel that the finest lack."""
    first, finest = frames[0].ground, np.max([f.ground for f in frames if f.factor == 1], 0)
    rows, columns = np.where(first - finest < frames[0].ratio, np.minimum(first, finest), first)
    return int(rows), int(columns)


def shared_shape(frames: Sequence[Frame]) -> Shape:
    """The rows and columns of finest pixels that all the frames cover."""
    rows, columns = np.min([frame.ground for frame in frames], 0)
    return int(rows), int(columns)
