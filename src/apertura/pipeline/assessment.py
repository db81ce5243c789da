"""What a restoration did, measured on its typical tile: sharpness, noise and inferred detail."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from apertura.data.arrays import nearest_filled
from apertura.metrics.transfer import RADII, mean_transfer, radial_average
from apertura.model.scene import scene_power
from apertura.model.spectra import (
    frequencies_of,
    periodic_component,
    resampled,
    to_image,
    to_spectrum,
)
from apertura.pipeline.solving import SceneSolver

PROBE_CONTRAST, PROBE_NOISE = 0.2, 0.5  # of the scene's own and of the frames'
MEASURED = 0.5  # the share of a frequency's variance that is resolved when signal equals noise


@dataclass(frozen=True)
class Assessment:
    """MTFs are at `RADII`, as means over directions, and include the pixel.

    Attributes:
        mtf_before: Of the first of the finest frames.
        mtf_after: The output's response to a faint pattern that is added to the scene.
        noise_gain: The output's response to added noise, over that noise in one finest frame.
        resolved: For each frequency of a real FFT, the share of a typical scene's variance that
            the frames pin down.
        inferred_share: Of the power of the output's gradient: what it has at unmeasured frequencies
            beyond what one finest frame had there.
    """

    mtf_before: NDArray
    mtf_after: NDArray
    noise_gain: float
    resolved: NDArray
    inferred_share: float


@torch.inference_mode()
def assess(solver: SceneSolver) -> Assessment:
    """Measure a restoration's MTF and noise gain on its typical tile.

    A faint random pattern is added to the scene, and then faint noise to the frames, and the change
    in the output is measured. This linearises the method, so it suits nonlinear ones too.
    """
    probe, rng = solver.probe(), torch.Generator().manual_seed(0)
    scene, inner = probe.scene, np.s_[..., *solver.tiling.inner(solver.typical)]
    fy, fx = frequencies_of(probe.resolved)

    def white(*shape: int) -> Tensor:
        return torch.randn(shape, generator=rng).to(scene.device)

    spectrum = to_spectrum(white(1, *scene.shape[1:])) * scene_power(fy, fx).clamp(max=1).sqrt()
    pattern = PROBE_CONTRAST * to_image(spectrum).expand_as(scene)
    passed = probe.to_scene(pattern)[inner]
    noise_gain = probe.to_noise(PROBE_NOISE, white)[inner].square().mean().sqrt()

    def gradient_power(image: Tensor, band: Tensor | bool = True) -> Tensor:
        return to_image(to_spectrum(image) * torch.hypot(fy, fx) * band)[inner].square().sum()

    unmeasured = probe.resolved < MEASURED
    added = gradient_power(scene, unmeasured) - gradient_power(_input(solver, scene), unmeasured)
    return Assessment(
        radial_average(probe.transfer.cpu().numpy(), scene.shape) * np.sinc(RADII),
        mean_transfer(passed.cpu().numpy(), pattern[inner].cpu().numpy()) * np.sinc(RADII),
        float(noise_gain),
        probe.resolved.cpu().numpy(),
        float(added.clamp(min=0) / (gradient_power(scene) + 1e-30)),
    )


def _input(solver: SceneSolver, scene: Tensor) -> Tensor:
    """One finest frame over the typical tile, in the units and on the grid of its scene."""
    corner = solver.tiling.window(solver.typical, solver.scale)[0]
    frame = solver.before(corner, np.array(scene.shape[1:]) // solver.scale)
    frame = nearest_filled((frame - solver.level) / solver.calibration.contrast[:, None, None])
    spectrum = to_spectrum(periodic_component(torch.from_numpy(frame).to(scene)))
    return to_image(resampled(spectrum, solver.tiling.shape))


def mtf50(mtf: NDArray) -> float:
    """Return the frequency at which an MTF at `RADII` first falls to a half, or else Nyquist."""
    return float(np.interp(-0.5, -np.minimum.accumulate(mtf[1:]), RADII[1:]))
