"""Chooses the well-textured windows, spread over the scene, from which frames are calibrated."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from apertura.data.arrays import with_nans
from apertura.model.forward import grid_step
from apertura.model.frames import Frame, Window, for_each, shared_shape
from apertura.optics.transfer import Shape

SIDE_PX = 240
MIN_SIDE_PX, RIM_PX = 48, 4
MAX_CANDIDATES, CANDIDATES_EACH = 144, 16
SECTORS = 3  # each way; every one gives a window if it has any texture to speak of
# A large scene can afford more windows than there are sectors, and so more kinds of terrain.
SAMPLED_SHARE, MAX_WINDOWS, FEW_PLANES = 0.15, 24, 32
MANY_BANDS = 64  # past which a window for each sector would take gigabytes
MIN_TEXTURE = 0.5  # of the best window's
SCORED_ROWS = 24


@dataclass(frozen=True)
class Windows:
    """Equal windows in pixels of the finest frame, with the most textured first.

    Attributes:
        corners: `(windows, 2)`: each one's top row and left column.
        shape: Their rows and columns.
    """

    corners: NDArray
    shape: Shape
    _kept: dict[int, tuple[Frame, Window]] = field(default_factory=dict, init=False, repr=False)

    def read(self, frame: Frame, cut: NDArray | int = 0) -> Window:
        """`(windows, bands, rows, columns)` of a frame, moved by `cut` of its own pixels."""
        return self._read(frame, cut, 0)

    def read_again(self, frame: Frame, cut: NDArray | int = 0) -> Window:
        """As `read`, but a view of windows that are kept with a rim. Do not change it."""
        if frame.warp or np.abs(cut).max() > RIM_PX:
            return self.read(frame, cut)
        if id(frame) not in self._kept:
            self._kept[id(frame)] = frame, self._read(frame, -RIM_PX, 2 * RIM_PX)
        kept, (top, left) = self._kept[id(frame)][1], np.broadcast_to(RIM_PX + cut, 2)
        rows, columns = (side // frame.decimation for side in self.shape)
        inner = np.s_[..., top : top + rows, left : left + columns]
        return Window(kept.values[inner], kept.flags[inner])

    def _read(self, frame: Frame, cut: NDArray | int, more: int) -> Window:
        shape = [side // frame.decimation + more for side in self.shape]
        each = [frame.read(corner // frame.decimation + cut, shape) for corner in self.corners]
        return Window(np.stack([w.values for w in each]), np.stack([w.flags for w in each]))


def choose_windows(frames: Sequence[Frame], side: float = 0, count: int = 0) -> Windows:
    """Choose the windows with the most texture and the fewest missing pixels.

    `side` is in finest pixels, and is halved while no window avoids the missing pixels. A `side` or
    `count` of 0 is chosen to suit the blur and the size of the scene.
    """
    decimations = [frame.decimation for frame in frames]
    step, extent = grid_step(decimations), shared_shape(frames)
    widest = max(frame.blur.width_px for frame in frames if frame.decimation == 1)
    side = side or min(max(SIDE_PX, 24 * max(decimations), 24 * widest), 4 * SIDE_PX)
    most = MAX_WINDOWS if frames[0].bands * len(frames) <= FEW_PLANES else 0
    least = SECTORS**2 if frames[0].bands <= MANY_BANDS else SECTORS
    count = count or max(min(int(math.prod(extent) / side**2 * SAMPLED_SHARE), most), least)
    while True:
        rows, columns = (max(int(min(side, n)) // step, 1) * step for n in extent)
        limit = min(CANDIDATES_EACH * max(count, 3), MAX_CANDIDATES)
        corners = _candidates(extent, (rows, columns), step // 2, limit)
        missing, texture = _scores(frames, corners, (rows, columns))
        if missing.min() < 0.15 or side / 2 < max(MIN_SIDE_PX, 12 * max(decimations)):
            usable = np.flatnonzero(missing <= missing.min() + 0.15)
            score = (texture * (1 - 3 * (missing - missing.min())))[usable]
            ranked = _spread_out(corners[usable], score, np.subtract(extent, (rows, columns)))
            return Windows(corners[usable[ranked[:count]]], (rows, columns))
        side /= 2


def _spread_out(corners: NDArray, score: NDArray, room: NDArray) -> NDArray:
    """Rank the windows by score, with each sector's best ahead of any sector's second."""
    ranked = np.argsort(-score, kind="stable")
    sectors = (SECTORS * corners[ranked] // (room + 1)) @ (SECTORS, 1)
    leads = np.isin(np.arange(len(ranked)), np.unique(sectors, return_index=True)[1])
    leads &= score[ranked] >= MIN_TEXTURE * score.max()
    return ranked[np.argsort(~leads, kind="stable")]


def _candidates(extent: Shape, shape: Shape, step: int, limit: int) -> NDArray:
    """Corners spread over the scene, for windows that overlap by about half at most."""
    counts = np.ceil(2 * np.subtract(extent, shape) / shape - 0.25).clip(0) + 1
    thinning = max(1, math.sqrt(counts.prod() / limit))
    axes = (
        np.linspace(0, max(size - side, 0), math.ceil(count / thinning)).astype(int) // step * step
        for size, side, count in zip(extent, shape, counts, strict=True)
    )
    return np.array(list(itertools.product(*axes)))


def _scores(frames: Sequence[Frame], corners: NDArray, shape: Shape) -> tuple[NDArray, NDArray]:
    """Each window's worst share of missing pixels and its least texture, from a sparse grid.

    Taking the least keeps a cloud in one frame from drawing the windows to itself.
    """
    missing, textures = [], []
    sampled = for_each(frames, lambda frame: _sparse_samples(frame, corners, shape))
    for frame, samples in zip(frames, sampled, strict=True):
        same = (samples[..., 1:] == samples[..., :-1]).all(0)
        # Fill of any value has no texture, and hides the ground.
        constant = same[:, 1:] & same[:, :-1]
        constant &= (samples[..., 1:, 1:] == samples[..., :-1, 1:]).all(0)
        if constant.any():
            for rows, columns in itertools.product((np.s_[1:], np.s_[:-1]), repeat=2):
                samples[..., rows, columns][:, constant] = np.nan
        count = max(samples[:, 0].size, 1)
        missing.append(np.isnan(samples).sum((0, 2, 3)) / count)
        # The root keeps one hard border from counting as texture.
        roots = np.sqrt(abs(np.diff(samples)) / frame.unit[..., None].astype(samples.dtype))
        textures.append(np.fmax(roots, 0).sum((0, 2, 3)) / count)
    return np.max(missing, 0), np.min(textures, 0)


def _sparse_samples(frame: Frame, corners: NDArray, shape: Shape) -> NDArray:
    """`(bands, windows, rows, columns)` of about `SCORED_ROWS` rows, with NaN for missing."""
    rows, columns = np.minimum(np.divide(shape, frame.relative_gsd), frame.pixels.shape[1:])
    rows, columns, stride = int(rows), int(columns), max(1, int(rows) // SCORED_ROWS)
    last = np.subtract(frame.pixels.shape[1:], (rows, columns))
    dtype = np.result_type(frame.pixels.dtype, "f4").type
    each = [
        with_nans(frame.pixels[:, top : top + rows : stride, left : left + columns : stride], dtype)
        for top, left in np.minimum(corners / frame.relative_gsd, last).astype(int).tolist()
    ]
    return np.stack(each, 1)
