"""The few well-textured windows that calibration looks at, and their spectra."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from apertura.arrays import patched
from apertura.optics.forward import ForwardModel, grid_step
from apertura.optics.frames import Frame, shared_shape
from apertura.optics.spectra import to_spectrum
from apertura.optics.transfer import Blur, Shape

SIDE_PX = 240
MIN_SIDE_PX = 48
MAX_WINDOWS = 9
MAX_CANDIDATES = 144
TAPERED_SHARE = 0.6


@dataclass(frozen=True)
class Windows:
    """Where to look, in pixels of the finest frame."""

    corners: NDArray
    shape: Shape

    def read(self, frame: Frame, cut: NDArray | int = 0) -> NDArray:
        """`(windows, bands, rows, columns)` of a frame, moved by `cut` of its own pixels."""
        shape = [side // frame.factor for side in self.shape]
        return np.stack([patched(frame.read(c // frame.factor + cut, shape)) for c in self.corners])


@dataclass(frozen=True)
class Views:
    """The same ground in every frame.

    Attributes:
        spectra: For each frame, `(windows, bands, rows, columns // 2 + 1)`, scaled so that white
            noise has its variance as its power.
        means: `(frames, bands)` means over the windows.
        cut_px: `(frames, 2)`: the part of each shift that cutting the windows took out.
    """

    spectra: list[NDArray]
    means: NDArray
    cut_px: NDArray
    factors: list[int]
    shape: Shape

    @property
    def finest(self) -> list[int]:
        """The indices of the frames with the smallest pixels."""
        return [index for index, factor in enumerate(self.factors) if factor == 1]

    def transfers(self, blurs: Sequence[Blur], shifts_px: NDArray) -> list[NDArray]:
        """The forward model from a window of the scene to these spectra."""
        model = ForwardModel.from_blurs(blurs, shifts_px - self.cut_px, self.factors, self.shape)
        return [transfer.numpy() for transfer in model.transfers]


def choose_windows(frames: Sequence[Frame]) -> Windows:
    """The busiest windows that miss the least, made smaller where nothing else avoids holes."""
    factors = [frame.factor for frame in frames]
    step, ground = grid_step(factors), shared_shape(frames)
    widest = max(frame.blur.width_px for frame in frames if frame.factor == 1)
    side = min(max(SIDE_PX, 24 * max(factors), 24 * widest), 4 * SIDE_PX)
    while True:
        rows, columns = (max(int(min(side, n)) // step, 1) * step for n in ground)
        corners = _candidates(ground, (rows, columns), step // 2)
        missing, texture = np.transpose([_survey(frames, c, (rows, columns)) for c in corners])
        if missing.min() < 0.02 or side / 2 < max(MIN_SIDE_PX, 12 * max(factors)):
            texture[missing > missing.min() + 0.005] = -1
            best = np.argsort(-texture, kind="stable")[:MAX_WINDOWS]
            return Windows(corners[best[texture[best] >= 0]], (rows, columns))
        side /= 2


def look(frames: Sequence[Frame], windows: Windows, shifts_px: NDArray) -> Views:
    """Cut and taper each frame's windows where its shift has put their ground."""
    spectra, means, cuts = [], [], []
    for frame, shift in zip(frames, shifts_px / [[f.factor] for f in frames], strict=True):
        whole = np.rint(shift).astype(int)
        stack = windows.read(frame, whole)
        taper = np.outer(*map(_taper, stack.shape[2:], shift - whole)).astype(np.float32)
        mean = np.tensordot(stack, taper / taper.sum())
        stack -= mean[..., None, None]
        stack *= taper / np.sqrt(np.mean(taper**2))
        spectra.append(to_spectrum(torch.from_numpy(stack)).numpy())
        means.append(mean.mean(0))
        cuts.append(whole * frame.factor)
    factors = [frame.factor for frame in frames]
    return Views(spectra, np.array(means), np.array(cuts), factors, windows.shape)


def _candidates(ground: Shape, shape: Shape, step: int) -> NDArray:
    """Corners spread over the scene, for windows that overlap by about half at most."""
    counts = np.ceil(2 * np.subtract(ground, shape) / shape - 0.25) + 1
    thinning = max(1, math.sqrt(counts.prod() / MAX_CANDIDATES))
    axes = (
        np.linspace(0, size - side, math.ceil(count / thinning)).astype(int) // step * step
        for size, side, count in zip(ground, shape, counts, strict=True)
    )
    return np.array(list(itertools.product(*axes)))


def _survey(frames: Sequence[Frame], corner: NDArray, shape: Shape) -> tuple[float, float]:
    """A window's worst share of missing pixels and its texture, from a sparse grid of pixels."""
    missing, texture = 0.0, 0.0
    for frame in frames:
        (top, left), (bottom, right) = corner // frame.factor, (corner + shape) // frame.factor
        stride = max(1, (bottom - top) // 24)
        sample = frame.values(np.s_[top:bottom:stride], np.s_[left:right:stride])
        missing = max(missing, np.isnan(sample).mean() if sample.size else 1.0)
        # The root keeps one hard border from counting as texture.
        texture += np.nansum(np.sqrt(abs(np.diff(sample)))) / max(sample.size, 1)
    return missing, texture


def _taper(length: int, shift: float) -> NDArray:
    """A Tukey window, moved by a fraction of a pixel."""
    place = (np.arange(length) + 0.5 - shift) / length
    from_end = np.minimum(place, 1 - place) / (TAPERED_SHARE / 2)
    return np.sin(np.pi / 2 * np.clip(from_end, 0, 1)) ** 2
