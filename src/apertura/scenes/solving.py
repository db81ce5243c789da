"""Runs a method on the tiles of a calibrated capture, wherever they are solved."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from apertura.calibrate.capture import Calibration
from apertura.methods.interface import Method, Problem, TileSolver
from apertura.optics.frames import Frame, output_shape
from apertura.scenes.misfit import Fit
from apertura.scenes.posing import Posed, Poser
from apertura.scenes.tiles import Core, Tiling


@dataclass(frozen=True)
class Tile:
    """One widened core of the output.

    Attributes:
        image: float32, in the first frame's units. NaN where unseen.
        residual: Each frame's RMS misfit over its noise, in the typical core. Elsewhere it is 0.
        misfit: Its cells of the misfit's map, or NaN if none is asked for.
    """

    image: NDArray
    residual: NDArray
    misfit: NDArray


@dataclass(frozen=True, eq=False)
class SceneSolver:
    """What the tiles share: one normalisation, one forward model and one method's set-up.

    It pickles small, and sets itself up where it is first used.

    Attributes:
        kept_misfit: The share of what the result does not explain in a lone frame that is put
            back, because it is no white noise: compression, resampling, or detail.
    """

    frames: Sequence[Frame]
    calibration: Calibration
    method: Method
    scale: int
    kept_misfit: float = 0.0
    maps_misfit: bool = False

    def __getstate__(self) -> dict:
        return {name: getattr(self, name) for name in ["tiling", *(f.name for f in fields(self))]}

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.frames[0].bands, *self.tiling.output

    @functools.cached_property
    def tiling(self) -> Tiling:
        rows, columns = output_shape(self.frames)
        pairs = zip(self.frames, self.calibration.blurs, strict=True)
        width_px = max(blur.width_px for frame, blur in pairs if frame.factor == 1)
        factors = [frame.factor * self.scale for frame in self.frames]
        output = rows * self.scale, columns * self.scale
        return Tiling.cover(output, factors, width_px, self.method.core_px)

    @property
    def typical(self) -> Core:
        """The core in which the misfit is measured."""
        return self.tiling.core_at(self.calibration.busiest_px)

    @functools.cached_property
    @torch.inference_mode()
    def pose(self) -> Poser:
        return Poser(self.frames, self.calibration, self.tiling, self.method, self.scale)

    @property
    def problem(self) -> Problem:
        return self.pose.problem

    def set_up(self) -> None:
        """Do now what threads would otherwise each do for their first tile."""
        _ = self._solve

    def solve(self, core: Core) -> Tile:
        return self.solve_posed([self.pose(core)])[0]

    @torch.inference_mode()
    def solve_posed(self, batch: Sequence[Posed]) -> list[Tile]:
        seen = [posed.frames for posed in batch if not posed.is_unseen]
        stacks = [_stacked(tiles).to(self.method.device) for tiles in zip(*seen, strict=True)]
        scenes = iter(self.restored(stacks) if seen else ())
        return [self._finished(posed, None if posed.is_unseen else next(scenes)) for posed in batch]

    def restored(self, stacks: Sequence[Tensor]) -> Tensor:
        """The scenes of each frame's `(tiles, bands, rows, columns)`, on the method's device."""
        scenes = self._solve(stacks)
        if not self.kept_misfit:
            return scenes
        misfit = stacks[0] - self.problem.model(scenes)[0]
        if self.scale > 1:
            misfit = functional.interpolate(misfit, scale_factor=self.scale, mode="bicubic")
        return scenes + self.kept_misfit * misfit

    @functools.cached_property
    @torch.inference_mode()
    def _solve(self) -> TileSolver:
        return self.method.prepare(self.problem)

    def _finished(self, posed: Posed, scene: Tensor | None) -> Tile:
        residual, misfit = np.zeros(len(self.frames)), np.full((self.tiling.cells,) * 2, np.nan)
        kept, blanks = self.tiling.kept(posed.core), posed.blanks
        if scene is None:
            shape = self.shape[0], *(span.stop - span.start for span in kept)
            return Tile(np.full(shape, np.nan, np.float32), residual, misfit)
        fit = Fit(self.problem, self.tiling, posed, scene)
        residual = fit.by_frame() if posed.core == self.typical else residual
        misfit = fit.by_cell() if self.maps_misfit else misfit

        image, first = scene[:, *kept].cpu().numpy(), self.pose.frames[0]
        image = np.maximum(image, blanks.least) if blanks else image
        image = image * first.unit.astype(np.float32)
        image += first.level.astype(np.float32)
        if blanks:
            image[blanks.collar], image[blanks.missing] = 0, np.nan
        return Tile(image, residual, misfit)


def _stacked(tiles: Sequence[Tensor]) -> Tensor:
    return torch.stack(tuple(tiles)) if len(tiles) > 1 else tiles[0][None]
