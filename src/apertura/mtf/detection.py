"""A first estimate of the position, direction and width of an edge or a line."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray
from scipy import ndimage

from apertura.data.arrays import nearest_filled
from apertura.mtf.edge_curve import EdgeCurve
from apertura.mtf.gradients import smoothed_gradient, structure_tensor
from apertura.mtf.peaks import half_height_width

SMOOTHING_PX = 1.2
BACKGROUND_PX = 8.0  # the sigma of the local mean above which a line stands
FWHM_SIGMAS = 2 * math.sqrt(2 * math.log(2))

Ridge = Callable[[EdgeCurve], NDArray]  # a value for each pixel, which peaks along the feature


@dataclass(frozen=True)
class EdgeDetection:
    """The strongest straight feature of a region, not yet checked to be a single edge or line.

    Attributes:
        name: "edge" or "line".
        points: The `(pixels, 2)` positions of the valid pixels, as (y, x).
        values: Theirs, as `(brightness - level) / unit`, so that squares and fourth powers stay in
            range whatever the image's units. A dark line's unit is negative.
        energy: The squared gradient of each, after Gaussian smoothing.
        ridge: An edge's mean slope or a line's mean height, at each whole pixel of distance.
        sigma_px: The sigma of a Gaussian of about that ridge's width.
    """

    name: str
    points: NDArray
    values: NDArray
    level: float
    unit: float
    energy: NDArray
    curve: EdgeCurve
    ridge: NDArray
    sigma_px: float


def detect_edge(plane: NDArray) -> EdgeDetection:
    """Locate the dominant edge of a `(rows, columns)` image, in which NaN means missing.

    The structure tensor gives the direction, and the peak of the gradient's profile gives the
    position. A line and then a parabola are fitted to the gradient's ridge.
    """
    found, _, gradient = _oriented("edge", plane)

    def slopes(curve: EdgeCurve) -> NDArray:
        return (gradient * np.exp(-1j * curve.normal_rad)).real

    curve, sign = _at_peak(found, slopes)
    if sign < 0:
        curve = replace(curve, normal_rad=curve.normal_rad + math.pi)
    return _along_ridge(replace(found, curve=curve), slopes)


def detect_line(plane: NDArray) -> EdgeDetection:
    """Locate the dominant line, bright or dark, as the ridge of a difference of Gaussians."""
    found, filled, _ = _oriented("line", plane)
    fine, coarse = (ndimage.gaussian_filter(filled, s) for s in (SMOOTHING_PX, BACKGROUND_PX))
    heights = (fine - coarse)[~np.isnan(plane)]
    curve, sign = _at_peak(found, lambda _: heights)
    found = replace(found, curve=curve, values=sign * found.values, unit=sign * found.unit)
    return _along_ridge(found, lambda _: sign * heights)


def _oriented(name: str, plane: NDArray) -> tuple[EdgeDetection, NDArray, NDArray]:
    """Return a detection that has only its direction, the filled plane, and the gradient."""
    valid = ~np.isnan(plane)
    level, unit = float(plane[valid].mean()), float(plane[valid].std())
    filled = nearest_filled((plane[None] - level) / unit)[0]
    gradient = smoothed_gradient(filled, SMOOTHING_PX)[valid]
    points = np.argwhere(valid).astype(float)
    tensor, energy = structure_tensor(gradient)
    normal_rad = float(np.angle(tensor @ energy)) / 2  # the strongest gradients count for most
    curve = EdgeCurve(points.mean(0), normal_rad, max(plane.shape) / 2, np.zeros(2))
    found = EdgeDetection(name, points, filled[valid], level, unit, energy, curve, np.zeros(0), 0)
    return found, filled, gradient


def _at_peak(found: EdgeDetection, ridge: Ridge) -> tuple[EdgeCurve, int]:
    """Move the curve to where the ridge is strongest, and return the ridge's sign there."""
    curve = found.curve
    distances, totals, _ = _sum_by_distance(curve.coordinates(found.points)[1], ridge(curve))
    peak = abs(totals).argmax()
    return curve.moved(np.array([distances[peak], 0])), -1 if totals[peak] < 0 else 1


def _along_ridge(found: EdgeDetection, ridge: Ridge) -> EdgeDetection:
    curve, points = found.curve, found.points
    for degree in (1, 1, 2, 2, None):
        heights, (along, distance) = ridge(curve), curve.coordinates(points)
        half_width_px, profile = _ridge_half_width(distance, heights)
        near = abs(distance) <= 1 + 1.5 * half_width_px
        if degree and near.any():
            curve = _fit_to_ridge(curve, along[near], points[near], heights[near], degree)
    variance = (2 * half_width_px / FWHM_SIGMAS) ** 2 - SMOOTHING_PX**2 - 0.2  # less the bins'
    return replace(found, curve=curve, ridge=profile, sigma_px=math.sqrt(max(variance, 0.4**2)))


def _sum_by_distance(distance: NDArray, values: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return the whole-pixel distances, and the sum and count of the values nearest to each."""
    bins = np.rint(distance).astype(int)
    first = min(bins.min(), 0)
    totals, counts = (np.bincount(bins - first, w, 1 - first) for w in (values, None))
    return first + np.arange(len(totals)), totals, counts


def _ridge_half_width(distance: NDArray, heights: NDArray) -> tuple[float, NDArray]:
    """Return a ridge's half width, and its mean height at each whole pixel of distance."""
    distances, totals, counts = _sum_by_distance(distance, heights)
    means = np.zeros(len(totals) + 2)
    means[1:-1] = totals / np.maximum(counts, 0.3 * counts.max())  # corners count for less
    peak = 1 + np.where(abs(distances) <= 3, means[1:-1], -np.inf).argmax()
    if means[peak] <= 0:
        return SMOOTHING_PX, means
    return half_height_width(means, int(peak)) / 2, means


def _fit_to_ridge(
    curve: EdgeCurve, along: NDArray, points: NDArray, heights: NDArray, degree: int
) -> EdgeCurve:
    """Refit the curve and its length to the pixels near it, weighted by the ridge's height."""
    first, last = along.min(), along.max()
    half_length_px = max((last - first) / 2 * curve.half_length_px, 1)
    centre = curve.centre + (first + last) / 2 * curve.half_length_px * curve.tangent
    curve = replace(curve, centre=centre, half_length_px=half_length_px)

    along, distance = curve.coordinates(points)
    weights = np.maximum(heights, 0) ** 2
    design = legendre.legvander(along, degree) * weights[:, None]
    return curve.moved(np.linalg.lstsq(design, distance * weights)[0])
