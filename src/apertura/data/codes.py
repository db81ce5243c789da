"""Recognises a band of codes or classes, such as a quality band, which no blur applies to."""

import itertools
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from apertura.data.arrays import Pixels, with_nans

PATCHES, PATCH_PX = 4, 64  # each way
MAX_CODES = 48
MIN_CONSTANT_SHARE = 0.6  # of neighbouring pairs


def code_bands(images: Iterable[Pixels]) -> list[int]:
    """Return the bands that hold a few whole numbers, each over whole areas, in all the images.

    A band that is so coarsely quantised counts too, since it has no gradations left to sharpen.
    One image cannot decide for the others, because an overcast or a dark one looks the same.
    """
    codes: list[int] | None = None
    for bands in map(_patches, images):
        if not (abs(np.diff(bands)) > 0).any():  # the patches fell on fill
            continue
        codes = [band for band in codes or range(len(bands)) if _holds_codes(bands[band])]
        if not codes:
            break
    return codes or []


def image_bands(count: int, codes: list[int]) -> list[int]:
    """Return the bands to calibrate and solve: those without codes, or all if there are none."""
    return [band for band in range(count) if band not in codes] or list(range(count))


def _patches(image: Pixels) -> NDArray:
    """`(bands, patches, rows, columns)`, spread over the image."""
    starts = (np.linspace(0, max(n - PATCH_PX, 0), PATCHES).astype(int) for n in image.shape[1:])
    corners = itertools.product(*map(np.unique, starts))
    patches = [
        with_nans(image[:, y : y + PATCH_PX, x : x + PATCH_PX], np.float32) for y, x in corners
    ]
    return np.stack(patches, 1)


def _holds_codes(patches: NDArray) -> bool:
    steps = abs(np.diff(patches))
    constant, changing = np.count_nonzero(steps == 0), np.count_nonzero(steps > 0)
    if constant <= MIN_CONSTANT_SHARE * (constant + changing):
        return False
    codes = np.unique(patches[~np.isnan(patches)])
    return len(codes) <= MAX_CODES and bool((codes == codes.round()).all())
