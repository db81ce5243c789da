"""The PSF of a star field, which blind estimators made for scenes would read too sharp."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from apertura.calibration.blur.edges import (
    MEAN_ERROR,
    SEARCHED_PX,
    MeasuredBlur,
    grey_of,
    kernel_side,
)
from apertura.data.arrays import middle_of, with_nans
from apertura.errors import InputError
from apertura.model.frames import Frame
from apertura.mtf.noise import robust_sigma
from apertura.mtf.points import Points, measure_points
from apertura.mtf.stars import HOT, cutouts, find_stars
from apertura.optics.kernels import KernelBlur, sigma_px

TESTED_PX = 1024
MIN_STARS, BRIGHTEST = 3, 40
MAX_SKY_STRUCTURE = 3.0  # the spread of the sky's pixels, over what their differences imply
MAX_SURROUND = 0.15  # of a star's peak, a few widths away
MAX_WIDTH_SPREAD = 0.37  # the sigma of the logarithm of the stars' flux over their peak
MIN_COMPACT_SHARE = 0.8
ERROR_SAMPLES = 12


def is_star_field(frame: Frame) -> bool:
    """Return whether a frame's middle is a plain sky whose brightest things are like points."""
    plane = with_nans(middle_of(frame.pixels, TESTED_PX), np.float32).mean(0)
    if not _is_plain(plane[::7]) or not (stars := find_stars(plane, np.zeros(plane.shape, bool))):
        return False
    places, core_px = stars.places[stars.faults != HOT][:BRIGHTEST], round(3 * stars.sigma_px) + 1
    if len(places) < MIN_STARS:
        return False
    squares = np.nan_to_num(cutouts(stars.excess, places, core_px + 1, 0))
    border = np.pad(np.zeros((2 * core_px + 1,) * 2, bool), 1, constant_values=True)
    peaks, fluxes = squares.max((1, 2)), squares.sum((1, 2))
    compact = (np.quantile(abs(squares[:, border]), 0.9, 1) < MAX_SURROUND * peaks) & (fluxes > 0)
    if compact.mean() < MIN_COMPACT_SHARE:
        return False
    areas = np.log(fluxes[compact] / peaks[compact])
    return bool(robust_sigma(areas) < MAX_WIDTH_SPREAD)


def blur_from_points(frame: Frame, scale: int) -> MeasuredBlur:
    """Measure a frame's points of light, and return their PSF on a grid `scale` times finer."""
    try:
        return blur_of_points(measure_points(grey_of(middle_of(frame.pixels, SEARCHED_PX))), scale)
    except InputError as error:
        raise InputError(f"{frame.name}: {error}") from error


def blur_of_points(points: Points, scale: int) -> MeasuredBlur:
    """Return the fitted PSF, lopsided as it may be, with the error of its posterior samples."""
    model, samples = points.fit.model, points.fit.samples
    f = fft.fftfreq(kernel_side(points.fwhm_px, scale), 1 / scale)
    chosen = np.vstack([samples.mean(0), samples[:: len(samples) // ERROR_SAMPLES + 1]])
    otfs = model.otf(chosen, f, f) * (np.maximum(abs(f), abs(f[:, None])) < model.highest_frequency)
    kernels = fft.fftshift(fft.ifft2(otfs).real, (1, 2))
    best, *others = (KernelBlur.given(kernel, "The points' PSF") for kernel in kernels)
    sigmas = [sigma_px(blur) for blur in others]
    return MeasuredBlur(best.kernel, best.centre_px, scale, MEAN_ERROR * float(np.std(sigmas)))


def _is_plain(rows: NDArray) -> bool:
    """Whether most pixels differ by little more than their noise, as a scene's do not."""
    values = rows[~np.isnan(rows)]
    if len(values) < 2:
        return False
    spread, steps = (np.median(abs(v - np.median(v))) for v in (values, np.diff(values)))
    return bool(spread <= max(MAX_SKY_STRUCTURE * steps / 2**0.5, 0.003 * np.ptp(values)))
