"""How coarse bands and a fine frame vary together over a scene, once they are registered."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from apertura.model.filters import smoothed

DETAIL_PX = 0.7  # the sigma of the local mean that detail is taken from, in coarse pixels
RIDGE = 1e-3  # of the regressors' mean power
DARK_QUANTILE = 0.005
MAX_GUIDES = 4
LEAST_REMAINDER = 0.1  # of a band's detail: what a method's guess may be off by in any case
# The power in the detail of unit white noise, and in that of a scene with the spectrum
# (0.25 / f)^2 under an MTF of 0.3 at Nyquist.
NOISE_DETAIL, SCENE_DETAIL = 0.51, 0.06


def detail_of(planes: Tensor, sigma_px: float = DETAIL_PX) -> Tensor:
    return planes - smoothed(planes, sigma_px)


class BandStatistics(NamedTuple):
    """Of `(scenes, ...)` in which every coarse band's detail, and the fine frame's, has unit RMS.

    Attributes:
        gains: `(scenes, bands, guides)`: the regression of each band's detail on the fine frame's.
        response: `(scenes, guides, bands)`: the reverse: the fine frame's spectral weights.
        unexplained: `(scenes,)`: the share of the fine frame's detail that those weights leave.
        noise: `(scenes, bands)` standard deviations.
        dark: `(scenes, bands, 2)`: the darkest value of each band and of its guide, which is haze.
    """

    gains: Tensor
    response: Tensor
    unexplained: Tensor
    noise: Tensor
    dark: Tensor

    @classmethod
    def of(cls, coarse: Tensor, seen: Tensor, weights: Tensor, noise: Tensor) -> Self:
        """Fit the regressions by weighted least squares.

        Args:
            coarse: `(scenes, bands, windows, rows, columns)`.
            seen: `(scenes, bands, guides, windows, rows, columns)`: the fine frame, as each band's
                camera would record it.
            weights: `(scenes, windows, rows, columns)`, 0 or 1.
            noise: `(scenes, bands)`.
        """
        roots = (weights / weights.sum((1, 2, 3), keepdim=True).clamp(min=1)).sqrt()
        own = (detail_of(coarse) * roots[:, None]).flatten(2)
        guides = (detail_of(seen) * roots[:, None, None]).flatten(3)
        gains = regression(own[:, :, None], guides)[:, :, 0]
        common = guides.mean(1)
        response = regression(common, own)
        left = (common - response @ own).square().sum((1, 2)) / (common.square().sum((1, 2)) + 1e-9)
        levels = torch.stack(
            [coarse, along(direction(gains), seen.flatten(3, 4)).view_as(coarse)], 2
        )
        levels = torch.where(weights[:, None, None] > 0, levels, torch.nan).flatten(3)
        dark = levels[..., :: 1 + levels.shape[-1] // 8192].nanquantile(DARK_QUANTILE, -1)
        return cls(gains, response, left, noise, dark.nan_to_num())


def regression(targets: Tensor, sources: Tensor) -> Tensor:
    """The `(..., m, n)` ridge fit of `(..., m, samples)` targets by `(..., n, samples)` sources."""
    gram = sources @ sources.mT
    power = gram.diagonal(0, -2, -1).mean(-1)[..., None, None]
    ridge = (RIDGE * power + 1e-9) * torch.eye(gram.shape[-1], device=gram.device)
    return torch.linalg.solve(gram + ridge, sources @ targets.mT).mT


def guide_components(detail: Tensor) -> Tensor:
    """Return the `(..., guides, fine bands)` mixes of a fine frame's bands that serve as guides.

    They are the leading principal components of its standardised `(..., fine bands, samples)`
    detail, scaled to a total power of 1. The first is brightness, and counts upward.
    """
    spread = detail.square().mean(-1, keepdim=True).sqrt() + 1e-9
    standard = detail / spread
    vectors = torch.linalg.eigh(standard @ standard.mT).eigenvectors.flip(-1).mT
    vectors = vectors * (1 - 2 * (vectors.sum(-1, keepdim=True) < 0))
    return (vectors / spread.mT / detail.shape[-2] ** 0.5)[..., :MAX_GUIDES, :]


def direction(gains: Tensor) -> Tensor:
    """The unit vectors of `(..., guides)` gains, signed so that the first guide's is positive."""
    return torch.nn.functional.normalize(gains, dim=-1) * (1 - 2 * (gains[..., :1] < 0))


def along(mix: Tensor, guides: Tensor) -> Tensor:
    """The sum of `(scenes, bands, guides, rows, columns)` by `(scenes, bands, guides)` weights."""
    terms = mix[..., None, None] * guides
    return terms[:, :, 0] if terms.shape[2] == 1 else terms.sum(2)


def noise_share(noise: Tensor, unexplained: Tensor) -> Tensor:
    """`BandSampling.noise_share`, from the noise and the power of a band's unexplained detail."""
    signal = (unexplained - NOISE_DETAIL * noise**2).maximum(0.2 * unexplained)
    return SCENE_DETAIL * noise**2 / signal.clamp(min=LEAST_REMAINDER**2)
