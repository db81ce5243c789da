"""Registers frames to their consensus, by robust Lucas-Kanade steps from coarse to fine."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from apertura.calibration.motion import (
    Blocks,
    Motion,
    MotionFit,
    displaced,
    fit_motion,
    homographies,
)
from apertura.model.filters import block_means, local_mean, pooled, smoothed
from apertura.model.spectra import resampled, to_image, to_spectrum
from apertura.model.warps import Flow, Warp

# The sigmas of the band-pass filter, of the local contrast and of the local error, in pixels.
FINE_PX, COARSE_PX, CONTRAST_PX, ERROR_PX = 0.9, 3.5, 6.0, 2.0
BLOCK_PX = 8  # at the finest level; the others have half, for steep relief
COARSEST_PX = 20
MAX_STEPS = 6  # at each level
SETTLED_PX = 0.03  # the RMS of a step after which a level is left
CHANCE_CORRELATION = 0.3  # of a block
ERROR_FLOOR = 0.01  # of the features' variance


@dataclass(frozen=True)
class Images:
    """Windows of the frames on one grid, with one band.

    Attributes:
        values, valid: `(frames, windows, rows, columns)`.
        corners: `(windows, 2)`, in pixels of that grid.
        pixel: The side of those pixels, in the units of the warps.
        one_light: Whether the frames differ in gain by one factor alone.
    """

    values: Tensor
    valid: Tensor
    corners: NDArray
    pixel: float = 1
    one_light: bool = False


@dataclass(frozen=True)
class Registration:
    """For each frame: its warp, what kind that is, and its correlation with the other frames.

    A warp has a flow only if there was one window.
    """

    warps: list[Warp]
    motions: list[Motion]
    correlations: NDArray
    overlaps: NDArray  # the pixels that each correlation is over


def features(values: Tensor, valid: Tensor, one_light: bool = False) -> Tensor:
    """The band-passed images at unit local contrast, which neither light nor haze changes.

    With `one_light` it is each frame's overall contrast, so that faint parts count less.
    """
    detail = valid * (local_mean(values, valid, FINE_PX) - local_mean(values, valid, COARSE_PX))
    if one_light:
        return detail / (detail.square().mean((1, 2, 3), keepdim=True) + 1e-12).sqrt()
    variance = local_mean(detail**2, valid, CONTRAST_PX)
    usual = variance.sqrt().mean((-2, -1), keepdim=True) ** 2
    return detail / (variance + 0.1 * usual + 1e-12).sqrt()


def register(
    images: Images,
    gauge: Tensor,
    shifts_px: Tensor | None = None,
    trusted: Tensor | None = None,
    levels: int = 8,
    negligible_px: Tensor | float = 0.02,
    explained: Tensor | float = 0,
) -> Registration:
    """Find the warps that bring the frames onto each other.

    Args:
        gauge: `(frames,)` shares. The mean of the warps by these shares is the identity.
        shifts_px: `(frames, 2)` to start from, in the images' pixels.
        trusted: `(frames,)`: each frame's weight in the consensus, from 0 to 1.
        levels: The most halvings to start from. Each doubles the reach, which is 2 px at none.
        negligible_px: See `fit_motion`.
        explained: The share of a frame's misfit that more than a shift must explain.
    """
    frames, windows, *shape = images.values.shape
    first, last = images.corners.min(0), images.corners.max(0) + shape
    middle, unit = (first + last) / 2, float((last - first).max() / 2)
    corners = torch.from_numpy(images.corners - middle).float()
    terms, flow = torch.zeros(frames, 8), torch.zeros(frames, 2, windows, 1, 1)
    if shifts_px is not None:
        terms[:, [2, 5]] = (shifts_px - gauge @ shifts_px) / unit
    trusted = torch.ones(frames) if trusted is None else trusted

    halvings = min(max(int(np.log2(min(shape) / COARSEST_PX)), 0), levels)
    for step in (2**k for k in range(halvings, -1, -1)):
        level = _Level(images, step, corners, unit, trusted)
        flow = _resized(flow / step, level.block_places.shape[-2:])
        for _ in range(MAX_STEPS):
            blocks, before = level.blocks(terms, flow, explained)
            fit = _in_gauge(blocks, before, gauge, negligible_px / step)
            terms, flow = fit.terms, fit.flow
            moved = (fit.total - before).flatten(1).square().mean(1)
            if moved.quantile(0.8) < SETTLED_PX**2:
                break
        flow = flow * step

    to_unit = np.array([[1, 0, -middle[0]], [0, 1, -middle[1]], [0, 0, unit]])
    to_unit[:, :2] /= images.pixel
    matrices = np.linalg.inv(to_unit) @ homographies(terms.double()).numpy() @ to_unit
    spacing = np.full(2, level.block * images.pixel)
    origin = images.corners[0] * images.pixel + spacing / 2
    warps = [
        Warp(matrix, Flow(images.pixel * own[:, 0], origin, spacing))
        if motion == Motion.FLOW and windows == 1
        else Warp(matrix)
        for matrix, own, motion in zip(matrices, flow.numpy(), fit.motions, strict=True)
    ]
    return Registration(warps, list(map(Motion, fit.motions.tolist())), *level.correlations())


def _in_gauge(
    blocks: Blocks, last: Tensor, gauge: Tensor, negligible_px: Tensor | float
) -> MotionFit:
    """The fit, less the motion that the frames have in common."""
    common = torch.tensordot(gauge, fit_motion(blocks, last, negligible_px).total, 1)
    evidence = blocks.evidence - blocks.times(common)
    evidence[gauge == 1] = 0
    return fit_motion(replace(blocks, evidence=evidence), last, negligible_px)


class _Level:
    """One level of the pyramid, whose pixels are `step` of the images'."""

    def __init__(
        self, images: Images, step: int, corners: Tensor, unit_px: float, trusted: Tensor
    ) -> None:
        values, valid = pooled(images.values, images.valid, step)
        valid = (valid > 0.5).float()
        planes = [features(values, valid, images.one_light), valid]
        if images.one_light:  # an instrument's cells are few and large, and must be sampled well
            planes = [_doubled(planes[0]), valid.repeat_interleave(2, 2).repeat_interleave(2, 3)]
        self._planes = torch.stack(planes, 2).flatten(0, 1)
        self._unit_px, self._trusted = unit_px / step, trusted[:, None, None, None]
        self._size = torch.tensor(values.shape[-2:])[:, None, None, None]
        self.block = int(np.clip(min(values.shape[-2:]) // 5, 2, BLOCK_PX // min(step, 2)))
        rows, columns = (torch.arange(n // self.block * self.block) for n in values.shape[-2:])
        self._pixels = torch.stack(torch.meshgrid(rows, columns, indexing="ij"))[:, None] + 0.5
        self._places = (step * self._pixels + corners.T[..., None, None]) / unit_px
        self.block_places = block_means(self._places, self.block)
        self._weights: Tensor | None = None

    def blocks(
        self, terms: Tensor, flow: Tensor, explained: Tensor | float
    ) -> tuple[Blocks, Tensor]:
        """The normal equations around these warps, and the warps' displacements at the blocks."""
        moves = self._unit_px * displaced(terms, self._places)
        if flow.any():
            moves += _resized(flow, self._places.shape[-2:])
        grid = ((self._pixels + moves) * (2 / self._size) - 1).flip(1).movedim(1, -1)
        warped = functional.grid_sample(self._planes, grid.flatten(0, 1), align_corners=False)
        self._seen, inside = warped.unflatten(0, (len(terms), -1)).unbind(2)
        self._valid = (inside > 0.99).float()

        for _ in range(1 + (self._weights is None)):
            say = self._trusted * self._valid * (1 if self._weights is None else self._weights)
            template = (say * self._seen).sum(0) / (say.sum(0) + 1e-9)
            residual = (self._seen - template) * self._valid
            variance = smoothed(residual**2, ERROR_PX)
            usual = variance[..., ::4, ::4].flatten(1).median(1).values[:, None, None, None]
            self._weights = 1 / (variance + usual + ERROR_FLOOR)
        # The template's gradient means nothing beside ground that no frame, or only this one, saw.
        shared = ((self._trusted * self._valid > 0).sum(0) > 1).float()
        weights = self._weights * self._valid * -functional.max_pool2d(-shared, 3, 1, 1)
        down, across = torch.gradient(template, dim=(-2, -1))
        products = (
            down * down,
            down * across,
            across * across,
            -down * residual,
            -across * residual,
        )
        weight = self.block**2 * self._coherence(say)
        yy, xy, xx, y, x = (weight * block_means(weights * p, self.block) for p in products)

        information = torch.stack([yy, xy, xy, xx], 1).unflatten(1, (2, 2))
        blocks = Blocks(information, torch.stack([y, x], 1), self.block_places, self._unit_px)
        misfit = (weight * block_means(weights * residual**2, self.block)).flatten(1).sum(1)
        blocks = replace(blocks, least_gain=explained * misfit)
        last = self._unit_px * displaced(terms, self.block_places) + flow
        return replace(blocks, evidence=blocks.evidence + blocks.times(last)), last

    def _coherence(self, say: Tensor) -> Tensor:
        """From 0 to 1 in each block, by its correlation with the other frames.

        Without it, the gradients of noise would pass for information on a calm sea.
        """
        own, others = self._seen * self._valid, self._others(say) * self._valid
        both, first, second = (
            block_means(p, self.block) for p in (own * others, own**2, others**2)
        )
        correlation = both / (first * second + 1e-9).sqrt()
        return ((correlation - CHANCE_CORRELATION) / (1 - CHANCE_CORRELATION)).clamp(min=0) ** 2

    def _others(self, say: Tensor) -> Tensor:
        """For each frame, the other frames' mean."""
        weighted = say * self._seen
        return (weighted.sum(0) - weighted) / (say.sum(0) - say + 1e-4)

    def correlations(self) -> tuple[NDArray, NDArray]:
        """Each frame's with the mean of the other trusted ones, and the pixels that it is over."""
        say = self._trusted * self._valid
        both = self._valid * (say.sum(0) > say)
        own, others = ((both * part).flatten(1) for part in (self._seen, self._others(say)))
        return functional.cosine_similarity(own, others).numpy(), both.flatten(1).sum(1).numpy()


def _doubled(planes: Tensor) -> Tensor:
    """Twice as fine by Fourier interpolation. Bilinear sampling then biases a shift far less."""
    rows, columns = planes.shape[-2:]
    even = functional.pad(planes, (0, columns % 2, 0, rows % 2))
    finer = resampled(to_spectrum(even), (2 * even.shape[-2], 2 * even.shape[-1]))
    return to_image(finer)[..., : 2 * rows, : 2 * columns]


def _resized(fields: Tensor, shape: torch.Size) -> Tensor:
    return functional.interpolate(fields.flatten(0, 1), shape, mode="bilinear").unflatten(
        0, (-1, 2)
    )
