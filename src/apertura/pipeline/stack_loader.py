"""Reads a window of a stack through its warps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from apertura.calibration.registration import Images, register
from apertura.calibration.stack import gauge_of
from apertura.data.flags import Flag
from apertura.model.frames import Frame, Samples
from apertura.model.warped import WarpedModel, sampled_transfer
from apertura.optics.transfer import Shape
from apertura.restoration.stack.consensus import Stack

RIM = 2  # cells with no weight at each side, across which the periodic scene wraps
LOCAL_LEVELS = 3
SATURATED_WEIGHT = 0.05  # a clipped value serves only where no frame has a better one


@dataclass(frozen=True)
class LoadedStack:
    """`frames` have any flow of this window's in their warps. `stack` has them in `order`."""

    frames: Sequence[Frame]
    samples: list[Samples]
    stack: Stack
    order: NDArray

    def by_frame(self, values: Tensor) -> Tensor:
        """`(batch, bands, frames, ...)` in the stack's order, put back in the frames'."""
        return values[:, :, np.argsort(self.order)]


class StackLoader:
    """For windows of one shape, in cells. Frames that share one `Blur` share its convolution.

    With `local`, each window refines the frames' warps for itself.
    """

    def __init__(
        self, frames: Sequence[Frame], shape: Shape, reference: int | None, local: bool
    ) -> None:
        self._frames, self._shape, self._reference, self._local = frames, shape, reference, local
        blurs = list(dict.fromkeys(frame.blur for frame in frames))
        groups = np.array([blurs.index(frame.blur) for frame in frames])
        self._order, self._runs = np.argsort(groups, kind="stable"), np.bincount(groups).tolist()
        self._transfers = [sampled_transfer(b, shape, b.pixel_px)[None] for b in blurs]

    @torch.inference_mode()
    def __call__(self, corner: NDArray, noise: NDArray) -> LoadedStack:
        """`noise` is each band's usual error."""
        frames = self._with_flows(corner) if self._local else self._frames
        samples = [frame.gather(corner, self._shape) for frame in frames]
        values, flags, moves = (
            torch.from_numpy(np.stack([getattr(samples[i], name) for i in self._order]))
            for name in ("values", "flags", "displacements")
        )
        # A pixel that spans several cells is read in each.
        areas = torch.tensor([max(frames[i].blur.pixel_px, 1) ** 2 for i in self._order])
        flags = flags[:, :1] if (flags == flags[:, :1]).all() else flags
        valid = torch.zeros(flags.shape)
        inner = np.s_[..., RIM:-RIM, RIM:-RIM]
        clipped = SATURATED_WEIGHT * (flags[inner] == Flag.SATURATED)
        valid[inner] = ((flags[inner] == 0) + clipped) / areas[:, None, None, None]
        stack = Stack(
            WarpedModel.displaced(self._transfers, self._runs, moves[None]),
            (values * (valid > 0)).transpose(0, 1)[None],
            valid.transpose(0, 1)[None],
            torch.from_numpy(noise).float().view(1, -1, 1, 1, 1),
            torch.from_numpy(self._order == self._reference).float().view(1, 1, -1, 1, 1),
        )
        return LoadedStack(frames, samples, stack, self._order)

    def _with_flows(self, corner: NDArray) -> Sequence[Frame]:
        values, valid = torch.empty(2, len(self._frames), 1, *self._shape)
        for i, frame in enumerate(self._frames):
            window = frame.read(corner, self._shape, order=1, grey=True)
            values[i] = torch.from_numpy(window.values)
            valid[i] = torch.from_numpy(window.flags == 0)
        if (valid.sum(0) < 2).all():
            return self._frames
        gauge = gauge_of(len(values), self._reference)
        found = register(Images(values, valid, corner[None]), gauge, levels=LOCAL_LEVELS)
        return [frame.refined(warp) for frame, warp in zip(self._frames, found.warps, strict=True)]
