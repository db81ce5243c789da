"""Writing rasters a block at a time: tiled, lossless GeoTIFFs, and other formats by way of one."""

import errno
import itertools
import tempfile
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetWriter
from rasterio.windows import Window

from apertura.data.arrays import quantised
from apertura.io import formats
from apertura.io.datasets import CAREFUL
from apertura.io.geolocation import copy_geolocation
from apertura.io.locations import in_utf8
from apertura.io.photos import add_to_tiff
from apertura.io.profiles import Band, Profile
from apertura.io.views import Area
from apertura.outputs import sidecars, staged
from apertura.progress import tracked

TILE_PX = 256  # of the file
BLOCK_PX, BLOCK_BANDS = 1024, 8  # with more bands, a block has fewer of those tiles


@dataclass(frozen=True)
class Block:
    """Pixels as they are stored, alpha band included, and which of them are valid in every band."""

    pixels: NDArray
    valid: NDArray

    @classmethod
    def of(cls, image: NDArray, profile: Profile, opacity: NDArray | None = None) -> Self:
        """Quantise float values, in which NaN is missing. A valid pixel's alpha is not 0."""
        if profile.bits:
            image = image.clip(0, 2**profile.bits - 1)
        pixels, valid = quantised(image, profile.dtype, profile.nodata), ~np.isnan(image).any(0)
        if profile.alpha:
            shares = 1.0 if opacity is None else np.where(opacity > 0, opacity, 1)
            alpha = quantised(np.where(valid, shares * profile.opaque, np.nan), profile.dtype, 0)
            pixels = np.insert(pixels, profile.alpha_position, alpha, 0)
        return cls(pixels, valid)


class RasterWriter:
    """An open GeoTIFF, and what is needed to check it afterwards. See `raster_writer`."""

    def __init__(self, dataset: DatasetWriter, profile: Profile) -> None:
        self._dataset, self._profile = dataset, profile
        # For each block: its window, its checksum, and its valid pixels as compressed bits.
        self._written: list[tuple[Window, int, bytes]] = []
        self._has_gaps = False

    def write(self, area: Area, block: Block) -> None:
        window = Window.from_slices(*area)
        self._dataset.write(block.pixels, window=window)
        valid = zlib.compress(np.packbits(block.valid).data) if self._may_need_mask else b""
        self._written.append((window, _checksum(block.pixels), valid))
        self._has_gaps |= not block.valid.all()

    def add_tags(self, tags: Mapping[str, str], band_tags: Sequence[Mapping[str, str]]) -> None:
        """Add tags to the raster, and to each band but alpha."""
        alpha = self._profile.alpha_position + 1 if self._profile.alpha else None
        indexes = [index for index in self._dataset.indexes if index != alpha]
        for index, own in zip([0, *indexes], [tags, *band_tags], strict=True):
            self._dataset.update_tags(index, **own)

    def write_mask(self) -> None:
        """Add a mask band, if the profile has one or nothing else marks the missing pixels."""
        for window, valid in self._masks():
            self._dataset.write_mask(valid, window=window)

    def reads_back(self, path: Path, lossy: bool) -> bool:
        """Whether a file holds what was written. A `lossy` one need only be readable."""
        with rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS"), rasterio.open(path) as dataset:
            return all(
                _checksum(dataset.read(window=window)) == checksum or lossy
                for window, checksum, _ in self._written
            ) and all(
                np.array_equal(dataset.read_masks(1, window=window) > 0, valid)
                for window, valid in self._masks()
            )

    @property
    def _may_need_mask(self) -> bool:
        profile = self._profile
        unmarked = np.issubdtype(profile.dtype, np.integer) and profile.nodata is None
        return profile.mask or (unmarked and not profile.alpha)

    def _masks(self) -> Iterator[tuple[Window, NDArray]]:
        if self._profile.mask or (self._has_gaps and self._may_need_mask):
            for window, _, packed in self._written:
                bits = np.frombuffer(zlib.decompress(packed), np.uint8)
                valid = np.unpackbits(bits, count=window.height * window.width).view(bool)
                yield window, valid.reshape(window.height, window.width)


def block_areas(shape: Sequence[int], bands: int) -> list[Area]:
    """Cut a raster into the blocks in which it is best written, row by row."""
    tiles = BLOCK_PX / TILE_PX * min(BLOCK_BANDS / bands, 1) ** 0.5
    side = TILE_PX * max(int(tiles), 1)
    rows, columns = ([slice(s, min(s + side, n)) for s in range(0, n, side)] for n in shape)
    return list(itertools.product(rows, columns))


def write_raster(path: Path, image: NDArray, profile: Profile) -> None:
    """Write an image that is in memory. The file appears whole or not at all."""
    profile, areas = formats.fitted(profile, path), block_areas(image.shape[1:], len(image))
    with staged(path) as draft, raster_writer(draft, image.shape[1:], profile) as writer:
        for area in tracked(areas, "Writing", len(areas)):
            values = image[:, *area].astype(np.result_type(image, np.float32), copy=False)
            writer.write(area, Block.of(values, profile))


@contextmanager
def raster_writer(
    path: Path, shape: Sequence[int], profile: Profile, cog: bool = False
) -> Iterator[RasterWriter]:
    """Write a raster and any sidecars, and read it back: GDAL does not report every failed write.

    Args:
        path: The file to write, from `staged`. Its suffix gives the format.
        shape: Its rows and columns, all of which the caller must write.
        profile: Its data type, bands, georeferencing and tags, as `formats.fitted` leaves them.
        cog: Whether to write a Cloud Optimized GeoTIFF, with overviews.

    Raises:
        OSError: If writing fails, or the file does not read back as it was written.
    """
    driver = formats.driver_of(path, cog)
    profile = replace(profile, photo=profile.photo and profile.photo.with_shape(shape))
    failure = OSError(errno.EIO, "The output could not be written whole", str(path.parent))
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True, GDAL_PAM_ENABLED=True, **CAREFUL),
            tempfile.TemporaryDirectory(dir=path.parent) as scratch,  # for GDAL's by-products
        ):
            plain = in_utf8(Path(scratch)) / "plain.tif"
            written = plain if driver == "GTiff" else plain.with_name("converted")
            with _created(plain, shape, profile) as dataset:
                _describe(dataset, profile)
                if profile.place.geolocation:
                    tags = copy_geolocation(profile.place.geolocation, written, path.name)
                    dataset.update_tags(ns="GEOLOCATION", **tags)
                writer = RasterWriter(dataset, profile)
                yield writer
                writer.write_mask()
            if profile.photo:
                add_to_tiff(plain, profile.photo)
            if driver != "GTiff":
                formats.convert(plain, written, driver, profile)
            if not writer.reads_back(written, lossy=driver == "JPEG"):
                raise failure
            made = [written, *sidecars(written)]
            for file, name in zip(made, [path, *sidecars(path)], strict=True):
                if file.exists():
                    file.replace(name)
    except (RasterioError, CPLE_BaseError) as error:
        raise failure from error


def _checksum(array: NDArray) -> int:
    if array.dtype.kind == "f":  # GDAL stores a tile that is all NaN as a NaN of its own choosing
        array = np.nan_to_num(array) + array.dtype.type(0)
    return zlib.crc32(np.ascontiguousarray(array).data)


def _created(path: Path, shape: Sequence[int], profile: Profile) -> DatasetWriter:
    place, colours = profile.place, [band.colour.name for band in profile.bands]
    return rasterio.open(
        path,
        "w",
        driver="GTiff",
        count=len(profile.bands) + profile.alpha,
        height=shape[0],
        width=shape[1],
        dtype=profile.dtype,
        nodata=profile.nodata,
        crs=place.crs or (rasterio.CRS() if place.gcps else None),
        transform=place.transform,
        gcps=list(place.gcps) or None,
        rpcs=place.rpcs,
        photometric="rgb" if colours[:3] == ["red", "green", "blue"] else "minisblack",
        alpha="unspecified",
        tiled=True,
        zlevel=1,
        **formats.compression(profile),
    )


def _describe(dataset: DatasetWriter, profile: Profile) -> None:
    bands = list(profile.bands)
    if profile.alpha:
        bands.insert(profile.alpha_position, Band(0, ColorInterp.alpha))
    # GDAL moves the control points of a PixelIsPoint file by a pixel each time that it writes them.
    own = {**profile.tags, "AREA_OR_POINT": "Area"} if profile.place.gcps else profile.tags
    dataset.colorinterp = [band.colour for band in bands]
    dataset.descriptions = [band.description for band in bands]
    dataset.units = [band.unit for band in bands]
    dataset.scales = [band.scale for band in bands]
    dataset.offsets = [band.offset for band in bands]
    places = [(i, None, tags) for i, tags in enumerate([own, *(b.tags for b in bands)])]
    for index, domain, tags in places + [(0, *domain) for domain in profile.domains.items()]:
        # rasterio takes tags as keyword arguments, and keeps these two names for itself.
        allowed = {name: text for name, text in tags.items() if name not in ("bidx", "ns")}
        dataset.update_tags(index, domain, **allowed)
