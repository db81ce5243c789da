"""`restore`: check the frames, calibrate, and solve."""

import functools
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from apertura.calibrate.capture import Calibration, calibrate
from apertura.errors import InputError, suggestion
from apertura.methods.interface import Method
from apertura.methods.storage import load_network, shipped_network
from apertura.methods.unrolled import Unrolled
from apertura.methods.wiener import Wiener
from apertura.optics.frames import as_frames, check_output_size, check_scale, shared_shape
from apertura.optics.instrument import Optics, load_instrument
from apertura.scenes.solving import SceneSolver
from apertura.threads import one_blas_thread

METHODS = ("unrolled", "wiener")


@dataclass(frozen=True)
class Restoration:
    """A restored image, and what was learned of the camera on the way.

    Attributes:
        image: float32 `(bands, rows, columns)` in the first frame's units. NaN where unseen.
        calibration: Shifts, gains, offsets, noise and aperture sizes.
        residual: Each frame's RMS misfit over its noise. About 1 or less means that it fits.
        seconds: The time taken to calibrate and to solve.
    """

    image: NDArray[np.float32]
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
    def psfs(self) -> list[NDArray]:
        """Each frame's centred PSF on the output grid: `(bands or 1, side, side)`, of one side."""
        blurs = self.calibration.blurs
        side = 2 * min(round(6 * max(blur.width_px for blur in blurs)) + 4, 256) + 1
        return [blur.psf(side) for blur in blurs]


def restore(
    frames: Sequence[ArrayLike],
    *,
    optics: Optics,
    method: str = "unrolled",
    scale: int = 1,
    weights: str | os.PathLike[str] | None = None,
    names: Sequence[str] | None = None,
) -> Restoration:
    """Fuse the frames of one scene into one sharp image, calibrating from the frames alone.

    Args:
        frames: One image for each channel of the optics, in their order. Each is
            `(bands, rows, columns)` or 2-D, of any real dtype. NaN or a mask means missing.
        optics: A preset's name, the path of an instrument file, or an `Instrument`.
        method: "unrolled", with a learned prior, or "wiener", which is linear and faster.
        scale: How many times finer than the finest frame the output is, from 1 to 4.
        weights: A file from `apertura train`, in place of the shipped weights.
        names: What error messages should call the frames.

    Raises:
        InputError: If the frames, optics or options are at fault.
    """
    check_scale(scale)
    instrument = load_instrument(optics)
    if isinstance(frames, np.ndarray) and frames.ndim < 4:
        raise InputError("The frames are one array. Give a list: [image], or list(stack).")
    solver = _choose_method(method, weights)
    checked = as_frames(frames, instrument, names)
    check_output_size(len(checked[0].pixels), *np.multiply(shared_shape(checked), scale))

    started = time.perf_counter()
    with torch.inference_mode(), one_blas_thread():
        calibration = calibrate(checked, scale)
        calibrated = time.perf_counter()
        image, residual = SceneSolver(checked, calibration, solver, scale).solve()
    seconds = {"calibrate": calibrated - started, "solve": time.perf_counter() - calibrated}
    return Restoration(image, calibration, residual, seconds)


def _choose_method(name: str, weights: str | os.PathLike[str] | None) -> Method:
    if name.lower() not in METHODS:
        raise InputError(f"There is no method '{name}'. {suggestion(name, METHODS)}")
    if name.lower() == "unrolled":
        network = load_network(Path(weights)) if weights else shipped_network()
        return functools.partial(Unrolled, network)
    if weights:
        raise InputError("The wiener method has no weights. Leave them out, or use unrolled.")
    return Wiener
