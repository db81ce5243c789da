"""The default estimator: the blur network's readings of an image's busiest windows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from apertura.bands import band_groups
from apertura.calibrate.noise import noise_of_flattest
from apertura.optics.frames import Frame
from apertura.optics.kernels import GaussianBlur
from apertura.psf.features import ANGLES, WINDOW_PX
from apertura.psf.network import BlurNetwork
from apertura.psf.samples import textured_windows
from apertura.weights.network import Weights

WINDOWS, SCREENING_WINDOWS = 16, 4
CAUTION = 0.5  # restoration undoes a blur this many doubts narrower than the one found
ALIKE_PX, ALIKE_SHARE = 0.1, 0.08  # sigmas that differ by less than their sum count as one


@dataclass(frozen=True)
class Diagnosis:
    """What one frame shows of itself, in its own pixels and its own `unit`.

    Attributes:
        sigmas_px: `(bands, directions)`.
        doubt_px, noise: For each band. The noise counts compression too.
        white_share: How much of that noise's power is white.
    """

    sigmas_px: NDArray
    doubt_px: NDArray
    noise: NDArray
    white_share: float

    def blur(self, caution: float = 0.0) -> GaussianBlur:
        """The Gaussian through the sigmas. A difference by direction must outweigh the doubt."""
        doubt = self.doubt_px[:, None]
        variances = np.maximum(self.sigmas_px - caution * doubt, 0) ** 2
        mean = variances.mean(1)
        uneven = 2 * np.mean(variances * np.exp(2j * ANGLES.numpy()), 1)
        size = np.clip(abs(uneven) - np.sqrt(mean) * self.doubt_px, 0, mean)
        uneven = size * np.exp(1j * np.angle(uneven))
        rows = [[mean - uneven.real, uneven.imag], [uneven.imag, mean + uneven.real]]
        covariance = np.moveaxis(np.array(rows), -1, 0)
        return GaussianBlur(covariance[:1] if (covariance == covariance[0]).all() else covariance)


def diagnose(frame: Frame, scale: int, weights: Weights | None = None) -> Diagnosis:
    """Read bands that are alike from their mean, which is less noisy, unless their blurs differ."""
    network, windows = (
        BlurNetwork.load(weights or "psf"),
        textured_windows(frame, WINDOW_PX, WINDOWS),
    )
    values, white = windows.values, noise_of_flattest(windows)
    sigmas, doubt, noise = np.zeros((frame.bands, len(ANGLES))), *np.zeros((2, frame.bands))
    for group in reversed(band_groups(_correlation(values))):
        bands = sorted(set(group))
        sigmas[bands], doubt[bands], of_mean = _read(network, values[:, bands].mean(1), scale)
        noise[bands] = white[bands] * of_mean * len(bands) / np.linalg.norm(white[bands])
        few = values[:SCREENING_WINDOWS]
        if len(bands) > 1 and not _alike([_read(network, few[:, b], scale)[0] for b in bands]):
            for band in bands:
                sigmas[band], doubt[band], _ = _read(network, values[:, band], scale)
    if _alike(sigmas):
        sigmas[:], doubt[:] = sigmas.mean(0), doubt.mean()
    return Diagnosis(sigmas, doubt, noise, float(np.minimum(white / noise, 1).mean() ** 2))


def pooled(diagnoses: Sequence[Diagnosis]) -> Sequence[Diagnosis]:
    """A burst's diagnoses, given one blur if theirs are alike, as one camera's will be."""
    sigmas = np.array([diagnosis.sigmas_px for diagnosis in diagnoses])
    if not _alike(sigmas.mean(1)):
        return diagnoses
    doubt = np.mean([diagnosis.doubt_px for diagnosis in diagnoses], 0)
    return [replace(one, sigmas_px=sigmas.mean(0), doubt_px=doubt) for one in diagnoses]


def _alike(sigmas_px: Sequence[NDArray] | NDArray) -> bool:
    means = np.mean(sigmas_px, 1)
    return bool(np.ptp(means) < ALIKE_PX + ALIKE_SHARE * means.mean())


@torch.inference_mode()
def _read(network: BlurNetwork, planes: NDArray, scale: int) -> tuple[NDArray, float, float]:
    """The sigma in each direction, its doubt, and the noise, with the surest windows leading."""
    reading = network(torch.from_numpy(planes), scale)
    weights, noise_weights = reading.sigma_doubt**-2, reading.noise_doubt**-2
    sigmas = (weights * reading.sigma_px).sum(0) / weights.sum(0)
    log_noise = (noise_weights * reading.log_noise).sum() / noise_weights.sum()
    # The windows share one ground and one camera, so more of them make the reading no surer.
    return sigmas.clamp(min=0).numpy(), float(weights.mean() ** -0.5), float(log_noise.exp())


def _correlation(windows: NDArray) -> NDArray:
    """`(bands, bands)`, of detail at a scale that blur and noise both spare."""
    rows, columns = (side // 4 * 4 for side in windows.shape[2:])
    cells = windows[..., :rows, :columns].reshape(*windows.shape[:2], rows // 4, 4, -1, 4)
    detail = np.diff(cells.mean((3, 5))).swapaxes(0, 1).reshape(windows.shape[1], -1)
    detail /= np.linalg.norm(detail, axis=1, keepdims=True) + 1e-20
    return detail @ detail.T
