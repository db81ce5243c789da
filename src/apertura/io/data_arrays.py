"""Frames as xarray DataArrays, and a result with their coordinates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from apertura.data.arrays import LazyPixels, as_pixels
from apertura.errors import missing_extra
from apertura.io.footprints import shared_footprints, whole_footprints
from apertura.io.grids import Grid, upright
from apertura.io.placement import PlacedSource
from apertura.model.validation import Source
from apertura.optics.instrument import Instrument

try:
    import xarray

    from apertura.io.coordinates import finer_coordinates, grid_attributes, read_place
except ImportError as error:
    raise missing_extra("xarray") from error

NODATA_KEYS = ("_FillValue", "missing_value", "nodata")
OFFSET_KEYS = ("add_offset", "offsets")
TIME_NAMES = ("time", "t", "date")


class DataArrayPixels(LazyPixels):
    """A DataArray's pixels, computed only where they are sliced, and masked where nodata."""

    def __init__(self, array: xarray.DataArray) -> None:
        self.array, self.dtype = array, array.dtype
        self.shape = (*(1,) * (array.ndim == 2), *array.shape)  # type: ignore[assignment]
        self._nodata = [array.attrs[k] for k in NODATA_KEYS if array.attrs.get(k) is not None]

    def __getitem__(self, where: tuple[slice, slice, slice]) -> NDArray:
        # This runs within a task, which must not wait for others.
        values = self.array[where[-self.array.ndim :]].compute(scheduler="synchronous").data
        values = values if self.array.ndim == 3 else values[None][where[0]]
        return np.ma.masked_where(np.isin(values, self._nodata), values) if self._nodata else values


def as_sources(
    arrays: Sequence[xarray.DataArray],
    instrument: Instrument | None,
    names: Sequence[str] | None,
    whole: bool,
) -> list[PlacedSource]:
    """Wrap DataArrays as sources, cropped to their overlap unless they are wanted `whole`."""
    names = names or [f"Frame {i + 1}" for i in range(len(arrays))]
    arrays = [a.transpose(..., "y", "x") if {"y", "x"} <= set(a.dims) else a for a in arrays]
    shapes = [
        as_pixels(DataArrayPixels(a), n).shape[1:] for a, n in zip(arrays, names, strict=True)
    ]
    grids = [
        Grid(read_place(a, n), shape) for a, n, shape in zip(arrays, names, shapes, strict=True)
    ]
    views = [upright(grid, grids[0]) for grid in grids]
    places = [grid.viewed(view).place for grid, view in zip(grids, views, strict=True)]
    footprints = (
        whole_footprints(shapes) if whole else shared_footprints(places, shapes, instrument, names)
    )
    sources = []
    for array, name, grid, view, own in zip(arrays, names, grids, views, footprints, strict=True):
        seen = view[own.window.toslices()]
        part = array[..., *seen.window.toslices()][..., :: seen.rows.step, :: seen.columns.step]
        place = grid.viewed(seen).place
        sources.append(
            PlacedSource(name, DataArrayPixels(part), own.pixel_size, own.rotation, place)
        )
    return sources


def dates_of(array: xarray.DataArray) -> list[xarray.DataArray]:
    """Split a DataArray along its time dimension. One that has none is a single frame."""
    times = [
        dim for dim in array.dims if str(dim).lower() in TIME_NAMES or array[dim].dtype.kind in "Mm"
    ]
    return list(array.transpose(times[0], ...)) if times else [array]


def data_array_like(data: Any, first: Source, enlargement: float) -> xarray.DataArray:
    """Wrap `(bands, rows, columns)` data as a DataArray like the frame `first`.

    It has that frame's attributes, and its coordinates on a grid `enlargement` times finer.
    """
    assert isinstance(first, PlacedSource) and isinstance(first.pixels, DataArrayPixels)
    like, place = first.pixels.array, first.place.regridded(1 / enlargement)
    coords = finer_coordinates(like, place, data.shape[1:], enlargement)
    attrs = {k: v for k, v in like.attrs.items() if not str(k).startswith((*NODATA_KEYS, "STATIS"))}
    attrs |= {k: v for k, v in grid_attributes(place).items() if k in attrs}
    image = xarray.DataArray(
        data if like.ndim == 3 else data[0], coords, like.dims, like.name, attrs
    )
    image.encoding = {k: v for k, v in like.encoding.items() if k == "grid_mapping"}
    image.attrs["_FillValue"] = np.nan
    return image


def without_offsets(errors: xarray.DataArray) -> xarray.DataArray:
    """Standard errors are decoded with their image's scale, but not with its offset."""
    plain = errors.copy(deep=False)
    plain.attrs = {key: value for key, value in errors.attrs.items() if key not in OFFSET_KEYS}
    return plain
