"""From what a user names to frames: rasters, products, archives and one file for each band."""

import functools
import re
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path

from apertura.errors import InputError
from apertura.io import band_files
from apertura.io.archives import Archive
from apertura.io.datasets import several_rasters
from apertura.io.folders import SUFFIXES
from apertura.io.locations import Location, Named, locate
from apertura.io.providers import READERS, Product, ProductBand, read_product
from apertura.io.rasters import read_profile


def frames_of(
    names: Sequence[Named], bands: str | None = None, stack_bands: bool | None = None
) -> list[Location]:
    """Return the frames that these names stand for.

    Args:
        names: Rasters, products, or archives of one raster.
        bands: A list of bands' names, numbers and ranges. By default, a product gives its finest
            group of several bands.
        stack_bands: Whether the names are bands rather than frames. With None, they are frames
            unless they look like bands, which is an error.
    """
    frames = [_frame(locate(name), None if stack_bands else bands) for name in names]
    if stack_bands:
        return [_of_bands(frame, bands) for frame in band_files.stack_bands(frames)]
    if stack_bands is None and len(frames) > 1:
        band_files.check_not_bands(frames)
    return frames


def bands_by_resolution(name: Named, bands: str | None = None) -> list[Location] | None:
    """Return a product's bands as one raster for each resolution, finest first.

    Each has the bands' names, scales and offsets, and the product's quality codes. `open_capture`
    and `RasterPixels` take it in place of a path.

    Args:
        name: A Sentinel-2 or Landsat product's folder, zip or tar, or its metadata file.
        bands: Names such as "B04,B8A", in the order wanted. By default, all but thermal bands.

    Returns:
        None if the name is not a product's.
    """
    location = locate(name)
    product = _product(location)
    if not product:
        return None
    groups: dict[int, list[ProductBand]] = defaultdict(list)
    for band, width in _chosen(product, location, bands):
        groups[width].append(band)
    return [_stacked(groups[width], product, location) for width in sorted(groups, reverse=True)]


def band_widths(name: Named, bands: str | None = None) -> dict[str, int] | None:
    """Return the columns of each band that `bands_by_resolution` takes, by name and in order."""
    location = locate(name)
    product = _product(location)
    return {b.name: width for b, width in _chosen(product, location, bands)} if product else None


def _chosen(product: Product, source: Location, bands: str | None) -> list[tuple[ProductBand, int]]:
    chosen = [band for band in product.bands if not band.thermal] or product.bands
    if bands:
        known = {band_files.canonical(band.name): band for band in product.bands}
        listed = [f"b{item}" if item.isdecimal() else item for item in _items(bands)]
        _check_known(listed, known, source, ", ".join(band.name for band in product.bands))
        chosen = [known[item] for item in listed]
    return [(band, read_profile(band.location)[1][1]) for band in chosen]


def _frame(location: Location, bands: str | None) -> Location:
    groups = bands_by_resolution(location, bands)
    if not groups:
        return _of_bands(_unpacked(location), bands)
    names = [[str(band.description) for band in read_profile(g)[0].bands] for g in groups]
    if bands and len(groups) > 1:
        raise InputError(
            f"{names[0][0]} and {names[1][0]} of {location} differ in resolution. Choose bands of "
            "one, or join them with `apertura pansharpen`."
        )
    return next((g for g, own in zip(groups, names, strict=True) if len(own) > 1), groups[0])


def _product(location: Location) -> Product | None:
    if not location.is_plain:
        return None
    path = Path(location.target)
    if any(re.search(f"{pattern}$", path.name, re.IGNORECASE) for pattern in READERS):
        return _product_at(path.parent, path.name)
    return _product_at(path) if path.is_dir() else _packed_product(path, path.stat().st_ctime_ns)


def _product_at(path: Path, metadata: str | None = None) -> Product | None:
    archive = Archive.at(path)
    return read_product(archive, metadata) if archive else None


@functools.lru_cache(8)
def _packed_product(path: Path, changed_ns: int) -> Product | None:
    """Cached until the file changes, since listing a compressed tar unpacks all of it."""
    return _product_at(path)


def _unpacked(location: Location) -> Location:
    """The one raster of a zip or tar, or else the location as it is."""
    path = Path(location.target)
    if not (archive := location.is_plain and path.is_file() and Archive.at(path)):
        return location
    suffixes = {*SUFFIXES, ".vrt", ".nc", ".h5", ".hdf", ".img", ".ntf"}
    rasters = [archive.location(n) for n in archive.names if Path(n).suffix.lower() in suffixes]
    if len(rasters) != 1:
        raise several_rasters(location, [raster.label for raster in rasters])
    return rasters[0]


def _stacked(bands: Sequence[ProductBand], product: Product, source: Location) -> Location:
    meanings = [{"description": b.name, "scale": b.scale, "offset": b.offset} for b in bands]
    image = band_files.stacked([band.location for band in bands], source.label, meanings, nodata=0)
    return replace(image, quality=tuple(product.quality))


def _of_bands(location: Location, bands: str | None) -> Location:
    if not bands:
        return location
    own = read_profile(location)[0].bands
    known = {band_files.canonical(band.description or band.colour.name): band for band in own}
    known |= {str(band.index): band for band in own}
    names = ", ".join(band.description for band in own[:20] if band.description)
    listed, numbers = _items(bands), f"numbers from {own[0].index} to {own[-1].index}"
    _check_known(listed, known, location, f"{numbers}, or {names}" if names else numbers)
    return replace(location, bands=tuple(known[item].index for item in listed))


def _items(bands: str) -> list[str]:
    """The names and numbers of a list such as "1-3,nir"."""
    items: list[str] = []
    for item in filter(None, map(band_files.canonical, bands.split(","))):
        if span := re.fullmatch(r"(\d{1,5})(?:\s*-\s*(\d{1,5}))?", item):
            first, last = int(span[1]), int(span[2] or span[1])
            step = 1 if first <= last else -1
            items += map(str, range(first, last + step, step))
        else:
            items.append(item)
    if not items or len(set(items)) < len(items):
        raise InputError(f"The bands are '{bands}'. Give each once, as in 1-3,8 or B04,B03.")
    return items


def _check_known(listed: list[str], known: Container[str], source: Location, choices: str) -> None:
    for item in listed:
        if item not in known:
            raise InputError(f"{source} has no band '{item}'. Choose from {choices}.")
