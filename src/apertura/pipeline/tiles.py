"""Cuts a scene into overlapping tiles, and makes each one periodic for the Fourier solves."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from apertura.model.forward import grid_step
from apertura.model.frames import Window
from apertura.optics.transfer import Shape

MARGIN_WIDTHS = 3.4  # the least margin, in widths of the blur
MARGIN_RANGE_PX = (16, 160)
RIM_PX = 14  # with less, the end of a learned prior shows at the seams
MAP_CELLS = 48  # each way, unless that makes them smaller than a margin

Core = tuple[slice, slice]


@dataclass(frozen=True)
class Tiling:
    """Equal tiles over an output. Along each axis a tile is: fade, margin, core, margin.

    In the fade, the tile's start blends with what follows its end, so that it wraps around with no
    jump. The core is kept with half of each margin, and neighbours are cross-faded there: no margin
    holds all of a diffraction PSF's tails, which would leave a faint step. All is in output pixels.
    """

    output: Shape
    shape: Shape
    core: Shape
    margin: int
    fades: bool = True  # if not, the fade is shared out between the margins

    @classmethod
    def cover(
        cls,
        output: Shape,
        decimations: Sequence[int],
        blur_width_px: float,
        core_px: int,
        stride: int,
    ) -> Self:
        """Tile an output, with margins that are wide enough for the blur.

        Args:
            output: The output's rows and columns.
            decimations: The side of each frame's pixel, in output pixels.
            blur_width_px: The width of the widest blur.
            core_px: The largest core that is wanted. Wide margins override it.
            stride: What the method needs the tiles' sides and corners to be multiples of.
        """
        period, wanted = (
            math.lcm(*decimations),
            np.clip(MARGIN_WIDTHS * blur_width_px, *MARGIN_RANGE_PX),
        )
        margin = period * math.ceil(wanted / period)
        return cls.with_margin(output, grid_step(decimations, stride), margin, core_px)

    @classmethod
    def with_margin(
        cls,
        output: Shape,
        step: int,
        margin: int,
        core_px: int,
        fades: bool = True,
        least_margins: int = 6,
    ) -> Self:
        """Tile with this margin. `core_px` is raised to `least_margins` times that."""
        # Cores start on multiples of the step, so that the network's strides fall alike in all.
        overlap = step * math.ceil(3 * margin / step)

        def side(length: int) -> int:
            """A fast size for FFTs. Rounding up to one can make a further tile the cheaper."""
            fewest = math.ceil(length / max(core_px, least_margins * margin))
            sides = {
                count: step * fft.next_fast_len(math.ceil((length / count + overlap) / step))
                for count in (fewest, fewest + 1)
            }
            return sides[min(sides, key=lambda count: count * sides[count])]

        rows, columns = map(side, output)
        return cls(output, (rows, columns), (rows - overlap, columns - overlap), margin, fades)

    @property
    def lead(self) -> int:
        """How far a tile starts ahead of its core."""
        return 2 * self.margin if self.fades else 3 * self.margin // 2

    @property
    def cores(self) -> list[Core]:
        """The part of the output that each tile gives."""
        return list(itertools.chain(*self.rows))

    @property
    def rows(self) -> list[list[Core]]:
        return self.cores_over(self.whole)

    @property
    def whole(self) -> Core:
        return slice(0, self.output[0]), slice(0, self.output[1])

    def cores_over(self, area: Core) -> list[list[Core]]:
        """The cores that touch a part of the output, row by row."""
        rows, columns = (
            [
                slice(i, min(i + side, end))
                for i in range(span.start // side * side, span.stop, side)
            ]
            for span, side, end in zip(area, self.core, self.output, strict=True)
        )
        return [[(row, column) for column in columns] for row in rows]

    def core_at(self, place: NDArray) -> Core:
        row, column = np.minimum(place, np.subtract(self.output, 1)).tolist()
        return self.cores_over((slice(row, row + 1), slice(column, column + 1)))[0][0]

    @property
    def cells(self) -> int:
        """Into how many a core is divided, each way, for a map of the whole output."""
        wanted = MAP_CELLS / max(np.ceil(np.divide(self.output, self.core)))
        return math.ceil(min(wanted, min(self.core) / self.margin))

    @property
    def border_share(self) -> float:
        """The share of the output that lies within a margin of its border."""
        return 1 - math.prod(max(1 - 2 * self.margin / length, 0) for length in self.output)

    def window(self, core: Core, decimation: int) -> tuple[NDArray, NDArray]:
        """The (corner, shape) that a tile needs of a frame, in that frame's pixels."""
        corner = np.array([span.start - self.lead for span in core])
        return corner // decimation, np.add(self.shape, self.margin) // decimation

    def inner(self, core: Core, decimation: int = 1) -> Core:
        """Where the core lies within its tile, in pixels `decimation` times the output's."""
        start = self.lead // decimation
        rows, columns = (slice(start, start + (s.stop - s.start) // decimation) for s in core)
        return rows, columns

    def widened(self, area: Core) -> Core:
        """Grow an area by half a margin, within the output. For a core, that is what is kept."""
        rows, columns = (
            slice(max(span.start - self.margin // 2, 0), min(span.stop + self.margin // 2, end))
            for span, end in zip(area, self.output, strict=True)
        )
        return rows, columns

    def kept(self, core: Core) -> Core:
        """Where the widened core lies within its tile."""
        return _moved(self.widened(core), [self.lead - span.start for span in core])

    def wanted(self, stride: int) -> Core:
        """The part of every tile that holds what is kept, with a rim, in whole strides."""
        reach = self.margin // 2 + RIM_PX
        start = max(self.lead - reach, 0) // stride * stride
        stops = np.minimum(self.core, self.output) + self.lead + reach
        rows, columns = (slice(start, stride * math.ceil(stop / stride)) for stop in stops)
        return rows, columns

    def add(self, total: NDArray, area: Core, core: Core, image: NDArray) -> None:
        """Blend a tile into an area of the output. Tiles must come in the order of `cores`.

        A running mean leaves a value exactly as it is where the tiles agree on it, as on fill.
        """
        widened = self.widened(core)
        rows, columns = shared = [
            slice(max(a.start, b.start), min(a.stop, b.stop))
            for a, b in zip(area, widened, strict=True)
        ]
        (above, down), (left, across) = map(self._shares, shared, core, self.output)
        part = image[:, *_moved((rows, columns), [-span.start for span in widened])]
        so_far = total[:, *_moved((rows, columns), [-span.start for span in area])]
        top, side = np.count_nonzero(above), np.count_nonzero(left)
        so_far[:, top:, side:] = part[:, top:, side:]
        for y, x in (np.s_[:top, :], np.s_[top:, :side]):
            earlier = above[y, None] + np.outer(down[y], left[x])
            own = np.outer(down[y], across[x])
            so_far[:, y, x] += (part[:, y, x] - so_far[:, y, x]) * (own / (earlier + own))

    def blend(self, area: Core, images: Iterable[NDArray], bands: int) -> NDArray:
        """An area of the output, from the images of its `contributors`."""
        total = np.zeros((bands, *(span.stop - span.start for span in area)), np.float32)
        for core, image in zip(self.contributors(area), images, strict=True):
            self.add(total, area, core, image)
        return total

    def contributors(self, area: Core) -> list[Core]:
        return list(itertools.chain(*self.cores_over(self.widened(area))))

    def _shares(self, span: slice, core: slice, end: int) -> tuple[NDArray, NDArray]:
        """Along one axis: the weight of the tile before this core's, and its own."""
        places, width = (
            np.arange(span.start, span.stop, dtype=np.float32) + 0.5,
            self.margin // 2 * 2,
        )
        whole = np.ones_like(places)
        risen = np.minimum((places - core.start) / width + 0.5, 1) if core.start else whole
        unfallen = (core.stop - places) / width + 0.5 if core.stop < end else whole
        return 1 - risen, np.minimum(risen, unfallen)

    def wrapped(self, window: Window, decimation: int) -> Window:
        """Make a window periodic by cross-fading its ends, in place, and return a view of it."""
        fade = self.margin // decimation
        weight = np.cos(np.pi / 2 * (np.arange(fade, dtype=np.float32) + 0.5) / fade) ** 2
        for axis in (0, 1):
            values, flags = window.values.swapaxes(axis + 1, 2), window.flags.swapaxes(axis + 1, 2)
            values[..., :fade] += (values[..., -fade:] - values[..., :fade]) * weight
            flags[..., :fade] |= flags[..., -fade:]
            window = Window(*(part[..., :-fade].swapaxes(axis + 1, 2) for part in (values, flags)))
        return window


def _moved(area: Core, by: Sequence[int]) -> Core:
    rows, columns = (slice(s.start + step, s.stop + step) for s, step in zip(area, by, strict=True))
    return rows, columns
