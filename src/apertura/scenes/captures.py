"""The files of one capture, read over the ground that they share."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from apertura.errors import InputError
from apertura.optics.frames import check_count, check_output_size
from apertura.optics.instrument import Instrument
from apertura.scenes.georeferencing import shared_windows
from apertura.scenes.rasters import Raster, read_profile, read_raster


def read_capture(
    paths: Sequence[Path], instrument: Instrument, scale: int, nodata: float | None
) -> list[Raster]:
    """The frames, refused before any pixel is read if they cannot fit the instrument."""
    check_count(len(paths), instrument)
    profiles, shapes = zip(*map(read_profile, paths), strict=True)
    for index, path in enumerate(paths):
        if any(path.samefile(earlier) for earlier in paths[:index]):
            raise InputError(f"{path} is given twice. Give each channel its own frame.")
    places, ratios = [profile.place for profile in profiles], instrument.pixel_ratios
    windows = shared_windows(places, shapes, ratios, [str(path) for path in paths])
    finest = windows[ratios.index(1)]
    check_output_size(len(profiles[0].bands), finest.height * scale, finest.width * scale)

    first, *others = (read_raster(p, w, nodata) for p, w in zip(paths, windows, strict=True))
    if not first.profile.place:
        # The first frame defines the output's grid, but any frame can say where that is.
        for raster, ratio in zip(others, ratios[1:], strict=True):
            if place := raster.profile.place.regridded(ratios[0] / ratio):
                return [replace(first, profile=replace(first.profile, place=place)), *others]
    return [first, *others]
