"""Pan-sharpening of xarray DataArrays, which Dask solves only where it is asked for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray

from apertura.io.data_arrays import DataArrayPixels, as_sources
from apertura.io.placement import PlacedSource
from apertura.pipeline.in_memory import Restoration, restore_lazily
from apertura.pipeline.planning import Plan


def sharpen_lazily(
    arrays: Sequence[xarray.DataArray], names: Sequence[str], plan: Plan
) -> Restoration:
    """Calibrate now. The image has the fine frame's coordinates and the coarse frames' bands."""
    sources = as_sources(arrays, None, names, whole=True)
    return restore_lazily(sources, plan, _template(sources))


def _template(sources: Sequence[PlacedSource]) -> PlacedSource:
    """A source with no values, which is labelled as the output will be."""
    fine, *coarse = (s.pixels.array for s in sources if isinstance(s.pixels, DataArrayPixels))
    dim = next((array.dims[0] for array in coarse if array.ndim == 3), "band")
    dims, count = (dim, *fine.dims[-2:]), sum(s.pixels.shape[0] for s in sources[1:])
    coords: dict[Any, Any] = {
        name: own.variable
        for name, own in fine.coords.items()
        if name != dim and set(own.dims) <= set(dims[1:])
    }
    if all(dim in array.coords for array in coarse):
        coords[dim] = np.hstack([array[dim].to_numpy() for array in coarse])
    attrs = {
        key: value
        for key, value in coarse[0].attrs.items()
        if all(np.array_equal(value, array.attrs.get(key, ())) for array in coarse[1:])
    }
    if coarse[1:] and all("long_name" in array.attrs for array in coarse):
        attrs["long_name"] = tuple(np.hstack([a.attrs["long_name"] for a in coarse]).tolist())
    nothing = np.broadcast_to(np.float32(0), (count, *fine.shape[-2:]))
    like = xarray.DataArray(nothing, coords, dims, coarse[0].name, attrs)
    like.encoding = fine.encoding
    return replace(sources[0], pixels=DataArrayPixels(like))
