"""Training batches: crops of packed images, seen through random instruments."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from apertura.methods import prior
from apertura.methods.storage import read_tensors
from apertura.optics import spectra
from apertura.optics.forward import ForwardModel, grid_step
from apertura.optics.instrument import load_instrument
from apertura.optics.scene import RELATIVE_NOISE_RANGE, contrast_band, scene_power
from apertura.optics.transfer import Blur, frequencies
from apertura.training.config import Data
from apertura.training.instruments import Layout, log_uniform

ONE_BAND_SHARE = 0.15
# The solver is told the instrument only about as well as calibration finds it.
SHIFT_DOUBT_PX, SIZE_DOUBT, NOISE_DOUBT, CONTRAST_DOUBT = 0.012, 0.012, 0.05, 0.35


@dataclass(frozen=True)
class Batch:
    """Periodic scenes and their frames, divided by `contrast`, which is in 8-bit levels."""

    truth: Tensor
    frames: list[Tensor]
    model: ForwardModel
    noise: Tensor
    contrast: Tensor

    def to(self, device: torch.device) -> "Batch":
        truth, noise, contrast, *frames = (
            part.to(device) for part in (self.truth, self.noise, self.contrast, *self.frames)
        )
        return Batch(truth, frames, self.model.to(device), noise, contrast)


class Sampler:
    """Draws batches from one side of the validation split."""

    def __init__(self, packed: Path, config: Data, validation: bool) -> None:
        arrays, description = read_tensors(packed, "images")
        entries = [e for e in description["entries"] if e["validation"] == validation]
        self._images = [arrays[entry["name"]].numpy() for entry in entries]
        weights = np.array([entry["weight"] for entry in entries])
        self._odds = weights / weights.sum()
        self._config = config
        self._designs = [Layout.of(load_instrument(optics)) for optics in config.optics]

    def batch(self, seed: list[int], process: int = 0) -> Batch:
        """One process's batch. All processes share its layout, and so take equally long."""
        size, rng = self._config.batch_size, np.random.default_rng(seed)
        if self._designs and rng.random() < self._config.optics_share:
            layout = self._designs[rng.integers(len(self._designs))]
        else:
            layout = Layout.draw(rng)
        step, scale = grid_step(layout.factors, prior.STRIDE), min(layout.factors)
        side = step * math.ceil(self._config.crop_px / step)
        bands = 1 if rng.random() < ONE_BAND_SHARE else prior.BANDS

        rng = np.random.default_rng([*seed, process + 1])
        scenes = np.stack([self._crop(rng, side, bands) for _ in range(size)])
        truth = _without_wrapped_edges(torch.from_numpy(scenes))
        blurs = [layout.blurs(rng, bands) for _ in range(size)]
        shifts = rng.uniform(-2, 2, (size, len(layout.factors), 2)) * scale
        shifts[:, 0] = 0
        noise = np.stack([_draw_noise(rng, len(layout.factors), bands) for _ in range(size)])
        frames = [
            frame + _tensor(rng.standard_normal(frame.shape) * noise[:, i, :, None, None])
            for i, frame in enumerate(_model(blurs, shifts, layout, side, bands)(truth))
        ]

        blurs = [
            [replace(b, size=b.size * rng.lognormal(0, SIZE_DOUBT, len(b.size))) for b in sample]
            for sample in blurs
        ]
        shifts[:, 1:] += rng.normal(0, SHIFT_DOUBT_PX * scale, shifts[:, 1:].shape)
        noise *= rng.lognormal(0, NOISE_DOUBT, (size, len(layout.factors), 1))
        contrast = _contrast(truth, scale) * rng.lognormal(0, CONTRAST_DOUBT, (size, 1))
        # Contrast is measured over a whole scene, which is often busier than one crop of it.
        contrast = np.hypot(0.9 * contrast, rng.uniform(-30, 70, (size, 1)).clip(0))
        contrast *= rng.lognormal(0, 0.04, contrast.shape)
        contrast = np.maximum(contrast, noise.min(1) / RELATIVE_NOISE_RANGE[1])
        relative_noise = np.maximum(noise / contrast[:, None], RELATIVE_NOISE_RANGE[0])
        unit = _tensor(contrast)[..., None, None]
        return Batch(
            truth / unit,
            [frame / unit for frame in frames],
            _model(blurs, shifts, layout, side, bands),
            _tensor(relative_noise),
            unit,
        )

    def _crop(self, rng: Generator, side: int, bands: int) -> NDArray:
        """A crop in any orientation, now and then recoloured like other parts of the spectrum."""
        image = self._images[rng.choice(len(self._images), p=self._odds)]
        top, left = (rng.integers(max(n - side, 0) + 1) for n in image.shape[1:])
        first = rng.integers(max(len(image) - prior.BANDS, 0) + 1)
        picked = (first + np.arange(prior.BANDS)) % len(image)
        crop = image[picked, top : top + side, left : left + side].astype(np.float32)
        crop = np.pad(crop, [(0, 0), *((0, side - n) for n in crop.shape[1:])], "symmetric")
        crop = np.rot90(crop[..., :: rng.choice([-1, 1])], int(rng.integers(4)), (1, 2))
        if rng.random() < 0.25:
            crop = crop[rng.permutation(prior.BANDS)]
        if rng.random() < 0.1:
            crop[2] = crop[2] * rng.uniform(-0.5, 1) + (crop[1] - crop[0]) * rng.normal(0, 3)
        if rng.random() < 0.3:
            crop = crop.mean(0) + (crop - crop.mean(0)) * rng.uniform(1, 2)
        if rng.random() < 0.025:
            crop = crop * rng.uniform(0, 0.03)  # next to nothing but noise
        return crop[:bands] * rng.uniform(0.8, 1.4)


def _draw_noise(rng: Generator, frames: int, bands: int) -> NDArray:
    """`(frames, bands)` standard deviations in 8-bit levels."""
    level = math.sqrt(rng.uniform(0.1, 25)) if rng.random() < 0.65 else log_uniform(rng, 0.2, 16)
    spread = 0.3 if rng.random() < 0.2 else 0
    return level * rng.lognormal(0, spread, (frames, 1)) * rng.lognormal(0, spread, bands)


def _model(
    blurs: list[list[Blur]], shifts: NDArray, layout: Layout, side: int, bands: int
) -> ForwardModel:
    grid = frequencies((side, side))
    shape = (bands, side, side // 2 + 1)
    otfs = [
        np.stack([np.broadcast_to(blur.otf(*grid), shape) for blur in frame], dtype=np.complex64)
        for frame in zip(*blurs, strict=True)
    ]
    return ForwardModel.from_otfs(
        list(map(torch.from_numpy, otfs)), _tensor(shifts), layout.factors
    )


def _without_wrapped_edges(scenes: Tensor) -> Tensor:
    """Moisan's periodic component, less its mean: the scene without a jump where it wraps."""
    jumps = torch.zeros_like(scenes)
    for axis in (-2, -1):
        jump = scenes.select(axis, -1) - scenes.select(axis, 0)
        jumps.select(axis, 0).add_(jump)
        jumps.select(axis, -1).sub_(jump)
    spectrum = spectra.to_spectrum(jumps)
    fy, fx = spectra.frequencies_of(spectrum)
    laplacian = 2 * torch.cos(2 * torch.pi * fy) + 2 * torch.cos(2 * torch.pi * fx) - 4
    laplacian[0, 0] = 1
    return scenes - spectra.to_image(spectrum / laplacian) - scenes.mean((-2, -1), keepdim=True)


def _contrast(scenes: Tensor, scale: int) -> NDArray:
    """`(batch, bands)` contrasts, as calibration would measure them in frames at this scale."""
    fy, fx = frequencies((scenes.shape[-2], scenes.shape[-1]))
    whitened = spectra.power(spectra.to_spectrum(scenes)).numpy() / scene_power(fy, fx)
    return np.sqrt(whitened[..., contrast_band(fy * scale, fx * scale)].mean(-1))


def _tensor(array: NDArray) -> Tensor:
    return torch.from_numpy(array).float()
