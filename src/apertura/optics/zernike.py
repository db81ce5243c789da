"""Zernike polynomials in Noll's order, each with unit RMS over the unit disc."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import eval_jacobi

MAX_NOLL_INDEX = 66
NAMES = {
    "defocus": 4,
    "astigmatism_45": 5,
    "astigmatism_0": 6,
    "coma_y": 7,
    "coma_x": 8,
    "trefoil_y": 9,
    "trefoil_x": 10,
    "spherical": 11,
}


def zernike(noll_index: int, y: NDArray, x: NDArray) -> NDArray:
    order = (math.isqrt(8 * noll_index - 7) - 1) // 2
    place = noll_index - order * (order + 1) // 2
    turns = place - (place + order) % 2
    radius, angle = np.hypot(y, x), np.arctan2(y, x)
    radial = radius**turns * eval_jacobi((order - turns) // 2, 0, turns, 2 * radius**2 - 1)
    if turns == 0:
        return math.sqrt(order + 1) * radial
    return math.sqrt(2 * order + 2) * radial * (np.sin if noll_index % 2 else np.cos)(turns * angle)
