"""What an instrument's channels need beyond their shifts: a homography or a flow."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from apertura.calibration import likelihood
from apertura.calibration.agreement import CommonBlur
from apertura.calibration.registration import Images, Registration, register
from apertura.calibration.windows import Windows
from apertura.model.frames import Frame, shared_shape
from apertura.model.warps import Warp

MIN_WARPED_SIDE_PX = 160  # in a smaller scene, a slight warp moves no pixel far
WHOLE_SIDES = 3  # a scene of up to this many windows each way is registered whole
NEGLIGIBLE_PX = 0.08  # the RMS of a warp that is not worth leaving the exact solve for
POLISH = 0.25  # the share of that which holds for a frame that has a warp already
EXPLAINED = 0.3  # of the misfit; an error in the blur mimics a warp, but explains less of it
MAX_STAND_INS = 4


def is_registered_whole(frames: Sequence[Frame], windows: Windows) -> bool:
    return max(shared_shape(frames)) <= WHOLE_SIDES * max(windows.shape)


def find_warps(
    frames: Sequence[Frame], windows: Windows, estimate: likelihood.LikelihoodFit, noise: NDArray
) -> Registration | None:
    """What the frames need beyond their shifts and the warps that they have, if anything."""
    ground, decimations = shared_shape(frames), [frame.decimation for frame in frames]
    if len(frames) == 1 or min(ground) < MIN_WARPED_SIDE_PX:
        return None
    if is_registered_whole(frames, windows):
        windows = Windows(np.zeros((1, 2), int), ground)
    cuts = np.rint(estimate.shifts_px / np.c_[decimations]).astype(int)
    left_px = estimate.shifts_px - cuts * np.c_[decimations]
    common = CommonBlur(estimate.blurs, left_px, decimations, windows.shape)
    cells = common(list(map(windows.read_again, frames, cuts)), noise)
    found = register_channels(cells.images(windows.corners, common.cell_px), frames)
    return found if any(found.motions) else None


def register_channels(images: Images, frames: Sequence[Frame]) -> Registration:
    """Register to the first frame.

    A coarse frame is measured poorly, so it has little weight. If the first frame is coarse, a
    finest one that differs from it only by a shift is the reference in its place. A frame that
    has a warp already is held to a finer tolerance, since it cannot use the exact solve anyway.
    """
    gauges = torch.eye(len(frames))
    coarseness = torch.tensor([frame.decimation for frame in frames])
    warped = torch.tensor([frame.warp is not None for frame in frames])
    finest = sorted(np.flatnonzero(coarseness == 1), key=lambda index: bool(warped[index]))
    warped[0] |= warped[finest[0]]
    negligible = NEGLIGIBLE_PX * coarseness * torch.where(warped, POLISH, 1) / images.pixel
    attempt = functools.partial(
        register,
        images,
        trusted=coarseness**-2.0,
        negligible_px=negligible,
        explained=EXPLAINED * ~warped,
    )

    for stand_in in finest[:MAX_STAND_INS]:
        if not (found := attempt(gauges[stand_in])).motions[0]:
            return found
    return attempt(gauges[0])


def with_warps(frames: Sequence[Frame], found: Registration, shifts_px: NDArray) -> list[Frame]:
    """The frames with the warps that are more than a shift, which act ahead of `shifts_px`."""
    warped = []
    for frame, warp, motion, shift in zip(
        frames, found.warps, found.motions, shifts_px, strict=True
    ):
        about_shift = Warp.shift(shift).after(warp).after(Warp.shift(-shift))
        warped.append(frame.refined(about_shift if motion else None))
    return warped
