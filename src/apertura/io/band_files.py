"""Images that come as one file for each band: recognising them, and stacking them in a VRT."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from rasterio._path import _parse_path, _vsi_path
from rasterio.dtypes import dtype_rev, typename_fwd

from apertura.errors import InputError
from apertura.io.georeferencing import same_crs
from apertura.io.locations import Location
from apertura.io.profiles import Band, Profile
from apertura.io.rasters import read_profile

# A band's name as a word of a file's: B04, B8A, Band2, band_2, nir, and DJI's MS_RE.
BAND_WORD = re.compile(
    r"(?<![a-z0-9])(b\d{1,2}a?|band[_ ]?\d+|ms_(?:g|r|re)|coastal|blue|green|yellow|red[_-]?edge\d?"
    r"|red|nir\d*|swir\d*)(?![a-z0-9])",
    re.IGNORECASE,
)
XMP_BAND = re.compile(rb"BandName(?:=[\"']|>)([^\"'<]+)")  # of multispectral drone cameras


def band_name(location: Location) -> str | None:
    """Which band a raster of one band says that it is, by its name or else by its metadata."""
    profile = read_profile(location)[0]
    if len(profile.bands) > 1:
        return None
    (band,) = profile.bands
    if words := BAND_WORD.findall(location.name) or BAND_WORD.findall(band.description or ""):
        return words[-1]
    if profile.photo and (found := XMP_BAND.search(profile.photo.xmp)):
        return found[1].decode()
    return band.colour.name if band.colour.name not in ("gray", "undefined") else None


def canonical(name: str) -> str:
    """One spelling for a band's name: B04, b4 and band_4 are the same."""
    return re.sub(r"^b(?:and)?[_ ]?0*(?=\d)", "b", name.strip().lower())


def check_not_bands(locations: Sequence[Location]) -> None:
    """Refuse frames that are different bands of a scene, since fusing would blend them."""
    names = {canonical(name): own for own in locations if (name := band_name(own))}
    if len(names) > 1:
        first, second, *_ = names.values()
        raise InputError(
            f"{first} and {second} look like different bands, not frames. Pass --stack-bands to "
            "restore them as one image, or --no-stack-bands to fuse them all the same."
        )


def stack_bands(locations: Sequence[Location]) -> list[Location]:
    """Stack files as the bands of one frame or, if each band comes several times, of several.

    Files whose names differ only by the band's are then one frame.
    """
    names = list(map(band_name, locations))
    frames: dict[str, dict[str, int]] = defaultdict(dict)
    for index, (location, name) in enumerate(zip(locations, names, strict=True)):
        frames[BAND_WORD.sub("", location.label)][canonical(name or "")] = index
    bands = list(dict.fromkeys(canonical(name or "") for name in names))
    groups = [list(range(len(locations)))]
    if all(names) and 1 < len(bands) < len(locations):
        repeated = sum(map(len, frames.values())) < len(locations)
        if repeated or len(frames) * len(bands) != len(locations):
            raise InputError(
                f"The files do not make whole frames of the bands {', '.join(bands)}. Give each "
                "band once for each frame, in files whose names differ only by the band's."
            )
        groups = [[frame[band] for band in bands] for frame in frames.values()]
    return [
        stacked(
            [locations[i] for i in group],
            " + ".join([locations[group[0]].label, *(locations[i].name for i in group[1:])]),
            [{"description": names[i]} for i in group],
        )
        for group in groups
    ]


def stacked(
    locations: Sequence[Location],
    label: str,
    defaults: Sequence[Mapping[str, Any]],
    nodata: float | None = None,
) -> Location:
    """A VRT of the rasters' bands, with the first one's georeferencing and tags.

    Args:
        locations: Rasters on one grid.
        label: What to call the result.
        defaults: For each raster, the attributes of `Band` that hold where it gives none.
        nodata: The value for rasters that declare none.

    Raises:
        InputError: If the grids differ.
    """
    profiles, shapes = zip(*map(read_profile, locations), strict=True)
    root = Element("VRTDataset", rasterYSize=str(shapes[0][0]), rasterXSize=str(shapes[0][1]))
    _describe(root, profiles[0])
    for location, profile, shape, own in zip(locations, profiles, shapes, defaults, strict=True):
        if shape != shapes[0] or not _on_one_grid(profiles[0], profile):
            raise InputError(
                f"{location} and {locations[0]} are on different grids, so they cannot be stacked. "
                "Restore them apart, or join them with `apertura pansharpen`."
            )
        for band in profile.bands:
            unset = {k: v for k, v in own.items() if getattr(band, k) == getattr(Band(0), k)}
            _add_band(root, location, profile, replace(band, **unset), nodata)
    return Location(tostring(root, "unicode"), label, photo=profiles[0].photo)


def _on_one_grid(first: Profile, other: Profile) -> bool:
    ours, theirs = first.place.transform, other.place.transform
    if not (ours and theirs):
        return ours == theirs
    grid = ~ours @ theirs
    return grid.almost_equals(grid.identity(), 1e-3) and same_crs(first.place, other.place)


def _describe(root: Element, profile: Profile) -> None:
    place = profile.place
    if place.gcps:
        points = SubElement(root, "GCPList", Projection=place.crs.to_wkt() if place.crs else "")
        for p in place.gcps:
            terms = {"Id": p.id, "Pixel": p.col, "Line": p.row, "X": p.x, "Y": p.y, "Z": p.z or 0}
            SubElement(points, "GCP", {name: str(value) for name, value in terms.items()})
    elif place.crs:
        SubElement(root, "SRS").text = place.crs.to_wkt(version="WKT2_2019")
    if place.transform:
        SubElement(root, "GeoTransform").text = ", ".join(map(repr, place.transform.to_gdal()))
    rpcs = place.rpcs.to_gdal() if place.rpcs else {}
    domains = {"": profile.tags, **profile.domains, "RPC": rpcs, "GEOLOCATION": place.geolocation}
    for domain, tags in domains.items():
        _add_tags(root, tags, domain)


def _add_band(
    root: Element, location: Location, profile: Profile, band: Band, nodata: float | None
) -> None:
    kind = typename_fwd[dtype_rev[profile.dtype]]
    element = SubElement(root, "VRTRasterBand", dataType=kind)
    terms = {
        "Description": band.description,
        "ColorInterp": None if band.colour.name == "gray" else band.colour.name,
        "UnitType": band.unit,
        "Scale": band.scale,
        "Offset": band.offset,
        "NoDataValue": nodata if profile.nodata is None else profile.nodata,
    }
    for name, value in terms.items():
        if value is not None:
            SubElement(element, name).text = str(value)
    _add_tags(element, band.tags)
    _add_tags(element, {"NBITS": str(profile.bits)} if profile.bits else {}, "IMAGE_STRUCTURE")
    _add_source(element, location, str(band.index))
    if profile.mask or profile.alpha:
        mask = SubElement(SubElement(element, "MaskBand"), "VRTRasterBand", dataType="Byte")
        alpha = str(profile.alpha_position + 1)
        _add_source(mask, location, alpha if profile.alpha else f"mask,{band.index}")


def _add_source(band: Element, location: Location, index: str) -> None:
    source = SubElement(band, "SimpleSource")
    SubElement(source, "SourceFilename").text = _vsi_path(_parse_path(location.for_gdal))
    SubElement(source, "SourceBand").text = index


def _add_tags(element: Element, tags: Mapping[str, str], domain: str = "") -> None:
    if tags:
        metadata = SubElement(element, "Metadata", domain=domain)
        for name, text in tags.items():
            SubElement(metadata, "MDI", key=name).text = text
