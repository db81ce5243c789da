"""Single training samples for the stack network: a square of cells, with one band."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor

from apertura.errors import InputError
from apertura.model import spectra
from apertura.model.filters import local_mean, smoothed
from apertura.model.scene import contrast_band, scene_power
from apertura.model.warped import FINE, WarpedModel, sampled_transfer
from apertura.model.weather import cloud_opacity, smooth_fields, under_clouds
from apertura.optics.kernels import GaussianBlur
from apertura.optics.transfer import Blur
from apertura.training.crops import MAX_TRIES, Crops, RealStack
from apertura.training.instruments import log_uniform, random_blurs
from apertura.training.recipes.recipe import as_tensor

RIM = 2  # cells with no data on each side, across which the periodic scene wraps
# Calibration measures a whole scene, so it is off by these log-normal spreads for one crop of it.
NOISE_ERROR, CONTRAST_ERROR = 0.35, 0.5


class Sample(NamedTuple):
    """Frames `(frames, side, side)` and their truth on the fine grid, at about unit contrast."""

    values: Tensor
    valid: Tensor
    displacements: Tensor
    transfer: Tensor
    noise: Tensor
    reference: Tensor
    truth: Tensor  # NaN where it is not known


def real(rng: Generator, stacks: Sequence[RealStack], frames: int, side: int) -> Sample:
    """A crop of some frames of a real stack, in any orientation, at times without its masks."""
    for _ in range(MAX_TRIES):
        stack = stacks[int(rng.integers(len(stacks)))]
        top, left = (int(rng.integers(n - side + 1)) for n in stack.values.shape[1:])
        rows, columns = slice(top, top + side), slice(left, left + side)
        truth = stack.truth[FINE * top : FINE * rows.stop, FINE * left : FINE * columns.stop]
        picked = np.resize(rng.permutation(len(stack.values)), frames)
        values, valid, moves = (
            part[picked, ..., rows, columns].float()
            for part in (stack.values, stack.valid, stack.displacements)
        )
        if rng.random() < 0.3:
            valid = values.isfinite().float()
        valid[len(stack.values) :] = 0
        if truth.isfinite().float().mean() > 0.5 and valid.amax(0).mean() > 0.5:
            break
    else:
        raise InputError("Masks hide nearly all of the stacks. Add clearer ones.")
    values, truth = values.nan_to_num(), truth.float()
    for axis in (-2, -1):
        if rng.random() < 0.5:
            values, valid, moves, truth = (p.flip(axis) for p in (values, valid, moves, truth))
            moves[:, axis] *= -1
    if rng.random() < 0.5:
        values, valid, moves, truth = (p.mT for p in (values, valid, moves.flip(1), truth))
    blur = _gaussian(abs(stack.sigma_px + rng.normal(0, 0.04)))
    return _sample(rng, values, valid, moves, blur, torch.zeros(frames), truth)


def simulated(rng: Generator, crops: Crops, frames: int, side: int) -> Sample:
    """A sharp crop through a random camera, with any of change, weather and misregistration."""
    scene, tint, other = _scenes(rng, crops, side)
    blur, told = _blurs(rng)
    shape, reference = (frames, side, side), np.zeros((frames, 1, 1), np.float32)
    reference[0] = rng.random() < 0.6
    apart = 1 - reference  # the reference shows the truth, unless clouds hide it

    places = rng.normal(0, rng.choice([0.15, 1], p=[0.15, 0.85]), (frames, 2, 1, 1))
    places = places + (rng.random() < 0.4) * 0.4 * smooth_fields(rng, (frames, 2, side, side), 30)
    moves = as_tensor(((places + 0.5) % 1 - 0.5) * apart[..., None])
    errors = rng.normal(0, log_uniform(rng, 0.002, 0.03), (frames, 2, 1, 1))
    if rng.random() < 0.35:
        errors = errors + rng.uniform(0, 0.12) * smooth_fields(rng, tuple(moves.shape), 10)
    if reference.any() and rng.random() < 0.2:  # parallax
        heights = cloud_opacity(rng, (side, side), rng.uniform(4, 12), rng.uniform(-0.5, 1))
        errors = errors + rng.normal(0, rng.uniform(0.2, 1.2), (frames, 2, 1, 1)) * heights
    true_moves = moves + as_tensor(errors * apart[..., None])

    fy, fx = spectra.frequencies_of(scene)
    softer = scene * -((2 * torch.pi * FINE) ** 2) / 2 * (fy**2 + fx**2)  # by a unit of variance
    model = WarpedModel.displaced(
        [sampled_transfer(blur, (side, side))], [frames], true_moves[None]
    )
    values, tint, other, softer = model(torch.stack([scene, tint, other, softer])[None])[0].numpy()
    each = (frames, 1, 1)
    values = values + softer * rng.normal(0, rng.choice([0, 0.02], p=[0.6, 0.4]), each)
    if rng.random() < 0.3:  # seasons
        values = values + apart * tint * rng.normal(0, rng.uniform(0.1, 1.5), each)
    if rng.random() < 0.3:  # things that come and go
        changed = cloud_opacity(rng, shape, log_uniform(rng, 2, 12), rng.uniform(0.8, 2.2))
        values = values + apart * (changed > 0) * (other - values)
    if rng.random() < 0.35:
        light = rng.uniform(0, 0.05) * smooth_fields(rng, shape, log_uniform(rng, 10, 40))
        values = values * (1 + apart * light)
    valid = np.ones(shape, np.float32)
    if rng.random() < 0.4:
        width, level = log_uniform(rng, 4, 25), rng.uniform(0.4, 1.6)
        cloud, shadow = (cloud_opacity(rng, shape, width, level) for _ in range(2))
        hidden = apart if frames < 4 or rng.random() < 0.6 else np.float32(1)
        values = under_clouds(values, hidden * cloud, hidden * shadow, rng.uniform(180, 500))
        valid *= hidden * cloud < rng.choice([0.3, 2], p=[0.3, 0.7])
    if rng.random() < 0.2:
        valid *= cloud_opacity(rng, shape, log_uniform(rng, 2, 30), rng.uniform(0, 1.5)) == 0

    sigma = rng.uniform(0.5, 4) if rng.random() < 0.6 else log_uniform(rng, 0.2, 20)
    noise = rng.standard_normal(shape) * rng.lognormal(0, rng.choice([0, 0.3]), each)
    if rng.random() < 0.2:
        noise = ndimage.gaussian_filter(noise, rng.uniform(0.3, 0.7), axes=(1, 2))
    values, truth = as_tensor(values + sigma * noise), spectra.to_image(scene)
    flags = as_tensor(reference.ravel())
    return _sample(rng, values, as_tensor(valid), moves, told, flags, truth, sigma)


def _scenes(rng: Generator, crops: Crops, side: int) -> Tensor:
    """Spectra on the fine grid: a band, its difference from another, and other ground."""
    native = 2 * round(side * rng.choice([1.5, 2, 2.5, 3], p=[0.1, 0.4, 0.1, 0.4]) / 2)
    cut = crops.rotated if rng.random() < 0.5 else crops.anywhere
    bands = cut(rng, native)[rng.permutation(3)]
    bands = 255 * (bands.clip(1) / 255) ** rng.lognormal(0, 0.25)
    planes = as_tensor(np.stack([bands[0], bands[1] - bands[0], bands[2].T[::-1]]))
    planes = spectra.periodic_component(planes) + planes.mean((1, 2), keepdim=True)
    return spectra.resampled(spectra.to_spectrum(planes), (FINE * side, FINE * side))


def _blurs(rng: Generator) -> tuple[Blur, Blur]:
    """A camera's blur, and what the network is told of it."""
    if rng.random() < 0.25:
        blur = random_blurs(rng, [FINE], 1)[0]
        return blur, blur
    sigma = rng.uniform(0.15, 0.6) if rng.random() < 0.75 else rng.uniform(0.5, 1.4)
    widths = sigma * rng.lognormal(0, 0.06, 2)
    error = rng.normal(0, 0.045) if rng.random() < 0.8 else 0
    return GaussianBlur(np.diag(widths**2)[None]), _gaussian(abs(sigma + error))


def _gaussian(sigma_px: float) -> Blur:
    return GaussianBlur(sigma_px**2 * np.eye(2)[None])


def _sample(
    rng: Generator,
    values: Tensor,
    valid: Tensor,
    displacements: Tensor,
    blur: Blur,
    reference: Tensor,
    truth: Tensor,
    sensor_noise: float | None = None,
) -> Sample:
    """Normalise as calibration would, and cut the frames off short of the rim."""
    side = values.shape[-1]
    model = WarpedModel.displaced(
        [sampled_transfer(blur, (side, side))[None]], [len(values)], displacements[None]
    )
    known = truth.isfinite()
    level = truth[known].mean()
    filled = torch.where(known, truth, local_mean(truth.nan_to_num(), known.float(), 9))
    spectrum = spectra.to_spectrum(spectra.periodic_component(filled))
    fy, fx = (FINE * f for f in spectra.frequencies_of(spectrum))
    band = contrast_band(fy, fx)
    contrast = (spectra.power(spectrum) / scene_power(fy, fx))[band].mean().sqrt() / FINE

    inner = torch.zeros(side, side)
    top, left, bottom, right = RIM + rng.integers(0, 7, 4) * (rng.random(4) < 0.1)
    inner[top:-bottom, left:-right] = 1
    valid = valid * inner
    noise = _usual_error(values - model(spectrum[None, None])[0, 0], valid, sensor_noise is None)
    noise = noise * rng.lognormal(-0.1, NOISE_ERROR)
    unit = torch.maximum(contrast * rng.lognormal(0.1, CONTRAST_ERROR), noise / 4) + 1e-6
    values, truth = (values - level) / unit * (valid > 0), (truth - level) / unit
    noise = (noise / unit).clamp(min=0.002)
    return Sample(values, valid, displacements, model.transfers[0][0], noise, reference, truth)


def _usual_error(residual: Tensor, valid: Tensor, shared_error: bool) -> Tensor:
    """The root of the median local variance. A real truth's own error is first taken out."""
    residual = residual - local_mean(residual, valid, 5)
    if shared_error:
        count = valid.sum(0)
        residual = residual - (residual * valid).sum(0) / (count + 0.5)
    variance = smoothed(residual**2 * valid, 1.5) / (smoothed(valid, 1.5) + 1e-6)
    return variance[valid > 0].median().nan_to_num(1).sqrt()
