"""Tells a step from the lines, kerbs and shadows that pass for one, and a line from an edge.

Blur spreads light, so by itself it gives an ESF that only rises. Sharpening makes the ESF
overshoot, but alike on both sides. An overshoot on one side alone is therefore a feature of the
ground, and would be read as a sharper camera.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from apertura.errors import InputError
from apertura.mtf.binning import bin_profile
from apertura.mtf.detection import EdgeDetection
from apertura.mtf.peaks import distinct_peaks
from apertura.mtf.profile import EdgeProfile

MIN_STEP_SHARE = 0.3  # of a profile's range: less is a line
MAX_SIDE_DIFFERENCE = 0.6  # of a line's height: more is an edge
MIN_OVERSHOOT = 0.015  # of the step, beyond the noise
MAX_OVERSHOOT_RATIO = 2.5
SIGNIFICANCE = 3.0
CHART = "If it is a test chart's edge, add --chart."


def check_one_step(detection: EdgeDetection, means: NDArray) -> None:
    """Refuse a line, or several edges. `means` is the profile in bins of distance."""
    ends = max(len(means) // 4, 1)
    step = np.median(means[-ends:]) - np.median(means[:ends])
    if abs(step) < MIN_STEP_SHARE * np.ptp(means):
        raise InputError(
            "The region holds a line, or two edges back to back, and not one step. Narrow it to "
            "one edge, or measure a thin line with --target line."
        )
    slopes = ndimage.gaussian_filter1d(detection.ridge, max(0.3 * detection.sigma_px, 0.1))
    if distinct_peaks(abs(slopes)) > 1:
        raise InputError(
            "The region holds two edges or more, as where a kerb or a shadow runs along one. "
            "Narrow it to one, with plain sides."
        )


def check_one_line(detection: EdgeDetection, means: NDArray) -> None:
    """Refuse an edge, or several lines. `means` is the profile in bins of distance."""
    ends = max(len(means) // 4, 1)
    low, high = sorted((np.median(means[:ends]), np.median(means[-ends:])))
    if high - low > MAX_SIDE_DIFFERENCE * (means.max() - low):
        raise InputError(
            "The region holds an edge, not a line between like sides. Use --target edge."
        )
    if distinct_peaks(np.maximum(means - high, 0)) > 1:
        raise InputError("The region holds two lines or more. Narrow it to one, with plain sides.")


def check_even_overshoot(profile: EdgeProfile, encoding_ratio: float) -> None:
    """Refuse an edge that overshoots on one side, and by far less or not at all on the other.

    Args:
        profile: The edge.
        encoding_ratio: How much more a stored level weighs on the bright side than on the dark,
            once gamma is undone. Cameras sharpen the stored levels.
    """
    _, distances, values, errors = bin_profile(profile, max(0.6 * profile.sigma_px, 0.4))
    (dark, sure_dark), (bright, sure_bright) = (
        _largest_fall(distances[side], values[side], errors[side], profile.sigma_px)
        for side in (distances < 0, distances > 0)
    )
    if sure_bright > max(MIN_OVERSHOOT, MAX_OVERSHOOT_RATIO * max(encoding_ratio, 1) * dark):
        raise InputError(
            f"The edge overshoots by {bright:.0%} on its bright side alone, as it would with a "
            f"kerb or a parapet along it. Choose a plain step. {CHART}"
        )
    if sure_dark > max(MIN_OVERSHOOT, MAX_OVERSHOOT_RATIO * bright):
        raise InputError(
            f"The edge undershoots by {dark:.0%} on its dark side alone, as it would with a "
            f"shadow or a ditch along it. Choose a plain step. {CHART}"
        )


def check_possible(mtf_nyquist: float) -> None:
    """A kerb and a shadow together look like sharpening, but of a strength that no camera has."""
    if mtf_nyquist > 1:
        raise InputError(
            "The edge has more contrast at Nyquist than across its whole step, as it would "
            f"between a kerb and a shadow. Choose a plain step. {CHART}"
        )


def _largest_fall(
    distances: NDArray, values: NDArray, errors: NDArray, sigma_px: float
) -> tuple[float, float]:
    """Return how far one side's ESF falls at most, and how far beyond doubt.

    A steady fall over the whole of a wide side is uneven lighting, and does not count.
    """
    if np.ptp(distances) > 8 * sigma_px + 6:
        lag = len(values) // 6
        slopes = (values[lag:] - values[:-lag]) / (distances[lag:] - distances[:-lag])
        values = values - 2 * min(np.median(slopes), 0) * distances  # twice, as it may curve
    falls, doubts = np.triu(values[:, None] - values), np.hypot(errors[:, None], errors)
    return float((falls - doubts).max(initial=0)), float((falls - SIGNIFICANCE * doubts).max())
