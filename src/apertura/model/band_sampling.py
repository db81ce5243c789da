"""How a coarse camera samples a window of a fine grid, at any ratio, and the way back.

A band's camera has a separable MTF and square pixels, so it acts on each axis by one matrix. The
matrices are built in the cosine basis, which makes them exact at any ratio and sub-pixel offset.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

KNEE = 0.05  # cycles per coarse pixel, under which the prior's power law levels off
RIDGE = 1e-3  # against the prior's power at Nyquist; it bounds the gain of the inverse
NOISE_FREQUENCY = 0.25  # cycles per coarse pixel, at which `noise_share` is stated


def cosines(places: Tensor, length: int, count: int, phase: float = 0) -> Tensor:
    """Return the first `count` orthonormal DCT-II functions of an axis at `(..., n)` places.

    The first pixel's centre is at 0.5. The result is `(..., n, count)`. A `phase` of pi / 2
    gives their derivatives, over their angular frequencies.
    """
    orders = torch.arange(count, device=places.device)
    norms = torch.where(orders > 0, 2 / length, 1 / length).sqrt()
    return torch.cos(places[..., None] * (orders * (math.pi / length)) + phase) * norms


@functools.lru_cache(32)
@torch.inference_mode(False)
def dct_matrix(length: int, device: torch.device) -> Tensor:
    """`(length, length)`: from the coefficients of an axis to its pixels."""
    places = torch.arange(length, dtype=torch.float64, device=device) + 0.5
    return cosines(places, length, length).float()


def blur_terms(frequencies: Tensor) -> Tensor:
    """`(2, frequencies)`: what the variance and the roll-off multiply in `band_mtf`."""
    return 2 * math.pi**2 * torch.stack([frequencies**2, frequencies**4])


def equivalent_variance(blur: Tensor) -> Tensor:
    """That of the Gaussian with the same MTF at a third of a cycle per coarse pixel."""
    return blur[..., 0] + blur[..., 1] / 9


def band_mtf(frequencies: Tensor, ratio: float, blur: Tensor) -> Tensor:
    """Return a coarse band's MTF over the fine frame's, with both pixels.

        H(f) = exp(-2 pi^2 (variance f^2 + roll_off f^4)) sinc(f) / sinc(f / ratio)

    f is in cycles per coarse pixel. `blur` is `(..., 2)`: the PSF's variance in coarse pixels
    squared, and the roll-off. A resampled product stays flatter than a Gaussian and then falls
    faster, and a Gaussian in its place would leave halos. The result is `(..., frequencies)`.
    """
    exponent = (blur @ blur_terms(frequencies)).clamp(max=20)  # no denormal numbers
    return torch.exp(-exponent) * (torch.sinc(frequencies) / torch.sinc(frequencies / ratio))


def aliased_power(frequencies: Tensor, ratio: float, blur: Tensor) -> Tensor:
    """Return `H(f)^2` plus the share of its first alias, at frequencies up to Nyquist."""
    alias = (1 - frequencies).clamp(max=ratio / 2)
    folded = band_mtf(alias, ratio, blur) ** 2 * (1 - frequencies <= ratio / 2)
    return band_mtf(frequencies, ratio, blur) ** 2 + folded * frequencies / alias


@dataclass(frozen=True)
class Axis:
    """One axis of the cameras of `(...)` bands.

    Attributes:
        forward: `(..., coarse, fine)`.
        inverse: `(..., fine, coarse)`: `C A^T (A C A^T + ridge)^-1`, for a forward matrix A and the
            covariance C of a spectrum `1 / (f^2 + KNEE^2)`. It interpolates and deblurs.
        interpolation: The same shape, by Keys's cubic, which does not deblur.
        power: `(..., coarse)`: `aliased_power` at the frequencies of the coarse pixels' DCT.
        places: `(..., fine)`: the fine pixels' centres, in coarse pixels from the first's centre.
    """

    forward: Tensor
    inverse: Tensor
    interpolation: Tensor
    power: Tensor
    places: Tensor

    @classmethod
    def of(cls, fine: int, coarse: int, ratio: float, first: Tensor, blur: Tensor) -> Self:
        """`first` is where the first coarse pixel's centre lies, in fine pixels. See `band_mtf`."""
        # Most bands share their camera, which is then built once.
        cameras = torch.cat([first[..., None], blur.expand(*first.shape, 2)], -1)
        distinct, index = cameras.flatten(0, -2).unique(dim=0, return_inverse=True)
        built = cls._built(fine, coarse, ratio, distinct[:, 0], distinct[:, 1:])
        return cls(*(part[index.view(first.shape)] for part in vars(built).values()))

    @classmethod
    def _built(cls, fine: int, coarse: int, ratio: float, first: Tensor, blur: Tensor) -> Self:
        device = first.device
        frequencies = torch.arange(fine, device=device) * (ratio / 2 / fine)
        places = first[..., None] + ratio * torch.arange(coarse, device=device)
        seen = cosines(places, fine, fine) * band_mtf(frequencies, ratio, blur)[..., None, :]
        weighted = seen * (0.25 * ratio / (frequencies**2 + KNEE**2))
        gram = weighted @ seen.mT + RIDGE * torch.eye(coarse, device=device)
        basis = dct_matrix(fine, device)
        inverse = basis @ torch.linalg.solve(gram.double(), weighted.double()).float().mT
        own = torch.arange(coarse, device=device) / (2 * coarse)
        inverse = inverse / inverse.sum(-1, keepdim=True)
        centres = (torch.arange(fine, device=device) + 0.5 - first[..., None]) / ratio
        distances = centres.clamp(0, coarse - 1)[..., None] - torch.arange(coarse, device=device)
        power = aliased_power(own, ratio, blur)
        return cls(seen @ basis.T, inverse, _cubic(distances.abs()), power, centres)


@dataclass(frozen=True)
class BandSampling:
    """The cameras of `(tiles, bands)` over one window. Images are `(tiles, bands, planes, y, x)`.

    Attributes:
        ratio: The side of a coarse pixel, in fine pixels.
        variance: `(tiles, bands)`: the `equivalent_variance`, as the mean over the axes.
        noise_share: `(tiles, bands)`: the noise's power over that of what the fine frame leaves
            unexplained, before the blur and at `NOISE_FREQUENCY`.
        is_uniform: Whether a tile's bands all have one camera.
    """

    down: Axis
    across: Axis
    ratio: float
    variance: Tensor
    noise_share: Tensor
    is_uniform: bool

    @classmethod
    def of(
        cls,
        fine: Sequence[int],
        coarse: Sequence[int],
        ratio: float,
        first: Tensor,
        blur: Tensor,
        noise_share: Tensor,
    ) -> Self:
        """From the two grids' shapes, `(tiles, bands, 2)` first places and `(..., 2, 2)` blurs."""
        down, across = (
            Axis.of(fine[i], coarse[i], ratio, first[..., i], blur[..., i, :]) for i in (0, 1)
        )
        uniform = all(bool((part == part[:, :1]).all()) for part in (first, blur))
        return cls(down, across, ratio, equivalent_variance(blur).mean(-1), noise_share, uniform)

    def __call__(self, fine: Tensor) -> Tensor:
        """What the cameras record of images on the fine grid."""
        down, across = self.down.forward, self.across.forward
        bands = down.shape[1]
        if fine.shape[1] == 1 and self.is_uniform:
            down, across = down[:, :1], across[:, :1]
        return (_each(down) @ fine @ _each(across).mT).expand(
            -1, max(bands, fine.shape[1]), -1, -1, -1
        )

    def interpolated(self, coarse: Tensor, cell: int = 1) -> Tensor:
        """Coarse images on the fine grid, or as its means over cells of this side."""
        down, across = (_each(axis.interpolation, cell) for axis in (self.down, self.across))
        return down @ (coarse @ across.mT)

    def restored(self, coarse: Tensor, cell: int = 1) -> Tensor:
        """The smooth images that the cameras would record as these, within their noise."""
        down, across = (dct_matrix(length, coarse.device) for length in coarse.shape[-2:])
        spectrum = down.T @ coarse @ across * _each(self._wiener)
        denoised = down @ spectrum @ across.T
        return _each(self.down.inverse, cell) @ (denoised @ _each(self.across.inverse, cell).mT)

    @functools.cached_property
    def _wiener(self) -> Tensor:
        """`1 / (1 + noise_share (f / NOISE_FREQUENCY)^2 / H(f)^2)`."""
        down, across = self.down.power[..., None], self.across.power[..., None, :]
        fy, fx = (
            torch.arange(n, device=down.device) / (2 * n)
            for n in (down.shape[-2], across.shape[-1])
        )
        noise = self.noise_share[..., None, None] * (fy[:, None] ** 2 + fx**2) / NOISE_FREQUENCY**2
        signal = (down * across).clamp(min=1e-12)
        return signal / (signal + noise)


def _cubic(distances: Tensor) -> Tensor:
    near = (1.5 * distances - 2.5) * distances**2 + 1
    far = -0.5 * (distances - 1) * (distances - 2).clamp(max=0) ** 2
    weights = torch.where(distances < 1, near, far)
    return weights / weights.sum(-1, keepdim=True)


def _each(matrices: Tensor, cell: int = 1) -> Tensor:
    """Each band's matrix, for all its planes, with its rows averaged in groups of `cell`."""
    pooled = matrices.unflatten(-2, (-1, cell)).mean(-2) if cell > 1 else matrices
    return pooled[..., None, :, :]
