"""Users' arrays: their shapes, their missing values and their data types."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from apertura.errors import InputError

MAX_BANDS = 256
MAX_VALUES = 10**9  # in an image that is held in memory


def as_bands(image: ArrayLike, name: str) -> NDArray:
    """The image as `(bands, rows, columns)`, uncopied, in its own dtype and with its mask."""
    array = np.asanyarray(image)
    if array.dtype.kind == "c":
        raise InputError(f"{name} is complex. Convert it to amplitude or intensity first.")
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3) or array.size == 0:
        raise InputError(
            f"{name} is not an image: it has shape {array.shape} and type {array.dtype}. "
            "Give numbers, as (bands, rows, columns) or (rows, columns)."
        )
    if array.ndim == 2:
        return array[None]
    if array.shape[2] <= 4 < array.shape[0]:
        raise InputError(
            f"{name} has shape {array.shape}, which looks like (rows, columns, bands). "
            "Turn it with numpy.moveaxis(image, -1, 0)."
        )
    if len(array) > MAX_BANDS:
        raise InputError(f"{name} has {len(array)} bands. Select at most {MAX_BANDS}.")
    return array


def with_nans(image: NDArray, dtype: type = np.float64) -> NDArray:
    """A floating-point copy in which every missing value is NaN."""
    values: NDArray = np.array(np.ma.getdata(image), dtype)
    if np.ma.is_masked(image):
        values[np.ma.getmaskarray(image)] = np.nan
    if image.dtype.kind == "f":
        values[abs(values) > 1e38] = np.nan  # infinities, and float32's usual nodata values
    return values


def quantised(values: NDArray, dtype: str, nodata: float | None = None) -> NDArray:
    """Values rounded and clipped to a data type. NaN becomes `nodata`, and nothing else does."""
    missing = np.isnan(values)
    if np.issubdtype(dtype, np.floating):
        stored = values.astype(dtype)
        if nodata is not None:
            # GDAL takes values within a few units in the last place of nodata as missing.
            near = np.isclose(stored, nodata, rtol=1e-6, atol=0)
            stored[near] = nodata * (1 - 4e-6) if nodata else np.finfo(np.float32).tiny
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        exact = values.astype(np.result_type(dtype, np.float32))
        stored = np.rint(np.nan_to_num(exact, copy=False).clip(low, high)).astype(dtype)
        if nodata is not None:
            clash = stored == nodata
            above = (nodata == low) | ((exact[clash] > nodata) & (nodata != high))
            stored[clash] = np.where(above, nodata + 1, nodata - 1)
    if nodata is not None:
        stored[missing] = nodata
    return stored


def patched(window: NDArray) -> NDArray:
    """The window with each missing value taken from its nearest neighbour, or else zero."""
    missing = np.isnan(window)
    if not missing.any():
        return window
    bands = []
    for band, holes in zip(window, missing, strict=True):
        nearest = ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
        bands.append(np.zeros_like(band) if holes.all() else band[tuple(nearest)])
    return np.stack(bands)
