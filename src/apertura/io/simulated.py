"""The files of a simulated capture."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from affine import Affine
from numpy.typing import NDArray
from rasterio.enums import ColorInterp

from apertura.io.geotiff import write_raster
from apertura.io.profiles import Band, Profile
from apertura.optics.instrument import Instrument

TRUTH, RECORD = "truth.tif", "capture.json"


def frame_files(instrument: Instrument) -> list[str]:
    """Return a file name for each channel: its own name, numbered where that would clash."""
    stems = [re.sub(r"[^\w-]", "_", name)[:64].lstrip("-") for name in instrument.channel_names]
    if len({"", "truth", *map(str.lower, stems)}) < len(stems) + 2:
        stems = [f"{index + 1}_{stem}" for index, stem in enumerate(stems)]
    return [f"{stem}.tif" for stem in stems]


def stack_files(frames: int) -> list[str]:
    """Return the file names of a stack of so many frames, which sort in the frames' order."""
    return [f"frame{number:03}.tif" for number in range(1, frames + 1)]


def placed(scene: Profile, rows: int) -> Profile:
    """Return the profile, on a north-up grid of its own pixels if it has no georeferencing."""
    if scene.place:
        return scene
    return replace(scene, place=replace(scene.place, transform=Affine(1, 0, 0, 0, -1, rows)))


def write_capture(
    folder: Path,
    ratios: Mapping[str, float],
    frames: Sequence[NDArray],
    truth: NDArray,
    profile: Profile,
    record: dict[str, Any],
) -> None:
    """Write the frames, the truth that `profile` describes, and a record of what was drawn.

    `ratios` gives each frame's file name, and its pixel over the finest frame's.
    """
    names = list(ratios)
    for name, frame, ratio in zip(names, frames, ratios.values(), strict=True):
        own = profile if len(frame) == len(profile.bands) else _panchromatic(profile)
        write_raster(folder / name, frame, own.regridded(ratio * record["scale"]))
    write_raster(folder / TRUTH, truth, profile)
    (folder / RECORD).write_text(json.dumps({"version": 1, "frames": names, **record}, indent=1))


def _panchromatic(scene: Profile) -> Profile:
    """The profile of a weighted mean of the bands. It keeps their units if they all agree."""
    units = {(band.unit, band.scale, band.offset) for band in scene.bands}
    unit, scale, offset = units.pop() if len(units) == 1 else (None, 1.0, 0.0)
    return replace(scene, bands=[Band(1, ColorInterp.gray, "pan", unit, scale, offset)])
