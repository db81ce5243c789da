"""`pansharpen`: the plan, and the function for arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np
import torch
from numpy.typing import ArrayLike

from apertura.calibration.band_cameras import MeasuredGrid, in_given_order, summarised
from apertura.calibration.local_regression import SEARCHED_COHERENCE
from apertura.calibration.pair import calibrate_pair
from apertura.errors import InputError
from apertura.model.parallel import one_thread
from apertura.model.precision import no_autocast
from apertura.model.validation import Source, as_sources
from apertura.networks.network import Weights
from apertura.pipeline.band_grids import as_grids
from apertura.pipeline.band_solver import BandSolver, CopiedBands, band_tiling
from apertura.pipeline.in_memory import Restoration, are_data_arrays, restore_sources
from apertura.pipeline.planning import Plan
from apertura.pipeline.restored_pixels import RestoredPixels
from apertura.restoration.bands.methods import BandMethod


@dataclass(frozen=True)
class BandPlan(Plan):
    """The checked options of one pan-sharpening.

    Attributes:
        deblurring: The plan that restores the fine frame first, if that is wanted.
        copied: For each band of the output that is one of the fine frame's, which that is.
    """

    method: BandMethod  # type: ignore[assignment]
    deblurring: Plan | None = None
    copied: Mapping[int, int] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        method: str,
        weights: Weights | None = None,
        device: str = "cpu",
        deblur: bool = False,
        copied: Mapping[int, int] | None = None,
    ) -> Self:
        """Validate the options of `apertura.pansharpen`, and load the method."""
        chosen = BandMethod.named(method, weights, device)
        plan = cls(chosen, copied=copied or {})
        if not deblur:
            return plan
        first = Plan.checked(1, method="unrolled" if chosen.origin else "wiener", device=device)
        origins = chosen.origin, f"fine frame by {first.method.origin or first.method.name}"
        chosen = replace(chosen, origin="; ".join(filter(None, origins)))
        return replace(plan, method=chosen, deblurring=first)

    def fuses_stack(self, frames: int) -> bool:
        return False

    @torch.inference_mode()
    def solver(self, sources: Sequence[Source]) -> BandSolver:
        """Calibrate each grid of coarse frames against the first source, which is the fine one."""
        placed, first = as_grids(sources), sources[0]
        if self.deblurring:
            first = replace(first, pixels=RestoredPixels(self.deblurring.solver([first])))
        # A band that has one value says nothing, and its pixels would all count as gaps.
        varied = [
            band for band, values in enumerate(sources[0].sample) if len(np.unique(values)) > 1
        ]
        fine = first.as_frame().of_bands(varied or list(range(first.pixels.shape[0])))
        with one_thread():
            grids = [
                MeasuredGrid(calibrate_pair(fine, g.coarse, g.overlap), g.coarse.warp, g.sources)
                for g in placed
            ]
        if max(grid.found.coherence.max() for grid in grids) < SEARCHED_COHERENCE:
            raise InputError(
                f"{first.name} shows none of the detail of {sources[1].name}. Give frames of the "
                "same ground, and check their georeferencing."
            )
        calibration = summarised(fine, grids)
        return BandSolver(
            frames=[fine, *(source.as_frame() for source in sources[1:])],
            calibration=calibration,
            level=in_given_order(grids, [grid.found.coarse.frame.level for grid in grids]),
            method=self.method,
            tiling=band_tiling(first.pixels.shape[1:], grids),
            scale=1,
            enlargement=1,
            grids=grids,
            reasons=[None] * len(sources),
            copied=self.copied,
            codes=CopiedBands.of(first.pixels, self.copied, len(calibration.bands)),
            band_offsets_px=np.array([band.shift_px for band in calibration.bands]),
        )


@no_autocast()
def pansharpen(
    fine: ArrayLike,
    coarse: ArrayLike | Sequence[ArrayLike],
    *,
    method: str = "learned",
    deblur: bool = False,
    weights: Weights | None = None,
    device: str = "cpu",
) -> Restoration:
    """Bring coarse bands onto a fine frame's grid, with the detail that it shows of them.

    Each band's MTF, offset, warp and noise are measured from the pair. The result, seen again
    through the coarse camera, gives the coarse frame back within its noise.

    Args:
        fine: `(bands, rows, columns)` or 2-D: a pan frame, or several fine bands. NaN or a mask
            means missing. It may be an xarray DataArray.
        coarse: The same for the coarse bands, or a list of such frames. Their pixels are from 1
            to 8 times the size. Each covers the fine frame's area, unless coordinates place both.
        method: "learned", or "wiener", which learns nothing.
        deblur: Whether to undo the fine frame's own blur too, as `restore` would.
        weights: A file from `apertura train`.
        device: "cpu", or "cuda" to solve on a GPU.

    Returns:
        The coarse bands in their own units as `image`, with each one's camera in
        `calibration.bands`. Of the figures for each frame, the fine frame's come first. If all
        the frames are DataArrays, the image is a lazy one.

    Raises:
        InputError: If the frames are swapped, of different ground or past a limit.
    """
    frames: list[Any] = list(coarse) if isinstance(coarse, list | tuple) else [coarse]
    names = [
        "`fine`",
        *(f"`coarse[{i}]`" if frames[1:] else "`coarse`" for i in range(len(frames))),
    ]
    plan = BandPlan.of(method, weights, device, deblur)
    if are_data_arrays([fine, *frames]):
        from apertura.pipeline.band_arrays import sharpen_lazily

        return sharpen_lazily(cast(Any, [fine, *frames]), names, plan)
    sources = as_sources([fine, *frames], names)
    return restore_sources(sources, plan, sum(source.pixels.shape[0] for source in sources[1:]))
