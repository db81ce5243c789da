"""A DataArray's georeferencing, read and written as rioxarray does, which need not be installed."""

import json
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.rpc import RPC

from apertura.errors import InputError
from apertura.io.georeferencing import Georeferencing

MAPPING_KEYS = {"spatial_ref", "crs_wkt", "GeoTransform", "gcps", "rpcs"}


def read_place(array: xarray.DataArray, name: str) -> Georeferencing:
    """Read the grid mapping. Coordinates prevail over a stored transform, which slicing outdates.

    Raises:
        InputError: If the coordinates are uneven, or the CRS is unknown.
    """
    chosen = array.encoding.get("grid_mapping", array.attrs.get("grid_mapping", "spatial_ref"))
    mappings = [c for c in array.coords.values() if MAPPING_KEYS & c.attrs.keys()]
    mapping = array.coords[chosen].attrs if chosen in array.coords else {}
    mapping = mapping or (mappings[0].attrs if mappings else {})
    text = mapping.get("spatial_ref") or mapping.get("crs_wkt") or array.attrs.get("crs")
    try:
        crs = CRS.from_user_input(text) if text else None
    except CRSError as error:
        raise InputError(f"The CRS of {name} is unknown. Set it with rio.write_crs.") from error
    points = json.loads(mapping.get("gcps", "{}")).get("features", ())
    gcps = tuple(
        GroundControlPoint(
            **dict(zip("xyz", p["geometry"]["coordinates"], strict=False)), **p["properties"]
        )
        for p in points
    )
    rpcs = RPC(**json.loads(mapping["rpcs"])) if "rpcs" in mapping else None

    stored = Affine(*array.attrs.get("transform", Affine.identity())[:6])
    if "GeoTransform" in mapping:
        stored = Affine.from_gdal(*map(float, mapping["GeoTransform"].split()))
    transform = stored
    if stored.b or stored.d:
        transform = _from_planes(array) or stored
    elif all(dim in array.coords for dim in array.dims[-2:]):
        transform = _from_axes(array, name)
    return Georeferencing(crs, None if transform.is_identity else transform, gcps, rpcs)


def grid_attributes(place: Georeferencing) -> dict[str, Any]:
    """The values of the attributes in which a DataArray or its grid mapping may store a place."""
    features = [
        {
            "type": "Feature",
            "properties": {key: getattr(point, key) for key in ("id", "info", "row", "col")},
            "geometry": {
                "type": "Point",
                "coordinates": [v for v in (point.x, point.y, point.z) if v is not None],
            },
        }
        for point in place.gcps
    ]
    attributes: dict[str, Any] = {
        "gcps": json.dumps({"type": "FeatureCollection", "features": features})
    }
    if place.rpcs:
        attributes["rpcs"] = json.dumps(place.rpcs.to_dict())
    if grid := place.transform:
        attributes["GeoTransform"] = " ".join(map(str, grid.to_gdal()))
        attributes |= {"transform": tuple(grid)[:6], "res": (abs(grid.a), abs(grid.e))}
    return attributes


def finer_coordinates(
    like: xarray.DataArray, place: Georeferencing, shape: Sequence[int], enlargement: float
) -> dict[Hashable, xarray.Variable]:
    """The coordinates of `like` on a grid `enlargement` times finer, which lies at `place`.

    Numbers along the grid, such as a swath's longitudes, are interpolated linearly.
    """
    sides, coords = dict(zip(like.dims[-2:], shape, strict=True)), {}
    for name, coordinate in like.coords.items():
        own = coordinate.variable.to_base_variable().copy(deep=False)
        own.attrs |= {k: v for k, v in grid_attributes(place).items() if k in own.attrs}
        dims = [dim for dim in own.dims if dim in sides]
        if dims and (own.dtype.kind not in "fiu" or (name in sides and not place.transform)):
            continue
        wraps = own.attrs.get("standard_name", name) in ("lon", "longitude") and own.ndim > 1
        for dim in dims:
            own = _interpolated(own, dim, sides[dim], enlargement, wraps)
        coords[name] = own
    return coords


def _interpolated(
    values: xarray.Variable, dim: Hashable, count: int, enlargement: float, wraps: bool
) -> xarray.Variable:
    places = xarray.Variable([dim], (np.arange(count) + 0.5) / enlargement - 0.5)
    before = places.astype(int).clip(0, values.sizes[dim] - 2)
    start, end = (values.isel({dim: index.values}).astype(float) for index in (before, before + 1))
    step = (end - start + 180) % 360 - 180 if wraps else end - start
    found = (start + step * (places - before)).transpose(*values.dims)
    return xarray.Variable(values.dims, found.data, values.attrs)


def _from_axes(array: xarray.DataArray, name: str) -> Affine:
    terms = []
    for dim in array.dims[-2:]:
        values = array[dim].to_numpy().astype(float)
        step = (values[-1] - values[0]) / max(len(values) - 1, 1)
        if not step or not np.allclose(np.diff(values), step, rtol=0.05):
            raise InputError(f"The {dim} coordinates of {name} are uneven. Resample it to a grid.")
        terms.append((values[0] - step / 2, step))
    (top, height), (left, width) = terms
    return Affine(width, 0, left, 0, height, top)


def _from_planes(array: xarray.DataArray) -> Affine | None:
    """A rotated grid's transform, from the coordinates `xc` and `yc` that rioxarray gives it."""
    if not {"xc", "yc"} <= array.coords.keys():
        return None
    terms = []
    for name in ("xc", "yc"):
        (first, right), (below, _) = (
            array[name].transpose(*array.dims[-2:]).to_numpy()[[0, -1]][:, [0, -1]]
        )
        across, down = (
            (right - first) / (array.shape[-1] - 1),
            (below - first) / (array.shape[-2] - 1),
        )
        terms += [across, down, first - (across + down) / 2]
    return Affine(*map(float, terms))
