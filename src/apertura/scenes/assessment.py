"""What a restoration did, measured on its typical tile: sharpness, noise and inferred detail."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from apertura.methods.solver import Sensing, Solver
from apertura.optics.scene import scene_power
from apertura.optics.spectra import frequencies_of, power, to_image, to_spectrum
from apertura.quality.transfer import RADII, mean_transfer, ring_means
from apertura.scenes.solving import SceneSolver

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
        inferred_share: Of the power of the output's gradient, at unmeasured frequencies.
    """

    mtf_before: NDArray
    mtf_after: NDArray
    noise_gain: float
    resolved: NDArray
    inferred_share: float


@torch.inference_mode()
def assess(solver: SceneSolver) -> Assessment:
    """Probing is what lets the same figures describe a method that is not linear."""
    problem, inner = solver.problem, np.s_[:, *solver.tiling.inner(solver.typical)]
    tiles, rng = solver.tiles(solver.typical), torch.Generator().manual_seed(0)
    scene, sensing = solver.restored(tiles), Sensing(problem.model, problem.noise)
    fy, fx = frequencies_of(sensing.information)
    prior = scene_power(fy, fx)

    white = to_spectrum(torch.randn(1, *scene.shape[1:], generator=rng))
    pattern = PROBE_CONTRAST * to_image(white * prior.clamp(max=1).sqrt()).expand_as(scene)
    with_pattern = [tile + seen for tile, seen in zip(tiles, problem.model(pattern), strict=True)]
    response = (solver.restored(with_pattern) - scene)[inner]

    sigmas = PROBE_NOISE * problem.noise[..., None, None]
    noisier = [
        t + s * torch.randn(t.shape, generator=rng) for t, s in zip(tiles, sigmas, strict=True)
    ]
    finest = int(np.argmin(problem.model.factors))
    noise_gain = ((solver.restored(noisier) - scene) / sigmas[finest])[inner].square().mean().sqrt()

    resolved = Solver(sensing, prior).resolved().mean(0)
    detail = power(to_spectrum(scene)).mean(0) * (fy**2 + fx**2)
    before = abs(problem.model.transfers[finest].numpy()) * problem.model.factors[finest]
    return Assessment(
        ring_means(before, scene.shape) * np.sinc(RADII),
        mean_transfer(response.numpy(), pattern[inner].numpy()) * np.sinc(RADII),
        float(noise_gain),
        resolved.numpy(),
        float(detail[resolved < MEASURED].sum() / (detail.sum() + 1e-30)),
    )


def half_frequency(mtf: NDArray) -> float:
    """Where an MTF at `RADII` first falls to a half, or else Nyquist."""
    return float(np.interp(-0.5, -np.minimum.accumulate(mtf[1:]), RADII[1:]))
