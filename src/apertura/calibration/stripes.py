"""Fits the gain and offset of each of a detector's columns and rows.

The scene's steps between two columns change along them and average out, while a stripe's stay. So
the stripes are a Wiener estimate from the mean step, taking each as independent of the next.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from apertura.calibration.blur.enlargement import MIN_REPEATED_SHARE
from apertura.data.defects import ABRUPT_POINT
from apertura.model.fixed_pattern import FixedPattern
from apertura.model.frames import Frame

SCREENING_LINES, SCREENING_STRIPS, STRIPS = 32, 2, 8
LINE_RANGE, MAX_VALUES = (192, 512), 10**6  # that are fitted, of each frame and band
MIN_LENGTH_PX = 64
SIGNIFICANCE = 4.0  # standard errors of the stripes' variance
SCATTER = 2.0  # by which the stripes' own power, smoothed, may exceed the estimate of it
DEAD_SIGMAS = 8.0
MIXES = 36  # of gain and offset that are tried
MAD = 0.6745  # of a normal distribution, in sigmas


def with_stripes_removed(frame: Frame) -> Frame:
    """Return the frame with the stripes that it shows itself, if it has any and no known ones."""
    return frame if frame.pattern else replace(frame, pattern=fit_stripes([frame]))


def fit_stripes(frames: Sequence[Frame]) -> FixedPattern | None:
    """Fit the stripes that frames of one detector share. They must share their level and unit."""
    first, lines = frames[0], []
    shape = first.pixels.shape[1:]
    for axis in (0, 1):
        terms = np.zeros((2, first.bands, shape[axis]))
        screened = SCREENING_LINES, SCREENING_STRIPS
        if min(shape) >= MIN_LENGTH_PX and _suspect(_lines(frames, axis, *screened)):
            count = int(np.clip(MAX_VALUES // shape[axis], *LINE_RANGE))
            terms = np.stack([_fit(band) for band in _lines(frames, axis, count, STRIPS)], 1)
        slope, offset = terms
        level, unit = first.level[..., 0], first.unit[..., 0]
        lines.append(np.stack([1 + slope, offset * unit - slope * level]))
    striped = any((own[0] != 1).any() or own[1].any() for own in lines)
    return FixedPattern(*lines) if striped else None


def _lines(frames: Sequence[Frame], axis: int, count: int, strips: int) -> NDArray:
    """`(bands, lines, length)`: strips that run along `axis`, with NaN for flagged pixels."""
    length, breadth = frames[0].pixels.shape[1 + axis], frames[0].pixels.shape[2 - axis]
    width, parts = min(count, breadth) // strips, []
    for frame in frames:
        for start in ((np.arange(strips) + 0.5) * breadth / strips - width / 2).astype(int):
            spans = slice(0, length), slice(start, start + width)
            window = frame.within(spans[axis], spans[1 - axis])
            values = np.where(window.flags, np.float32(np.nan), window.values)
            parts.append(values.swapaxes(1, 2) if axis == 0 else values)
    return np.concatenate(parts, 1)


def _suspect(lines: NDArray) -> bool:
    """Whether the two halves of the lines share a part of their finest detail, or a bad line."""
    for band in lines:
        if np.mean((np.diff(band) == 0).all(0)) > MIN_REPEATED_SHARE:
            continue  # its lines are an enlargement's, and no detector's
        curvature = np.nan_to_num(np.diff(band, 2))
        first, second = (np.mean(half, 0) for half in np.array_split(curvature, 2))
        shared, chance = (first + second) / 2, (first - second) / 2
        if _excess_variance(shared, chance, SIGNIFICANCE / 2) or _dead(band).any():
            return True
    return False


def _fit(lines: NDArray) -> NDArray:
    """`(2, length)`: the slope and offset in `measured = (1 + slope) * value + offset`."""
    dead = _dead(lines)
    lines = np.where(dead, np.nan, lines)
    steps, level = np.diff(lines), np.nan_to_num(lines[:, 1:] + lines[:, :-1]) / 2
    valid, steps = ~np.isnan(steps), np.nan_to_num(steps)
    # A step counts for less where the scene changes along the line, which no stripe makes it do.
    change = ndimage.uniform_filter(np.diff(steps, axis=0, append=steps[-1:]) ** 2, 7).clip(0)
    change += ndimage.uniform_filter((steps - steps.mean(0)) ** 2, (3, 7)).clip(0)
    some = change[::5, ::3][valid[::5, ::3]]
    weights = valid / (change + np.float32(np.quantile(some, 0.1) if some.size else 0) + 1e-12)
    centre = np.average(level, weights=weights + 1e-30)
    spread = np.sqrt(np.average((level - centre) ** 2, weights=weights + 1e-30)) + 1e-12
    level = (level - centre) / spread
    angle, terms = _leading_mix(steps, level, weights), np.zeros((2, len(dead)))
    sin, cos = math.sin(angle), math.cos(angle)
    for mix in ([sin, cos], [cos, -sin]):
        regressor = mix[0] * level + mix[1]
        stripes = _stripes(steps, regressor, weights)
        steps = steps - np.diff(stripes).astype(steps.dtype) * regressor
        terms += np.outer(mix, stripes)
    slope, offset = terms[0] / spread, terms[1]
    return np.stack([np.where(dead, np.nan, slope), offset - slope * centre])


def _leading_mix(steps: NDArray, level: NDArray, weights: NDArray) -> float:
    """The angle at which stripes of `cos(angle) + sin(angle) * level` explain the most steps.

    Stripes of gain alone vanish at some level, so their slopes and offsets go together.
    """
    angles = np.linspace(0, np.pi, MIXES, endpoint=False)[:, None]
    cos, sin = np.cos(angles), np.sin(angles)
    seen = cos * np.sum(weights * steps, 0) + sin * np.sum(weights * steps * level, 0)
    m0, m1, m2 = (np.sum(weights * level**power, 0) for power in range(3))
    explained = seen**2 / (cos**2 * m0 + 2 * cos * sin * m1 + sin**2 * m2 + 1e-30)
    return float(angles[np.sqrt(explained).sum(1).argmax(), 0])


def _stripes(steps: NDArray, regressor: NDArray, weights: NDArray) -> NDArray:
    """The Wiener estimate of c in `steps = diff(c) * regressor + scene`."""
    # The difference between alternate strips shows what the scene alone leaves in the mean.
    signs = np.where(np.arange(len(steps)) * STRIPS // len(steps) % 2, 1, -1).astype("f4")[:, None]
    weighted = weights * regressor / (np.sum(weights * regressor**2, 0) + 1e-30)
    mean = np.sum(weighted * steps, 0)
    chance = np.sum(weighted * signs * (steps - mean * regressor), 0)
    variance = _excess_variance(np.diff(mean), np.diff(chance), SIGNIFICANCE) / 6
    if not variance:
        return np.zeros(len(mean) + 1)
    spectrum = fft.dct(np.r_[0, mean.cumsum()], norm="ortho")
    observed = ndimage.uniform_filter1d(spectrum**2, max(len(spectrum) // 12, 15))
    # Fine rows of crops have a few strong frequencies, where stripes have all of them.
    variance = min(variance, np.median(spectrum[len(spectrum) // 2 :] ** 2) / MAD**2)
    scene = np.maximum(observed - SCATTER * variance, 0)
    return fft.idct(spectrum * variance / (variance + scene), norm="ortho")


def _excess_variance(shared: NDArray, chance: NDArray, errors: float) -> float:
    """The robust variance of one series beyond another's, or 0 if that is within its error."""
    seen = shared != 0
    if np.count_nonzero(seen) < MIN_LENGTH_PX // 2:
        return 0.0
    total, floor = (np.median(abs(series[seen]) / MAD) ** 2 for series in (shared, chance))
    error = 4 / np.sqrt(np.count_nonzero(seen))  # of the log of their ratio
    return float(total - floor) if total > floor * np.exp(errors * error) else 0.0


def _dead(lines: NDArray) -> NDArray:
    """Which places lie beyond both neighbours in nearly all lines, while those are not lifted."""
    padded = np.pad(lines, ((0, 0), (2, 2)), "reflect")
    near, far = (padded[:, 1:-3] + padded[:, 3:-1]) / 2, (padded[:, :-4] + padded[:, 4:]) / 2
    excess = np.nan_to_num(lines - near).mean(0)
    dead = abs(excess) > DEAD_SIGMAS * np.median(abs(excess)) / MAD
    if not dead.any():
        return dead
    left, right = padded[:, 1:-3][:, dead], padded[:, 3:-1][:, dead]
    beyond = lines[:, dead] - lines[:, dead].clip(np.fmin(left, right), np.fmax(left, right))
    own, lift = np.nan_to_num(beyond), np.nan_to_num((near - far)[:, dead])
    least, typical = np.quantile(own * np.sign(excess[dead]), (0.1, 0.5), 0)
    dead[dead] = (least > 0) & (typical > ABRUPT_POINT / 2 * abs(np.median(lift, 0)))
    return dead
