"""Cuts a scene into overlapping tiles, and makes each one periodic for the Fourier solves."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from apertura.methods import prior
from apertura.optics.forward import grid_step
from apertura.optics.transfer import Shape

CORE_PX = 520  # larger tiles fall out of the processor's cache
MARGIN_WIDTHS = 4.0  # the margin, in widths of the blur
MARGIN_RANGE_PX = (16, 160)

Core = tuple[slice, slice]


@dataclass(frozen=True)
class Tiling:
    """Equal tiles over an output. Along each axis a tile is: fade, margin, core, margin.

    Only the core is kept. In the fade, the tile's start blends with what follows its end, so that
    it wraps around with no jump. All lengths are output pixels.
    """

    output: Shape
    shape: Shape
    core: Shape
    margin: int

    @classmethod
    def cover(cls, output: Shape, factors: Sequence[int], blur_width_px: float) -> Self:
        period, step = math.lcm(*factors), grid_step(factors, prior.STRIDE)
        wanted = np.clip(MARGIN_WIDTHS * blur_width_px, *MARGIN_RANGE_PX)
        margin = period * max(1, round(wanted / period))
        # Cores start on multiples of the step, so that the network's strides fall alike in all.
        overlap = step * math.ceil(3 * margin / step)
        sides = []
        for length in output:
            count = math.ceil(length / max(CORE_PX, 6 * margin))
            sides.append(step * fft.next_fast_len(math.ceil((length / count + overlap) / step)))
        rows, columns = sides
        return cls(output, (rows, columns), (rows - overlap, columns - overlap), margin)

    @property
    def cores(self) -> list[Core]:
        """The part of the output that each tile gives."""
        rows, columns = (
            [slice(start, min(start + core, length)) for start in range(0, length, core)]
            for length, core in zip(self.output, self.core, strict=True)
        )
        return list(itertools.product(rows, columns))

    @property
    def border_share(self) -> float:
        """The share of the output that lies within a margin of its border."""
        return 1 - math.prod(max(1 - 2 * self.margin / length, 0) for length in self.output)

    def window(self, core: Core, factor: int) -> tuple[NDArray, NDArray]:
        """The (corner, shape) that a tile needs of a frame, in that frame's pixels."""
        corner = np.array([span.start - 2 * self.margin for span in core])
        return corner // factor, np.add(self.shape, self.margin) // factor

    def inner(self, core: Core, factor: int = 1) -> Core:
        """Where the core lies within its tile, in pixels `factor` times the output's."""
        start = 2 * self.margin // factor
        rows, columns = (slice(start, start + (s.stop - s.start) // factor) for s in core)
        return rows, columns

    def wrapped(self, window: NDArray, factor: int) -> NDArray:
        """The periodic tile of a window, which it is a view of."""
        fade = self.margin // factor
        weight = np.cos(np.pi / 2 * (np.arange(fade, dtype=np.float32) + 0.5) / fade) ** 2
        window[:, :fade] += (window[:, -fade:] - window[:, :fade]) * weight[:, None]
        window[..., :fade] += (window[..., -fade:] - window[..., :fade]) * weight
        return window[:, :-fade, :-fade]
