"""Where the frames of a stack lie on each other, by their geotransforms, control points or RPCs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from apertura.errors import InputError
from apertura.io.georeferencing import Georeferencing
from apertura.io.grids import Grid, mapped
from apertura.model.validation import Source
from apertura.model.warps import Flow, Warp

KNOTS = 33  # each way, at which one grid is mapped to another


@dataclass(frozen=True)
class PlacedSource(Source):
    place: Georeferencing = field(default_factory=Georeferencing)


def start_warps(sources: Sequence[Source], grid: int) -> list[Warp | None]:
    """From the pixels of frame `grid` to each frame's own. None where either has no place."""
    return [None if i == grid else _warp(sources[grid], s) for i, s in enumerate(sources)]


def overlapping(sources: Sequence[Source]) -> list[bool]:
    """Which frames overlap the first one that most others do. An unplaced frame overlaps all."""
    best = [True]
    for first in sources:
        found = [other is first or _overlaps(first, other) for other in sources]
        best = max(best, found, key=sum)
        if 2 * sum(best) > len(sources):
            break
    if sum(best) < min(len(sources), 2):
        raise InputError("The frames do not overlap. Give frames of the same ground.")
    return best


def _overlaps(first: Source, other: Source) -> bool:
    def reaches(start: Source, end: Source) -> bool:
        places = _mapped(start, end, _knots(start, 9))
        if places is None:
            return True
        return bool(((places.T > 0) & (end.pixels.shape[1:] > places.T)).all(-1).any())

    return reaches(first, other) or reaches(other, first)


def _warp(start: Source, end: Source) -> Warp | None:
    """The nearest homography, and a flow for what that leaves."""
    knots = _knots(start, KNOTS)
    if (places := _mapped(start, end, knots)) is None:
        return None
    from skimage.transform import ProjectiveTransform

    known = np.isfinite(places).all(0)
    fit = ProjectiveTransform.from_estimate(knots[:, known].T, places[:, known].T)
    if not fit:
        raise InputError(
            f"The georeferencing of {end.name} cannot be related to that of {start.name}. "
            "Correct it, or remove it."
        )
    left = np.where(known, places - Warp(fit.params)(knots), 0)
    flow = Flow(left, np.zeros(2), knots[:, 1, 1]) if abs(left).max() > 0.01 else None
    return Warp(fit.params, flow)


def _knots(source: Source, count: int) -> NDArray:
    axes = (np.linspace(0, length, count) for length in source.pixels.shape[1:])
    return np.array(np.meshgrid(*axes, indexing="ij"))


def _mapped(start: Source, end: Source, places: NDArray) -> NDArray | None:
    if not (isinstance(start, PlacedSource) and isinstance(end, PlacedSource)):
        return None
    first, second = (Grid(source.place, source.pixels.shape[1:]) for source in (start, end))
    return mapped(first, second, places)
