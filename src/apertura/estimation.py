"""`estimate_psf` and `calibrate`: an image's blur by any estimator, and a camera's from many."""

import functools
import os
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from apertura.calibration.blur.selection import BlurModel, find_blur, sample_windows
from apertura.calibration.camera import Camera, measure_camera
from apertura.calibration.stripes import with_stripes_removed
from apertura.errors import InputError, suggestion
from apertura.io.camera_files import write_camera
from apertura.io.folders import Examples, read_examples
from apertura.model.frames import Frame
from apertura.model.precision import no_autocast
from apertura.model.validation import Source, as_frames, as_sources, check_scale
from apertura.networks.network import Weights
from apertura.optics.instrument import Optics
from apertura.optics.kernels import closest_gaussian, sigma_px
from apertura.optics.transfer import Blur
from apertura.threads import one_blas_thread

if TYPE_CHECKING:  # each is imported where it is used, since `calibrate` needs neither
    from apertura.calibration.blur.edges import MeasuredBlur
    from apertura.pipeline.planning import Plan


class Entry(NamedTuple):
    """One way to estimate a PSF.

    Attributes:
        function: The dotted name of what maps a `Frame` and `EstimatorOptions` to a `PSF`.
        options: The options that it takes, beside the scale.
        restoration_method: The method whose calibration gives the PSFs instead, where there are
            optics or there is no function.
    """

    function: str | None
    options: tuple[str, ...] = ()
    restoration_method: str = "wiener"


ESTIMATORS = {
    "auto": Entry("apertura.estimation:by_network", ("weights", "optics")),
    "examples": Entry("apertura.papers.begin_ferrie.estimators:by_examples", ("examples", "shape")),
    "lucy": Entry("apertura.papers.begin_ferrie.estimators:by_richardson_lucy"),
    "edges": Entry("apertura.estimation:by_edges"),
    "lines": Entry("apertura.estimation:by_lines"),
    "points": Entry("apertura.estimation:by_points"),
    "psf-bp": Entry("apertura.papers.begin_ferrie.estimators:by_psf_bp", ("examples", "shape")),
    "manet": Entry(None, ("weights", "optics"), "manet"),
}


@dataclass(frozen=True)
class PSF:
    """A point spread function on a grid `scale` times finer than the image.

    Lengths are in that grid's pixels. The PSF leaves out the pixel's own aperture.

    Attributes:
        kernel: `(bands or 1, side, side)`, centred, with each band summing to 1.
        sigma_px: The sigma of the closest Gaussian, as the RMS over directions and bands.
        axes: `(bands or 1, 3)`: that Gaussian's widest and narrowest sigma, and the widest's angle
            in degrees.
        blur: The model of the blur, from which the kernel is sampled.
        scale: How many times finer than the image the grid is.
        shift_px: (dy, dx) against the first frame of a capture.
        doubt_px: The mean absolute error to expect of `sigma_px`, where the method has one.
        field: Not None if the blur changes over the image. The rest is then its mean: see `at`.
    """

    blur: Blur
    scale: int
    shift_px: tuple[float, float] = (0.0, 0.0)
    doubt_px: float | None = None
    field: BlurModel | None = None

    @classmethod
    def of(cls, found: BlurModel, scale: int) -> Self:
        error = None if found.kernel else scale * float(found.gaussian.sigma_error_px.mean())
        field = found if found.field else None
        return cls(found.at().on_grid(scale), scale, doubt_px=error, field=field)

    def at(self, down: float, across: float) -> "PSF":
        """Return the PSF at a place, given as shares of the image's height and width."""
        if not self.field:
            return self
        return replace(
            self, blur=self.field.at(np.array([down, across])).on_grid(self.scale), field=None
        )

    @functools.cached_property
    def kernel(self) -> NDArray:
        """`(bands or 1, side, side)`, centred, with each band summing to 1."""
        return self.blur.psf(self.blur.side_px)

    @functools.cached_property
    def sigma_px(self) -> float:
        """The width of the closest Gaussian, as the RMS over directions and bands."""
        return sigma_px(self.blur)

    @functools.cached_property
    def axes(self) -> NDArray:
        """`(bands or 1, 3)`: that Gaussian's widest and narrowest sigma, and the widest's angle."""
        return closest_gaussian(self.blur)


@no_autocast()
def estimate_psf(
    image: ArrayLike,
    *,
    scale: int = 1,
    method: str = "auto",
    examples: Examples | None = None,
    shape: str = "gaussian",
    weights: Weights | None = None,
) -> PSF:
    """Find the blur of one image.

    Args:
        image: `(bands, rows, columns)` or 2-D, of any real dtype. NaN or a mask means missing.
        scale: How many times finer than the image the PSF's grid is, from 1 to 4.
        method: "auto" needs nothing else. "edges", "lines" and "points" need those in the
            image. "lucy", "examples" and "psf-bp" are those of Bégin and Ferrie.
        examples: For "examples" and "psf-bp": sharp images of the same kind, or their folder.
        shape: For those two: "gaussian" or "pillbox".
        weights: For "auto": a file from `apertura train`.

    Returns:
        The PSF, without the pixel's own aperture.

    Raises:
        InputError: If the image is too small or too flat, or the options are at fault.
    """
    source = as_sources([image], ["The image"])[0]
    estimator = Estimator.checked(1, method, scale, examples, shape, weights)
    return estimator.of_capture([source])[0] if estimator.plan else estimator.of_image(source)


@no_autocast()
def calibrate(images: Sequence[ArrayLike], output: str | os.PathLike[str] | None = None) -> Camera:
    """Pool images of one camera into a calibration, which `restore` can use for any of its images.

    Args:
        images: Of any scenes, with one size and one unit. Each is as for `estimate_psf`.
        output: A file to save it in, which is replaced if it exists.

    Returns:
        The blur over the field, the error, stripes, bad pixels and the offsets between bands.

    Raises:
        InputError: If the images differ in size, or none of them shows its blur.
    """
    names = [f"Image {number + 1}" for number in range(len(images))]
    return calibrate_sources(as_sources(images, names), Path(output) if output else None)


@torch.inference_mode()
def calibrate_sources(sources: Sequence[Source], output: Path | None) -> Camera:
    with one_blas_thread():
        camera = measure_camera(sources)
    if output:
        write_camera(output, camera)
    return camera


@dataclass(frozen=True)
class EstimatorOptions:
    """The checked options of `estimate_psf`, with any examples read."""

    scale: int
    examples: Sequence[ArrayLike]
    shape: str
    weights: Weights | None


def by_network(frame: Frame, options: EstimatorOptions) -> PSF:
    """The Gaussian or the kernel that the frame's best-textured windows show, or its stars."""
    from apertura.calibration.blur.points import is_star_field

    if is_star_field(frame):
        return by_points(frame, options)
    frames, scale = [with_stripes_removed(frame)], options.scale
    return PSF.of(find_blur(frames, sample_windows(frames), scale, options.weights), scale)


def by_edges(frame: Frame, options: EstimatorOptions) -> PSF:
    """The blur that the frame's straight edges show."""
    from apertura.calibration.blur.edges import blur_from_edges

    return _measured(blur_from_edges(frame, options.scale), options.scale)


def by_lines(frame: Frame, options: EstimatorOptions) -> PSF:
    """The blur that the frame's thin lines show."""
    from apertura.calibration.blur.edges import blur_from_lines

    return _measured(blur_from_lines(frame, options.scale), options.scale)


def by_points(frame: Frame, options: EstimatorOptions) -> PSF:
    """The blur that the frame's stars, or other points of light, show."""
    from apertura.calibration.blur.points import blur_from_points

    return _measured(blur_from_points(frame, options.scale), options.scale)


def _measured(blur: "MeasuredBlur", scale: int) -> PSF:
    return PSF(blur.on_grid(scale), scale, doubt_px=blur.sigma_error_px)


@dataclass(frozen=True)
class Estimator:
    """An estimator with its options. With a `plan`, the images are the frames of one capture."""

    entry: Entry
    options: EstimatorOptions
    plan: "Plan | None"

    @classmethod
    def checked(
        cls,
        images: int,
        method: str,
        scale: int,
        examples: Examples | None,
        shape: str,
        weights: Weights | None,
        optics: Optics | None = None,
    ) -> Self:
        check_scale(scale)
        if (method := method.lower()) not in ESTIMATORS:
            raise InputError(f"There is no method '{method}'. {suggestion(method, ESTIMATORS)}")
        entry, shape = ESTIMATORS[method], shape.lower()
        for name, given in (
            ("examples", examples is not None),
            ("shape", shape != "gaussian"),
            ("weights", weights),
            ("optics", optics),
        ):
            if given and name not in entry.options:
                users = [key for key, other in ESTIMATORS.items() if name in other.options]
                raise InputError(f"The {method} method takes no {name}. Use {' or '.join(users)}.")
        if examples is None and "examples" in entry.options:
            raise InputError(f"The {method} method needs examples. Give a folder of them.")
        plan = None
        if optics or not entry.function:
            from apertura.pipeline.planning import Plan

            solver = entry.restoration_method
            plan = Plan.checked(images, optics=optics, method=solver, scale=scale, weights=weights)
        library = read_examples(examples)
        options = EstimatorOptions(scale, () if library is None else library, shape, weights)
        return cls(entry, options, plan)

    def of_capture(self, sources: Sequence[Source]) -> list[PSF]:
        """Each frame's PSF and shift, from the calibration of the whole capture."""
        assert self.plan
        found = self.plan.solver(sources).calibration
        pairs = zip(found.blurs, found.shifts_px.tolist(), strict=True)
        return [PSF(blur, self.options.scale, (dy, dx)) for blur, (dy, dx) in pairs]

    def of_image(self, source: Source) -> PSF:
        assert self.entry.function
        frame, estimate = as_frames([source], None)[0], pkgutil.resolve_name(self.entry.function)
        with one_blas_thread():
            return estimate(frame, self.options)
