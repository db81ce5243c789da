"""Missing pixels, filled with what the rest of the frames make most likely."""

from collections.abc import Sequence

import torch
from numpy.typing import NDArray
from torch import Tensor

from apertura.methods.solver import Sensing, Solver
from apertura.optics.forward import ForwardModel
from apertura.optics.scene import scene_power
from apertura.optics.spectra import frequencies_of

MAX_STEPS = 12
MIN_PROGRESS = 0.002  # a step's fall in chi-squared, for each missing value


class HoleFiller:
    """Moves missing values toward their conditional mean under the Wiener filter's prior.

    That mean minimises `y' C^-1 y` over the missing entries of the frames y, whose covariance is
    C. `C^-1 y` is the Wiener estimate's misfit over the noise variance, so conjugate gradients
    need one solve a step. Filled so, a hole agrees with the other frames and does not ring.
    """

    def __init__(self, model: ForwardModel, noise: Tensor) -> None:
        self._model, self._noise, self._sensing = model, noise, Sensing(model, noise)
        self._solver = Solver(
            self._sensing, scene_power(*frequencies_of(self._sensing.information))
        )

    def __call__(self, frames: Sequence[NDArray], missing: Sequence[NDArray]) -> list[NDArray]:
        """The frames with better values in their holes than the rough ones that they come with."""
        filled, holes = (
            [torch.from_numpy(part).to(self._noise.device) for part in parts]
            for parts in (frames, missing)
        )
        residual = [-part for part in self._misfit(filled, holes)]
        direction, norm = residual, self._inner(residual, residual)
        least = MIN_PROGRESS * sum(hole.sum((1, 2), keepdim=True) for hole in holes)
        for _ in range(MAX_STEPS):
            curved = self._misfit(direction, holes)
            step = norm / self._inner(direction, curved).clamp(min=1e-12)
            filled = [f + step * d for f, d in zip(filled, direction, strict=True)]
            if (step * norm <= least).all():
                break
            residual = [r - step * c for r, c in zip(residual, curved, strict=True)]
            previous, norm = norm, self._inner(residual, residual)
            turn = norm / previous.clamp(min=1e-12)
            direction = [r + turn * d for r, d in zip(residual, direction, strict=True)]
        return [frame.cpu().numpy() for frame in filled]

    def _misfit(self, frames: Sequence[Tensor], holes: Sequence[Tensor]) -> list[Tensor]:
        predicted = self._model.of_spectrum(self._solver.correction(self._sensing.evidence(frames)))
        return [(f - p) * hole for f, p, hole in zip(frames, predicted, holes, strict=True)]

    def _inner(self, a: Sequence[Tensor], b: Sequence[Tensor]) -> Tensor:
        """For each band, the inner product in which the misfit is a symmetric operator."""
        sums = torch.stack([(x * y).sum((1, 2)) for x, y in zip(a, b, strict=True)])
        return (sums / self._noise**2).sum(0)[:, None, None]
