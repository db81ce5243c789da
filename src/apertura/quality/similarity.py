"""How like the truth an image is."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from skimage import metrics


@dataclass(frozen=True)
class Similarity:
    psnr_db: float
    ssim: float


def similarity(image: NDArray, truth: NDArray, limits: tuple[float, float]) -> Similarity:
    """PSNR and SSIM over all bands and pixels, with the image clipped to the data's limits."""
    image, truth = np.clip(image, *limits).astype(float), truth.astype(float)
    span = limits[1] - limits[0] or 1.0
    with np.errstate(divide="ignore"):
        psnr_db = metrics.peak_signal_noise_ratio(truth, image, data_range=span)
    ssim = metrics.structural_similarity(truth, image, data_range=span, channel_axis=0)
    return Similarity(float(psnr_db), float(ssim))
