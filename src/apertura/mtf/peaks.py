"""The peaks of a sampled curve. `scipy.signal` would take longer to import than an edge to fit."""

import numpy as np
from numpy.typing import NDArray

MIN_HEIGHT = 0.25  # of the highest peak's
MAX_VALLEY = 0.4  # of a peak's own height


def half_height_width(curve: NDArray, peak: int) -> float:
    """Return a peak's full width at half its height, in samples. The curve must end lower."""
    half = curve[peak] / 2
    width = 0.0
    for flank in (curve[peak::-1], curve[peak:]):
        below = np.argmax(flank <= half)
        width += below - (half - flank[below]) / (flank[below - 1] - flank[below])
    return float(width)


def distinct_peaks(curve: NDArray) -> int:
    """Count the high peaks from which the curve falls to a deep valley on both sides."""

    def falls(flank: NDArray) -> bool:
        deep = flank < MAX_VALLEY * flank[0]
        return bool(deep.any() and flank[: deep.argmax()].max() == flank[0])

    inner = curve[1:-1]
    maxima = (inner > curve[:-2]) & (inner >= curve[2:]) & (inner >= MIN_HEIGHT * curve.max())
    return sum(falls(curve[i::-1]) and falls(curve[i:]) for i in 1 + np.flatnonzero(maxima))
