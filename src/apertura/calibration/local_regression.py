"""Least squares between bands whose relation holds only locally, and so is fitted block by block.

Grass is bright in the near infrared and dark in the red, and a shadow is dark in both. Each block
therefore has gains of its own, and only the camera's parameters are common to all.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from apertura.calibration.band_statistics import regression

BLOCK_PX = 8
ERROR_FLOOR = 1e-4  # of the target's mean power
SIGNIFICANCE = 5.0  # standard errors by which a fit must beat that of unrelated blocks
SEARCHED_COHERENCE = 0.1  # a search can line up two unrelated street grids to half of this
# A band's own shading and colour bias its fit, by about this many pixels where half is explained.
SPECTRAL_BIAS_PX = 0.05


def as_blocks(planes: Tensor) -> Tensor:
    """From `(..., planes, windows, rows, columns)` to `(..., windows, blocks, planes, pixels)`."""
    split = planes.unflatten(-1, (-1, BLOCK_PX)).unflatten(-3, (-1, BLOCK_PX)).transpose(-3, -2)
    return split.flatten(-2).flatten(-3, -2).movedim(-4, -2)


@dataclass(frozen=True)
class BlockFit:
    """The normal equations of `target = gains . sources(parameters)`, with each block's gains.

    A block counts by the inverse of its residual's variance, so change and cloud count little.

    Attributes:
        information: `(..., windows, blocks, parameters, parameters)`.
        evidence: `(..., windows, blocks, parameters)`.
        explained: `(..., windows, blocks)`: the share of the target's power that the fit explains.
        chance: The same with the sources rotated by 180 degrees, where they explain nothing.
        weights: The same shape: the share of a block that is valid, or 0 if it has no detail.
    """

    information: Tensor
    evidence: Tensor
    explained: Tensor
    chance: Tensor
    weights: Tensor

    @classmethod
    def of(cls, target: Tensor, sources: Tensor, slopes: Tensor, valid: Tensor) -> Self:
        """Linearise the fit.

        Args:
            target: `(..., windows, rows, columns)` detail, in whole blocks.
            sources: `(..., sources, windows, rows, columns)` detail.
            slopes: `(..., parameters, sources, windows, rows, columns)`: their derivatives.
            valid: `(windows, rows, columns)`, 0 or 1.
        """
        valid = as_blocks(valid[None])
        valid = valid * valid.flip(-1)  # so that rotating a block leaves its gaps in place
        target, sources = as_blocks(target.unsqueeze(-4)) * valid, as_blocks(sources) * valid
        slopes = (as_blocks(slopes.flatten(-5, -4)) * valid).unflatten(-2, (-1, sources.shape[-2]))
        gains = regression(target, sources)
        residual = target - gains @ sources
        jacobian = (gains[..., None] * slopes).sum(-2)
        jacobian = jacobian - regression(jacobian, sources) @ sources
        rotated = sources.flip(-1)
        unrelated = target - regression(target, rotated) @ rotated

        power, left, by_chance = (x.square().sum((-2, -1)) for x in (target, residual, unrelated))
        floor = ERROR_FLOOR * power.mean((-2, -1), keepdim=True) + 1e-12
        weights = valid.mean((-2, -1)) * (power > floor)
        usual = left.flatten(-2).quantile(0.25, -1)[..., None, None]
        weighted = jacobian * (BLOCK_PX**2 * weights / (left + usual + floor))[..., None, None]
        return cls(
            weighted @ jacobian.mT,
            (weighted * residual).sum(-1),
            1 - left / power.maximum(floor),
            1 - by_chance / power.maximum(floor),
            weights,
        )

    def step(self) -> tuple[Tensor, Tensor]:
        """The `(..., parameters)` Gauss-Newton step of all blocks, and its sandwich variance."""
        evidence = self.evidence.flatten(-3, -2)
        information = self.information.flatten(-4, -3)
        inverse = torch.linalg.inv(information.sum(-3) + torch.eye(evidence.shape[-1]))
        step = inverse @ evidence.sum(-2)[..., None]
        scatter = evidence - (information @ step.unsqueeze(-3))[..., 0]
        return step[..., 0], (scatter @ inverse).square().sum(-2)

    @property
    def coherence(self) -> Tensor:
        """`(...)`: the mean share of a block's power that is explained, beyond chance."""
        chance = self._mean(self.chance)
        return ((self._mean(self.explained) - chance) / (1 - chance + 1e-6)).clamp(0, 1)

    def related(self, least: float = SEARCHED_COHERENCE) -> Tensor:
        """`(...)`: whether the coherence is significant, and above `least`."""
        # Chance is spread about as widely as its mean, as a chi-square of few degrees is.
        chance, count = self._mean(self.chance), self.weights.sum((-2, -1))
        excess = (self._mean(self.explained) - chance) * count.sqrt()
        significant = excess > SIGNIFICANCE * 2 * chance * (1 - chance)
        return significant & (self.coherence > least)

    @property
    def bias_variance(self) -> Tensor:
        """`(...)`: of an offset in pixels, from the ways in which the bands truly differ."""
        return SPECTRAL_BIAS_PX**2 * (1 - self.coherence) / (self.coherence + 1e-3)

    def _mean(self, values: Tensor) -> Tensor:
        return (values * self.weights).sum((-2, -1)) / self.weights.sum((-2, -1)).clamp(min=1e-6)


def shrunk(estimate: Tensor, variance: Tensor) -> Tensor:
    """The non-negative garrote (Breiman 1995) at two standard errors: 0 within them."""
    return estimate * (1 - 4 * variance / (estimate**2 + 1e-12)).clamp(min=0)


def correlation_peak(targets: Tensor, sources: Tensor, reach_px: float) -> Tensor:
    """Return how far `(..., m, windows, y, x)` targets lie from `(..., n, windows, y, x)` sources.

    The result is `(..., 2)` whole pixels: the peak of the squared phase correlations, summed over
    all windows and pairs, so that a band's contrast may have either sign.
    """
    rows, columns = targets.shape[-2:]
    taper = torch.outer(*(torch.hann_window(n + 2, False)[1:-1] for n in (rows, columns)))
    first, second = (torch.fft.rfft2(planes * taper) for planes in (targets, sources))
    cross = first.unsqueeze(-4) * second.conj().unsqueeze(-5)
    surfaces = torch.fft.irfft2(cross / (cross.abs() + 1e-12) ** 0.75, (rows, columns)).square()
    surface = (surfaces / (surfaces.mean((-2, -1), keepdim=True) + 1e-30)).sum((-5, -4, -3))
    moves = torch.cartesian_prod(*(torch.fft.fftfreq(n, 1 / n) for n in (rows, columns)))
    return moves[(surface.flatten(-2) * (moves.abs().amax(1) <= reach_px)).argmax(-1)]
