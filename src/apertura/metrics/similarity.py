"""Full-reference image quality: the three measures of Bégin and Ferrie, section 3."""

import functools
from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage
from skimage import feature, metrics

from apertura.data.arrays import as_bands, limits_of, with_nans
from apertura.errors import InputError

EDGE_SIGMAS_PX = (1.19, 1.44, 1.68, 2.0, 2.38)  # of Avcibas, Sankur and Sayood (2002)
EDGE_THRESHOLD = 0.1  # of the gradient's range
MIN_SIDE_PX = 7  # SSIM's window


@dataclass(frozen=True)
class Similarity:
    """How closely an image matches the truth. Higher is better for all three.

    Attributes:
        psnr_db: `10 log10((white - black)^2 / mean squared error)`.
        ssim: The mean structural similarity, which is at most 1.
        edge_db: The PSNR between the two images' maps of edge stability across scales.
    """

    psnr_db: float
    ssim: float
    edge_db: float

    def improvement_over(self, start: "Similarity") -> "Similarity":
        """Return each measure's rise from `start` in percent, `100 * (self / start - 1)`."""
        with np.errstate(all="ignore"):
            return Similarity(*(100 * (np.divide(astuple(self), astuple(start)) - 1)).tolist())


class Truth:
    """A reference image to score others against. `limits` are the values of black and white."""

    def __init__(self, image: NDArray, limits: tuple[float, float] | None = None) -> None:
        self.image, self.limits = with_nans(image), limits or limits_of(image)

    def similarity(self, image: NDArray) -> Similarity:
        """Over all bands and pixels, with the image clipped to the limits."""
        image, span = np.clip(with_nans(image), *self.limits), np.ptp(self.limits) or 1.0
        if image.shape != self.image.shape or min(image.shape[1:]) < MIN_SIDE_PX:
            raise InputError(
                f"The images have shapes {image.shape} and {self.image.shape}. "
                f"Give both one shape, of at least {MIN_SIDE_PX} px each way."
            )
        if np.isnan(image).any() or np.isnan(self.image).any():
            raise InputError("The images have missing pixels. Crop them to a part that has none.")
        ssim = metrics.structural_similarity(self.image, image, data_range=span, channel_axis=0)
        return Similarity(
            _psnr_db(image, self.image, span),
            float(ssim),
            _psnr_db(edge_stability(image.mean(0)), self._stability, len(EDGE_SIGMAS_PX)),
        )

    @functools.cached_property
    def _stability(self) -> NDArray:
        return edge_stability(self.image.mean(0))


def similarity(
    image: ArrayLike, truth: ArrayLike, limits: tuple[float, float] | None = None
) -> Similarity:
    """Score an image against the truth by PSNR, SSIM and edge stability.

    Args:
        image, truth: 2-D or `(bands, rows, columns)`, of one shape, with no missing pixels.
        limits: The values of black and white, to which the image is clipped. By default they are 0
            and 255 for an 8-bit truth, and otherwise its range.

    Returns:
        The three measures, over all bands and pixels.

    Raises:
        InputError: If the shapes differ, a side is under 7 px, pixels are missing, or the limits
            are not two numbers in rising order.
    """
    if limits is not None:
        if np.shape(limits) != (2,) or not -np.inf < limits[0] <= limits[1] < np.inf:
            raise InputError(f"The limits are {limits}. Give two numbers: black, and then white.")
        limits = float(limits[0]), float(limits[1])
    return Truth(as_bands(truth, "The truth"), limits).similarity(as_bands(image, "The image"))


def edge_stability(plane: NDArray) -> NDArray:
    """Each pixel's longest run of scales at which Canny's detector finds an edge there."""
    run = longest = np.zeros(plane.shape)
    for sigma in EDGE_SIGMAS_PX:
        smooth = ndimage.gaussian_filter(plane, sigma, mode="nearest")
        gradient = np.hypot(ndimage.sobel(smooth, 0), ndimage.sobel(smooth, 1))
        threshold = gradient.min() + EDGE_THRESHOLD * np.ptp(gradient)
        run = (run + 1) * feature.canny(smooth, 0, threshold, threshold, mode="nearest")
        longest = np.maximum(longest, run)
    return longest


def _psnr_db(image: NDArray, truth: NDArray, span: float) -> float:
    with np.errstate(divide="ignore"):
        return float(metrics.peak_signal_noise_ratio(truth, image, data_range=span))
