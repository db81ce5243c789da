"""Quality flags: why a pixel does not show the scene. A flagged pixel has no weight."""

from enum import IntFlag

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from apertura.data import defects

MIN_PLATEAU_PIXELS = 4  # with all eight neighbours saturated too, which noise next to never makes


class Flag(IntFlag):
    MISSING = 1  # nodata, masked or NaN
    FILL = 2  # one value over an area, though not declared missing
    SATURATED = 4
    OUTSIDE = 8  # beyond the frame, whose mirror image stands in
    DEFECT = 16  # a hot or dead pixel or line, which the result fills in
    ABSENT = MISSING | FILL | OUTSIDE | DEFECT

    def within(self, flags: NDArray) -> NDArray[np.bool_]:
        """Where an array of flags has any of these."""
        return flags & self.value > 0


def quality_flags(values: NDArray) -> NDArray[np.uint8]:
    """The flags of a `(bands, rows, columns)` window in the user's units, with NaN for missing."""
    flags = np.isnan(values).view(np.uint8)
    lows, highs = (extreme.reduce(values, (1, 2)).tolist() for extreme in (np.fmin, np.fmax))
    for band, own, low, high in zip(values, flags, lows, highs, strict=True):
        if (constant := defects.constant_areas(band, (low, high))) is not None:
            own[constant] = Flag.DEFECT
            own[defects.broad_areas(constant)] = Flag.FILL
        unflagged = np.where(own, np.nan, band) if own.any() else band
        own[defects.isolated_points(unflagged)] = Flag.DEFECT
        if own.any():
            high = np.fmax.reduce(band, None, where=own == 0, initial=-np.inf)
        top = band == high
        if np.count_nonzero(top) > 9 and _has_plateau(top) and not (top | (own > 0)).all():
            own[top & (own == 0)] = Flag.SATURATED
    # Black is the customary fill, even where resampling has softened its border.
    if max(lows) <= 0 and np.count_nonzero(black := (values == 0).all(0)) >= defects.MIN_AREA_PX:
        flags[defects.large_areas(black) & (flags == 0)] = Flag.FILL
    return flags


def _has_plateau(mask: NDArray) -> bool:
    for _ in range(2):
        mask = (mask[:-2] & mask[1:-1] & mask[2:]).T
    return bool(np.count_nonzero(mask) >= MIN_PLATEAU_PIXELS)


def with_saturation_dilated(flags: NDArray) -> NDArray:
    """The flags, with saturation reaching the neighbours that interpolation spoils."""
    if not flags.any():
        return flags
    return flags | ndimage.maximum_filter(flags & Flag.SATURATED.value, 3, axes=(1, 2))
