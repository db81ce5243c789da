"""Runs a method over a calibrated capture, tile by tile."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from apertura.arrays import patched
from apertura.calibrate.capture import Calibration
from apertura.errors import InputError
from apertura.methods.holes import HoleFiller
from apertura.methods.interface import Method, Problem
from apertura.optics.forward import ForwardModel
from apertura.optics.frames import Frame, shared_shape
from apertura.optics.scene import RELATIVE_NOISE_RANGE
from apertura.scenes.tiles import Core, Tiling

# What lies beyond a frame is best filled like a hole, but mirroring it is free. Where less than
# this share of the output is near a border, the difference is about 0.04 dB or less.
MIRRORED_SHARE = 0.08


class SceneSolver:
    """Holds what the tiles share: one normalisation, one forward model and one method's set-up."""

    def __init__(
        self, frames: Sequence[Frame], calibration: Calibration, method: Method, scale: int
    ) -> None:
        self._factors = [frame.factor * scale for frame in frames]
        self._finest = [i for i, frame in enumerate(frames) if frame.factor == 1]
        rows, columns = shared_shape(frames)
        width_px = max(calibration.blurs[i].width_px for i in self._finest)
        self.tiling = Tiling.cover((rows * scale, columns * scale), self._factors, width_px)

        self._level, self._unit = frames[0].level, calibration.contrast[:, None, None]
        self._frames = [
            replace(frame, level=gain * self._level + offset, unit=gain * self._unit)
            for frame, gain, offset in zip(
                frames,
                calibration.gains[..., None, None],
                calibration.offsets[..., None, None],
                strict=True,
            )
        ]
        # Whole pixels of each shift are taken out by reading the frame further along.
        pixels_px = np.array(self._factors)[:, None]
        self._cuts = np.rint(calibration.shifts_px / pixels_px).astype(int)
        shifts_px = calibration.shifts_px - self._cuts * pixels_px
        self._model = ForwardModel.from_blurs(
            calibration.blurs, shifts_px, self._factors, self.tiling.shape
        )
        relative_noise = calibration.noise_sigma / (calibration.gains * calibration.contrast)
        self._noise = np.maximum(relative_noise, RELATIVE_NOISE_RANGE[0])
        noise = torch.from_numpy(self._noise).float()
        problem = Problem(self._model, noise, calibration.band_correlation)
        self._solve, self._fill = method(problem), HoleFiller(problem)

    def solve(self) -> tuple[NDArray, NDArray]:
        """The restored image, and each frame's misfit over its noise in one typical tile."""
        image = np.empty((len(self._unit), *self.tiling.output), np.float32)
        residual = None
        cores = self.tiling.cores
        middle = len(cores) // 2
        for core in cores[middle:] + cores[:middle]:  # the misfit is taken in the first tile
            tiles, holes = self._read(core)
            inner = self.tiling.inner(core)
            unseen = self._unseen(holes, inner)
            if unseen is not None and unseen.all():
                image[:, core[0], core[1]] = np.nan
                continue
            if unseen is not None or self.tiling.border_share > MIRRORED_SHARE:
                holes = [a | b for a, b in zip(holes, self._outside(core), strict=True)]
                tiles = self._fill(tiles, [torch.from_numpy(hole) for hole in holes])
            scene = self._solve(tiles)
            if residual is None:
                residual = self._misfit(scene, tiles, holes, core)
            kept = image[:, core[0], core[1]]
            np.multiply(scene.numpy()[:, *inner], self._unit.astype(np.float32), out=kept)
            kept += self._level.astype(np.float32)
            if unseen is not None:
                kept[unseen] = np.nan
        if residual is None:
            raise InputError("The finest frames have no pixels in the first frame's ground.")
        return image, residual

    def _read(self, core: Core) -> tuple[list[Tensor], list[NDArray]]:
        """Each frame's periodic tile, roughly patched, and where it is missing."""
        tiles, holes = [], []
        for frame, factor, cut in zip(self._frames, self._factors, self._cuts, strict=True):
            corner, shape = self.tiling.window(core, factor)
            window = frame.read(corner + cut, shape)
            missing = np.isnan(window)
            tile = self.tiling.wrapped(patched(window) if missing.any() else window, factor)
            tiles.append(torch.from_numpy(tile))
            holes.append(missing[:, : tile.shape[1], : tile.shape[2]])
        return tiles, holes

    def _outside(self, core: Core) -> Iterator[NDArray]:
        """Where each frame's tile lies beyond that frame."""
        for frame, factor, cut in zip(self._frames, self._factors, self._cuts, strict=True):
            corner = self.tiling.window(core, factor)[0] + cut
            rows, columns = np.ogrid[
                : self.tiling.shape[0] // factor, : self.tiling.shape[1] // factor
            ]
            rows, columns = rows + corner[0], columns + corner[1]
            _, height, width = frame.pixels.shape
            yield (rows < 0) | (rows >= height) | (columns < 0) | (columns >= width)

    def _unseen(self, holes: list[NDArray], inner: Core) -> NDArray | None:
        """The output pixels that no finest frame saw, or None for a tile with no hole at all."""
        if not any(hole.any() for hole in holes):
            return None
        scale = min(self._factors)
        unseen = np.all([holes[i] for i in self._finest], 0)
        return unseen.repeat(scale, 1).repeat(scale, 2)[:, *inner]

    def _misfit(
        self, scene: Tensor, tiles: list[Tensor], holes: list[NDArray], core: Core
    ) -> NDArray:
        residuals = []
        for i, predicted in enumerate(self._model(scene)):
            inner = np.s_[:, *self.tiling.inner(core, self._factors[i])]
            misfit = (tiles[i] - predicted).numpy()[inner] / self._noise[i, :, None, None]
            misfit = misfit[~holes[i][inner]]
            residuals.append(np.sqrt(np.sum(misfit**2) / max(misfit.size, 1)))
        return np.array(residuals)
