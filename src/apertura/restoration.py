"""`restore`: check the frames, calibrate, and solve."""

import functools
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from apertura.arrays import MAX_VALUES
from apertura.calibrate.capture import Calibration
from apertura.errors import InputError
from apertura.optics.instrument import Optics
from apertura.optics.intake import Source, as_frames, as_sources
from apertura.optics.kernels import sigma_px
from apertura.planning import GivenPsf, Plan
from apertura.progress import Stopwatch, tracked
from apertura.scenes.folders import Examples
from apertura.scenes.scheduling import on_threads
from apertura.weights.network import Weights


@dataclass(frozen=True)
class Outcome:
    """What a restoration learned of the camera.

    Attributes:
        calibration: Shifts, turns, gains, offsets, noise and blurs.
        residual: Each frame's RMS misfit over its noise. About 1 or less means that it fits.
        seconds: The time that each step took.
    """

    calibration: Calibration
    residual: NDArray
    seconds: dict[str, float]

    @property
    def shifts_px(self) -> NDArray:
        """`(frames, 2)`: each frame's (dy, dx) against the first, in output pixels."""
        return self.calibration.shifts_px

    @property
    def noise_sigma(self) -> NDArray:
        """Each frame's noise in its own units, as the RMS over its bands."""
        return np.sqrt(np.mean(self.calibration.noise_sigma**2, 1))

    @functools.cached_property
    def figures(self) -> dict[str, list]:
        """What was measured of each frame, ready for JSON."""
        found, names = self.calibration, ("rotations_deg", "magnifications", "gains", "offsets")
        return {
            "shifts_px": self.shifts_px.tolist(),
            **{name: getattr(found, name).tolist() for name in names},
            "noise_sigma": self.noise_sigma.tolist(),
            "sizes": [list(blur.size) for blur in found.blurs],
            "sigma_px": [sigma_px(blur) for blur in found.blurs],
            "residual": self.residual.tolist(),
        }

    @functools.cached_property
    def psfs(self) -> list[NDArray]:
        """Each frame's centred PSF on the output grid: `(bands or 1, side, side)`, of one side."""
        side = max(blur.side_px for blur in self.calibration.blurs)
        return [blur.psf(side) for blur in self.calibration.blurs]


@dataclass(frozen=True)
class Restoration(Outcome):
    """`image` is float32 `(bands, rows, columns)` in the first frame's units, and NaN where unseen.

    It is a lazy DataArray if the frames were DataArrays.
    """

    image: Any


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
    names: Sequence[str] | None = None,
) -> Restoration:
    """Make one sharp image from one or more frames of a scene, calibrating from them alone.

    Args:
        frames: Each is `(bands, rows, columns)` or 2-D, of any real dtype, or an xarray DataArray.
            NaN or a mask means missing. With optics, give one for each channel, in their order.
        optics: A preset's name, the path of an instrument file, or an `Instrument`.
        psfs: Kernels on the output grid, or their files: one for all frames, or one for each.
            With neither these nor optics, the blur is found from the frames.
        method: "unrolled", with a learned prior; "wiener", which is linear and faster; or one of
            the papers' methods, "manet" and "mrf".
        scale: How many times finer than the finest frame the output is, from 1 to 4.
        weights: A file from `apertura train`, or the name of other shipped weights.
        examples: For "mrf": sharp images of the same kind, or their folder.
        device: "cpu", or "cuda" to solve on a GPU.
        names: What error messages should call the frames.

    Raises:
        InputError: If the frames, optics or options are at fault.
    """
    labelled = _data_arrays(frames)
    sources = [] if labelled else as_sources(frames, names)
    plan = Plan.checked(
        len(labelled or sources),
        optics=optics,
        psfs=psfs,
        method=method,
        scale=scale,
        weights=weights,
        examples=examples,
        device=device,
    )
    if labelled:
        return _restore_lazily(labelled, plan, names)
    return restore_sources(sources, plan)


def restore_sources(sources: Sequence[Source], plan: Plan) -> Restoration:
    """Restore into memory."""
    largest = max(np.prod(source.pixels.shape, dtype=float) for source in sources)
    if largest * plan.scale**2 > MAX_VALUES:
        raise InputError(
            f"The output would have {largest * plan.scale**2:,.0f} values, over the limit of "
            f"{MAX_VALUES:,} in memory. Use the command or DataArrays, which stream."
        )
    clock = Stopwatch()
    solver = plan.solver(as_frames(sources, plan.instrument))
    clock.lap("calibrate")
    image, residual = np.zeros(solver.shape, np.float32), np.zeros(len(sources))
    cores = solver.tiling.cores
    for core, tile in tracked(on_threads(solver, cores), "Restoring", len(cores)):
        solver.tiling.add(image, solver.tiling.whole, core, tile.image)
        residual += tile.residual
    clock.lap("solve")
    return Restoration(solver.calibration, residual, clock.seconds, image)


def _data_arrays(frames: Any) -> list[Any]:
    """The frames if they are all xarray's, which is then imported already."""
    kind = getattr(sys.modules.get("xarray"), "DataArray", ())
    frames = [frames] if isinstance(frames, kind) else frames
    return list(frames) if all(isinstance(frame, kind) for frame in frames) else []


def _restore_lazily(arrays: list[Any], plan: Plan, names: Sequence[str] | None) -> Restoration:
    from apertura.scenes import labelled

    clock = Stopwatch()
    sources = labelled.as_sources(arrays, plan.instrument, names)
    solver = plan.solver(as_frames(sources, plan.instrument))
    residual = solver.solve(solver.typical).residual
    image = labelled.lazy_image(solver, sources[0])
    clock.lap("calibrate")
    return Restoration(solver.calibration, residual, clock.seconds, image)
