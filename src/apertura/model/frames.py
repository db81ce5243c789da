"""One frame of a capture, read a window at a time on a grid that lines up with the others'."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from apertura.data.arrays import LazyPixels, Pixels, SomeBands, nearest_filled, with_nans
from apertura.data.defects import smoothed_at
from apertura.data.flags import Flag, quality_flags, with_saturation_dilated
from apertura.data.resampling import area_downsample
from apertura.model.fixed_pattern import FixedPattern
from apertura.model.warps import Warp
from apertura.optics.transfer import Blur, Shape
from apertura.threads import Result, prefetched_map

SPLINE_REACH_PX = 8  # beyond it, a cubic spline's weights are under 3 in 100,000
MAX_MIRRORED_PX = 512  # a warp that leads further beyond the frame reads no more of its mirror
READERS = 4

Size = Sequence[int] | NDArray


@dataclass(frozen=True)
class Window:
    """`(bands, rows, columns)` float32 values, and their quality flags."""

    values: NDArray
    flags: NDArray


@dataclass(frozen=True)
class Samples(Window):
    """For each cell of a grid, the frame's nearest pixel as it was measured.

    Attributes:
        displacements: `(2, rows, columns)`: where the pixel lies from its cell's centre, in cells.
    """

    displacements: NDArray


@dataclass(frozen=True)
class Frame:
    """One frame, which reads as `(pixels - level) / unit` so that float32 suits any units.

    Attributes:
        name: What messages call it.
        pixels: `(bands, rows, columns)`, as the user gave them.
        relative_gsd: The side of its pixel, in the units of its warp.
        blur: What it is expected to have, on the finest frame's grid.
        level, unit: `(bands, 1, 1)`.
        warp: From the grid that it is read on to the frame itself, if they differ.
        pattern: The detector's stripes and bad pixels, which reading takes out.
        band_offsets_px: `(bands, 2)`: where each band's picture lies, which reading undoes.
        as_stored: Whether fill and defects are read like any other value.
    """

    name: str
    pixels: Pixels
    relative_gsd: float
    blur: Blur
    level: NDArray
    unit: NDArray
    warp: Warp | None = None
    pattern: FixedPattern | None = None
    band_offsets_px: NDArray | None = None
    as_stored: bool = False

    @property
    def decimation(self) -> int:
        """The side of the pixels that it reads in: the next whole number of finest pixels."""
        return int(np.ceil(self.relative_gsd))

    @property
    def short_name(self) -> str:
        """Its name without any folder, for what is written into an output."""
        return PurePath(self.name).name

    @property
    def bands(self) -> int:
        return self.pixels.shape[0]

    @property
    def extent_px(self) -> NDArray:
        """The rows and columns of finest pixels that it covers."""
        return np.floor(np.multiply(self.pixels.shape[1:], self.relative_gsd) + 1e-6).astype(int)

    def refined(self, warp: Warp | None) -> "Frame":
        """Return the frame with another warp, which is applied before its own."""
        if warp is None:
            return self
        return replace(self, warp=self.warp.after(warp) if self.warp else warp)

    def read(self, corner: NDArray, shape: Size, order: int = 3, grey: bool = False) -> Window:
        """Read a window in pixels `decimation` times the finest.

        Missing pixels take their nearest neighbour's value, and the frame is mirrored beyond its
        borders. Both are flagged.

        Args:
            corner: The window's (row, column), in those pixels.
            shape: Its rows and columns.
            order: Of the spline that interpolates a warped frame.
            grey: Whether a warped frame gives only the mean of its bands.
        """
        if self.warp is None:
            return self._unwarped(corner, np.asarray(shape), fill=True)
        places = self.warp.of_pixels(corner, shape, self.decimation)
        own, places = self._around(places, SPLINE_REACH_PX if order > 1 else 1, fill=True)
        if grey:
            own = Window(own.values.mean(0, keepdims=True), own.flags.max(0, keepdims=True))
        values = [
            ndimage.map_coordinates(band, places - 0.5, order=order, mode="mirror")
            for band in own.values
        ]
        return Window(np.stack(values), _nearest(with_saturation_dilated(own.flags), places))

    def gather(self, corner: NDArray, shape: Size) -> Samples:
        """A window like `read`'s, but of the frame's own pixels, which keep all their aliases."""
        warp, half = self.warp or Warp(), np.divide(shape, 2)
        own, places = self._around(warp.of_pixels(corner, shape, self.decimation), 0, fill=False)
        jacobian = warp.jacobian((corner + half) * self.decimation, half * self.decimation)
        displacements = np.tensordot(np.linalg.inv(jacobian), np.floor(places) + 0.5 - places, 1)
        values, flags = (_nearest(part, places) for part in (own.values, own.flags))
        return Samples(values, flags, displacements.astype(np.float32))

    def stored(self, corner: NDArray, shape: Size) -> NDArray:
        """The values of `gather` in the frame's own units, with nothing corrected or filled in."""
        return replace(self, as_stored=True).gather(corner, shape).values

    def of_bands(self, bands: list[int]) -> "Frame":
        """Some of the frame's bands. Its blur must be one that all bands share."""
        if bands == list(range(self.bands)):
            return self
        return replace(
            self,
            pixels=SomeBands(self.pixels, bands),
            level=self.level[bands],
            unit=self.unit[bands],
            pattern=self.pattern and self.pattern.of_bands(bands),
            band_offsets_px=None if self.band_offsets_px is None else self.band_offsets_px[bands],
        )

    def _around(self, places: NDArray, reach: int, fill: bool) -> tuple[Window, NDArray]:
        """The window that holds `(2, rows, columns)` places, and those places within it."""
        limit = self.extent_px // self.decimation + MAX_MIRRORED_PX
        places = places.clip(-MAX_MIRRORED_PX, limit[:, None, None])
        first = np.floor(places.min((1, 2))).astype(int) - reach
        last = np.floor(places.max((1, 2))).astype(int) + reach + 1
        return self._unwarped(first, last - first, fill), places - first[:, None, None]

    def _unwarped(self, corner: NDArray, shape: NDArray, fill: bool) -> Window:
        growth = self.decimation / self.relative_gsd
        if growth == 1:
            return self._mirrored(corner, shape, fill)
        first, start = np.divmod(corner * growth, 1)
        extent = np.ceil(start + shape * growth).astype(int)
        own = self._mirrored(first.astype(int), extent, fill=True)
        values = area_downsample(own.values, growth, start)[:, : shape[0], : shape[1]]
        middles = start[:, None, None] + growth * (np.indices(tuple(shape)) + 0.5)
        return Window(values.astype(np.float32), _nearest(own.flags, middles))

    def _mirrored(self, corner: NDArray, shape: NDArray, fill: bool) -> Window:
        size = np.array(self.pixels.shape[1:])
        first = np.clip(corner, 0, np.maximum(size - shape, 0))
        last = np.minimum(first + shape, size)
        window = self.within(slice(first[0], last[0]), slice(first[1], last[1]), fill)
        pads = np.maximum([first - corner, corner + shape - last], 0).T
        if not pads.any():
            return window
        top, left = np.maximum(corner - first, 0)
        kept = np.s_[..., top : top + shape[0], left : left + shape[1]]
        values, flags = (
            np.pad(part, [(0, 0), *pads], "symmetric")[kept]
            for part in (window.values, window.flags)
        )
        beyond = np.pad(np.zeros(last - first, np.uint8), pads, constant_values=Flag.OUTSIDE)
        return Window(values, flags | beyond[kept])

    def within(self, rows: slice, columns: slice, fill: bool = False) -> Window:
        """Read unwarped pixels. A missing one is 0, or with `fill` its nearest neighbour."""
        if self.band_offsets_px is not None:
            return self._aligned(rows, columns, self.band_offsets_px, fill)
        values = with_nans(
            self.pixels[:, rows, columns], np.result_type(self.pixels.dtype, "f4").type
        )
        if self.as_stored:
            return Window(values, np.zeros(values.shape, np.uint8))
        flags = quality_flags(values)
        if self.pattern:
            self.pattern.correct(values, flags, rows, columns)
        values -= self.level.astype(values.dtype)
        values /= self.unit.astype(values.dtype)
        values = values.astype(np.float32, copy=False)
        if not flags.any():
            return Window(values, flags)
        absent = Flag.ABSENT.within(flags)
        if not fill:
            return Window(np.where(absent, 0, values), flags)
        return Window(smoothed_at(nearest_filled(values, absent), flags == Flag.DEFECT), flags)

    def _aligned(self, rows: slice, columns: slice, offsets: NDArray, fill: bool) -> Window:
        """Each band moved back by its offset. A spline's overshoot is cut at the band's range."""
        reach = SPLINE_REACH_PX + int(abs(offsets).max())
        first, last = np.array([rows.start, columns.start]), (rows.stop, columns.stop)
        corner, shape = first - reach, np.minimum(last, self.pixels.shape[1:]) - first + 2 * reach
        own = replace(self, band_offsets_px=None)._mirrored(corner, shape, fill=True)
        for band, flags, offset in zip(own.values, own.flags, offsets, strict=True):
            if offset.any():
                moved = ndimage.shift(band, -offset, order=0 if self.as_stored else 3)
                band[:] = moved.clip(np.nanmin(band), np.nanmax(band))
                flags[:] = ndimage.shift(flags, -offset, order=0)
        inner = np.s_[:, reach:-reach, reach:-reach]
        values, flags = own.values[inner], own.flags[inner] & (~Flag.OUTSIDE).value
        return Window(values if fill else np.where(Flag.ABSENT.within(flags), 0, values), flags)


def _nearest(bands: NDArray, places: NDArray) -> NDArray:
    rows, columns = places.astype(np.intp)
    return bands.reshape(len(bands), -1).take(rows * bands.shape[2] + columns, 1)


def for_each(frames: Sequence[Frame], read: Callable[[Frame], Result]) -> list[Result]:
    """Map `read` over the frames: on threads if they are files, whose decoding frees the GIL."""
    if len(frames) > 1 and isinstance(frames[0].pixels, LazyPixels):
        return list(prefetched_map(read, frames, READERS))
    return list(map(read, frames))


def output_shape(frames: Sequence[Frame]) -> Shape:
    """In finest pixels: the first frame, less any part of its last pixel that the finest lack."""
    first = frames[0].extent_px
    finest = np.max([f.extent_px for f in frames if f.decimation == 1], 0)
    rows, columns = np.where(
        first - finest < frames[0].relative_gsd, np.minimum(first, finest), first
    )
    return int(rows), int(columns)


def shared_shape(frames: Sequence[Frame]) -> Shape:
    """The rows and columns of finest pixels that all the frames cover."""
    rows, columns = np.min([frame.extent_px for frame in frames], 0)
    return int(rows), int(columns)
