"""The figure of a restoration: its frames, their PSFs, the results and the truth."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import ndimage

from apertura.outputs import staged

DETAIL_PX = 200
PSF_REACH_PX = 14


def draw_fusion(
    path: Path,
    frames: Mapping[str, NDArray],
    psfs: Sequence[NDArray],
    images: Mapping[str, NDArray],
    limits: tuple[float, float],
) -> None:
    """Draw the frames above the images, all cropped to the busiest part of the last image.

    Each mapping goes from a title to pixels. `limits` are the values shown as black and white.
    """
    truth = list(images.values())[-1]
    top, left, side = _busiest(truth)
    figure = Figure(figsize=(12, 7.3), layout="constrained")
    grid = figure.add_gridspec(2, 1)
    upper, lower = (figure.add_subfigure(grid[row]) for row in range(2))
    upper.suptitle("What goes in, with the PSF found for each frame", weight="bold")
    lower.suptitle("What comes out", weight="bold")

    def show(axes: Axes, title: str, image: NDArray) -> None:
        shown = np.clip((image.astype(float) - limits[0]) / (limits[1] - limits[0] or 1), 0, 1)
        axes.imshow(
            np.moveaxis(shown[:3] if len(shown) >= 3 else shown[[0, 0, 0]], 0, -1),
            extent=(0, truth.shape[2], truth.shape[1], 0),
            interpolation="nearest",
        )
        axes.set(title=title, xlim=(left, left + side), ylim=(top + side, top))
        axes.set_axis_off()

    for axes, frame, psf in zip(upper.subplots(1, len(frames)), frames.items(), psfs, strict=True):
        show(axes, *frame)
        centre = psf.shape[-1] // 2
        core = slice(max(centre - PSF_REACH_PX, 0), centre + PSF_REACH_PX + 1)
        inset = axes.inset_axes((0.66, 0.02, 0.32, 0.32), xticks=[], yticks=[])
        inset.imshow(psf.mean(0)[core, core].clip(0) ** 0.4, cmap="magma")
        inset.text(0.05, 0.85, "PSF", color="white", size=9, transform=inset.transAxes)
    for axes, image in zip(lower.subplots(1, len(images)), images.items(), strict=True):
        show(axes, *image)
    with staged(path) as draft:
        figure.savefig(draft, dpi=100)


def _busiest(image: NDArray) -> tuple[int, int, int]:
    """The (top, left, side) of the square with the most detail."""
    grey = image.mean(0)
    side = min(DETAIL_PX, *grey.shape)
    detail = ndimage.uniform_filter(ndimage.gaussian_gradient_magnitude(grey, 1), side)
    corners = detail[side // 2 :, side // 2 :][: len(grey) - side + 1, : len(grey.T) - side + 1]
    top, left = np.unravel_index(corners.argmax(), corners.shape)
    return int(top), int(left), side
