"""The noise about an edge's profile, which includes the texture of its two sides."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

MAX_CORRELATION = 0.85


def robust_sigma(values: NDArray) -> float:
    """Return the median absolute deviation, scaled to a Gaussian's standard deviation."""
    return float(np.median(abs(values - np.median(values))) / special.ndtri(0.75))


@dataclass(frozen=True)
class NoiseModel:
    """Gaussian noise, first-order autoregressive down the columns and along the rows.

    Attributes:
        sigma: Each pixel's standard deviation, as a share of the edge's step.
        neighbours: `(2, pixels)` indices of the pixel above each and the one to its left, or -1.
        correlations: The correlation coefficients with those two neighbours.
    """

    sigma: NDArray
    neighbours: NDArray
    correlations: NDArray

    @classmethod
    def fit(
        cls, residuals: NDArray, points: NDArray, distance: NDArray, sigma_px: float, floor: float
    ) -> Self:
        """Estimate one variance for each side, and one for the edge itself, which may be ragged.

        Args:
            residuals: `(pixels,)`, about the fitted profile.
            points: `(pixels, 2)` positions, as (y, x).
            distance: `(pixels,)`, from the edge in pixels.
            sigma_px: The edge's width, which sets where the sides begin.
            floor: The least standard deviation.
        """
        zones = np.digitize(distance, [-2 * sigma_px - 0.5, 2 * sigma_px + 0.5])
        squares, counts = (np.bincount(zones, weights, 3) for weights in (residuals**2, None))
        variances = squares / np.maximum(counts - 20, counts / 2 + 1)  # the fit used some freedom
        variances[1] = max(variances[1], (variances[0] + variances[2]) / 2)
        sigma = np.maximum(np.sqrt(variances), floor)[zones]

        rows, columns = (points - points.min(0)).astype(int).T + 1
        numbers = np.full((rows.max() + 1, columns.max() + 1), -1)
        numbers[rows, columns] = np.arange(len(rows))
        neighbours = np.array([numbers[rows - 1, columns], numbers[rows, columns - 1]])
        # Dividing by the count, not the sum of squares, ignores smooth misfit below the floor.
        units = np.append(residuals / sigma, 0)
        products = units[neighbours] @ units[:-1] / np.maximum(np.sum(neighbours >= 0, 1), 1)
        return cls(sigma, neighbours, products.clip(0, MAX_CORRELATION))

    @property
    def correlation(self) -> float:
        return float(self.correlations.mean())

    @property
    def effective_sigma(self) -> NDArray:
        """`sigma * sqrt((1 + r) / (1 - r))`, for the correlation r.

        White noise of this size gives the mean along a line the same standard error.
        """
        return self.sigma * math.sqrt((1 + self.correlation) / (1 - self.correlation))

    def whitening(self) -> sparse.csr_array:
        """Return the `(pixels, pixels)` matrix that makes the noise white, with unit variance."""
        above, left = self.neighbours
        own = np.arange(len(above))
        down, across = self.correlations[:, None] * (self.neighbours >= 0)
        scales = (1 - down**2) ** -0.5
        # Each pixel's innovation down its column, less a share of that of the pixel to its left.
        columns = np.c_[own, above, left, above[left]].clip(0)
        entries = np.c_[
            scales, -down * scales, -across * scales[left], across * (down * scales)[left]
        ]
        entries /= self.sigma[columns] * np.sqrt(1 - across**2)[:, None]
        starts = 4 * np.arange(len(own) + 1)
        return sparse.csr_array((entries.ravel(), columns.ravel(), starts), (len(own), len(own)))
