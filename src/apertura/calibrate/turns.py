"""A slight rotation or scale between frames, from how their shifts vary over the scene."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from apertura.calibrate.windows import Windows
from apertura.optics.frames import Frame

MIN_WINDOWS = 4
NEGLIGIBLE_PX = 0.08  # at the scene's corners
SIGNIFICANCE = 5.0  # standard errors, which overlapping windows make too small


@dataclass(frozen=True)
class _Fit:
    """shift = move + turn * place, in complex x + iy from the frames' middle."""

    move: complex = 0
    turn: complex = 0
    doubt: float = 0.0  # a smaller turn may be noise


@dataclass(frozen=True)
class Turns:
    """Each frame's further turn and `(dy, dx)` move against the first."""

    factors: NDArray
    moves_px: NDArray
    significant: bool  # if not, they only polish turns that were found before


def measure_turns(frames: Sequence[Frame], windows: Windows, local_shifts: NDArray) -> Turns:
    """`local_shifts` are `(frames, windows, 2)` against any one frame, and NaN where not known."""
    middle = frames[0].ground / 2
    places = (windows.corners + np.divide(windows.shape, 2) - middle) @ (1j, 1)
    least = NEGLIGIBLE_PX / np.hypot(*middle)
    fits = [
        _fit(places, shifts @ (1j, 1), least * frame.factor**0.7)
        for frame, shifts in zip(frames, local_shifts, strict=True)
    ]
    doubts, turned = np.array([fit.doubt for fit in fits]), [frame.turn != 1 for frame in frames]
    turns, moves = (np.array([getattr(fit, name) for fit in fits]) for name in ("turn", "move"))
    # A coarse first frame is measured poorly, so a finer one stands in for it if they may agree.
    alike = np.flatnonzero(abs(turns - turns[0]) <= doubts[0] + doubts)
    anchor = min(alike, key=lambda i: (turned[i], frames[i].factor, i))
    turns, moves = turns - turns[anchor], moves - moves[0]
    beyond_doubt = abs(turns) > np.maximum(doubts, doubts[anchor])
    beyond_doubt[0] = False
    factors = 1 + turns * (beyond_doubt | turned)
    return Turns(factors, np.c_[moves.imag, moves.real], bool(beyond_doubt.any()))


def _fit(places: NDArray, shifts: NDArray, least: float) -> _Fit:
    """Least squares, on the windows that agree with the median slope between pairs of them."""
    places, shifts = places[~np.isnan(shifts)], shifts[~np.isnan(shifts)]
    if len(places) < MIN_WINDOWS:
        return _Fit(doubt=least)
    a, b = np.triu_indices(len(places), 1)
    left = shifts - _median((shifts[a] - shifts[b]) / (places[a] - places[b])) * places
    misses = abs(left - _median(left))
    kept = misses <= 4 * np.median(misses) + 1e-9
    places, shifts = places[kept], shifts[kept]
    apart = places - places.mean()
    leverage = np.vdot(apart, apart).real
    turn = np.vdot(apart, shifts) / leverage
    move = shifts.mean() - turn * places.mean()
    scatter = np.sum(abs(shifts - move - turn * places) ** 2) / max(2 * len(places) - 4, 1)
    error = np.sqrt(scatter / leverage)
    return _Fit(move, turn, max(SIGNIFICANCE * error, least))


def _median(values: NDArray) -> complex:
    return complex(np.median(values.real), np.median(values.imag))
