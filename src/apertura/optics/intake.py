"""Users' images, checked against each other and their optics, and made into frames."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from apertura.arrays import Pixels, as_pixels, with_nans
from apertura.errors import InputError
from apertura.optics.frames import Frame
from apertura.optics.instrument import MAX_CHANNELS, MAX_PIXEL_PERIOD, Instrument
from apertura.optics.kernels import GaussianBlur
from apertura.optics.transfer import Blur, OpticalBlur

MIN_SIDE_PX = 32  # of the finest frames
MIN_COARSE_SIDE_PX = 6
SIZE_TOLERANCE = 1.25  # between the sides of the ground that two frames cover
PIXEL_SIZE_TOLERANCE = 0.02
SAMPLES, SAMPLE_PX, SCAN_PX = 8, 24, 2048  # each way, to find a frame's level
NEGLIGIBLE_PX = 0.1  # that a turn moves one side of a frame against the other
SHARP = GaussianBlur(np.zeros((1, 2, 2)))


@dataclass(frozen=True)
class Source:
    """An image, with what its georeferencing says of its pixels beside the first image's."""

    name: str
    pixels: Pixels
    pixel_size: float | None = None
    turn: complex = 1


def as_sources(images: Sequence[Any], names: Sequence[str] | None = None) -> list[Source]:
    if isinstance(images, np.ndarray) and images.ndim < 4:
        raise InputError("The frames are one array. Give a list: [image], or list(stack).")
    names = names or [f"Frame {i + 1}" for i in range(len(images))]
    return [Source(name, as_pixels(image, name)) for image, name in zip(images, names, strict=True)]


def check_count(count: int, instrument: Instrument | None) -> None:
    if instrument and count != len(instrument.channels):
        raise InputError(
            f"The optics have {len(instrument.channels)} channel(s), but {count} frame(s) were "
            f"given. Give one for each, in this order: {', '.join(instrument.channel_names)}."
        )
    if not 1 <= count <= MAX_CHANNELS:
        raise InputError(f"There are {count} frames. Give from 1 to {MAX_CHANNELS}.")


def check_scale(scale: int) -> None:
    if not isinstance(scale, int | np.integer) or not 1 <= scale <= 4:
        raise InputError(f"The scale is {scale!r}. Choose 1, 2, 3 or 4.")


def as_frames(sources: Sequence[Source], instrument: Instrument | None) -> list[Frame]:
    """The frames, with their channels' blurs, or with none if there is no instrument."""
    check_count(len(sources), instrument)
    _check_bands(sources, instrument)
    ratios = instrument.pixel_ratios if instrument else _guess_ratios(sources)
    _check_sizes(sources, ratios)
    blurs: Sequence[Blur] = [SHARP] * len(sources)
    if instrument:
        blurs = [OpticalBlur(c, size=(1.0,) * c.size_count) for c in instrument.channels]
    frames = []
    for source, ratio, blur in zip(sources, ratios, blurs, strict=True):
        frame = Frame(source.name, source.pixels, ratio, blur, *_level_and_unit(source))
        turn = source.turn
        if source.pixel_size:  # what is left of it beside the ratio is a slight scale
            turn *= ratio / ratios[0] / source.pixel_size
        if abs(turn - 1) * frame.ground.max() > NEGLIGIBLE_PX:
            frame = replace(frame, turn=turn)
        frames.append(with_blur(frame, blur))
    return frames


def with_blur(frame: Frame, blur: Blur) -> Frame:
    blur = replace(blur, resampled=frame.ratio != frame.factor).on_grid(frame.ratio)
    return replace(frame, blur=blur)


def whole_ratios(pixel_sizes: NDArray, tolerance: float) -> list[float]:
    """Each size over the finest, made whole where it is within this share of that."""
    exact = (pixel_sizes / pixel_sizes.min()).tolist()
    ratios = [round(r) if abs(r / round(r) - 1) <= tolerance else r for r in exact]
    if np.lcm.reduce(np.ceil(ratios).astype(int)) > MAX_PIXEL_PERIOD:
        raise InputError("The frames' pixel sizes are too far apart. Leave the coarsest out.")
    return ratios


def _guess_ratios(sources: Sequence[Source]) -> list[float]:
    """From the georeferencing, or else from the images' sizes."""
    if sources[0].pixel_size:
        return whole_ratios(np.array([s.pixel_size for s in sources]), PIXEL_SIZE_TOLERANCE)
    return whole_ratios(np.prod([s.pixels.shape[1:] for s in sources], 1) ** -0.5, 0.5)


def _check_bands(sources: Sequence[Source], instrument: Instrument | None) -> None:
    first = sources[0]
    for source in sources:
        bands = source.pixels.shape[0]
        if instrument:
            instrument.check_bands(bands, source.name)
        if bands != first.pixels.shape[0]:
            raise InputError(
                f"{source.name} has {bands} band(s), but {first.name} has "
                f"{first.pixels.shape[0]}. Give every frame the same bands."
            )


def _check_sizes(sources: Sequence[Source], ratios: Sequence[float]) -> None:
    shapes, finest = np.array([source.pixels.shape[1:] for source in sources]), ratios.index(1)
    if (misfits := _misfits(shapes, ratios)).any():
        odd = int(misfits.argmax())
        order = order_by_size([1 / np.prod(shape) for shape in shapes], ratios)
        remedy = "Crop the frames to the same ground."
        if not _misfits(shapes[order], ratios).any():
            remedy = f"Give them in this order: {', '.join(sources[i].name for i in order)}."
        raise InputError(
            f"{sources[odd].name} is {_size(shapes[odd])} px, but beside {sources[finest].name} it "
            f"should be about {_size(shapes[finest] / ratios[odd])} px. {remedy}"
        )
    least = max(MIN_SIDE_PX, MIN_COARSE_SIDE_PX * int(np.ceil(max(ratios))))
    if shapes[finest].min() < least:
        raise InputError(
            f"{sources[finest].name} is {_size(shapes[finest])} px, too small to calibrate. "
            f"Give at least {least} px each way."
        )


def order_by_size(pixel_sizes: Sequence[float] | NDArray, ratios: Sequence[float]) -> NDArray:
    """For each channel, the frame whose pixels rank alike in size."""
    order = np.empty(len(ratios), int)
    order[np.argsort(ratios, kind="stable")] = np.argsort(pixel_sizes, kind="stable")
    return order


def _misfits(shapes: NDArray, ratios: Sequence[float]) -> NDArray:
    grounds = shapes * np.array(ratios)[:, None]
    return (abs(np.log(grounds / grounds[ratios.index(1)])) > np.log(SIZE_TOLERANCE)).any(1)


def _size(shape: NDArray) -> str:
    return f"{shape[1]:.0f} x {shape[0]:.0f}"


def _level_and_unit(source: Source) -> tuple[NDArray, NDArray]:
    """Each band's rough centre and spread, from patches spread over the frame."""
    bands, *sides = source.pixels.shape
    starts = (np.unique(np.linspace(0, max(n - SAMPLE_PX, 0), SAMPLES).astype(int)) for n in sides)
    sample = np.hstack([_values(source, c, SAMPLE_PX) for c in itertools.product(*starts)])
    found = [band[~np.isnan(band)] for band in sample]
    for corner in itertools.product(*(range(0, n, SCAN_PX) for n in sides)):
        if all(values.size for values in found):
            break
        block = _values(source, corner, SCAN_PX)
        found = [old if old.size else b[~np.isnan(b)] for old, b in zip(found, block, strict=True)]
    levels, units = np.zeros((2, bands, 1, 1))
    for band, values in enumerate(found):
        if not values.size:
            raise InputError(
                f"Band {band + 1} of {source.name} is all missing. Check its nodata value."
            )
        values = values[values != 0] if values.any() else values  # a collar is no part of the scene
        levels[band] = np.median(values)
        units[band] = np.mean(abs(values - levels[band].item())) or abs(levels[band]) or 1.0
    return levels, units


def _values(source: Source, corner: tuple[int, ...], side: int) -> NDArray:
    top, left = corner
    block = with_nans(source.pixels[:, top : top + side, left : left + side])
    return block.reshape(len(block), -1)
