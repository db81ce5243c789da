"""The unrolled network's training: periodic crops, seen through random instruments."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from apertura.bands import BANDS
from apertura.methods.solver import Sensing
from apertura.methods.unrolled import prior
from apertura.methods.unrolled.network import UnrolledNetwork
from apertura.optics import spectra
from apertura.optics.forward import grid_step
from apertura.optics.instrument import load_instrument
from apertura.optics.scene import RELATIVE_NOISE_RANGE, contrast_band, scene_power
from apertura.optics.spectra import without_wrapped_edges
from apertura.optics.transfer import frequencies
from apertura.training.config import UnrolledConfig
from apertura.training.crops import Crops
from apertura.training.exposures import batch_model, expose
from apertura.training.instruments import Layout, log_uniform
from apertura.training.mtf_loss import MTFLoss
from apertura.training.recipes.recipe import Draw, Recipe, as_tensor, psnr_db

RIM_PX = 3  # left out of the loss: crops wrap around here, which real scenes never do
ONE_BAND_SHARE = 0.15
# The solver is told the instrument only about as well as calibration finds it.
SHIFT_DOUBT_PX, SIZE_DOUBT, NOISE_DOUBT, CONTRAST_DOUBT = 0.012, 0.012, 0.05, 0.35


class UnrolledRecipe(Recipe):
    max_gradient = 0.03

    def __init__(self, config: UnrolledConfig) -> None:
        super().__init__()
        self._config = config
        self._designs = [Layout.of(load_instrument(optics)) for optics in config.data.optics]
        self.network = UnrolledNetwork(config.network)

    def forward(self, crops: Crops, draw: Draw, step: int) -> Tensor:
        """Each sample's RMS error, which PSNR rewards, and the mean absolute one, as SSIM does."""
        restored, truth = self._restore(crops, draw)
        errors, settings = (restored - truth).flatten(1), self._config.loss
        loss = (errors.square().mean(1) + 1e-8).sqrt().mean() + 0.5 * errors.abs().mean()
        if settings.mtf_weight:
            loss = loss + settings.mtf_weight * MTFLoss(settings.mtf_fit)(restored, truth)
        return loss

    def scores(self, crops: Crops, draw: Draw) -> dict[str, Tensor]:
        return {"psnr_db": psnr_db(*self._restore(crops, draw))}

    def _restore(self, crops: Crops, draw: Draw) -> tuple[Tensor, Tensor]:
        """A batch of restored crops and their truth, as shares of the 8-bit range."""
        (shared, rng), data = draw, self._config.data
        size = data.batch_size
        # All processes share the layout, and so take equally long.
        if self._designs and shared.random() < data.optics_share:
            layout = self._designs[shared.integers(len(self._designs))]
        else:
            layout = Layout.draw(shared)
        step, scale = grid_step(layout.factors, prior.STRIDE), min(layout.factors)
        side = step * math.ceil(data.crop_px / step)
        bands = 1 if shared.random() < ONE_BAND_SHARE else BANDS

        scenes = np.stack(
            [_recoloured(rng, crops.anywhere(rng, side))[:bands] for _ in range(size)]
        )
        truth = without_wrapped_edges(as_tensor(scenes))
        blurs = [layout.blurs(rng, bands) for _ in range(size)]
        shifts = rng.uniform(-2, 2, (size, len(layout.factors), 2)) * scale
        shifts[:, 0] = 0
        noise = np.stack([_draw_noise(rng, len(layout.factors), bands) for _ in range(size)])
        frames = expose(rng, batch_model(blurs, shifts, layout.factors, side, bands), truth, noise)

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

        model = batch_model(blurs, shifts, layout.factors, side, bands).to(self.device)
        sensing = Sensing(model, as_tensor(relative_noise).to(self.device))
        unit = as_tensor(contrast)[..., None, None].to(self.device)
        restored = self.network(sensing, [frame.to(self.device) / unit for frame in frames]) * unit
        inner = np.s_[..., RIM_PX:-RIM_PX, RIM_PX:-RIM_PX]
        return restored[inner] / 255, truth[inner].to(self.device) / 255


def _recoloured(rng: Generator, crop: NDArray) -> NDArray:
    """The crop, now and then made to look like other parts of the spectrum."""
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


def _contrast(scenes: Tensor, scale: int) -> NDArray:
    """`(batch, bands)` contrasts, as calibration would measure them in frames at this scale."""
    fy, fx = frequencies((scenes.shape[-2], scenes.shape[-1]))
    whitened = spectra.power(spectra.to_spectrum(scenes)).numpy() / scene_power(fy, fx)
    return np.sqrt(whitened[..., contrast_band(fy * scale, fx * scale)].mean(-1))
