"""Where a raster's pixels lie on the ground, and how that changes with their size."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio import warp
from rasterio._err import CPLE_BaseError
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.rpc import RPC
from rasterio.transform import rowcol, xy

LON_LAT = "OGC:CRS84"


@dataclass(frozen=True)
class Georeferencing:
    """A geotransform or control points in a CRS, RPCs, geolocation arrays, or none of them.

    It is true if it has a `model`.

    Attributes:
        geolocation: GDAL's GEOLOCATION metadata, which names the arrays and gives their grid.
    """

    crs: CRS | None = None
    transform: Affine | None = None
    gcps: tuple[GroundControlPoint, ...] = ()
    rpcs: RPC | None = None
    geolocation: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __bool__(self) -> bool:
        return bool(self.model)

    @property
    def model(self) -> Any:
        """What maps pixels to the ground, in the order in which GDAL's warper prefers them."""
        return self.transform or list(self.gcps) or self.rpcs

    @property
    def model_crs(self) -> CRS | None:
        return self.crs if self.transform or self.gcps else CRS.from_user_input(LON_LAT)

    def regridded(self, pixel: float, top: int = 0, left: int = 0) -> Self:
        """For pixels `pixel` times the size, that start at this row and column."""
        return self.through(Affine(pixel, 0, left, 0, pixel, top))

    def through(self, grid: Affine) -> Self:
        """For a grid along the same axes, whose (column, row) `grid` takes to the present ones."""
        if grid == Affine.identity():
            return self
        gcps = []
        for point in self.gcps:
            column, row = ~grid @ (point.col, point.row)
            gcps.append(GroundControlPoint(**vars(point) | {"row": row, "col": column}))
        rpcs, arrays = self.rpcs.to_dict() if self.rpcs else {}, dict(self.geolocation)
        for in_rpcs, in_arrays, start, step in (
            ("line", "LINE", grid.f, grid.e),
            ("samp", "PIXEL", grid.c, grid.a),
        ):
            if rpcs:  # they count from the first pixel's centre, not from its corner
                rpcs[f"{in_rpcs}_off"] = (rpcs[f"{in_rpcs}_off"] + 0.5 - start) / step - 0.5
                rpcs[f"{in_rpcs}_scale"] /= step
            if arrays:
                offset, spacing = f"{in_arrays}_OFFSET", f"{in_arrays}_STEP"
                arrays[offset] = str((float(arrays.get(offset, 0)) - start) / step)
                arrays[spacing] = str(float(arrays.get(spacing, 1)) / step)
        transform = self.transform @ grid if self.transform else None
        return type(self)(self.crs, transform, tuple(gcps), RPC(**rpcs) if rpcs else None, arrays)

    def on_ground(self, places: NDArray, height: float = 0) -> NDArray:
        """The `(2, n)` (x, y) in `model_crs` of (row, column), counted from the raster's corner."""
        return np.array(xy(self.model, *places, np.full(places.shape[1], height), offset="ul"))

    def in_pixels(self, points: NDArray, crs: CRS | None, height: float = 0) -> NDArray:
        """The inverse of `on_ground`, for points in any CRS, however their longitudes wrap."""
        own = self.model_crs
        xs, ys = points if crs == own else np.array(warp.transform(crs, own, *points))
        with np.errstate(invalid="ignore"):
            if own and own.is_geographic and (self.transform or self.gcps):
                xs = self._unwrapped(xs, 2 * np.pi / own.units_factor[1])
            return np.array(rowcol(self.model, xs, ys, np.full(len(xs), height), op=np.positive))

    def _unwrapped(self, longitudes: NDArray, period: float) -> NDArray:
        """Move longitudes together by whole periods, so that they just reach the raster's start."""
        known = np.isfinite(longitudes)
        if not known.any():
            return longitudes
        if self.transform:
            start, sign = self.transform.c, np.copysign(1, self.transform.a)
        else:
            start, sign = np.mean([point.x for point in self.gcps]) - period / 2, 1
        ahead = sign * (longitudes - start)
        if np.ptp(ahead[known]) > period / 2:  # they may lie on both sides of the antimeridian
            cut = ahead[known][0] - period / 2
            joined = (ahead - cut) % period + cut
            ahead = joined if 0 < np.ptp(joined[known]) < period / 4 else ahead
        return start + sign * (ahead - period * (np.ceil(ahead[known].max() / period) - 1))


def same_crs(first: Georeferencing, other: Georeferencing) -> bool:
    """Whether two CRSs, however they are spelt, give the ground of `first` the same coordinates."""
    if first.crs == other.crs or not (first.crs and other.crs):
        return first.crs == other.crs
    if not (first.transform or first.gcps):
        return first.crs.to_dict() == other.crs.to_dict()
    points = first.on_ground(np.array([[0, 0, 100], [0, 100, 0]]))
    try:
        moved = np.array(warp.transform(first.crs, other.crs, *points))
    except (CPLE_BaseError, CRSError):  # as between two local CRSs
        return False
    return bool(abs(moved - points).max() <= 1e-4 * np.ptp(points, axis=1).max())


def metres_per_pixel(place: Georeferencing, y: float, x: float, normal_deg: float) -> float | None:
    """The ground distance across an edge that one pixel along its normal makes, if it is known."""
    if not (place.transform and place.crs and (place.crs.is_projected or place.crs.is_geographic)):
        return None
    xs, ys = zip(*(place.transform @ p for p in ((x, y), (x + 1, y), (x, y + 1))), strict=True)
    try:
        # Map units are not ground metres: Web Mercator's are off by half at 60 degrees.
        (lon,), (lat,) = warp.transform(place.crs, LON_LAT, xs[:1], ys[:1])
        local = CRS.from_dict(proj="aeqd", lat_0=lat, lon_0=lon, datum="WGS84")
        ground = np.array(warp.transform(place.crs, local, xs, ys))
    except (CPLE_BaseError, CRSError):  # not on Earth, or outside its projection
        return None
    steps = ground[:, 1:] - ground[:, :1]
    normal = np.cos(np.radians(normal_deg)), np.sin(np.radians(normal_deg))
    return float(1 / np.linalg.norm(np.linalg.solve(steps.T, normal)))
