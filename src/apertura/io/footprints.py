"""Finds the overlap of frames from their georeferencing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from affine import Affine
from rasterio.windows import Window

from apertura.errors import InputError
from apertura.io.georeferencing import Georeferencing, same_crs
from apertura.model.validation import PIXEL_SIZE_TOLERANCE, order_by_size, relative_gsds
from apertura.optics.instrument import Instrument

MAX_ROTATION_DEG = 3


@dataclass(frozen=True)
class Footprint:
    """A frame's window on the overlap, and its pixels' size and rotation against the first's."""

    window: Window
    pixel_size: float | None = None
    rotation: complex = 1


def whole_footprints(shapes: Sequence[Sequence[int]]) -> list[Footprint]:
    return [Footprint(Window(0, 0, columns, rows)) for rows, columns in shapes]


def shared_footprints(
    places: Sequence[Georeferencing],
    shapes: Sequence[Sequence[int]],
    instrument: Instrument | None,
    names: Sequence[str],
) -> list[Footprint]:
    """Return each frame's window on the overlap. Frames are whole unless all have a geotransform.

    Raises:
        InputError: If the frames do not overlap, or their CRSs or grids do not match.
    """
    transforms = [place.transform for place in places if place.transform]
    if len(transforms) < max(len(places), 2):
        return whole_footprints(shapes)
    for place, name in zip(places, names, strict=True):
        if not same_crs(places[0], place):
            raise InputError(f"{name} and {names[0]} differ in CRS. Reproject them to one.")

    grids = [~transforms[0] @ transform for transform in transforms]  # in the first one's pixels
    steps = np.array([_step(grid, name, names[0]) for grid, name in zip(grids, names, strict=True)])
    sizes = abs(steps)
    ratios = instrument.pixel_ratios if instrument else relative_gsds(sizes, PIXEL_SIZE_TOLERANCE)
    nominal = np.divide(ratios, ratios[0])
    if not np.allclose(sizes, nominal, rtol=PIXEL_SIZE_TOLERANCE):
        order, odd = order_by_size(sizes, ratios), abs(np.log(sizes / nominal)).argmax()
        remedy = "Check the optics."
        if np.allclose(sizes[order] / sizes[order[0]], nominal, rtol=PIXEL_SIZE_TOLERANCE):
            remedy = f"Give the frames in this order: {', '.join(names[i] for i in order)}."
        raise InputError(
            f"The pixels of {names[odd]} are {sizes[odd]:.3g} times the size of those of "
            f"{names[0]}, but the optics make that {nominal[odd]:.3g}. {remedy}"
        )

    whole = np.array(shapes)[:, ::-1]  # (x, y) from here on
    middles = np.array([grid @ tuple(half) for grid, half in zip(grids, whole / 2, strict=True)])
    reaches = sizes[:, None] * whole / 2
    start = np.ceil((middles - reaches).max(0) - 0.01)
    stop = np.floor((middles + reaches).min(0) + 0.01)
    if (stop <= start).any():
        raise InputError("The frames do not overlap. Give frames of the same ground.")
    extents = np.minimum(np.rint((stop - start) / nominal[:, None]), whole).astype(int)
    offsets = np.rint([~grid @ tuple((start + stop) / 2) for grid in grids] - extents / 2)
    windows = np.hstack([offsets.astype(int).clip(0, whole - extents), extents])
    return [
        Footprint(Window(*window), abs(step), abs(step) / step)
        for window, step in zip(windows.tolist(), steps.tolist(), strict=True)
    ]


def _step(grid: Affine, name: str, first: str) -> complex:
    """One pixel along a frame's rows, as x + iy in the first frame's pixels."""
    step = complex(grid.a + grid.e, grid.d - grid.b) / 2
    distortion = abs(complex(grid.a - grid.e, grid.d + grid.b) / step) / 2
    if abs(np.angle(step, deg=True)) > MAX_ROTATION_DEG or distortion > PIXEL_SIZE_TOLERANCE:
        raise InputError(f"{name} is rotated or stretched against {first}. Warp them to one grid.")
    return step
