"""The files of one capture, opened over the ground that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from apertura.errors import InputError
from apertura.optics.instrument import Instrument
from apertura.optics.intake import Source, check_count
from apertura.scenes.footprints import shared_footprints
from apertura.scenes.profiles import Profile
from apertura.scenes.rasters import RasterPixels, read_profile

MAX_SIDE_PX = 250_000
MAX_VALUES = 10**11


@dataclass(frozen=True)
class Capture:
    sources: list[Source]
    rasters: list[RasterPixels]

    def profile(self, ratios: Sequence[float], scale: int) -> Profile:
        """The output's: the first frame's, though any frame can say where its grid lies."""
        places = [
            raster.profile.place.regridded(1 / (ratio * scale))
            for raster, ratio in zip(self.rasters, ratios, strict=True)
        ]
        return replace(self.rasters[0].profile, place=next(filter(None, places), places[0]))


def open_capture(
    paths: Sequence[Path], instrument: Instrument | None, nodata: float | None = None
) -> Capture:
    """The frames, refused before any pixel is read if they cannot belong together."""
    check_count(len(paths), instrument)
    profiles, shapes = zip(*map(read_profile, paths), strict=True)
    for index, (path, (rows, columns)) in enumerate(zip(paths, shapes, strict=True)):
        if any(path.samefile(earlier) for earlier in paths[:index]):
            raise InputError(f"{path} is given twice. Give each frame once.")
        if (
            max(rows, columns) > MAX_SIDE_PX
            or len(profiles[index].bands) * rows * columns > MAX_VALUES
        ):
            raise InputError(
                f"{path} is {columns} x {rows} px, past the limit of {MAX_SIDE_PX:,} px a side "
                f"and {MAX_VALUES:,} values. Cut it into parts."
            )
    names = [str(path) for path in paths]
    footprints = shared_footprints([p.place for p in profiles], shapes, instrument, names)
    rasters = [
        RasterPixels(p, own.window, nodata) for p, own in zip(paths, footprints, strict=True)
    ]
    for raster in rasters:
        raster[:, -1:, -1:]  # a file that was cut short fails here, not hours later
    sources = [
        Source(name, raster, own.pixel_size, own.turn)
        for name, raster, own in zip(names, rasters, footprints, strict=True)
    ]
    return Capture(sources, rasters)
