"""Asks GDAL, before a job is solved, whether its output will lie where it should.

GDAL prefers some neighbouring files to what a raster holds, such as an `.RPB` of the same stem, and
its rules differ between drivers and versions. So a few pixels are written and read back.
"""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from affine import Affine

from apertura.errors import InputError
from apertura.io import formats
from apertura.io.datasets import local_files
from apertura.io.folders import SUFFIXES
from apertura.io.georeferencing import Georeferencing, same_crs
from apertura.io.geotiff import Block, raster_writer
from apertura.io.profiles import Profile
from apertura.io.rasters import read_profile
from apertura.outputs import sidecars

SIDE_PX = 8
MAX_SIDECAR_BYTES = 20_000_000
DIMAP_PREFIXES = ("rpc_", "dim_")  # Pleiades' sidecars, which have only part of a raster's name


def check_writable(path: Path, shape: Sequence[int], profile: Profile, cog: bool = False) -> None:
    """Refuse an output whose format, or whose neighbours, would change its georeferencing."""
    formats.check_shape(shape, path)
    block = Block.of(np.ones((len(profile.bands), SIDE_PX, SIDE_PX)), profile)
    with tempfile.TemporaryDirectory() as folder:
        trial = Path(folder).resolve() / path.name
        with raster_writer(trial, (SIDE_PX, SIDE_PX), profile, cog) as writer:
            writer.write((slice(0, SIDE_PX), slice(0, SIDE_PX)), block)
        if not _agree(profile.place, read_profile(trial)[0].place):
            raise InputError(
                f"GDAL cannot store this georeferencing in {path}. Write a plain .tif, or warp the "
                "input to a map grid first."
            )
        own = set(trial.parent.iterdir())
        for neighbour in _neighbours(path):
            shutil.copyfile(neighbour, trial.with_name(neighbour.name))
        if not _agree(profile.place, read_profile(trial)[0].place):
            names = ", ".join(
                str(path.with_name(f.name)) for f in local_files(trial) if f not in own
            )
            raise InputError(
                f"GDAL would take the georeferencing of {path} from {names}, and misplace it. "
                "Give the output another name or folder."
            )


def _neighbours(path: Path) -> list[Path]:
    """The files that GDAL might read with a raster of this name, but for those that it replaces."""
    replaced = {path, *sidecars(path)}
    return [
        file
        for file in (path.parent.iterdir() if path.parent.is_dir() else ())
        if file.name.lower().startswith((path.stem.lower(), *DIMAP_PREFIXES))
        and file.suffix.lower() not in SUFFIXES
        and file not in replaced
        and file.is_file()
        and file.stat().st_size < MAX_SIDECAR_BYTES
    ]


def _agree(wanted: Georeferencing, found: Georeferencing) -> bool:
    """Whether the two hold the same terms, to the digits that GDAL stores as text."""
    pixels = [[(point.row, point.col) for point in place.gcps] for place in (wanted, found)]
    return (
        same_crs(wanted, found)
        and all(
            len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=1e-9, atol=1e-12)
            for ours, theirs in zip(_terms(wanted), _terms(found), strict=True)
        )
        and np.allclose(pixels[0], pixels[1], rtol=0, atol=1e-3)
    )


def _terms(place: Georeferencing) -> list[Sequence[float]]:
    rpcs = place.rpcs.to_dict() if place.rpcs else {}
    return [
        list(place.transform or Affine.identity()),
        [term for point in place.gcps for term in (point.x, point.y)],
        [term for name in rpcs if not name.startswith("err") for term in np.ravel(rpcs[name])],
        [
            float(place.geolocation[key])
            for key in sorted(place.geolocation)
            if key.endswith(("OFFSET", "STEP"))
        ],
    ]
