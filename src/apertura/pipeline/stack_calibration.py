"""Calibrates a stack: which frames to use, their warps and gains, their blur and their error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from apertura.calibration.blur.stack import stack_blurs
from apertura.calibration.noise import flat_block_noise
from apertura.calibration.result import Calibration, similarity_of
from apertura.calibration.single_frame import refutation
from apertura.calibration.stack import Alignment, align_stack
from apertura.errors import InputError
from apertura.io.placement import overlapping, start_warps
from apertura.model.frames import Window
from apertura.model.scene import RELATIVE_NOISE_RANGE
from apertura.model.validation import SHARP, Source, as_stack_frames, check_bands, is_empty
from apertura.optics.kernels import KernelBlur
from apertura.optics.transfer import Blur, Shape
from apertura.pipeline.stack_loader import RIM, StackLoader
from apertura.pipeline.stack_solver import StackSolver, stack_tiling
from apertura.restoration.method import StackMethod
from apertura.restoration.stack.colour import band_runs
from apertura.restoration.stack.consensus import Stack
from apertura.restoration.stack.least_squares import measure

EMPTY = "all its pixels are missing"
ELSEWHERE = "its georeferencing puts it on other ground"
WINDOW_CELLS, WINDOWS = 96, 4  # in which the error is measured
MIN_WHITE_SHARE = 0.5  # the error is at least this share of what one frame's flat parts show


@dataclass(frozen=True)
class Selection:
    """The frames that show one ground, aligned unless there is only one.

    Attributes:
        reasons: For each given frame, why it is left out, or None.
        grid_frame: The given frame whose grid the output has.
        reference: Among the used frames, or None for their consensus.
        cells: The output's shape in cells, of which `subdivision` span a pixel of the grid frame.
    """

    reasons: list[str | None]
    grid_frame: int
    reference: int | None = 0
    alignment: Alignment | None = None
    cells: Shape = (0, 0)
    subdivision: float = 1


def select_frames(sources: Sequence[Source], reference: int | str) -> Selection:
    """Align the frames, leave out those of no use, and align the rest as if those were not given.

    `reference` is "first", "mean" or a frame's number from 1.
    """
    check_bands(sources, None)
    reasons = [EMPTY if is_empty(source) else None for source in sources]
    if all(reasons):
        raise InputError("Every pixel of every frame is missing. Check their nodata and masks.")
    used = [index for index, reason in enumerate(reasons) if not reason]
    for index, overlaps in zip(used, overlapping([sources[i] for i in used]), strict=True):
        reasons[index] = None if overlaps else ELSEWHERE
    while True:
        used = [index for index, reason in enumerate(reasons) if not reason]
        grid_frame = reference - 1 if isinstance(reference, int) else used[0]
        if reasons[grid_frame]:
            raise InputError(
                f"{sources[grid_frame].name} cannot be the reference: {reasons[grid_frame]}. "
                "Choose another."
            )
        if len(used) == 1:
            return Selection(reasons, grid_frame)
        own, grid = [sources[i] for i in used], used.index(grid_frame)
        frames, cells, subdivision = as_stack_frames(own, grid, start_warps(own, grid))
        followed = None if reference == "mean" else grid
        alignment = align_stack(frames, cells, followed)
        if not any(alignment.reasons):
            return Selection(reasons, grid_frame, followed, alignment, cells, subdivision)
        for index, reason in zip(used, alignment.reasons, strict=True):
            reasons[index] = reason


def stack_solver(
    selection: Selection, method: StackMethod, scale: int, kernel: KernelBlur | None
) -> StackSolver:
    """Find the blur, unless `kernel` gives it on the output's grid, and then the error."""
    alignment, reference, cells = selection.alignment, selection.reference, selection.cells
    assert alignment
    clearest = alignment.frames[int(alignment.correlations.argmax())]
    own = kernel and replace(kernel, scale=clearest.blur.pixel_px * scale)
    refuted = own and refutation(own, replace(clearest, blur=SHARP), scale)
    blurs = _blurs(alignment, scale, None if refuted else kernel)
    frames = [replace(f, blur=blur) for f, blur in zip(alignment.frames, blurs, strict=True)]

    # Each frame's own values are `starts + slopes * consensus`.
    levels, units = (np.array([getattr(f, k).ravel() for f in frames]) for k in ("level", "unit"))
    starts, slopes = levels + units * alignment.offsets, units * alignment.gains
    start, slope = (
        np.median(p, 0) if reference is None else p[reference] for p in (starts, slopes)
    )
    half = np.divide(cells, 2)
    warps = [(frame.warp, frame.blur.pixel_px) for frame in frames]
    corners, window = _windows(alignment, cells)
    found = Calibration(
        blurs=_enlarged(blurs, scale),
        shifts_px=scale
        * np.array([size * w(half[:, None])[:, 0] - half for w, size in warps if w]),
        motions=alignment.motions,
        similarities=np.array(
            [size * similarity_of(w.jacobian(half, half)) for w, size in warps if w]
        ),
        gains=slopes / slope,
        offsets=starts - slopes / slope * start,
        noise_sigma=slopes,
        contrast=slope,
        band_correlation=np.eye(len(slope)),
        most_textured_px=scale * (corners[0] + np.array(window) // 2),
        concerns=[refuted] if refuted else [],
    )
    loader = StackLoader(found.normalised(frames), window, reference, alignment.reduced)
    found, noise, error_colour = _with_error(found, loader, corners)
    width = float(np.median([blur.width_px for blur in set(blurs)]))
    return StackSolver(
        found.normalised(frames),
        found,
        found.level(frames),
        method,
        stack_tiling(cells, len(frames), len(slope), width, scale, method.stride),
        scale,
        selection.subdivision * scale,
        noise,
        error_colour,
        reference,
        alignment.reduced,
        reasons=selection.reasons,
        grid_frame=selection.grid_frame,
    )


def _blurs(alignment: Alignment, scale: int, kernel: KernelBlur | None) -> list[Blur]:
    """Each frame's blur on the grid of cells. Frames that have the same one share the object."""
    frames = alignment.frames
    sizes = [frame.blur.pixel_px for frame in frames]
    if kernel:
        given = {size: replace(kernel, scale=size * scale).on_grid(size) for size in sizes}
        return [given[size] for size in sizes]
    blurs: dict[int, Blur] = {}
    for size in set(sizes):
        alike = [index for index, own in enumerate(sizes) if own == size]
        found = stack_blurs([frames[i] for i in alike], alignment.correlations[alike])
        blurs |= dict(zip(alike, _enlarged(found, size), strict=True))
    return [blurs[index] for index in range(len(frames))]


def _enlarged(blurs: Sequence[Blur], factor: float) -> list[Blur]:
    """On a grid so many times finer, and still shared where they were."""
    new = {blur: blur.on_grid(blur.pixel_px * factor) for blur in set(blurs)}
    return [new[blur] for blur in blurs]


def _windows(alignment: Alignment, cells: Shape) -> tuple[list[NDArray], Shape]:
    """The corners of the best-textured windows that do not overlap, and their shape."""
    rows, columns = (min(WINDOW_CELLS, length // 2 * 2 + 2 * RIM) for length in cells)
    step, half = alignment.texture_step, np.array([rows, columns]) // 2
    reach = max(WINDOW_CELLS // step, 1)
    merit = ndimage.uniform_filter(alignment.texture, reach, mode="constant")
    corners: list[NDArray] = []
    while len(corners) < WINDOWS and merit.max() > -1:
        place = np.array(np.unravel_index(merit.argmax(), merit.shape))
        corners.append((place * step + step // 2 - half).clip(-RIM, cells - 2 * half + RIM))
        first, last = np.maximum(place - reach, 0), place + reach + 1
        merit[first[0] : last[0], first[1] : last[1]] = -1
    return corners, (rows, columns)


def _with_error(
    found: Calibration, loader: StackLoader, corners: Sequence[NDArray]
) -> tuple[Calibration, NDArray, float]:
    """Measure the scene's contrast and each frame's error, by fusing the windows at these corners.

    Returns:
        The calibration with those figures, and `StackSolver`'s `noise` and `error_colour`.
    """
    frames, bands = found.gains.shape
    windows = [loader(corner, np.ones(bands)) for corner in corners]
    samples = [own for window in windows for own in window.samples[:8]]
    values, flags = np.stack([s.values for s in samples]), np.stack([s.flags for s in samples])
    white = flat_block_noise(Window(values, flags))
    stack, errors = Stack.joined([window.stack for window in windows]), np.zeros((frames, bands))
    noise, contrast = 2 * white, np.ones(bands)
    for rounds in (1, 2):  # the first fit only sets the scales of the second
        colours, details = [], []
        for band in band_runs(bands):
            own, unit = stack.of_bands(band), contrast[band]
            relative = (noise[band] / unit).clip(RELATIVE_NOISE_RANGE[0])
            scales, sigmas = (
                torch.from_numpy(p).float().view(1, -1, 1, 1, 1) for p in (unit, relative)
            )
            measured = measure(
                replace(own, values=own.values / scales, noise=sigmas), frames, rounds
            )
            colours.append(measured.colour)
            errors[windows[0].order[:, None], band] = measured.errors.numpy().T * unit
            details.append(measured.detail.numpy() * unit[:, None])
        detail = np.concatenate(details)
        covariance = detail @ detail.T
        noise = np.fmax(np.nanmedian(errors, 0), MIN_WHITE_SHARE * white)
        contrast = np.maximum(covariance.diagonal() ** 0.5, noise / RELATIVE_NOISE_RANGE[1])
    errors = np.where(np.isnan(errors), noise, errors.clip(MIN_WHITE_SHARE * noise))
    correlation = np.clip(covariance / np.outer(contrast, contrast), -1, 1)
    found = replace(
        found,
        noise_sigma=errors * found.contrast * found.gains,
        contrast=contrast * found.contrast,
        band_correlation=correlation,
    )
    return found, (noise / contrast).clip(RELATIVE_NOISE_RANGE[0]), float(np.mean(colours))
