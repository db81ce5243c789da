"""A camera's calibration: what its images share, pooled from several and reused on others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from apertura.calibration.band_offsets import band_offsets
from apertura.calibration.single_frame import Sensor, measure_sensor
from apertura.calibration.stripes import fit_stripes
from apertura.data.arrays import LazyPixels, Pixels, SomeBands
from apertura.data.codes import code_bands, image_bands
from apertura.data.flags import Flag, quality_flags
from apertura.errors import InputError
from apertura.model.fixed_pattern import FixedPattern
from apertura.model.frames import Frame
from apertura.model.validation import Source

SCALES = (1, 2, 3, 4)
MAX_POOLED = 32
CACHED_BYTES = 2**28  # of windows, over all the images
BLOCK_PX, MAX_SEARCHED_VALUES = 1024, 2 * 10**8  # for bad pixels, over all the images
MIN_BAD_PIXEL_IMAGES = 3

Image = TypeVar("Image")


@dataclass(frozen=True)
class Camera:
    """The result of `calibrate`, for `restore(..., calibration=)`.

    Attributes:
        name: What messages call it.
        shape: The `(bands, rows, columns)` of its images.
        bands: Those that hold an image. The rest hold codes, and are in nothing below.
        sensors: The blur over the field and the error, for each scale from 1.
        pattern: The stripes and bad pixels.
        band_offsets_px: `(bands, 2)`: where each band's picture lies, as (dy, dx).
    """

    name: str
    shape: tuple[int, int, int]
    bands: list[int]
    sensors: list[Sensor]
    pattern: FixedPattern
    band_offsets_px: NDArray

    @property
    def figures(self) -> list[dict[str, Any]]:
        """Each band's number from 1, noise, defects and offset, ready for JSON."""
        gains, offsets = np.concatenate([self.pattern.rows, self.pattern.columns], 2)
        return [
            {
                "band": band + 1,
                "noise_sigma": float(self.sensors[0].blur.gaussian.white[index]),
                "striped": bool((abs(gains[index] - 1) + abs(offsets[index]) > 0).any()),
                "dead_lines": int(np.isnan(gains[index]).sum()),
                "bad_pixels": int(np.sum(self.pattern.bad_pixels[0] == index)),
                "offset_px": self.band_offsets_px[index].tolist(),
            }
            for index, band in enumerate(self.bands)
        ]

    def check(self, sources: Sequence[Source]) -> None:
        """Refuse images of another band count or size."""
        _check_shapes(sources, self.shape, f"{self.name} is for", "Calibrate on images like it.")


def measure_camera(sources: Sequence[Source]) -> Camera:
    """Pool images of one camera, which have one size and one unit.

    Raises:
        InputError: If they differ in size, or none of them shows its blur.
    """
    if not sources:
        raise InputError("There are no images. Give at least one.")
    count, rows, columns = sources[0].pixels.shape
    _check_shapes(
        sources,
        (count, rows, columns),
        f"{sources[0].name} has",
        "Give whole images of one camera.",
    )
    sources = pooled(sources)
    bands = image_bands(count, code_bands(source.pixels for source in sources))
    frames = [replace(s, pixels=SomeBands(s.pixels, bands)).as_frame() for s in sources]
    level, unit = (np.median([getattr(f, name) for f in frames], 0) for name in ("level", "unit"))
    frames = [replace(frame, level=level, unit=unit) for frame in frames]
    plain = (
        np.stack([np.ones((len(bands), n)), np.zeros((len(bands), n))]) for n in (rows, columns)
    )
    pattern = replace(fit_stripes(frames) or FixedPattern(*plain), bad_pixels=_bad_pixels(frames))
    frames = [replace(frame, pattern=pattern) for frame in frames]
    offsets = np.array([band_offsets(frame) for frame in frames])
    offsets = np.median(offsets - offsets[:, :1], 0)
    offsets -= np.median(offsets, 0)
    sensors = _sensors(frames)
    return Camera("The calibration", (count, rows, columns), bands, sensors, pattern, offsets)


def pooled(images: Sequence[Image]) -> list[Image]:
    """The images that a calibration uses: all of them, or `MAX_POOLED` at even steps."""
    steps = np.linspace(0, len(images) - 1, MAX_POOLED).astype(int)
    return [images[index] for index in np.unique(steps)]


def _sensors(frames: Sequence[Frame]) -> list[Sensor]:
    """Each scale is measured in the same windows, which are read once."""
    frames = [replace(f, pixels=_Cached(f.pixels, CACHED_BYTES // len(frames))) for f in frames]
    first = measure_sensor(frames, SCALES[0])
    return [first, *(measure_sensor(frames, scale, first) for scale in SCALES[1:])]


class _Cached(LazyPixels):
    """Keeps the windows that are read of an image, until they would pass a size in bytes."""

    def __init__(self, pixels: Pixels, size: int) -> None:
        bands, rows, columns = pixels.shape
        self.shape, self.dtype = (bands, rows, columns), pixels.dtype
        self._pixels, self._room, self._windows = pixels, size, dict[str, NDArray]()

    def __getitem__(self, where: tuple[slice, slice, slice]) -> NDArray:
        if (window := self._windows.get(str(where))) is None:
            window = self._pixels[where]
            if window.nbytes <= self._room:
                self._windows[str(where)] = window
                self._room -= window.nbytes
        return window


def _bad_pixels(frames: Sequence[Frame]) -> NDArray:
    """Search the frames' median, in which the scenes average out and faint defects stand out."""
    frames = frames[: MAX_SEARCHED_VALUES // math.prod(frames[0].pixels.shape)]
    found = [np.zeros((3, 0), np.int64)]
    if len(frames) >= MIN_BAD_PIXEL_IMAGES:
        shape = np.array(frames[0].pixels.shape[1:])
        for corner in BLOCK_PX * np.array(list(np.ndindex(*-(-shape // BLOCK_PX)))):
            size = np.minimum(shape - corner, BLOCK_PX)
            median = np.median([frame.stored(corner, size) for frame in frames], 0)
            places = np.nonzero(quality_flags(median) == Flag.DEFECT)
            found.append(np.array(places) + np.c_[[0, *corner]])
    return np.hstack(found)


def _check_shapes(sources: Sequence[Source], shape: Sequence[int], whose: str, remedy: str) -> None:
    for source in sources:
        if tuple(source.pixels.shape) != tuple(shape):
            raise InputError(
                f"{whose} {_described(shape)}, but {source.name} has "
                f"{_described(source.pixels.shape)}. {remedy}"
            )


def _described(shape: Sequence[int]) -> str:
    return f"{shape[0]} band(s) of {shape[2]} x {shape[1]} px"
