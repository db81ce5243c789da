"""Frames whose pixels do not line up with the grid's."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

SPLINE_REACH_PX = 8  # beyond it, a cubic spline's weights are under 3 in 100,000


def enlarge_pixels(image: NDArray, ratio: float, start: NDArray | tuple = (0, 0)) -> NDArray:
    """The means over pixels `ratio` times the size, from the corner `start`. NaN stays NaN."""
    down, across = (_overlaps(n, ratio, s) for n, s in zip(image.shape[1:], start, strict=True))
    return np.stack([(across @ (down @ band).T).T for band in image])


def _overlaps(length: int, ratio: float, start: float) -> sparse.csr_array:
    """The share of each new pixel that each old one covers."""
    new = np.arange(int((length - start) / ratio + 1e-6))[:, None]
    edge = start + new * ratio
    old = np.floor(edge).astype(int) + np.arange(int(ratio) + 2)
    shared = np.minimum(old + 1, edge + ratio) - np.maximum(old, edge)
    keep = (shared > 1e-9) & (old < length)
    places = np.broadcast_to(new, old.shape)[keep], old[keep]
    return sparse.csr_array((shared[keep] / ratio, places), shape=(len(new), length))


def turn_matrix(turn: complex) -> NDArray:
    """What multiplying x + iy by `turn` does to (y, x)."""
    return np.array([[turn.real, turn.imag], [-turn.imag, turn.real]])


def sampled(
    image: NDArray, matrix: NDArray, origin: NDArray, shape: NDArray, order: int
) -> NDArray:
    """Each band at the places `origin + matrix @ (row, column)`, by a spline of this order."""
    return np.stack([
        ndimage.affine_transform(band, matrix, origin, tuple(shape), order=order, mode="mirror")
        for band in image
    ])  # fmt: skip
