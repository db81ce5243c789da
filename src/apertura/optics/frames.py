"""The frames of one capture, checked against their instrument and read in windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from apertura.arrays import MAX_VALUES, as_bands, with_nans
from apertura.errors import InputError
from apertura.optics.instrument import Instrument
from apertura.optics.resampling import enlarge_pixels
from apertura.optics.transfer import Blur, Shape

MIN_SIDE_PX = 32  # of the finest frames
MIN_COARSE_SIDE_PX = 6


@dataclass(frozen=True)
class Frame:
    """One frame, which reads as `(pixels - level) / unit` so that float32 suits any units.

    Attributes:
        name: What messages call it.
        pixels: `(bands, rows, columns)`, as the user gave them.
        factor: The side of its pixel over that of the finest frame's.
        blur: Its channel as designed, on the finest frame's grid.
        ground: The rows and columns of finest pixels that it covers.
        level, unit: `(bands, 1, 1)`.
    """

    name: str
    pixels: NDArray
    factor: int
    blur: Blur
    ground: NDArray
    level: NDArray
    unit: NDArray

    def values(self, rows: slice, columns: slice) -> NDArray:
        """A float32 copy of some pixels, with NaN for what is missing."""
        values = with_nans(self.pixels[:, rows, columns], np.result_type(self.pixels, "f4").type)
        values -= self.level.astype(values.dtype)
        values /= self.unit.astype(values.dtype)
        return values.astype(np.float32, copy=False)

    def read(self, corner: NDArray, shape: Sequence[int] | NDArray) -> NDArray:
        """The values of a window, mirrored where it leaves the frame."""
        spans, pads = [], [(0, 0)]
        for start, length, size in zip(corner, shape, self.pixels.shape[1:], strict=True):
            first = min(max(start, 0), max(size - length, 0))
            last = min(first + length, size)
            spans.append(slice(first, last))
            pads.append((max(first - start, 0), max(start + length - last, 0)))
        padded = self.values(*spans)
        if np.any(pads):
            padded = np.pad(padded, pads, "symmetric")
        top, left = (max(c - s.start, 0) for c, s in zip(corner, spans, strict=True))
        return padded[:, top : top + shape[0], left : left + shape[1]]


def shared_shape(frames: Sequence[Frame]) -> Shape:
    """The rows and columns of finest pixels that the first frame and the finest both cover."""
    covering = [frames[0], *(frame for frame in frames if frame.factor == 1)]
    rows, columns = np.min([frame.ground for frame in covering], 0)
    return int(rows), int(columns)


def check_count(count: int, instrument: Instrument) -> None:
    if count != len(instrument.channels):
        raise InputError(
            f"The optics have {len(instrument.channels)} channel(s), but {count} frame(s) were "
            f"given. Give one for each, in this order: {', '.join(instrument.channel_names)}."
        )


def check_scale(scale: int) -> None:
    if not isinstance(scale, int | np.integer) or not 1 <= scale <= 4:
        raise InputError(f"The scale is {scale!r}. Choose 1, 2, 3 or 4.")


def check_output_size(bands: int, rows: int, columns: int) -> None:
    if bands * int(rows) * int(columns) > MAX_VALUES:
        raise InputError(
            f"The output would be {columns} x {rows} px in {bands} band(s), over the limit of "
            f"{MAX_VALUES:,} values. Crop the frames, or lower the scale."
        )


def as_frames(
    images: Sequence[ArrayLike], instrument: Instrument, names: Sequence[str] | None = None
) -> list[Frame]:
    """Check that the images fit the instrument, and bring their pixels to whole ratios."""
    check_count(len(images), instrument)
    names = names or [f"Frame {i + 1}" for i in range(len(images))]
    arrays = [as_bands(image, name) for image, name in zip(images, names, strict=True)]
    _check_bands(arrays, names, instrument)
    _check_sizes(arrays, names, instrument)
    frames = []
    for pixels, name, channel, ratio, factor in zip(
        arrays, names, instrument.channels, instrument.pixel_ratios, instrument.factors, strict=True
    ):
        ground = np.floor(np.multiply(pixels.shape[1:], ratio) + 1e-6)
        if ratio != factor:
            pixels = enlarge_pixels(with_nans(pixels), factor / ratio)
        blur = Blur(channel, ratio, (1.0,) * channel.size_count, resampled=ratio != factor)
        frames.append(Frame(name, pixels, factor, blur, ground, *_level_and_unit(pixels, name)))
    return frames


def _check_bands(arrays: list[NDArray], names: Sequence[str], instrument: Instrument) -> None:
    for array, name in zip(arrays, names, strict=True):
        instrument.check_bands(len(array), name)
        if len(array) != len(arrays[0]):
            raise InputError(
                f"{name} has {len(array)} band(s), but {names[0]} has {len(arrays[0])}. "
                "Give every frame the same bands."
            )


def _check_sizes(arrays: list[NDArray], names: Sequence[str], instrument: Instrument) -> None:
    ratios = instrument.pixel_ratios
    finest = ratios.index(1)
    ground = np.array(arrays[finest].shape[1:])
    for array, name, ratio in zip(arrays, names, ratios, strict=True):
        if (abs(array.shape[1:] - ground / ratio) >= 1).any():
            raise InputError(
                f"{name} is {_size(array.shape[1:])} px, but beside {names[finest]} the optics "
                f"make it {_size(ground / ratio)} px. Crop the frames to the same ground, and "
                f"give them in this order: {', '.join(instrument.channel_names)}."
            )
    least = max(MIN_SIDE_PX, MIN_COARSE_SIDE_PX * max(instrument.factors))
    if ground.min() < least:
        raise InputError(
            f"{names[finest]} is {_size(ground)} px, too small to calibrate. "
            f"Give at least {least} px each way."
        )


def _size(shape: Sequence[float] | NDArray) -> str:
    return f"{shape[1]:.0f} x {shape[0]:.0f}"


def _level_and_unit(pixels: NDArray, name: str) -> tuple[NDArray, NDArray]:
    """Each band's rough centre and spread, from a sample of it."""
    levels, units = [], []
    for index, band in enumerate(pixels):
        for step in (max(1, int(band.size**0.5) // 64), 1):
            values = with_nans(band[::step, ::step])
            if (values := values[~np.isnan(values)]).size:
                break
        else:
            raise InputError(f"Band {index + 1} of {name} is all missing. Check its nodata value.")
        levels.append(np.median(values))
        units.append(np.mean(abs(values - levels[-1])) or abs(levels[-1]) or 1.0)
    return np.reshape(levels, (-1, 1, 1)), np.reshape(units, (-1, 1, 1))
