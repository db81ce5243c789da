"""Finds where one frame shows what the others do not, such as a moving car or a cloud."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft, ndimage
from torch import Tensor
from torch.nn import functional

from apertura.arrays import blocks_of
from apertura.optics import marks
from apertura.optics.frames import Window
from apertura.optics.transfer import Blur, Shape, frequencies

MIN_CELL_PX = 4  # of the finest frames
SMOOTHING_CELLS = 0.6
RIM_CELLS = 2  # not judged: the filters wrap around there
SKIRT_CELLS = 2  # outvoted with a cell, since the blur spreads an object
MAX_CANDIDATES = 5
# Frames may differ by these multiples of their noise, of the range nearby, and of the scene's
# spread. Aliases make a coarse frame differ by more.
NOISE_TOLERANCE, RANGE_TOLERANCE, SPREAD_TOLERANCE, COARSE_LENIENCE = 4.0, 0.06, 0.04, 3.0
# A frame that differs a little everywhere, as under wrong optics, is allowed this many times that.
USUAL_TOLERANCE, MAX_LENIENCE = 7.0, 4.0
ROUGH_LENIENCE = 2.5
FRINGE = 0.5  # of the tolerance; that much is outvoted where it adjoins more


class Jury:
    """Compares frames in cells of a few pixels, once they have been given the same blur there.

    In each cell, the finest frame that is nearest to all the others speaks for the majority. Of two
    that are as near, the earlier does.
    """

    def __init__(
        self, blurs: Sequence[Blur], shifts_px: NDArray, factors: Sequence[int], shape: Shape
    ) -> None:
        period = math.lcm(*factors)
        cell_px = period * math.ceil(MIN_CELL_PX * min(factors) / period)
        self._sides = [cell_px // factor for factor in factors]  # of a cell, in each frame's pixels
        self._candidates = [i for i, f in enumerate(factors) if f == min(factors)][:MAX_CANDIDATES]
        self._lenience = np.where(np.equal(factors, min(factors)), 1, COARSE_LENIENCE)
        self._cells = shape[0] // cell_px, shape[1] // cell_px

        fy, fx = frequencies(self._cells)
        otfs = np.array(np.broadcast_arrays(*(b.otf(fy / cell_px, fx / cell_px) for b in blurs)))
        dy, dx = (shifts_px / cell_px).T[..., None, None, None]
        # A cell is a triangular mean of pixels, which lets through far fewer aliases than a block.
        sides = np.reshape(self._sides, (-1, 1, 1, 1))
        pooling = (np.sinc(fy) * np.sinc(fx)) ** 2 / (np.sinc(fy / sides) * np.sinc(fx / sides))
        otfs = otfs * pooling * np.exp(-2j * np.pi * (fy * dy + fx * dx))
        common = abs(otfs).min(0) * np.exp(-2 * (np.pi * SMOOTHING_CELLS) ** 2 * (fy**2 + fx**2))
        self._equalisers = (common * otfs.conj() / (abs(otfs) ** 2 + 1e-6)).astype(np.complex64)
        passed = abs(self._equalisers) * pooling / sides
        self._noise_gain = np.sqrt(np.mean(passed**2, (2, 3)))

    def outvote(
        self,
        windows: Sequence[Window],
        noise: NDArray,
        spread: NDArray | float = 1,
        rough: bool = False,
    ) -> bool:
        """Mark what the majority contradicts in `(windows, bands, ...)` stacks. True if anything.

        Args:
            noise: `(frames, bands)`.
            spread: The scene's mean absolute deviation in each band.
            rough: Whether calibration is yet to come. The frames are then brought to one gain and
                offset first, and only a gross difference counts.
        """
        if min(self._cells) <= 2 * RIM_CELLS + 1:
            return False
        seen, present = self._alike(windows)
        noise = noise * self._noise_gain
        if rough:
            gains, offsets = _gains_and_offsets(seen, present, self._candidates[0])
            seen, noise = (seen - offsets) / gains, noise / gains[:, 0, :, 0, 0].numpy()
        floor = NOISE_TOLERANCE * np.hypot(noise, noise[self._candidates].max(0))
        floor = torch.from_numpy(floor + SPREAD_TOLERANCE * spread).float()[:, None, :, None, None]
        lenience = torch.from_numpy(self._lenience).float()[:, None, None, None]
        lenience = lenience * (ROUGH_LENIENCE if rough else 1)

        def dissent(speaker: Tensor) -> Tensor:
            """Over the tolerance."""
            tolerance = floor + RANGE_TOLERANCE * (_most(speaker, 2) + _most(-speaker, 2))
            excess = ((seen - speaker).abs() / tolerance).amax(2) / lenience * present
            usual = excess[..., ::3, ::3].flatten(1).median(1).values[:, None, None, None]
            return excess / (USUAL_TOLERANCE * usual).clamp(1, MAX_LENIENCE)

        if dissent(seen[self._candidates[0]]).max() < 1:
            return False
        speaker, heard = self._majority(seen, present)
        excess = (dissent(speaker) * heard).numpy()
        outvoted = ndimage.binary_propagation(excess > 1, mask=excess > FRINGE, axes=(2, 3))
        for window, side, cells in zip(windows, self._sides, outvoted, strict=True):
            wider = _most(torch.from_numpy(cells[:, None]), SKIRT_CELLS).numpy().view(np.uint8)
            flags = (wider * marks.OUTVOTED).repeat(side, 2).repeat(side, 3)
            window.marks[..., : flags.shape[2], : flags.shape[3]] |= flags
        return bool(outvoted.any())

    def _alike(self, windows: Sequence[Window]) -> tuple[Tensor, Tensor]:
        """`(frames, windows, bands, ...)` cells at one blur, and where each frame has a vote."""
        rows, columns = self._cells
        pooled, present = [], np.zeros((len(windows), len(windows[0].values), rows, columns), bool)
        present[..., RIM_CELLS:-RIM_CELLS, RIM_CELLS:-RIM_CELLS] = True
        for window, side, votes in zip(windows, self._sides, present, strict=True):
            whole = window.values[..., : rows * side, : columns * side]
            pooled.append(_triangular_means(_triangular_means(whole, side).mT.copy(), side).mT)
            if window.marks.any():
                marked = blocks_of(window.marks.max(1, keepdims=True), side).max(3).max((1, 4))
                votes &= ~ndimage.maximum_filter(marked[:, :rows, :columns] > 0, 5, axes=(1, 2))
        seen = fft.irfft2(fft.rfft2(np.stack(pooled)) * self._equalisers[:, None], self._cells)
        return torch.from_numpy(seen), torch.from_numpy(present)

    def _majority(self, seen: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """What the frame that speaks for each cell shows there, and whether any does."""
        costs = []
        for rank, index in enumerate(self._candidates):
            apart = ((seen - seen[index]).abs().mean(2) * present).sum(0)
            nearby = functional.avg_pool2d(apart, 3, 1, 1) * (1 + 0.02 * rank)
            costs.append(nearby.masked_fill(~present[index], torch.inf))
        cost, best = torch.stack(costs).min(0)
        speaker = seen[self._candidates].take_along_dim(best[None, :, None], 0)[0]
        return speaker, cost.isfinite()


def _triangular_means(values: NDArray, side: int) -> NDArray:
    """Of each `side` rows, reaching to the middles of their neighbours, and wrapping around."""
    places = (np.arange(side) + 0.5) / side - 0.5
    weights = np.array([places.clip(0), 1 - abs(places), (-places).clip(0)], np.float32) / side
    parts = weights @ values.reshape(*values.shape[:-2], -1, side, values.shape[-1])
    for_next, own, for_last = np.moveaxis(parts, -2, 0)
    return own + np.roll(for_next, 1, -2) + np.roll(for_last, -1, -2)


def _most(planes: Tensor, reach: int) -> Tensor:
    """The largest value within this many cells, each way."""
    for axis in (2, 3):
        moved = (planes.roll(step, axis) for step in range(-reach, reach + 1))
        planes = functools.reduce(torch.maximum, moved)
    return planes


def _gains_and_offsets(seen: Tensor, present: Tensor, reference: int) -> tuple[Tensor, Tensor]:
    """Each frame's bands against the reference's, by medians, which a cloud does not move."""
    voting = (present & present[reference])[:, :, None]
    values = seen.masked_fill(~voting, torch.nan)[..., ::2, ::2].transpose(1, 2)
    steps = values.diff().flatten(2).abs()
    steep = steps[reference] > steps[reference].nanmedian(1, keepdim=True).values
    ratios = (steps / steps[reference]).masked_fill(~steep, torch.nan)
    gains = ratios.nanmedian(2, keepdim=True).values.nan_to_num(1).clamp(0.1, 10)
    offsets = (values.flatten(2) - gains * values[reference].flatten(1)).nanmedian(2).values
    return gains[:, None, ..., None], offsets.nan_to_num(0)[:, None, :, None, None]
