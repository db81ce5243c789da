"""Relates the pixels of two rasters through their georeferencing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.errors import CRSError, TransformError
from rasterio.rpc import RPC

from apertura.io.georeferencing import Georeferencing
from apertura.io.views import Area, View


@dataclass(frozen=True)
class Grid:
    """A raster's georeferencing, with its rows and columns."""

    place: Georeferencing
    shape: Sequence[int]

    def viewed(self, view: View) -> Self:
        return type(self)(self.place.through(view.transform), view.shape)


def mapped(start: Grid, end: Grid, places: NDArray) -> NDArray | None:
    """`(2, ...)` places in one grid's pixels, in another's. None if they cannot be related."""
    if not (start.place and end.place) or bool(start.place.model_crs) != bool(end.place.model_crs):
        return None
    try:
        found = _transferred(start, end, places.reshape(2, -1), _height(start, end))
    except (CPLE_BaseError, CRSError, TransformError):
        found = np.full(places.shape, np.nan)
    return found.reshape(places.shape)


def upright(grid: Grid, lead: Grid) -> View:
    """All of a grid, and flipped if it is the mirror image of `lead`, as a south-up one is."""
    whole = View.whole(grid.shape)
    ends = mapped(grid, lead, np.divide(grid.shape, 2)[:, None] + [[0, 1, 0], [0, 0, 1]])
    if ends is None or not np.isfinite(ends).all():
        return whole
    jacobian = ends[:, 1:] - ends[:, :1]
    if np.linalg.det(jacobian) > 0:
        return whole
    return whole[::-1, :] if jacobian[0, 0] <= jacobian[1, 1] else whole[:, ::-1]


def same_ground(area: Area, first: Grid, other: Grid, pixel: float | None = None) -> Area:
    """The part of `other` that covers an area of `first`, or all of it if none does.

    Grids that cannot be related start at the same corner. A pixel of the second is then `pixel` of
    the first's, or else the ratio of their sizes, as a whole number if it is near one.
    """
    corners = np.array(np.meshgrid(*((span.start, span.stop) for span in area))).reshape(2, -1)
    if (found := mapped(first, other, corners)) is None:
        ratio = (np.prod(first.shape) / np.prod(other.shape)) ** 0.5
        whole = round(ratio) if ratio > 1 else 1 / round(1 / ratio)
        found = corners / (pixel or (whole if abs(ratio / whole - 1) < 0.025 else ratio))
    starts = np.floor(found.min(1) + 0.01).clip(0)
    stops = np.minimum(np.ceil(found.max(1) - 0.01), other.shape)
    if not (starts < stops).all():
        return np.s_[:, :]
    rows, columns = (slice(int(a), int(b)) for a, b in zip(starts, stops, strict=True))
    return rows, columns


def _height(start: Grid, end: Grid) -> float:
    """The ground's height for RPCs: that at which the grids' middles come closest."""
    models = [grid.place.model for grid in (start, end) if isinstance(grid.place.model, RPC)]
    if not models:
        return 0.0
    from scipy import optimize

    first, second = (np.divide(grid.shape, 2)[:, None] for grid in (start, end))

    def apart(height: float) -> float:
        return float(np.hypot(*(_transferred(start, end, first, height) - second))[0])

    middle, reach = models[0].height_off, models[0].height_scale
    bounds = middle - reach, middle + reach
    return optimize.minimize_scalar(apart, bounds=bounds, options={"xatol": 1}).x


def _transferred(start: Grid, end: Grid, places: NDArray, height: float) -> NDArray:
    return end.place.in_pixels(start.place.on_ground(places, height), start.place.model_crs, height)
