"""`restore` from files to a file, in bounded memory, resuming where an earlier try stopped."""

import functools
import math
import shutil
from collections.abc import Generator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from apertura.calibration.concerns import Grade
from apertura.calibration.windows import SIDE_PX
from apertura.errors import InputError, VerdictError
from apertura.io import formats
from apertura.io.captures import CaptureFiles, open_capture
from apertura.io.datasets import local_files
from apertura.io.locations import Location
from apertura.io.masks import MaskFiles
from apertura.io.profiles import Profile
from apertura.io.rasters import block_cache, read_profile
from apertura.io.trial_write import check_writable
from apertura.io.views import Area
from apertura.outputs import nearest_existing
from apertura.pipeline.in_memory import Outcome
from apertura.pipeline.job_digests import digest_of, input_identity
from apertura.pipeline.job_outputs import (
    VERDICT_TAG,
    Assembly,
    OutputRaster,
    error_profile,
    provenance,
    staged_writers,
)
from apertura.pipeline.planning import Plan
from apertura.pipeline.scheduling import Scheduler, on_threads
from apertura.pipeline.solving import SceneSolver
from apertura.pipeline.tile_store import TileStore, locked, stored_bytes
from apertura.pipeline.tiles import Core
from apertura.progress import Stopwatch, tracked

OPTIONS_TAG = "APERTURA_OPTIONS"
TILE_BYTES = 5  # for each value: float32, and the overlaps


@dataclass(frozen=True)
class Job:
    """What to restore, how, and where to.

    Attributes:
        dtype: The output's, if not the first frame's.
        nodata: A value that marks missing pixels, beside what the files declare.
        cog: Whether the output is a Cloud Optimized GeoTIFF, with overviews.
        report: Where a report is to go. The misfit is then measured in every tile.
        window: Rows and columns of the reference, or of the first frame, if not all are wanted.
        uncertainty: Where the standard errors go, if the plan measures them.
        strict: Whether a verdict other than good stops the job.
        kept: Outputs that are finished already, and are left as they are.
    """

    frames: Sequence[Location | Path]
    output: Path
    plan: Plan
    dtype: str | None = None
    nodata: float | None = None
    cog: bool = False
    report: Path | None = None
    masks: MaskFiles = field(default_factory=MaskFiles)
    window: Area | None = None
    uncertainty: Path | None = None
    strict: bool = False
    kept: Sequence[Path] = ()

    @property
    def outputs(self) -> list[Path]:
        return list(filter(None, [self.output, self.uncertainty, self.report]))

    @functools.cached_property
    def values_digest(self) -> str:
        """Identifies the inputs and options that decide the values, before those are stored."""
        plan, rasters = self.plan, (self.frames, self.masks.valid, self.masks.clouds)
        stack_method = plan.stack_method if plan.fuses_stack(len(self.frames)) else None
        return digest_of(
            [plan, stack_method and stack_method.origin, self.nodata, repr(self.window)],
            [list(map(input_identity, own)) for own in rasters],
        )

    @property
    def output_digest(self) -> str:
        """Identifies all that decides the output, which carries it as a tag."""
        return digest_of(self.values_digest, self.dtype and self.dtype.lower(), self.cog)

    def open(self) -> CaptureFiles:
        """Open the frames lazily: a stack's whole, and an instrument's over their overlap."""
        stack, reference = self.plan.fuses_stack(len(self.frames)), self.plan.reference
        capture = open_capture(
            self.frames,
            self.plan.instrument,
            self.nodata,
            self.masks,
            stack,
            window=self.window,
            lead=reference - 1 if isinstance(reference, int) else 0,
            hides_clouds=stack,  # in a lone frame, nothing could take their place
        )
        return capture.in_one_encoding() if stack and reference == "mean" else capture

    def encoding(self, capture: CaptureFiles) -> Profile:
        """Return a profile with the output's bands and type, which are known before calibration."""
        return capture.rasters[0].profile

    def profile(self, capture: CaptureFiles, solver: SceneSolver) -> Profile:
        """Return the output's grid and metadata."""
        if self.plan.fuses_stack(len(self.frames)):
            return capture.profile(solver.grid_frame, solver.enlargement)
        return capture.profile_by_any([f.relative_gsd * solver.scale for f in solver.frames])


@dataclass(frozen=True)
class JobResult(Outcome):
    """The outcome of a job whose output has been written.

    Attributes:
        solver: The calibrated solver, which a report can probe.
        resumed_tiles: How many tiles an earlier, interrupted run had finished.
        misfit: A map of the misfit, if the job asked for one.
    """

    solver: SceneSolver
    resumed_tiles: int
    misfit: NDArray | None


def run(job: Job, scheduling: AbstractContextManager[Scheduler] | None = None) -> JobResult:
    """Read, calibrate, solve and write. A cluster is started only once the input is known good.

    The output is written while tiles are still being solved, so the seconds under "write" are only
    those that it then takes to finish it and to read it back.
    """
    clock, plan = Stopwatch(), job.plan
    capture = job.open()
    with block_cache(capture.rasters, SIDE_PX):
        digest = _tiles_digest(job, capture)
        pixels = max(math.prod(raster.shape[1:]) for raster in capture.rasters) * plan.scale**2
        _check_space(job, _typed(job, job.encoding(capture)), pixels)
        clock.lap("read")

        solver = replace(plan.solver(capture.sources), maps_misfit=bool(job.report))
        natural = job.profile(capture, solver)
        profile = formats.fitted(_typed(job, natural), job.output, job.cog)
        rasters = _output_rasters(job, profile)
        for raster in rasters:
            check_writable(raster.path, solver.tiling.output, raster.profile, job.cog)
        clock.lap("calibrate")

    store = TileStore(job.output, digest_of(digest, repr(solver.tiling)))
    narrowed = None if np.can_cast(natural.dtype, profile.dtype) else profile.dtype
    tile_px = (solver.tiling.shape[0] + solver.tiling.margin) / plan.scale
    with ExitStack() as locks, block_cache(capture.rasters, tile_px):
        for path in filter(None, [job.output, job.uncertainty]):
            locks.enter_context(locked(path))
        unsolved = store.unfinished(solver.tiling.cores)
        with (
            staged_writers(rasters, solver.tiling.output, job.cog) as writers,
            closing(_solve(solver, store, unsolved, scheduling, narrowed, job.strict)) as finished,
        ):
            assembly = Assembly(solver, store, capture.rasters[solver.grid_frame], rasters)
            assembly.write(writers, finished)
            clock.lap("solve")

            result = JobResult.of(
                solver,
                store.read(solver.typical, "residual"),
                np.sum([store.read(core, "weights") for core in solver.tiling.cores], 0),
                clock.seconds,
                solver=solver,
                resumed_tiles=len(solver.tiling.cores) - len(unsolved),
                misfit=store.misfit(solver.tiling.rows) if job.report else None,
            )
            tags = {**provenance(solver, result), OPTIONS_TAG: job.output_digest}
            for writer in writers:
                writer.add_tags(tags, [{VERDICT_TAG: own} for own in result.band_verdicts])
        store.clear()
        clock.lap("write")
    return result


def finished_outputs(job: Job) -> list[Path]:
    """Return the outputs that an earlier run made from the same inputs, with the same options."""
    rasters = filter(None, [job.output, job.uncertainty])
    found = [path for path in rasters if _tags(path).get(OPTIONS_TAG) == job.output_digest]
    # A report has no tags, but is written after its image.
    if job.report and job.report.is_file() and job.output in found:
        found += [job.report] * (job.report.stat().st_mtime >= job.output.stat().st_mtime)
    return found


def is_done(job: Job) -> bool:
    """Whether all the outputs are finished, and have a verdict that the job accepts."""
    return finished_outputs(job) == job.outputs and (
        not job.strict or _tags(job.output)[VERDICT_TAG] == "good"
    )


def _tags(path: Path) -> Mapping[str, str]:
    """A raster's tags, or none if there is no such raster."""
    with suppress(InputError):
        return read_profile(path)[0].tags
    return {}


def _output_rasters(job: Job, profile: Profile) -> list[OutputRaster]:
    bands = len(profile.bands)
    rasters = [OutputRaster(job.output, profile, slice(bands))]
    if job.uncertainty:
        rasters.append(OutputRaster(job.uncertainty, error_profile(profile), slice(bands, None)))
    return [raster for raster in rasters if raster.path not in job.kept]


def _solve(
    solver: SceneSolver,
    store: TileStore,
    unsolved: list[Core],
    scheduling: AbstractContextManager[Scheduler] | None,
    narrowed: str | None,
    strict: bool,
) -> Generator[Core, None, None]:
    """Yield each core once its tile is in the store: the resumed ones, and then the `unsolved`.

    If the output has a `narrowed` type, the first tile that does not fit it stops the job. The
    typical tile comes first, since it settles the verdict, which may stop a `strict` job.
    """
    cores = sorted(unsolved, key=lambda core: core != solver.typical)
    lacking = set(map(str, cores))
    resumed = [core for core in solver.tiling.cores if str(core) not in lacking]

    def checked(core: Core) -> Core:
        if narrowed:
            image = store.read(core, "image")[: solver.shape[0]]
            formats.check_values(image, narrowed, core == solver.typical)
        if strict and core == solver.typical:
            verdict = solver.verdict(store.read(core, "residual"))
            if verdict.grade != Grade.GOOD:
                grade, reason = verdict.grade.name.lower(), verdict.reasons[0]
                raise VerdictError(f"The verdict is {grade}, so nothing was written. {reason}")
        return core

    yield from list(map(checked, resumed))
    under_way = False
    try:
        with scheduling or nullcontext(on_threads) as solve:
            for core, tile in tracked(solve(solver, cores), "Restoring", len(cores)):
                store.save(core, tile)
                yield checked(core)
                under_way = True
    except InputError as error:
        # Only a job that is refused for its verdict, or at its first tile, leaves nothing behind.
        if not resumed and (isinstance(error, VerdictError) or not under_way):
            store.clear()
        raise


def _typed(job: Job, profile: Profile) -> Profile:
    return profile.as_dtype(job.dtype) if job.dtype else profile


def _tiles_digest(job: Job, capture: CaptureFiles) -> str:
    """Identify all that decides the tiles. A remote raster has no date, so a sample stands in."""
    files = local_files(*job.frames, *job.masks.valid, *job.masks.clouds)
    remote = [
        s for s, r in zip(capture.sources, capture.rasters, strict=True) if r.location.is_remote
    ]
    return digest_of(
        [job.values_digest, version("apertura"), job.plan.uncertainty, bool(job.report)],
        [repr(raster.view) for raster in capture.rasters],
        [file.stat().st_ctime_ns for file in files],
        [np.concatenate(source.sample).sum() for source in remote],
    )


def _check_space(job: Job, profile: Profile, pixels: int) -> None:
    """The tiles and the output are on disk together, and neither may compress at all."""
    size = pixels * (len(profile.bands) + profile.alpha) * np.dtype(profile.dtype).itemsize
    plain = formats.driver_of(job.output, job.cog) == "GTiff"  # the others are copied from one
    values = pixels * len(profile.bands)
    size += 4 * values * job.plan.uncertainty
    needed = TILE_BYTES * values * (1 + job.plan.uncertainty) + size * (1 if plain else 2.4)
    folder = nearest_existing(job.output.parent)
    if needed > (free := shutil.disk_usage(folder).free + stored_bytes(job.output)):
        raise InputError(
            f"The output and its tiles need up to {needed / 1e9:.3g} GB, but {folder} has "
            f"{free / 1e9:.3g} GB free. Free some space, or write to another disk."
        )
