"""Compares channels of different blurs and pixels, in cells where they are given a common blur."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft, ndimage
from torch import Tensor

from apertura.calibration.gains import relative_radiometry
from apertura.calibration.registration import Images
from apertura.model.filters import local_mean, smoothed, weighted_median
from apertura.model.frames import Window
from apertura.optics.transfer import Blur, Shape, frequencies, phase_shift

MIN_CELL_PX = 4  # of the finest frames
SMOOTHING_CELLS = 0.6
REACH_CELLS = 2  # of the filters: they wrap around, spread a gap, and spread an object this far
MODEL_ERROR = 0.03  # of the local contrast, for each finest pixel across the frame's own
OUTLIER_SIGMAS, UNEVEN_SIGMAS = 6.0, 1.5
SLOW_CELLS = 6.0  # the sigma over which a gain or an offset may vary


@dataclass(frozen=True)
class Cells:
    """Windows of all the frames, alike but for their noise and for what the model leaves out.

    Attributes:
        values: `(frames, bands, windows, rows, columns)`.
        valid: `(frames, 1, windows, rows, columns)`.
        noise: `(frames, bands, 1, 1, 1)`.
        sides: A cell's side in each frame's pixels.
    """

    values: Tensor
    valid: Tensor
    noise: Tensor
    sides: list[int]

    def images(self, corners: NDArray, cell_px: float) -> Images:
        """For registration. `corners` are `(windows, 2)`, in the units of `cell_px`."""
        return Images(self.values.mean(1), self.valid[:, 0], corners / cell_px, cell_px, True)

    def normalised(self) -> "Cells":
        """At one gain and offset, for frames whose own are not known yet."""
        fit = relative_radiometry(self.values[..., ::3, ::3], self.valid[..., ::3, ::3])
        gains, offsets = (part[..., None, None, None] for part in fit)
        return replace(self, values=(self.values - offsets) / gains, noise=self.noise / gains)

    def evened(self) -> tuple["Cells", list[tuple[Tensor, Tensor] | None]]:
        """The cells less each frame's slowly varying gain and offset against the frames' median.

        Those `(bands, windows, rows, columns)` fields come second. They are None for a frame that
        mostly agrees with the median as it is.
        """
        median, squares, _ = self._misfit
        uneven = squares[..., ::3, ::3].flatten(1).quantile(0.75, 1) > UNEVEN_SIGMAS**2
        if not uneven.any():
            return self, [None] * len(self.values)
        residual, detail = self.values - median, median - smoothed(median, SLOW_CELLS)
        trust = self.valid * self._robust()[:, None]
        offsets = local_mean(residual, trust, SLOW_CELLS)
        information = smoothed(trust * detail**2, SLOW_CELLS) + 1e-3
        slopes = smoothed(trust * detail * (residual - offsets), SLOW_CELLS) / information
        gains = 1 + slopes.clamp(-0.5, 1)
        offsets = local_mean(self.values - gains * median, trust, SLOW_CELLS / 2)
        values = torch.where(
            uneven.view(-1, 1, 1, 1, 1), (self.values - offsets) / gains, self.values
        )
        fields = [(gains[i], offsets[i]) if own else None for i, own in enumerate(uneven)]
        return replace(self, values=values), fields

    @functools.cached_property
    def _misfit(self) -> tuple[Tensor, Tensor, Tensor]:
        """The frames' median, each cell's squared misfit in sigmas, and each frame's usual one.

        Sigma is the noise and the model's error together. In the median, finer frames outweigh
        coarser ones, and earlier ones later.
        """
        sides = torch.tensor(self.sides).float()[:, None, None, None, None]
        coarseness, order = sides.max() / sides, torch.arange(len(sides)).view_as(sides)
        votes = self.valid / coarseness**2 * (1 - 0.01 * order / len(sides))
        median = weighted_median(self.values, votes, 0)
        contrast = smoothed((median - smoothed(median, 2.0)) ** 2, 2.0)
        contrast = contrast + 0.1 * contrast.mean((2, 3, 4), keepdim=True)
        variance = 2 * self.noise**2 + (MODEL_ERROR * coarseness) ** 2 * contrast
        squares = (self.valid * (self.values - median) ** 2 / variance).amax(1)
        return median, squares, smoothed(squares, 1.5)[..., ::3, ::3].flatten(1).median(1).values

    def _robust(self) -> Tensor:
        _, squares, usual = self._misfit
        excess = (squares / (OUTLIER_SIGMAS**2 * usual.clamp(min=1)[:, None, None, None])).numpy()
        for own in excess:
            if own.max() > 1:
                own[:] = ndimage.maximum_filter(own, 2 * REACH_CELLS + 1, axes=(1, 2))
        return torch.from_numpy(excess).clamp(min=1) ** -2

    def weights(self) -> list[NDArray | None]:
        """Each frame's `(windows, rows, columns)` robust weights, or None where all are 1.

        A weight is 1 until the frame lies `OUTLIER_SIGMAS` from the frames' median, or that many
        times as far as it usually does, and then falls as the fourth power.
        """
        return [
            own.repeat(side, 1).repeat(side, 2) if own.min() < 1 else None
            for own, side in zip(self._robust().numpy(), self.sides, strict=True)
        ]


class CommonBlur:
    """Makes `Cells` from windows of one shape, taking out the frames' blurs and shifts.

    The frames are not compared in the first `fade_px`, where a tile blends its two ends.
    """

    def __init__(
        self,
        blurs: Sequence[Blur],
        shifts_px: NDArray,
        decimations: Sequence[int],
        shape: Shape,
        fade_px: int = 0,
    ) -> None:
        period = math.lcm(*decimations)
        self.cell_px = cell_px = period * math.ceil(MIN_CELL_PX * min(decimations) / period)
        self._sides = [cell_px // decimation for decimation in decimations]
        self._cells = shape[0] // cell_px, shape[1] // cell_px
        self._compared = slice(max(math.ceil(fade_px / cell_px), REACH_CELLS), -REACH_CELLS)

        fy, fx = frequencies(self._cells)
        otfs = np.array(np.broadcast_arrays(*(b.otf(fy / cell_px, fx / cell_px) for b in blurs)))
        dy, dx = (shifts_px / cell_px).T[..., None, None, None]
        # A cell is a triangular mean of pixels, which lets through far fewer aliases than a block.
        sides = np.reshape(self._sides, (-1, 1, 1, 1))
        pooling = (np.sinc(fy) * np.sinc(fx)) ** 2 / (np.sinc(fy / sides) * np.sinc(fx / sides))
        otfs = phase_shift(otfs * pooling, fy, fx, dy, dx, np.exp)
        common = abs(otfs).min(0) * np.exp(-2 * (np.pi * SMOOTHING_CELLS) ** 2 * (fy**2 + fx**2))
        self._equalisers = (common * otfs.conj() / (abs(otfs) ** 2 + 1e-6)).astype(np.complex64)
        passed = abs(self._equalisers) * pooling / sides
        self._noise_gain = np.sqrt(np.mean(passed**2, (2, 3)))

    def __call__(self, windows: Sequence[Window], noise: NDArray) -> Cells:
        """From each frame's `(windows, bands, ...)`, and their `(frames, bands)` noise."""
        (rows, columns), means = self._cells, []
        valid = np.zeros((len(windows), len(windows[0].values), rows, columns), np.float32)
        valid[..., self._compared, self._compared] = 1
        for window, side, own in zip(windows, self._sides, valid, strict=True):
            whole = window.values[..., : rows * side, : columns * side]
            means.append(_triangular_means(_triangular_means(whole, side).mT.copy(), side).mT)
            if window.flags.any():
                flagged = _block_maxima(_block_maxima(window.flags.max(1), side).mT, side).mT
                gaps = flagged[:, :rows, :columns] > 0
                own *= ~ndimage.maximum_filter(gaps, 2 * REACH_CELLS + 1, axes=(1, 2))
        seen = fft.irfft2(fft.rfft2(np.stack(means)) * self._equalisers[:, None], self._cells)
        sigmas = torch.from_numpy(noise * self._noise_gain).float()[..., None, None, None]
        values = torch.from_numpy(seen).transpose(1, 2)
        return Cells(values, torch.from_numpy(valid)[:, None], sigmas, self._sides)


def _block_maxima(values: NDArray, side: int) -> NDArray:
    """The maximum over each run of `side` rows."""
    whole = values.shape[-2] // side * side
    return functools.reduce(np.maximum, (values[..., i:whole:side, :] for i in range(side)))


def _triangular_means(values: NDArray, side: int) -> NDArray:
    """A mean for each run of `side` rows, weighted to zero at the next runs' middles. It wraps."""
    places = (np.arange(side) + 0.5) / side - 0.5
    weights = np.array([places.clip(0), 1 - abs(places), (-places).clip(0)], np.float32) / side
    parts = weights @ values.reshape(*values.shape[:-2], -1, side, values.shape[-1])
    for_next, own, for_last = np.moveaxis(parts, -2, 0)
    return own + np.roll(for_next, 1, -2) + np.roll(for_last, -1, -2)
