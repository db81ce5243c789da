"""Pixels that are no whole multiple of the grid's."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def enlarge_pixels(image: NDArray, ratio: float) -> NDArray:
    """The means over pixels `ratio` times the size, from the same corner. NaN stays NaN."""
    down, across = (_overlaps(length, ratio) for length in image.shape[1:])
    return np.stack([(across @ (down @ band).T).T for band in image])


def _overlaps(length: int, ratio: float) -> sparse.csr_array:
    """The share of each new pixel that each old one covers."""
    new = np.arange(int(length / ratio + 1e-6))[:, None]
    old = np.floor(new * ratio).astype(int) + np.arange(int(ratio) + 2)
    shared = np.minimum(old + 1, (new + 1) * ratio) - np.maximum(old, new * ratio)
    keep = (shared > 1e-9) & (old < length)
    places = np.broadcast_to(new, old.shape)[keep], old[keep]
    return sparse.csr_array((shared[keep] / ratio, places), shape=(len(new), length))
