"""Pixels that do not show the scene, as bits that are kept beside their values."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

MISSING = 1  # nodata, masked or NaN
COLLAR = 2  # black in every band, over an area, though not declared missing
SATURATED = 4
OUTSIDE = 8  # beyond the frame, whose mirror image stands in
OUTVOTED = 16  # the other frames show something else here
ABSENT = MISSING | COLLAR | OUTSIDE
ANY = ABSENT | SATURATED | OUTVOTED

MIN_COLLAR_PIXELS = 32
MIN_PLATEAU_PIXELS = 4  # with all eight neighbours saturated too, which noise next to never makes


def mark(values: NDArray) -> NDArray[np.uint8]:
    """The marks of a window in the user's units, in which NaN is missing."""
    marks = np.isnan(values).view(np.uint8)
    black = (values == 0).all(0)
    if np.count_nonzero(black) >= MIN_COLLAR_PIXELS:
        regions = ndimage.label(black)[0]
        large = np.bincount(regions.ravel()) >= MIN_COLLAR_PIXELS
        marks[:, large[regions] & black] |= COLLAR
    for band, own in zip(values, marks, strict=True):
        top = band == np.fmax.reduce(band, None)
        if np.count_nonzero(top) > 9 and _has_plateau(top) and not (top | (own > 0)).all():
            own[top & (own == 0)] |= SATURATED
    return marks


def _has_plateau(mask: NDArray) -> bool:
    for _ in range(2):
        mask = (mask[:-2] & mask[1:-1] & mask[2:]).T
    return bool(np.count_nonzero(mask) >= MIN_PLATEAU_PIXELS)


def spread(marks: NDArray, reach: int) -> NDArray:
    """The marks, with saturation reaching as far as interpolation carries its harm."""
    if not marks.any():
        return marks
    return marks | ndimage.maximum_filter(marks & SATURATED, 2 * reach + 1, axes=(1, 2))
