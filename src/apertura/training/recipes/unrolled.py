"""The unrolled network's training: periodic crops, seen through random instruments."""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from apertura.model import spectra
from apertura.model.forward import grid_step
from apertura.model.scene import RELATIVE_NOISE_RANGE, contrast_band, scene_power
from apertura.networks.bands import BANDS
from apertura.optics.instrument import Instrument, load_instrument
from apertura.optics.transfer import Blur, frequencies
from apertura.restoration.fourier import NormalOperator
from apertura.restoration.unrolled import prior
from apertura.restoration.unrolled.network import Architecture, UnrolledNetwork
from apertura.settings import Share
from apertura.training.blurs import MotionBlur, misjudged, random_kernel
from apertura.training.config import Data, Loss, OpticsName, TrainingConfig
from apertura.training.crops import Crops
from apertura.training.instruments import design_blurs, draw_decimations, log_uniform, random_blurs
from apertura.training.mtf_loss import MTFLoss
from apertura.training.recipes.recipe import Draw, Recipe, as_tensor, psnr_db
from apertura.training.sensor_batch import SensorBatch

RIM_PX = 3  # left out of the loss: crops wrap around here, which real scenes never do
ONE_BAND_SHARE, KERNEL_ONE_BAND_SHARE = 0.15, 0.45
KERNEL_RANGE_PX = (3, 31)
ROTATED_SHARE = 0.6
MAX_SHARPENING = 0.6  # gives back the finest detail, which reducing and rotating the images damp
SOFT_SIGMA_PX = (0.3, 1.0)  # of the Gaussian that makes soft ground
# The solver is given the instrument with errors like those of calibration.
SHIFT_ERROR_PX, SIZE_ERROR, NOISE_ERROR, CONTRAST_ERROR = 0.012, 0.012, 0.05, 0.35
MAX_INSTRUMENTS = 12  # in a batch; their OTFs are what takes longest to draw
SHIPPED_ARCHITECTURE = Architecture(
    stages=3, width=32, block="gated", early_blocks=1, coarse_blocks=5, fine_blocks=2
)


class UnrolledData(Data):
    optics: tuple[OpticsName, ...] = ()  # to favour over random instruments
    optics_share: Share = 0.4
    kernel_share: Share = 0.0  # of the batches: lone frames with smear, shake or defocus
    coloured_share: Share = 0.0  # of the lone frames, whose noise is not white
    soft_share: Share = 0.0  # of the crops, whose truth itself is soft


class UnrolledConfig(TrainingConfig):
    """A `[network]` table, even a partial one, starts from the defaults of `Architecture`."""

    network: Architecture = SHIPPED_ARCHITECTURE
    data: UnrolledData = UnrolledData()
    loss: Loss = Loss()


class Batch(NamedTuple):
    """Crops in 8-bit levels, with their sensors as they are and as the network assumes.

    Attributes:
        sharpening: How much each crop's truth gains at Nyquist, as a share.
        softening_px: The sigma of a Gaussian blur that belongs to each crop's truth.
        contrast_error: `(crops, bands)` factors on the crops' own contrast.
        added_contrast: `(crops, bands)`, added in quadrature, since a scene often has more texture
            than one crop of it.
    """

    scenes: Tensor
    true: SensorBatch
    assumed: SensorBatch
    sharpening: Tensor
    softening_px: Tensor
    contrast_error: Tensor
    added_contrast: Tensor
    seed: int


class UnrolledRecipe(Recipe):
    config_type = UnrolledConfig
    max_gradient = 0.03

    def __init__(self, config: UnrolledConfig) -> None:
        super().__init__()
        self._loss = config.loss
        designs = [load_instrument(optics) for optics in config.data.optics]
        self.sampler = functools.partial(_draw_batch, config.data, designs)
        self.network = UnrolledNetwork(config.network)

    def forward(self, batch: Batch, step: int) -> Tensor:
        """The crops' mean RMS error, plus 0.1 of the mean absolute error and any MTF loss."""
        restored, truth = self._restore(batch)
        errors = (restored - truth).flatten(1)
        loss = (errors.square().mean(1) + 1e-8).sqrt().mean() + 0.1 * errors.abs().mean()
        if self._loss.mtf_weight:
            loss = loss + self._loss.mtf_weight * MTFLoss(self._loss.mtf_fit)(restored, truth)
        return loss

    def scores(self, batch: Batch) -> dict[str, Tensor]:
        return {"psnr_db": psnr_db(*self._restore(batch))}

    def _restore(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The restored crops and their truth, as shares of the 8-bit range."""
        truth = _truth(batch)
        frames, noise = batch.true.expose(truth, batch.seed), batch.assumed.noise
        contrast = _contrast(truth, min(batch.true.decimations)) * batch.contrast_error
        contrast = contrast.hypot(batch.added_contrast)
        contrast = contrast.maximum(noise.amin(1) / RELATIVE_NOISE_RANGE[1])
        relative_noise = (noise / contrast[:, None]).clamp(min=RELATIVE_NOISE_RANGE[0])

        operator, unit = (
            NormalOperator(batch.assumed.model(), relative_noise),
            contrast[..., None, None],
        )
        restored = self.network(operator, [frame / unit for frame in frames]) * unit
        inner = np.s_[..., RIM_PX:-RIM_PX, RIM_PX:-RIM_PX]
        return restored[inner] / 255, truth[inner] / 255


def _draw_batch(data: UnrolledData, designs: list[Instrument], crops: Crops, draw: Draw) -> Batch:
    (shared, rng), size = draw, data.batch_size
    # All processes share the frames' decimations, and so take equally long.
    one_band_share = ONE_BAND_SHARE
    if data.kernel_share and shared.random() < data.kernel_share:
        decimations, one_band_share = [1 + (shared.random() < 0.15)], KERNEL_ONE_BAND_SHARE
        draw_blurs = functools.partial(_kernel_blurs, rng)
    elif designs and shared.random() < data.optics_share:
        design = designs[shared.integers(len(designs))]
        decimations, draw_blurs = design.decimations, functools.partial(design_blurs, rng, design)
    else:
        decimations = draw_decimations(shared)
        draw_blurs = functools.partial(random_blurs, rng, decimations)
    step, scale = grid_step(decimations, prior.STRIDE), min(decimations)
    side, frames = step * math.ceil(data.crop_px / step), len(decimations)
    bands = 1 if shared.random() < one_band_share else BANDS
    cuts = (crops.rotated if rng.random() < ROTATED_SHARE else crops.anywhere for _ in range(size))
    scenes = np.stack([_recoloured(rng, cut(rng, side))[:bands] for cut in cuts])

    blurs = [draw_blurs(bands) for _ in range(min(size, MAX_INSTRUMENTS))]
    shifts = rng.uniform(-2, 2, (size, frames, 2)) * scale
    shifts[:, 0] = 0
    noise = np.stack([_draw_noise(rng, frames, bands) for _ in range(size)])
    true = SensorBatch.of(blurs, decimations, shifts, noise, side)

    blurs = [[_as_calibrated(rng, blur) for blur in sample] for sample in blurs]
    shifts[:, 1:] += rng.normal(0, SHIFT_ERROR_PX * scale, shifts[:, 1:].shape)
    noise *= rng.lognormal(0, NOISE_ERROR, (size, frames, 1))
    assumed = SensorBatch.of(blurs, decimations, shifts, noise, side)
    if decimations == [1] and data.coloured_share:
        whitening = _draw_whitening(rng, len(blurs), side, data.coloured_share)
        true.otfs[0] *= whitening
        assumed.otfs[0] *= whitening

    each_band = rng.lognormal(0, 0.04, (size, bands))
    error = as_tensor(each_band * 0.9 * rng.lognormal(0, CONTRAST_ERROR, (size, 1)))
    added = as_tensor(each_band * rng.uniform(-30, 70, (size, 1)).clip(0))
    sharpening, seed = as_tensor(rng.uniform(0, MAX_SHARPENING, size)), int(rng.integers(2**63))
    softening = as_tensor(rng.uniform(*SOFT_SIGMA_PX, size) * (rng.random(size) < data.soft_share))
    return Batch(as_tensor(scenes), true, assumed, sharpening, softening, error, added, seed)


def _kernel_blurs(rng: Generator, bands: int) -> list[Blur]:
    return [random_kernel(rng, rng.uniform(*np.sqrt(KERNEL_RANGE_PX)) ** 2)]


def _as_calibrated(rng: Generator, blur: Blur) -> Blur:
    if isinstance(blur, MotionBlur):
        return misjudged(rng, blur)
    return replace(blur, size=blur.size * rng.lognormal(0, SIZE_ERROR, len(blur.size)))


def _draw_whitening(rng: Generator, count: int, side: int, share: float) -> Tensor:
    """`(count, 1, rows, columns)` filters. Whitening coloured noise makes it a further blur.

    A filter is a smooth tilt, or stops at the Nyquist frequency of a coarser grid.
    """
    fy, fx = frequencies((side, side))
    filters = np.ones((count, 1, side, side // 2 + 1))
    for own in np.flatnonzero(rng.random(count) < share):
        knots = np.exp(np.r_[0, rng.normal(0, 0.35, 4).cumsum()])
        filters[own] = np.interp(np.hypot(fy, fx), np.linspace(0, 0.5, 5), knots)
        if rng.random() < 0.4:
            filters[own] *= np.maximum(abs(fy), fx) < log_uniform(rng, 0.08, 0.35)
    return as_tensor(filters)


def _truth(batch: Batch) -> Tensor:
    """The periodic crops, filtered by `1 + sharpening * min(2 |f|, 1)^4` and by their softening."""
    spectrum = spectra.to_spectrum(spectra.periodic_component(batch.scenes))
    radius = torch.hypot(*spectra.frequencies_of(spectrum))
    gain = 1 + batch.sharpening[:, None, None, None] * (2 * radius).clamp(max=1) ** 4
    softness = torch.exp(-2 * (torch.pi * batch.softening_px[:, None, None, None] * radius) ** 2)
    return spectra.to_image(spectrum * (gain * softness))


def _recoloured(rng: Generator, crop: NDArray) -> NDArray:
    """The crop, now and then made to look like other parts of the spectrum."""
    crop = 255 * (crop.clip(1) / 255) ** rng.lognormal(0, 0.25)
    if rng.random() < 0.25:
        crop = crop[rng.permutation(BANDS)]
    if rng.random() < 0.1:
        crop[2] = crop[2] * rng.uniform(-0.5, 1) + (crop[1] - crop[0]) * rng.normal(0, 3)
    if rng.random() < 0.3:
        crop = crop.mean(0) + (crop - crop.mean(0)) * rng.uniform(1, 2)
    if rng.random() < 0.025:
        crop = crop * rng.uniform(0, 0.03)  # next to nothing but noise
    return crop * rng.uniform(0.8, 1.4)


def _draw_noise(rng: Generator, frames: int, bands: int) -> NDArray:
    """`(frames, bands)` standard deviations in 8-bit levels."""
    level = math.sqrt(rng.uniform(0.1, 25)) if rng.random() < 0.65 else log_uniform(rng, 0.2, 16)
    spread = 0.3 if rng.random() < 0.2 else 0
    return level * rng.lognormal(0, spread, (frames, 1)) * rng.lognormal(0, spread, bands)


def _contrast(scenes: Tensor, scale: int) -> Tensor:
    """`(batch, bands)` contrasts, as calibration would measure them in frames at this scale."""
    spectrum = spectra.to_spectrum(scenes)
    fy, fx = spectra.frequencies_of(spectrum)
    band = contrast_band(fy * scale, fx * scale)
    return torch.sqrt(
        (spectra.power(spectrum) * band / scene_power(fy, fx)).sum((2, 3)) / band.sum()
    )
