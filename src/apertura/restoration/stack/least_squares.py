"""Fuses a stack by reweighted least squares, and measures what that fails to explain."""

from dataclasses import dataclass

import torch
from torch import Tensor

from apertura.model import spectra
from apertura.model.filters import block_means, smoothed
from apertura.model.scene import contrast_band, scene_power
from apertura.model.warped import FINE
from apertura.restoration.stack.consensus import (
    OFFSET_PX,
    VARIANCE_PX,
    Misfit,
    Stack,
    consensus,
    shares,
)

ROUNDS, STEPS = 3, 4
USUAL_WEIGHT = 0.5  # of a pixel whose error is the usual one


class LeastSquares:
    """Takes weighted steps on one tile, and measures the weights anew before each."""

    def __init__(self, stack: Stack, frames: int) -> None:
        self.stack, self.start, self._weights = consensus(stack)
        self._frames = frames

    def misfit(self, scene: Tensor) -> Misfit:
        return Misfit.of(self.stack, self.stack.model(scene), self._weights)

    def correction(self, scene: Tensor, ridge: Tensor, steps: int, guess: bool) -> Tensor:
        """The change to a spectrum. The prior's mean is zero, or with `guess` the scene itself."""
        misfit = self.misfit(scene)
        if not guess:  # a guess misfits by its own fault
            self._weights = misfit.weights
        own = shares(self._weights)
        shading = smoothed((own * misfit.offset).sum(2, True), OFFSET_PX)
        # However much the frames disagree, together they are worth as much as one alone.
        weights = torch.maximum(self._weights, own) / (USUAL_WEIGHT * self._frames)
        residual = misfit.residual + shading
        return self.stack.correction(residual, weights, ridge, steps, 0 if guess else scene)

    def posterior_mean(self, ridge: Tensor, rounds: int = ROUNDS) -> Tensor:
        scene = self.start
        for _ in range(rounds):
            scene = scene + self.correction(scene, ridge, STEPS, guess=False)
        return scene


def fuse(stack: Stack, frames: int, rounds: int = ROUNDS) -> tuple[Tensor, Misfit]:
    """The spectrum of the posterior mean of a Gaussian, power-law scene, and the misfit."""
    solver = LeastSquares(stack, frames)
    scene = solver.posterior_mean(stack.ridge(frames), rounds)
    return scene, solver.misfit(scene)


@dataclass(frozen=True)
class Statistics:
    """What windows of a stack show of its error and its scene, in the stack's units.

    Attributes:
        errors: `(bands, frames)` standard deviations. NaN for a frame that the windows lack.
        detail: `(bands, values)` of the scene's whitened spectrum. Its product with its transpose
            is the bands' covariance, whose diagonal is the contrast squared.
        colour: The error's power in slopes over that in the finest checkerboard: 1 if white.
    """

    errors: Tensor
    detail: Tensor
    colour: float


def measure(stack: Stack, frames: int, rounds: int) -> Statistics:
    """Each frame's error is the median of its local variance about the fit, which clouds spare.

    The fit takes up a share of the error, its leverage, which is put back.
    """
    scene, misfit = fuse(stack, frames, rounds)
    valid = stack.valid.expand_as(stack.values)
    variance = smoothed(misfit.residual**2 * valid, VARIANCE_PX) / smoothed(valid, VARIANCE_PX)
    variance = variance.masked_fill(valid == 0, torch.nan)
    by_frame = variance.movedim(0, 2).flatten(2).nanmedian(2).values
    signal = stack.model.mean_power()
    resolved = (signal / (signal + stack.ridge(frames))).mean((0, 2, 3)) * FINE**2
    weights = misfit.weights.mean(1, keepdim=True)
    own_share = (weights * shares(weights)).sum((0, 1, 3, 4)) / (weights.sum((0, 1, 3, 4)) + 1e-9)
    errors = (by_frame * torch.exp(resolved[:, None] * own_share).clamp(max=4)).sqrt()

    cells = block_means(spectra.to_image(scene), FINE)
    spectrum = spectra.to_spectrum(spectra.periodic_component(cells))
    fy, fx = spectra.frequencies_of(spectrum)
    band = contrast_band(fy, fx)
    detail = (spectrum / scene_power(fy, fx).sqrt())[..., band].transpose(0, 1).flatten(1)
    seen = (valid.amax(2) > 0).float().mean().clamp(min=0.05)
    detail = torch.view_as_real(detail).flatten(1) / (detail.shape[1] * seen).sqrt()
    return Statistics(errors, detail, _colour(misfit))


def _colour(misfit: Misfit) -> float:
    """`Statistics.colour`, from the Haar transform of 2 x 2 cells, which smooth clouds spare."""
    (a, b), (c, d) = (
        rows.unbind(-1) for rows in misfit.residual.unfold(3, 2, 2).unfold(4, 2, 2).unbind(-2)
    )
    weights = misfit.weights.unfold(3, 2, 2).unfold(4, 2, 2).amin((-2, -1)) ** 2
    slopes, twist = (a - d) ** 2 + (b - c) ** 2, (a - b - c + d) ** 2
    return float((weights * slopes).sum() / ((weights * twist).sum() + 1e-20))
