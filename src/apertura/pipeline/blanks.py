"""What the frames say of a tile beside its scene: where they saw none, and how low they go."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from apertura.data.flags import Flag
from apertura.model.frames import Frame, Window
from apertura.pipeline.tiles import Core

ROUNDING = 1e-6  # of a frame's level and unit, in single precision
FLOAT_FLOOR_SHARE = 0.01


@dataclass(frozen=True)
class Blanks:
    """Where no frame saw the ground of a widened core.

    Attributes:
        missing: Where the output has no value.
        fill: The value of any undeclared fill, which the output keeps, and NaN elsewhere.
        least: What the scene is at least. Saturation says nothing but that it is bright.
    """

    missing: NDArray
    fill: NDArray
    least: NDArray

    @classmethod
    def of(
        cls, windows: Sequence[Window], scale: int, kept: Core, stored: Callable[[int], NDArray]
    ) -> Self | None:
        """From windows whose pixels are `scale` times the output's. None if all was seen.

        `stored` reads the window of this index again, as its values are stored.
        """
        around = np.s_[:, *(slice(s.start // scale, -(-s.stop // scale)) for s in kept)]
        unseen = np.ones(windows[0].flags[around].shape, bool)
        for window in windows:
            if not (unseen := unseen & (window.flags[around] > 0)).any():
                return None
        flags, values = (
            np.array([getattr(w, name)[around] for w in windows]) for name in ("flags", "values")
        )
        bright = np.where(Flag.SATURATED.within(flags), values, -np.inf).max(0)
        dark, fill = unseen & np.isneginf(bright), np.full(unseen.shape, np.nan, np.float32)
        for index, own in enumerate(flags):
            if (new := dark & np.isnan(fill) & Flag.FILL.within(own)).any():
                fill[new] = stored(index)[around][new]
        parts = dark & Flag.MISSING.within(flags).any(0), fill, np.where(unseen, bright, -np.inf)
        within = np.s_[
            :, *(slice(s.start % scale, s.start % scale + s.stop - s.start) for s in kept)
        ]
        return cls(*(part.repeat(scale, 1).repeat(scale, 2)[within] for part in parts))


def floor_of(frames: Sequence[Frame], windows: Sequence[Window]) -> NDArray:
    """Return the `(bands, 1, 1)` least value of a result, from windows of uninterpolated pixels.

    Data that is nowhere negative stays so. Data that is positive stays so too, since 0 is the
    customary fill: a whole number is at least 1.
    """
    level, unit = (np.array([getattr(f, name) for f in frames]) for name in ("level", "unit"))
    lowest = level + unit * np.array([w.values.min((1, 2), keepdims=True) for w in windows])
    lowest = np.where(abs(lowest) < ROUNDING * (abs(level) + unit), 0, lowest).min(0)
    is_whole = frames[0].pixels.dtype.kind != "f"
    positive = np.minimum(lowest.round(), 1) if is_whole else FLOAT_FLOOR_SHARE * lowest
    return np.where(lowest < 0, -np.inf, positive).astype(np.float32)
