"""How far the frames lie from a result that is sent through the forward model again."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from apertura.methods.interface import Problem
from apertura.scenes.posing import Posed
from apertura.scenes.tiles import Tiling


@dataclass(frozen=True)
class Fit:
    """One tile's frames and their result. Misfits are RMS, in units of the noise."""

    problem: Problem
    tiling: Tiling
    posed: Posed
    scene: Tensor

    def by_frame(self) -> NDArray:
        parts = self._squares(list(range(len(self.scene))))
        return np.sqrt([float(squares.sum()) / max(counted.sum(), 1) for squares, counted in parts])

    def by_cell(self) -> NDArray:
        """The worst frame's, in one band. It is NaN where no pixel counts."""
        cells, means = self.tiling.cells, []
        parts = zip(self._squares([len(self.scene) // 2]), self.problem.model.factors, strict=True)
        for (squares, counted), factor in parts:
            down, across = (
                (np.arange(n) * factor * cells // side == np.arange(cells)[:, None]).astype("f4")
                for n, side in zip(squares.shape[1:], self.tiling.core, strict=True)
            )
            with np.errstate(invalid="ignore"):
                means.append((down @ squares[0] @ across.T) / (down @ counted[0] @ across.T))
        return np.sqrt(np.fmax.reduce(means))

    def _squares(self, bands: list[int]) -> list[tuple[NDArray, NDArray]]:
        """For each frame, the squared misfits within the core, and which of them count."""
        model, parts = self.problem.model.of_bands(bands), []
        for i, predicted in enumerate(model(self.scene[bands])):
            inner = np.s_[:, *self.tiling.inner(self.posed.core, model.factors[i])]
            misfit = self.posed.frames[i][bands].to(predicted) - predicted
            misfit /= self.problem.noise[i, bands, None, None]
            counted = self.posed.marks[i][bands][inner] == 0
            parts.append((misfit.cpu().numpy()[inner] ** 2 * counted, counted))
        return parts
