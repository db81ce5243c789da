"""Decides which of the edges that a search found agree well enough to be combined.

A boundary on the ground may be soft, or have a slight kerb that no check on one edge can see. Such
faults differ from edge to edge, while the camera changes only smoothly over its field.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from apertura.mtf.edge import Edge
from apertura.mtf.noise import robust_sigma

OUTLIER_SIGMAS = 3.0
# The least and greatest standard deviation that one camera's edges have beside their own errors:
# of the logarithm of MTF50, and of the MTF at Nyquist.
MTF50_SPREAD, NYQUIST_SPREAD = (0.03, 0.1), (0.015, 0.06)
MIN_AGREEING = 3
MIN_AGREEING_SHARE = 0.6
MIN_FOR_TREND = 8  # edges: twice the trend's terms
# What sets made targets apart from boundaries that merely lie in a scene.
TARGET_SIDE_PIXELS = 300
TEXTURE_CORRELATION, TEXTURE_SNR = 0.3, 30
TARGET_SPREAD = 0.08  # of the logarithm of MTF50, beside the edges' own errors
# The standard deviation of the logarithm of the blur's width that natural boundaries show, about
# the camera's. It is shared by those of one scene, whose roofs and roads are built alike.
GROUND_ERROR = 0.2
PIXEL_NYQUIST = 2 / np.pi  # what a square pixel passes behind perfect optics


@dataclass(frozen=True)
class EdgeGroup:
    """The edges of one direction.

    Attributes:
        places: Their `(edges, 2)` centres in the image.
    """

    edges: Sequence[Edge]
    places: NDArray

    @property
    def outliers(self) -> NDArray:
        """Whether each edge lies far from the others, or from the field's trend if it has one."""
        if self._about_trend is not None:
            return _far_from_median(self._about_trend, MTF50_SPREAD)
        nyquist = np.array([edge.figure("mtf_nyquist") for edge in self.edges])
        far = _far_from_median(self._log_mtf50, MTF50_SPREAD)
        return far | _far_from_median(nyquist, NYQUIST_SPREAD)

    @property
    def varies_over_field(self) -> bool:
        """Whether they are targets that differ, but as a smooth function of their places."""
        return self._about_trend is not None

    @property
    def looks_natural(self) -> bool:
        """Whether most of the edges are small or lie in texture, or they differ erratically."""
        erratic = not self.varies_over_field and _excess(self._log_mtf50) > TARGET_SPREAD**2
        return erratic or not self._plain

    @property
    def _log_mtf50(self) -> NDArray:
        return np.log(np.nan_to_num([edge.figure("mtf50") for edge in self.edges], nan=1))

    @property
    def _plain(self) -> bool:
        poor = [
            e.length_px * np.ptp(e.profile.distance_px) / 2 < TARGET_SIDE_PIXELS
            or (e.profile.noise.correlation > TEXTURE_CORRELATION and e.snr < TEXTURE_SNR)
            for e in self.edges
        ]
        return bool(np.mean(poor) <= 0.5)

    @functools.cached_property
    def _about_trend(self) -> NDArray | None:
        """The log of MTF50 less `a + b x + c y + d r^2`, if that explains most of its variance.

        The terms are those of a lens's tilt and field curvature, and their fit is robust.
        """
        figures, least = self._log_mtf50, MTF50_SPREAD[0]
        if len(figures) < MIN_FOR_TREND or not self._plain or _excess(figures) < least**2:
            return None
        places = self.places - self.places.mean(0)
        places /= max(abs(places).max(), 1)
        terms, values = np.c_[np.ones(len(places)), places, np.sum(places**2, 1)], figures[:, 0]
        start = np.array([np.median(values), 0, 0, 0])
        residuals = optimize.least_squares(
            lambda weights: values - terms @ weights, start, loss="cauchy", f_scale=3 * least
        ).fun
        residuals *= np.sqrt(len(terms) / (len(terms) - len(start)))  # the fit used some freedom
        left = figures + (residuals - values)[:, None]
        return left if _excess(left) < _excess(figures) / 3 else None


def objection(found: int, agreeing: int, agreeing_across: int, name: str) -> str | None:
    """Return why a direction's edges cannot be combined, or None if they can.

    Args:
        found, agreeing: How many of its edges were measured, and how many are not outliers.
        agreeing_across: How many agree in the other direction. Two in each, as the sides of one
            square give, are enough.
        name: "edge" or "line".
    """
    if agreeing < MIN_AGREEING_SHARE * found:
        return f"its {found} {name}s disagree, so they show the ground and not the camera"
    if agreeing < MIN_AGREEING and min(agreeing, agreeing_across) < 2:
        return f"{agreeing} {name}(s) are too few to check against each other"
    return None


def _excess(figures: NDArray) -> float:
    """A robust variance between the edges, beyond their own. `figures` is `(edges, 3)`."""
    values, low, high = figures.T
    return float(robust_sigma(values) ** 2 - (np.median(high - low) / (2 * 1.96)) ** 2)


def _far_from_median(figures: NDArray, spread: tuple[float, float]) -> NDArray:
    """`figures` is `(edges, 3)`: each value and the ends of its 95% interval."""
    values, low, high = figures.T
    deviations, errors = abs(values - np.median(values)), (high - low) / (2 * 1.96)
    between = np.clip(_excess(figures), *np.square(spread))
    # The median of a few lies between them, which hides a part of their difference.
    return deviations > OUTLIER_SIGMAS * np.sqrt(
        (errors**2 + between) * (1 - 1 / max(len(values), 2))
    )
