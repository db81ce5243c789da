"""Reads an instrument's frames around one core as periodic tiles, and weighs their pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from apertura.calibration.agreement import REACH_CELLS, CommonBlur
from apertura.calibration.channel_warps import register_channels, with_warps
from apertura.calibration.instrument import Capture
from apertura.data.flags import Flag
from apertura.model.frames import Frame, Window
from apertura.model.warped import WarpedModel, sampled_transfer
from apertura.optics.kernels import KernelBlur
from apertura.pipeline.blanks import Blanks, floor_of
from apertura.pipeline.tiles import Core, Tiling
from apertura.restoration.method import Method, Problem
from apertura.restoration.weighted import Observation, WeightedSolver

# A frame's mirror image may stand for what lies beyond it, and so keep the exact solve, where the
# border is under this share of the output and the mirror reaches no further in than this. That
# costs under 0.04 dB.
MIRRORED_SHARE, MIRRORED_PX = 0.08, 3
KERNEL_PATIENCE = 12  # a poor first guess at the border rings along a kernel's zeros
FLOW_ROUNDS = 2  # a flow is smoother than the truth, so a second finds what the first left


@dataclass(frozen=True)
class LoadedCapture:
    """A tile, ready for a method.

    Attributes:
        frames: As they were read, with any flow of this tile's in their warps.
        tiles: The equivalent frames of `WeightedSolver`, or none if nothing was seen.
        weights: Each frame's, or None where all are 1.
    """

    core: Core
    frames: Sequence[Frame]
    tiles: list[Tensor]
    weights: list[NDArray | None]
    blanks: Blanks | None
    floor: NDArray


class CaptureLoader:
    """`capture.frames` are normalised to the scene that `problem` describes."""

    def __init__(self, capture: Capture, problem: Problem, tiling: Tiling, method: Method) -> None:
        self._capture, self._tiling, self._device = capture, tiling, method.device
        self._decimations, self._noise = (
            list(problem.model.decimations),
            problem.noise.cpu().numpy(),
        )
        self._scale = min(self._decimations)
        self._shifts_px = capture.calibration.shifts_px - capture.cuts_px
        # A kernel may be far from its own mirror image, as a slanted smear is.
        has_kernel = any(isinstance(blur, KernelBlur) for blur in problem.blurs)
        patience = KERNEL_PATIENCE if has_kernel else 1
        self._solver = WeightedSolver(problem.model, problem.noise, patience)
        is_large = tiling.border_share < MIRRORED_SHARE
        self._mirrors = (is_large and not has_kernel) or not capture.robust
        self._common = None
        if len(capture.frames) > 1 and capture.robust:
            common = CommonBlur(
                problem.blurs, self._shifts_px, self._decimations, tiling.shape, tiling.margin
            )
            self._common = common if min(tiling.shape) > 3 * REACH_CELLS * common.cell_px else None

    @torch.inference_mode()
    def __call__(self, core: Core) -> LoadedCapture:
        frames = self._capture.frames
        if self._capture.local and self._common:
            for _ in range(FLOW_ROUNDS):
                frames = self._with_flows(frames, core, self._common)
        windows = [frame.read(*self.window(core, i)) for i, frame in enumerate(frames)]
        finest = [i for i, frame in enumerate(frames) if frame.decimation == 1]
        blanks = Blanks.of(
            [windows[i] for i in finest],
            self._scale,
            self._tiling.kept(core),
            lambda i: frames[finest[i]].stored(*self.window(core, finest[i])),
        )
        if blanks and frames[0].decimation > 1:  # the output keeps only the reference's fill
            size, (rows, columns) = self._decimations[0], self._tiling.kept(core)
            seen = (windows[0].flags == 0).repeat(size, 1)[:, rows].repeat(size, 2)[..., columns]
            blanks.fill[seen] = np.nan
        plain = [i for i, frame in enumerate(frames) if not frame.warp] or [0]
        floor = floor_of([frames[i] for i in plain], [windows[i] for i in plain])
        if blanks and blanks.missing.all():
            return LoadedCapture(core, frames, [], [], blanks, floor)

        tiles = list(map(self._tiling.wrapped, windows, self._decimations))
        weights = self._weights(core, tiles, self._compared(tiles))
        seen = [self._observation(core, i, frames[i], tiles[i], w) for i, w in enumerate(weights)]
        equivalent = [frame.cpu() for frame in self._solver.equivalent_frames(seen)]
        for frame, tile, own in zip(equivalent, tiles, weights, strict=True):
            if own is not None:  # a saturated pixel says that the truth is at least as bright
                bright = tile.flags == Flag.SATURATED
                np.maximum(frame.numpy(), tile.values, out=frame.numpy(), where=bright)
        return LoadedCapture(core, frames, equivalent, weights, blanks, floor)

    def window(self, core: Core, index: int) -> tuple[NDArray, NDArray]:
        """The (corner, shape) that a tile needs of a frame, in that frame's pixels."""
        corner, shape = self._tiling.window(core, self._decimations[index])
        return corner + self._capture.cuts_px[index] // self._decimations[index], shape

    def _with_flows(
        self, frames: Sequence[Frame], core: Core, common: CommonBlur
    ) -> Sequence[Frame]:
        corner = self._tiling.window(core, self._scale)[0]
        windows = [frame.read(*self.window(core, i), order=1) for i, frame in enumerate(frames)]
        cells = common([Window(w.values[None], w.flags[None]) for w in windows], self._noise)
        images = cells.images(corner[None], common.cell_px / self._scale)
        found = register_channels(images, frames)
        return with_warps(frames, found, self._capture.calibration.shifts_px / self._scale)

    def _compared(self, tiles: Sequence[Window]) -> list[NDArray | None]:
        """Take slow gains and offsets out of the tiles, in place, and give the robust weights."""
        if not self._common:
            return [None] * len(tiles)
        batch = [Window(tile.values[None], tile.flags[None]) for tile in tiles]
        cells, fields = self._common(batch, self._noise).evened()
        for tile, own in zip(tiles, fields, strict=True):
            if own:
                gain, offset = (
                    functional.interpolate(part, tile.values.shape[1:], mode="bilinear")[
                        :, 0
                    ].numpy()
                    for part in own
                )
                tile.values[:] = (tile.values - offset) / gain
        return cells.weights()

    def _weights(
        self, core: Core, tiles: Sequence[Window], robust: Sequence[NDArray | None]
    ) -> list[NDArray | None]:
        """0 for a flagged pixel, and less than 1 for one that the other frames contradict."""
        weights: list[NDArray | None] = []
        for tile, decimation, agreement in zip(tiles, self._decimations, robust, strict=True):
            lacking = self._lacking(core, tile.flags, decimation)
            if agreement is None and not lacking.any():
                weights.append(None)
                continue
            weights.append(own := 1 - lacking.astype(np.float32))
            if agreement is not None:
                own[:, : agreement.shape[1], : agreement.shape[2]] *= agreement
        return weights

    def _lacking(self, core: Core, flags: NDArray, decimation: int) -> NDArray:
        inset = -(-MIRRORED_PX * self._scale // decimation)
        inside = flags[0, *self._tiling.inner(core, decimation)][inset:-inset, inset:-inset]
        mirrors = self._mirrors and not Flag.OUTSIDE.within(inside).any()
        return (~Flag.OUTSIDE).within(flags) if mirrors else flags > 0

    def _observation(
        self, core: Core, index: int, frame: Frame, tile: Window, weights: NDArray | None
    ) -> Observation:
        """A spline loses nothing of a frame that does not alias. Another's pixels are used raw."""
        values = torch.from_numpy(tile.values).to(self._device)
        own = None if weights is None else torch.from_numpy(weights).to(self._device)
        decimation, blur = self._decimations[index], self._capture.calibration.blurs[index]
        if frame.warp is None or blur.cutoff * decimation <= 0.5:
            return Observation(values, own)
        cells = tile.values.shape[1], tile.values.shape[2]
        samples = frame.gather(self.window(core, index)[0], cells)
        raw = (samples.flags == 0).all(0)
        fade = self._tiling.margin // decimation  # blended with the tile's far end
        raw[:fade] = raw[:, :fade] = raw[-1:] = raw[:, -1:] = False
        moves = samples.displacements * raw - self._shifts_px[index, :, None, None] / decimation
        model = WarpedModel.displaced(
            [sampled_transfer(blur, cells, blur.pixel_px / decimation, 1).to(self._device)],
            [1],
            torch.from_numpy(moves).to(values)[None, None],
        )
        # What a raw pixel has beyond the spline's value, so that a slow gain's removal holds too.
        beyond = samples.values - frame.read(self.window(core, index)[0], cells).values
        measured = values + torch.from_numpy(raw * beyond).to(values)
        return Observation(values, own, (measured, model))
