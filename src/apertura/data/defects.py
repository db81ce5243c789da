"""Finds pixels that no lens could have made, since they change faster than any blur allows.

A star or a glint lifts its neighbours, and a saturated roof is approached by degrees. A hot pixel
and an undeclared fill do neither.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

MIN_AREA_PX = 32
# A jump is abrupt at so many times the steps beside it. One that shows along a whole area's
# border needs less than one around a few pixels, which could be chance.
ABRUPT_AREA, ABRUPT_POINT = 4.0, 16.0
LARGE_STEP = 0.995  # the quantile of the steps between neighbours above which points are tested
SAMPLED_STEPS, BORDER_SAMPLES = 4000, 500
SCREEN_PX = 4  # the spacing of the samples that are searched for constant areas
NEIGHBOURS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])  # each with its opposite
SIDES = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)]).T[..., None]


def isolated_points(band: NDArray) -> tuple[NDArray, NDArray]:
    """Return the rows and columns of hot and dead pixels in a 2-D window.

    Four pairs of opposite neighbours each predict a pixel by their mean. It is a defect if it lies
    `ABRUPT_POINT` times further from those predictions than they lie from each other.
    """
    steps = band[:, 1:] - band[:, :-1]
    np.abs(steps, out=steps)
    sample = np.sort(steps[:: max(steps.size // SAMPLED_STEPS, 1)], None)
    if min(band.shape) < 3 or not (count := np.searchsorted(sample, np.inf)):
        return np.empty(0, int), np.empty(0, int)
    large = min(sample[int(LARGE_STEP * count)], ABRUPT_AREA * sample[int(0.95 * count)])
    gentle = np.zeros(band.size + 1, bool)  # False for a step to a gap or past the border
    np.less_equal(steps, large, out=gentle[1:].reshape(band.shape)[:, :-1])
    places = np.flatnonzero(~(gentle[1:] | gentle[:-1]))
    places = np.array(np.divmod(places[~np.isnan(band.take(places))], band.shape[1]))
    if not places.size:
        return places[0], places[1]
    last = np.array(band.shape)[:, None, None] - 1
    ahead, behind = (
        band[*(last - abs(last - abs(places[:, None] + way * NEIGHBOURS.T[..., None])))]
        for way in (1, -1)
    )
    predictions = (np.fmin(ahead, behind) + np.fmax(ahead, behind)) / 2  # one may be missing
    low, high = np.fmin.reduce(predictions), np.fmax.reduce(predictions)
    excess = abs(band[*places] - (low + high) / 2)
    nearest = np.fmin.reduce(np.fmin(abs(band[*places] - ahead), abs(band[*places] - behind)))
    isolated = (excess > ABRUPT_POINT * (high - low)) & (nearest > large)
    isolated &= np.count_nonzero(~np.isnan(predictions), 0) > 2
    return places[0, isolated], places[1, isolated]


def constant_areas(band: NDArray, extremes: tuple[float, float]) -> NDArray | None:
    """Return a mask of the pixels of one value whose border is abrupt, or None if there are none.

    The values that are tried are the band's `extremes`, and the commonest in its constant parts.
    """
    if extremes[0] == extremes[1]:
        return ~np.isnan(band) if band.size >= MIN_AREA_PX else None
    sample = band[::SCREEN_PX, ::SCREEN_PX].copy()
    corner, inner = sample[:-1, :-1], band[1::SCREEN_PX, 1::SCREEN_PX]
    flat = (corner == sample[1:, :-1]) & (corner == sample[:-1, 1:]) & (corner == sample[1:, 1:])
    flat &= corner == inner[: len(corner), : corner.shape[1]]
    values, counts = np.unique(corner[flat], return_counts=True)
    found = None
    for value in {*extremes, *values[np.argsort(-counts)[:1]].tolist()}:
        if (count := np.count_nonzero(mask := band == value)) < 2:
            continue
        least = ABRUPT_AREA if count >= MIN_AREA_PX else ABRUPT_POINT
        if (abruptness := _abruptness(band, mask, value, least)) > least:
            mask = mask if abruptness > ABRUPT_POINT else large_areas(mask)
            found = mask if found is None else found | mask
    return found


def smoothed_at(values: NDArray, defective: NDArray) -> NDArray:
    """Give the defects in `(bands, rows, columns)` the mean of their sound neighbours, in place.

    A copy of one neighbour would leave a step, which passes for a sharp edge.
    """
    bands, *place = np.nonzero(defective)
    near = (np.array(place)[:, None] + SIDES).clip(0, np.c_[list(values.shape[1:])][..., None] - 1)
    weights = ~defective[bands, *near] + 1e-6
    values[defective] = np.average(values[bands, *near], 0, weights)
    return values


def large_areas(mask: NDArray) -> NDArray:
    """The connected parts of a mask that have at least `MIN_AREA_PX` pixels."""
    regions = ndimage.label(mask)[0]
    return mask & (np.bincount(regions.ravel()) >= MIN_AREA_PX)[regions]


def broad_areas(mask: NDArray) -> NDArray:
    """The large parts of a mask that are somewhere 3 px wide, or 2 px along the border."""
    regions = ndimage.label(large_areas(mask))[0]
    interior = ndimage.minimum_filter(mask, 3, mode="nearest")
    broad = np.bincount(regions[interior], minlength=regions.max() + 1) > 0
    return broad[regions] & (regions > 0)


def _abruptness(band: NDArray, mask: NDArray, value: float, least: float) -> float:
    """The median jump at a mask's border, over the steps that follow it or are usual.

    It is 0 where it is plainly under `least`.
    """
    (rows, columns), border = band.shape, mask
    if np.count_nonzero(mask) > BORDER_SAMPLES:
        border = mask.copy()
        border[1:-1, 1:-1] &= ~(mask[:-2, 1:-1] & mask[2:, 1:-1] & mask[1:-1, :-2] & mask[1:-1, 2:])
    places = np.flatnonzero(border)
    places = places[:: len(places) // BORDER_SAMPLES | 1]
    start, last = np.array(np.divmod(places, columns))[:, None], [[[rows - 1]], [[columns - 1]]]
    first, second = (band[*(start + reach * SIDES).clip(0, last)] for reach in (1, 2))
    outward = (first != value) & (second != value) & ~np.isnan(first + second)
    if not outward.any():
        return 0.0
    first, second = first[outward], second[outward]
    jump, following = np.sort(np.abs([first - value, first - second]))[:, len(first) // 2]
    if jump <= least * following:
        return 0.0
    # Enlarged or coarsely quantised pixels have no steps at all beside most of their jumps.
    some = np.s_[:: max(band.size // SAMPLED_STEPS, 1)]
    usual = abs(np.diff(np.where(mask[some], np.nan, band[some])))
    usual = usual[usual > 0]
    return float(jump / max(following, np.median(usual) / 2)) if usual.size else 0.0
