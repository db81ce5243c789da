"""Rasters in and out, with the metadata that other software depends on."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader, DatasetWriter, MemoryFile
from rasterio.windows import Window

from apertura.arrays import MAX_VALUES, quantised
from apertura.errors import InputError, suggestion
from apertura.outputs import staged
from apertura.scenes.georeferencing import Georeferencing

DTYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")


@dataclass(frozen=True)
class Band:
    """A band's meaning."""

    index: int
    colour: ColorInterp = ColorInterp.undefined
    description: str | None = None
    unit: str | None = None
    scale: float = 1.0
    offset: float = 0.0
    tags: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Profile:
    """All of a raster but its pixels. An alpha band counts as a mask, not as one of the bands."""

    dtype: str
    bands: Sequence[Band]
    place: Georeferencing = field(default_factory=Georeferencing)
    nodata: float | None = None
    alpha: bool = False
    tags: Mapping[str, str] = field(default_factory=dict)

    def regridded(self, pixel: float, top: int = 0, left: int = 0) -> Self:
        return replace(self, place=self.place.regridded(pixel, top, left))

    def as_dtype(self, dtype: str) -> Self:
        """The profile in another data type. A mask replaces a nodata value that does not fit it."""
        if (dtype := dtype.lower()) not in DTYPES:
            raise InputError(f"There is no data type '{dtype}'. {suggestion(dtype, DTYPES)}")
        fits = self.nodata is not None and rasterio.dtypes.in_dtype_range(self.nodata, dtype)
        return replace(self, dtype=dtype, nodata=self.nodata if fits else None)


@dataclass(frozen=True)
class Raster:
    pixels: NDArray  # (bands, rows, columns), masked where missing
    profile: Profile


@contextmanager
def opened(path: Path) -> Iterator[DatasetReader]:
    """The dataset, with GDAL's failures turned into InputErrors."""
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Give the path of an image.")
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            # GDAL's fast path for PNG reads a truncated file without complaint.
            rasterio.Env(GDAL_PNG_WHOLE_IMAGE_OPTIM=False),
            rasterio.open(path) as dataset,
        ):
            yield dataset
    except RasterioError as error:
        raise InputError(
            f"Cannot read {path}: it is damaged, cut short or no raster. "
            "Copy it again, or convert it to GeoTIFF."
        ) from error


def read_profile(path: Path) -> tuple[Profile, tuple[int, int]]:
    """A raster's profile and its (rows, columns)."""
    with opened(path) as dataset:
        if not dataset.count:
            raise InputError(f"{path} has no bands. Extract one of its subdatasets as a GeoTIFF.")
        if dataset.dtypes[0].startswith("complex"):
            raise InputError(f"{path} is complex. Convert it to amplitude or intensity first.")
        if ColorInterp.palette in dataset.colorinterp:
            raise InputError(
                f"{path} holds palette indices, not brightness. "
                "Expand it first: gdal_translate -expand rgb."
            )
        # GDAL labels the fourth band of any 8-bit TIFF alpha unless told otherwise, so
        # near-infrared often carries that label. True alpha is almost all opaque or clear.
        alpha = MaskFlags.alpha in dataset.mask_flag_enums[0] and _is_coverage(dataset)
        bands = [_band(dataset, index) for index in dataset.indexes[: -1 if alpha else None]]
        gcps, gcp_crs = dataset.gcps
        transform = None if dataset.transform.is_identity else dataset.transform
        place = Georeferencing(dataset.crs or gcp_crs, transform, tuple(gcps), dataset.rpcs)
        profile = Profile(dataset.dtypes[0], bands, place, dataset.nodata, alpha, dataset.tags())
        return profile, dataset.shape


def read_raster(
    path: Path,
    window: Window | None = None,
    nodata: float | None = None,
    bands: Sequence[int] | None = None,
) -> Raster:
    """Read a raster, or a window or some bands of it. `nodata` marks one more value missing."""
    profile, (rows, columns) = read_profile(path)
    if bands:
        profile = replace(profile, bands=[profile.bands[index - 1] for index in bands])
    window = window or Window(0, 0, columns, rows)
    if len(profile.bands) * window.height * window.width > MAX_VALUES:
        raise InputError(f"{path} has over {MAX_VALUES:,} values. Crop it, or select fewer bands.")
    with opened(path) as dataset:
        indexes, flags = [band.index for band in profile.bands], dataset.mask_flag_enums
        masked = any(MaskFlags.all_valid not in band for band in flags)
        masked &= profile.alpha or MaskFlags.alpha not in flags[0]
        pixels = dataset.read(indexes, window=window, masked=masked)
    if nodata is not None:
        pixels = np.ma.masked_where(np.ma.getdata(pixels) == nodata, pixels, copy=False)
        if profile.nodata is None and rasterio.dtypes.in_dtype_range(nodata, profile.dtype):
            profile = replace(profile, nodata=nodata)
    return Raster(pixels, profile.regridded(1, window.row_off, window.col_off))


def write_raster(path: Path, image: NDArray, profile: Profile) -> None:
    """Write a floating-point image as a tiled, losslessly compressed GeoTIFF. NaN is missing."""
    # GDAL does not report a write that fails as the file closes, as on a full disk. Python does.
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True, GDAL_PAM_ENABLED=False),
        MemoryFile() as memory,
    ):
        with _created(memory, image.shape, profile) as dataset:
            _describe(dataset, profile)
            _write_pixels(dataset, image, profile)
        with staged(path) as draft:
            draft.write_bytes(memory.getbuffer())


def _band(dataset: DatasetReader, index: int) -> Band:
    colour, description, unit, scale, offset = (
        getattr(dataset, name)[index - 1]
        for name in ("colorinterp", "descriptions", "units", "scales", "offsets")
    )
    if colour == ColorInterp.alpha:
        colour = ColorInterp.undefined
    tags = {k: v for k, v in dataset.tags(index).items() if not k.startswith("STATISTICS_")}
    return Band(index, colour, description, unit, scale, offset, tags)


def _is_coverage(dataset: DatasetReader) -> bool:
    sample = dataset.read(dataset.count, out_shape=(64, 64))
    return bool(np.isin(sample, (0, sample.max())).mean() > 0.8)


def _created(memory: MemoryFile, shape: Sequence[int], profile: Profile) -> DatasetWriter:
    place, colours = profile.place, [band.colour.name for band in profile.bands]
    return memory.open(
        driver="GTiff",
        count=shape[0] + profile.alpha,
        height=shape[1],
        width=shape[2],
        dtype=profile.dtype,
        nodata=profile.nodata,
        crs=place.crs or (rasterio.CRS() if place.gcps else None),
        transform=place.transform,
        gcps=list(place.gcps) or None,
        rpcs=place.rpcs,
        photometric="rgb" if colours[:3] == ["red", "green", "blue"] else "minisblack",
        alpha="yes" if profile.alpha else "unspecified",
        tiled=True,
        compress="deflate",
        zlevel=1,
        predictor=3 if np.issubdtype(profile.dtype, np.floating) else 2,
        num_threads="all_cpus",
        bigtiff="if_safer",
    )


def _describe(dataset: DatasetWriter, profile: Profile) -> None:
    bands = [*profile.bands, *[Band(0, ColorInterp.alpha)] * profile.alpha]
    dataset.colorinterp = [band.colour for band in bands]
    dataset.descriptions = [band.description for band in bands]
    dataset.units = [band.unit for band in bands]
    dataset.scales = [band.scale for band in bands]
    dataset.offsets = [band.offset for band in bands]
    for index, tags in enumerate([profile.tags, *(band.tags for band in bands)]):
        # rasterio takes tags as keyword arguments, and keeps these two names for itself.
        dataset.update_tags(index, **{k: v for k, v in tags.items() if k not in ("bidx", "ns")})


def _write_pixels(dataset: DatasetWriter, image: NDArray, profile: Profile) -> None:
    integer = np.issubdtype(profile.dtype, np.integer)
    masked = integer and profile.nodata is None and not profile.alpha and np.isnan(image.min())
    for top in range(0, dataset.height, 1024):
        strip = image[:, top : top + 1024]
        window = Window(0, top, dataset.width, strip.shape[1])
        stored, valid = quantised(strip, profile.dtype, profile.nodata), ~np.isnan(strip).any(0)
        if profile.alpha:
            opaque = np.iinfo(profile.dtype).max if integer else 255
            stored = np.concatenate([stored, (valid[None] * opaque).astype(profile.dtype)])
        dataset.write(stored, window=window)
        if masked:
            dataset.write_mask(valid, window=window)
