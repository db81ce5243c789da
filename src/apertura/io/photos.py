"""A photograph's EXIF and XMP, kept where cameras put them: GDAL moves them to tags of its own."""

import io
import struct
import warnings
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Self

import rasterio
from PIL import Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin
from PIL.ExifTags import IFD, Base
from rasterio.io import DatasetReader

# Of a file's first directory, the tags that describe the shot and not how its pixels are stored.
SHOT = (Base.Orientation, Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright)
DENSITIES = (Base.FocalPlaneXResolution, Base.FocalPlaneYResolution)
XMP_IN_JPEG, XMP_IN_PNG = b"http://ns.adobe.com/xap/1.0/\0", b"XML:com.adobe.xmp\0\0\0\0\0"
MAX_SEGMENT_BYTES = 2**16 - 3
PNG_HEADER_BYTES = 33


@dataclass(frozen=True)
class Photo:
    """EXIF's tags by number, with its EXIF and GPS directories as dictionaries, and XMP's XML."""

    exif: Mapping[int, Any]
    xmp: bytes = b""

    @property
    def is_rotated(self) -> bool:
        return self.exif.get(Base.Orientation, 1) != 1

    def with_pixels(self, size: float) -> Self:
        """For pixels `size` times as large. Photogrammetry finds the focal length by theirs."""
        own = self.exif.get(IFD.Exif, {})
        return self._with({tag: own[tag] / size for tag in DENSITIES if tag in own and size != 1})

    def with_shape(self, shape: Sequence[int]) -> Self:
        sides = zip((Base.ExifImageHeight, Base.ExifImageWidth), shape, strict=True)
        return self._with({t: int(n) for t, n in sides if t in self.exif.get(IFD.Exif, {})})

    def _with(self, tags: dict[Any, Any]) -> Self:
        if not tags:
            return self
        return replace(self, exif={**self.exif, IFD.Exif: self.exif[IFD.Exif] | tags})


def read_photo(dataset: DatasetReader) -> Photo | None:
    """A dataset's EXIF and XMP, if it has any. EXIF that is damaged counts as none."""
    xmp = "".join(dataset.tags(ns="xml:XMP").values()).encode()
    try:
        with warnings.catch_warnings(action="ignore"):
            if dataset.driver in ("GTiff", "JPEG", "PNG") and Path(dataset.name).is_file():
                with Path(dataset.name).open("rb") as file:
                    exif = _read_exif(file, dataset.driver)
            else:
                exif = _exif_from_tags(dataset.tags() | dataset.tags(ns="EXIF"))
            _exif_bytes(exif)
    except (OSError, SyntaxError, ValueError, TypeError, struct.error):
        exif = {}
    return Photo(exif, xmp) if exif or xmp else None


def add_to_tiff(path: Path, photo: Photo) -> None:
    """Append a new first directory: the old one's entries, and the photograph's."""
    with path.open("rb+") as file:
        header = file.read(16)
        big = 43 in header[2:4]
        order = "<" if header[:2] == b"II" else ">"
        count, pointer = (struct.Struct(order + code) for code in ("QQ" if big else "HI"))
        entry_bytes = 4 + 2 * pointer.size

        def directory(start: int) -> tuple[dict[int, bytes], bytes]:
            """Its entries by tag, and its pointer to the next."""
            file.seek(start)
            entries = [file.read(entry_bytes) for _ in range(*count.unpack(file.read(count.size)))]
            by_tag = {struct.unpack_from(order + "H", entry)[0]: entry for entry in entries}
            return by_tag, file.read(pointer.size)

        def append(content: bytes) -> int:
            """Write at the next even offset, and return that."""
            file.write(bytes(file.seek(0, 2) % 2))
            start = file.tell()
            file.write(content)
            return start

        old, following = directory(*pointer.unpack_from(header, pointer.size))
        added = TiffImagePlugin.ImageFileDirectory_v2(header[: 2 * pointer.size])
        added.update(photo.exif)
        if photo.xmp:
            added[Base.XMLPacket] = photo.xmp
        entries = directory(append(added.tobytes(append(b""))))[0] | old
        merged = b"".join(entries[tag] for tag in sorted(entries))
        start = append(count.pack(len(entries)) + merged + following)
        file.seek(pointer.size)
        file.write(pointer.pack(start))


def add_to_jpeg(path: Path, photo: Photo) -> None:
    """Insert APP1 segments after the JFIF one."""
    exif = dict(photo.exif)
    if len(_exif_bytes(exif)) > MAX_SEGMENT_BYTES:
        exif[IFD.Exif] = {t: v for t, v in exif.get(IFD.Exif, {}).items() if t != Base.MakerNote}
    parts = [_exif_bytes(exif)] * bool(exif) + [XMP_IN_JPEG + photo.xmp] * bool(photo.xmp)
    segments = b"".join(
        b"\xff\xe1" + (len(part) + 2).to_bytes(2) + part
        for part in parts
        if len(part) <= MAX_SEGMENT_BYTES
    )
    content = path.read_bytes()
    start = 4 + int.from_bytes(content[4:6])
    path.write_bytes(content[:start] + segments + content[start:])


def add_to_png(path: Path, photo: Photo) -> None:
    """Insert eXIf and iTXt chunks after the header."""
    parts = [b"eXIf" + _exif_bytes(photo.exif).removeprefix(b"Exif\0\0")] * bool(photo.exif)
    parts += [b"iTXt" + XMP_IN_PNG + photo.xmp] * bool(photo.xmp)
    chunks = b"".join((len(p) - 4).to_bytes(4) + p + zlib.crc32(p).to_bytes(4) for p in parts)
    content = path.read_bytes()
    path.write_bytes(content[:PNG_HEADER_BYTES] + chunks + content[PNG_HEADER_BYTES:])


def _read_exif(file: BinaryIO, driver: str) -> dict[int, Any]:
    exif = Image.Exif()
    if driver == "GTiff":  # Pillow opens few of the TIFFs that GDAL does, but reads their tags
        header = file.read(16)
        exif.bigtiff, exif.endian = 43 in header[2:4], "<" if header[:2] == b"II" else ">"
        exif.load_from_fp(
            file, *struct.unpack_from(exif.endian + ("8xQ" if exif.bigtiff else "4xI"), header)
        )
    else:
        kind = JpegImagePlugin.JpegImageFile if driver == "JPEG" else PngImagePlugin.PngImageFile
        exif.load(kind(file).info.get("exif", b""))
    tags: dict[int, Any] = {tag: exif[tag] for tag in SHOT if tag in exif}
    for directory in (IFD.Exif, IFD.GPSInfo):
        if directory in exif:
            tags[directory] = {t: v for t, v in exif.get_ifd(directory).items() if t != IFD.Interop}
    return tags


def _exif_from_tags(tags: Mapping[str, str]) -> dict[int, Any]:
    """For a file that only GDAL reaches: GDAL turns its own tags back into a JPEG's EXIF."""
    if not (own := {name: text for name, text in tags.items() if name.startswith("EXIF_")}):
        return {}
    with rasterio.MemoryFile(ext="jpg") as file:
        with file.open(driver="JPEG", width=1, height=1, count=1, dtype="uint8") as dataset:
            dataset.update_tags(**own)
        return _read_exif(io.BytesIO(file.read()), "JPEG")


def _exif_bytes(tags: Mapping[int, Any]) -> bytes:
    exif = Image.Exif()
    exif.update(tags)
    return exif.tobytes()
