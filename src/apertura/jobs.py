"""`restore` from files to a file, in bounded memory, resuming where an earlier try stopped."""

import functools
import hashlib
import json
import math
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from apertura.calibrate.windows import SIDE_PX
from apertura.errors import InputError
from apertura.optics.frames import output_shape
from apertura.optics.intake import as_frames
from apertura.outputs import nearest_existing, publish
from apertura.planning import Plan
from apertura.progress import Stopwatch, tracked
from apertura.restoration import Outcome
from apertura.scenes.captures import open_capture
from apertura.scenes.geotiff import Block, write_geotiff
from apertura.scenes.profiles import Profile
from apertura.scenes.rasters import RasterPixels, block_cache
from apertura.scenes.scheduling import Scheduler, on_threads
from apertura.scenes.solving import SceneSolver
from apertura.scenes.tile_store import TileStore
from apertura.scenes.tiles import Core

TILE_BYTES = 5  # for each value: float32, and the overlaps


@dataclass(frozen=True)
class Job:
    """What to restore, how, and where to.

    Attributes:
        dtype: The output's, if not the first frame's.
        nodata: A value that marks missing pixels, beside what the files declare.
        cog: Whether the output is a Cloud Optimized GeoTIFF, with overviews.
        maps_misfit: Whether the misfit is measured in every tile, for a report.
    """

    frames: Sequence[Path]
    output: Path
    plan: Plan
    dtype: str | None = None
    nodata: float | None = None
    cog: bool = False
    maps_misfit: bool = False


@dataclass(frozen=True)
class Finished(Outcome):
    solver: SceneSolver
    resumed_tiles: int
    misfit: NDArray | None  # its map, if the job asked for it


def run(job: Job, scheduling: AbstractContextManager[Scheduler] | None = None) -> Finished:
    """Read, calibrate, solve and write. A cluster is started only once the input is known good."""
    clock, plan = Stopwatch(), job.plan
    capture = open_capture(job.frames, plan.instrument, job.nodata)
    with block_cache(capture.rasters, SIDE_PX):
        frames = as_frames(capture.sources, plan.instrument)
        profile = capture.profile([frame.ratio for frame in frames], plan.scale)
        profile = profile.as_dtype(job.dtype) if job.dtype else profile
        store = TileStore(job.output, _digest(job, capture.rasters))
        _check_space(job, store, profile, math.prod(output_shape(frames)) * plan.scale**2)
        clock.lap("read")

        solver = replace(plan.solver(frames), maps_misfit=job.maps_misfit)
        clock.lap("calibrate")

    tile_px = (solver.tiling.shape[0] + solver.tiling.margin) / plan.scale
    with block_cache(capture.rasters, tile_px):
        cores = store.unfinished(solver.tiling.cores)
        resumed = len(solver.tiling.cores) - len(cores)
        try:
            with scheduling or nullcontext(on_threads) as solve:
                for core, tile in tracked(solve(solver, cores), "Restoring", len(cores)):
                    store.save(core, tile)
        except InputError:
            if not resumed:
                store.remove()
            raise
        clock.lap("solve")

    with block_cache([], 0):
        residual, seconds = store.read(solver.typical, "residual"), clock.seconds
        misfit = store.misfit(solver.tiling.rows) if job.maps_misfit else None
        finished = Finished(solver.calibration, residual, seconds, solver, resumed, misfit)
        profile = replace(profile, tags={**profile.tags, **_provenance(finished)})
        blocks = functools.partial(_block, solver, store, capture.rasters[0], profile)
        write_geotiff(store.draft, solver.tiling.output, profile, blocks, job.cog)
        publish(store.draft, job.output)
        store.remove()
        clock.lap("write")
    return finished


def _digest(job: Job, rasters: Sequence[RasterPixels]) -> str:
    plan, files = job.plan, [file for raster in rasters for file in raster.files]
    identity = [
        version("apertura"),
        [(str(f), f.stat().st_size, f.stat().st_mtime_ns, f.stat().st_ctime_ns) for f in files],
        [plan.method.name, plan.method.origin, plan.scale, job.nodata, job.maps_misfit],
        plan.instrument and plan.instrument.model_dump(),
        [blur.kernel.tolist() for blur in plan.kernels],
    ]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]


def _check_space(job: Job, store: TileStore, profile: Profile, pixels: int) -> None:
    """The tiles and the output are on disk together, and neither may compress at all."""
    size = pixels * (len(profile.bands) + profile.alpha) * np.dtype(profile.dtype).itemsize
    needed = TILE_BYTES * pixels * len(profile.bands) + size * (2.4 if job.cog else 1)
    folder = nearest_existing(job.output.parent)
    if needed > (free := shutil.disk_usage(folder).free + store.size):
        raise InputError(
            f"The output and its tiles need up to {needed / 1e9:.3g} GB, but {folder} has "
            f"{free / 1e9:.3g} GB free. Free some space, or write to another disk."
        )


def _block(
    solver: SceneSolver, store: TileStore, first: RasterPixels, profile: Profile, area: Core
) -> Block:
    """An area of the output as it is stored, with any alpha of the first frame."""
    tiling = solver.tiling
    images = (store.read(core, "image") for core in tiling.contributors(area))
    image = tiling.blend(area, images, len(profile.bands))
    if not profile.alpha:
        return Block.of(image, profile)
    pixel_px = solver.frames[0].ratio * solver.scale
    rows, columns = (((np.arange(s.start, s.stop) + 0.5) / pixel_px).astype(int) for s in area)
    opacity = first.opacity(slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1))
    return Block.of(image, profile, opacity[np.ix_(rows - rows[0], columns - columns[0])])


def _provenance(finished: Finished) -> dict[str, str]:
    """How the output was made. No path is recorded, since outputs are handed on."""
    solver = finished.solver
    return {
        "APERTURA_VERSION": version("apertura"),
        "APERTURA_METHOD": solver.method.name,
        "APERTURA_WEIGHTS": solver.method.origin or "none",
        "APERTURA_SCALE": str(solver.scale),
        "APERTURA_CALIBRATION": json.dumps(finished.figures),
    }
