"""`restore`: check the frames, calibrate, and solve."""

import functools
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from apertura.calibration.result import Calibration, spread_out
from apertura.data.arrays import MAX_VALUES
from apertura.errors import InputError
from apertura.io.folders import Examples
from apertura.model.precision import no_autocast
from apertura.model.validation import Source, as_sources
from apertura.networks.network import Weights
from apertura.optics.instrument import Optics
from apertura.optics.kernels import sigma_px
from apertura.pipeline.planning import GivenCamera, GivenPsf, Plan
from apertura.pipeline.scheduling import on_threads
from apertura.pipeline.solving import SceneSolver
from apertura.progress import Stopwatch, tracked
from apertura.restoration.verdict import Verdict

OUTPUTS = ("image", "uncertainty")


@dataclass(frozen=True)
class Outcome:
    """What a restoration learned of the frames. A frame that was left out has NaN figures.

    Attributes:
        calibration: Shifts, warps, gains, offsets, noise and blurs.
        residual: Each frame's RMS misfit over its noise. About 1 or less means that it fits.
        weight_shares: Each frame's share of the weight. They sum to 1.
        left_out: For each frame, why it was not used, or None.
        judgement: Each band's grade, and the reasons.
        band_offsets_px: `(bands, 2)`: where each band's picture lay in the input, as (dy, dx).
        seconds: The time that each step took.
    """

    calibration: Calibration
    residual: NDArray
    weight_shares: NDArray
    left_out: list[str | None]
    judgement: Verdict
    band_offsets_px: NDArray
    seconds: dict[str, float]

    @classmethod
    def of(
        cls,
        solver: SceneSolver,
        residual: NDArray,
        weights: NDArray,
        seconds: dict[str, float],
        /,
        **more: Any,
    ) -> Self:
        """From the sums of the tiles' `residual` and `weights`."""
        used, shares = solver.used, weights / (weights.sum() or 1)
        offsets = solver.band_offsets_px
        offsets = np.zeros((residual.shape[1], 2)) if offsets is None else offsets
        return cls(
            solver.calibration.among(used),
            spread_out(np.sqrt(np.mean(residual**2, 1)), used, np.nan),
            spread_out(shares, used, 0),
            list(solver.reasons),
            solver.verdict(residual),
            solver.codes.among(offsets, 0) if solver.codes else offsets,
            seconds,
            **more,
        )

    @property
    def verdict(self) -> str:
        """The worst band's: "good", "doubtful" or "poor"."""
        return self.judgement.grade.name.lower()

    @property
    def band_verdicts(self) -> list[str]:
        return [grade.name.lower() for grade in self.judgement.grades]

    @property
    def reasons(self) -> list[str]:
        """Why the verdict is what it is, in plain words."""
        return self.judgement.reasons

    @property
    def shifts_px(self) -> NDArray:
        """`(frames, 2)`: each frame's (dy, dx) against the reference, in output pixels."""
        return self.calibration.shifts_px

    @property
    def noise_sigma(self) -> NDArray:
        """Each frame's noise in its own units, as the RMS over its bands."""
        return np.sqrt(np.mean(self.calibration.noise_sigma**2, 1))

    @functools.cached_property
    def figures(self) -> dict[str, list]:
        """What was measured of each frame, ready for JSON."""
        found, names = self.calibration, ("rotations_deg", "magnifications", "gains", "offsets")
        sigmas = {blur: sigma_px(blur) for blur in set(found.blurs)}
        measured = {
            "shifts_px": self.shifts_px.tolist(),
            "warps": [motion.name.lower() for motion in found.motions],
            **{name: getattr(found, name).tolist() for name in names},
            "noise_sigma": self.noise_sigma.tolist(),
            "sizes": [list(blur.size) for blur in found.blurs],
            "sigma_px": [sigmas[blur] for blur in found.blurs],
            "residual": self.residual.tolist(),
        }
        return {
            name: [None if why else one for one, why in zip(values, self.left_out, strict=True)]
            for name, values in measured.items()
        } | {"weight_shares": self.weight_shares.tolist(), "left_out": self.left_out}

    @functools.cached_property
    def psfs(self) -> list[NDArray]:
        """Each frame's centred PSF on the output grid: `(bands or 1, side, side)`, of one side."""
        side = max(blur.side_px for blur in self.calibration.blurs)
        return [blur.psf(side) for blur in self.calibration.blurs]


@dataclass(frozen=True)
class Restoration(Outcome):
    """The result of `restore`: the sharp image, and what was measured of the frames.

    A frame that was left out has NaN figures.

    Attributes:
        image: Float32 `(bands, rows, columns)` in the reference's units, and NaN where no frame saw
            the scene. It is a lazy DataArray if the frames were DataArrays.
        uncertainty: If asked for, the standard error of each value of `image`, in its units.
        verdict: "good", "doubtful" or "poor": that of the worst band.
        band_verdicts: Each band's.
        reasons: Why, in plain words.
        band_offsets_px: `(bands, 2)`: where each band's picture lay in the input, as (dy, dx).
        shifts_px: `(frames, 2)`: each frame's (dy, dx) against the reference, in output pixels.
        noise_sigma: Each frame's noise in its own units, as the RMS over its bands.
        psfs: Each frame's centred PSF on the output grid, as `(bands or 1, side, side)`.
        residual: Each frame's RMS misfit over its noise. About 1 or less means that it fits.
        weight_shares: Each frame's share of the weight. They sum to 1.
        left_out: For each frame, why it was not used, or None.
        calibration: The shifts, warps, gains, offsets, noise and blurs in full.
        figures: The figures of each frame, ready for JSON.
        seconds: The time that each step took.
    """

    image: Any
    uncertainty: Any = None


@no_autocast()
def restore(
    frames: Sequence[ArrayLike],
    *,
    optics: Optics | None = None,
    psfs: Sequence[GivenPsf] | None = None,
    method: str = "unrolled",
    scale: int = 1,
    weights: Weights | None = None,
    examples: Examples | None = None,
    device: str = "cpu",
    reference: int | str = "first",
    uncertainty: bool = False,
    calibration: GivenCamera | None = None,
    align_bands: bool = False,
    names: Sequence[str] | None = None,
) -> Restoration:
    """Make one sharp image from one or more frames of a scene, calibrating from them alone.

    Args:
        frames: Each is `(bands, rows, columns)` or 2-D, of any real dtype, or an xarray DataArray.
            NaN or a mask means missing. With optics, give one for each channel, in their order.
            A DataArray with a time dimension is a stack of frames.
        optics: A preset's name, the path of an instrument file, or an `Instrument`.
        psfs: Kernels on the output grid, or their files: one for all frames, or one for each.
            With neither these nor optics, the blur is found from the frames.
        method: "unrolled", with a learned prior; "wiener", which learns nothing; or one of
            the papers' methods, "manet" and "mrf".
        scale: How many times finer than the finest frame the output is, from 1 to 4.
        weights: A file from `apertura train`, or the name of other shipped weights.
        examples: For "mrf": sharp images of the same kind, or their folder.
        device: "cpu", or "cuda" to solve on a GPU.
        reference: What gives a stack's output its position and radiometry: "first", the first
            usable frame; "mean", the frames' consensus; or a frame's number, from 1.
        uncertainty: Whether to give each value its standard error too.
        calibration: What `calibrate` returned, or its file, in place of optics or PSFs.
        align_bands: Whether the offsets between the bands are undone. They are always measured.
        names: What error messages should call the frames.

    Returns:
        The sharp image, with each frame's shift, noise, PSF and misfit.

    Raises:
        InputError: If the frames, optics or options are at fault.
    """
    arrays = _dates_of_data_arrays(frames)
    sources: Sequence[Source] = [] if arrays else as_sources(frames, names)
    plan = Plan.checked(
        len(arrays or sources),
        optics=optics,
        psfs=psfs,
        method=method,
        scale=scale,
        weights=weights,
        examples=examples,
        device=device,
        reference=reference,
        uncertainty=uncertainty,
        calibration=calibration,
        align_bands=align_bands,
    )
    if not arrays:
        return restore_sources(sources, plan)
    from apertura.io import data_arrays

    whole = plan.fuses_stack(len(arrays))
    return restore_lazily(data_arrays.as_sources(arrays, plan.instrument, names, whole), plan)


def restore_sources(sources: Sequence[Source], plan: Plan, bands: int = 0) -> Restoration:
    """Restore into memory. `bands` are the output's, if it has not those of the first source."""
    pixels = max(math.prod(source.pixels.shape[1:]) for source in sources) * int(plan.scale) ** 2
    if (values := pixels * (bands or sources[0].pixels.shape[0])) > MAX_VALUES:
        raise InputError(
            f"The output would have {values:,} values, over the limit of {MAX_VALUES:,} in memory. "
            "Use the command or DataArrays, which stream."
        )
    clock = Stopwatch()
    solver = plan.solver(sources)
    clock.lap("calibrate")
    layers = np.zeros((solver.layers, *solver.tiling.output), np.float32)
    residual, weights = np.zeros(solver.calibration.gains.shape), np.zeros(len(solver.frames))
    cores = solver.tiling.cores
    for core, tile in tracked(on_threads(solver, cores), "Restoring", len(cores)):
        solver.tiling.add(layers, solver.tiling.whole, core, tile.image)
        residual += tile.residual
        weights += tile.weights
    clock.lap("solve")
    images = dict(zip(OUTPUTS, np.split(layers, 1 + plan.uncertainty), strict=False))
    return Restoration.of(solver, residual, weights, clock.seconds, **images)


def restore_lazily(
    sources: Sequence[Source], plan: Plan, like: Source | None = None
) -> Restoration:
    """Calibrate DataArrays now, and leave all but the typical tile to Dask.

    The output is labelled `like` that source, or else like the one whose grid it has.
    """
    from apertura.pipeline.lazy import lazy_images

    clock = Stopwatch()
    solver = plan.solver(sources)
    tile = solver.solve(solver.typical)
    layers = lazy_images(solver, like or sources[solver.grid_frame])
    clock.lap("calibrate")
    images = dict(zip(OUTPUTS, layers, strict=False))
    return Restoration.of(solver, tile.residual, tile.weights, clock.seconds, **images)


def are_data_arrays(frames: Sequence[Any]) -> bool:
    """Whether all the frames are xarray's. That is then imported already, so this need not."""
    kind = getattr(sys.modules.get("xarray"), "DataArray", ())
    return len(frames) > 0 and all(isinstance(frame, kind) for frame in frames)


def _dates_of_data_arrays(frames: Any) -> list[Any]:
    """One frame for each date of each DataArray, or none unless all the frames are DataArrays."""
    frames = [frames] if are_data_arrays([frames]) else frames
    if not are_data_arrays(frames):
        return []
    from apertura.io.data_arrays import dates_of

    return [date for frame in frames for date in dates_of(frame)]
