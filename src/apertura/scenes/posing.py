"""Turns the frames around one core into the periodic, mended tiles that a method is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from apertura.calibrate.capture import Calibration
from apertura.calibrate.jury import Jury
from apertura.methods.interface import Method, Problem
from apertura.optics import marks
from apertura.optics.forward import ForwardModel
from apertura.optics.frames import Frame, Window
from apertura.optics.scene import RELATIVE_NOISE_RANGE
from apertura.optics.transfer import Shape
from apertura.scenes.mending import Mender
from apertura.scenes.tiles import Core, Tiling

# What lies beyond a frame is best filled like a hole, but mirroring it is free. It is filled where
# that gains over about 0.04 dB, which is in small scenes, and where it costs little, in large ones.
SMALL_BORDER_SHARE, LARGE_BORDER_TILE_SHARE = 0.08, 0.33
MIN_RINGING_PX = 1.0  # undoing a narrower blur amplifies too little for a gap to ring
MAX_MIRRORED_PX = 3  # within the output; a wider strip of mirror image would show as a ghost


@dataclass(frozen=True)
class Blanks:
    """Where no finest frame saw the ground of a widened core.

    Attributes:
        least: What the scene is at least. Saturation says nothing but that it is bright.
    """

    missing: NDArray
    collar: NDArray
    least: NDArray


@dataclass(frozen=True)
class Posed:
    """Each frame's periodic tile, with likely values where it is marked, and those marks."""

    core: Core
    frames: list[Tensor]
    marks: list[NDArray]
    blanks: Blanks | None

    @property
    def is_unseen(self) -> bool:
        return bool(self.blanks and self.blanks.missing.all())


class Poser:
    """Its `frames` are levelled to one scene of unit contrast, which `problem` describes."""

    def __init__(
        self,
        frames: Sequence[Frame],
        calibration: Calibration,
        tiling: Tiling,
        method: Method,
        scale: int,
    ) -> None:
        self.frames, self._calibration = calibration.levelled(frames), calibration
        self._tiling, self._scale, self._device = tiling, scale, method.device
        self._factors = [frame.factor * scale for frame in frames]
        self._finest = [i for i, frame in enumerate(frames) if frame.factor == 1]
        self._shifts_px = calibration.shifts_px - calibration.cuts_px

        noise = calibration.noise_sigma / (calibration.gains * calibration.contrast)
        self._noise = np.maximum(noise, RELATIVE_NOISE_RANGE[0]).astype(np.float32)
        self.problem = Problem(
            self._model(tiling.shape),
            calibration.blurs,
            torch.from_numpy(self._noise).to(method.device),
            frames[0].unit.ravel() / calibration.contrast,
            calibration.band_correlation,
        )
        self._jury = None
        if len(frames) > 1 and method.inverts_model:
            self._jury = Jury(calibration.blurs, self._shifts_px, self._factors, tiling.shape)
        self._mend = Mender(tiling, self._factors, self._model, self.problem.noise)
        self._holes = self._marks_worth_filling(method)

    @torch.inference_mode()
    def __call__(self, core: Core) -> Posed:
        windows = self._read(core)
        blanks = self._blanks(windows, core)
        tiles = list(map(self._tiling.wrapped, windows, self._factors))
        frames = [torch.from_numpy(tile.values) for tile in tiles]
        posed = Posed(core, frames, [tile.marks for tile in tiles], blanks)
        if not posed.is_unseen:
            self._vote_and_mend(tiles)
        return posed

    def _model(self, shape: Shape) -> ForwardModel:
        blurs = self._calibration.blurs
        return ForwardModel.from_blurs(blurs, self._shifts_px, self._factors, shape).to(
            self._device
        )

    def _marks_worth_filling(self, method: Method) -> int:
        found, output = self._calibration, np.divide(self._tiling.output, self._scale)
        if len(self.frames) == 1 and found.blurs[0].width_px < MIN_RINGING_PX * self._scale:
            return 0
        lacking = [output - self.frames[i].ground for i in self._finest]
        swing = abs(found.turns - 1).max() * output.max() / 2
        mirrored_px = max(np.max(lacking), abs(found.cuts_px).max() / self._scale + swing)
        small = self._tiling.border_share > SMALL_BORDER_SHARE
        large = self._tiling.border_tile_share < LARGE_BORDER_TILE_SHARE
        if mirrored_px > MAX_MIRRORED_PX or ((small or large) and method.inverts_model):
            return marks.ANY
        return marks.ANY ^ marks.OUTSIDE

    def _read(self, core: Core) -> list[Window]:
        windows = []
        for frame, factor, cut_px in zip(
            self.frames, self._factors, self._calibration.cuts_px, strict=True
        ):
            corner, shape = self._tiling.window(core, factor)
            windows.append(frame.read(corner + cut_px // factor, shape))
        return windows

    def _blanks(self, windows: list[Window], core: Core) -> Blanks | None:
        flags, kept = [windows[i].marks for i in self._finest], np.s_[:, *self._tiling.kept(core)]
        if not all(own.any() for own in flags):
            return None
        blind = np.all([own & (marks.ABSENT | marks.SATURATED) for own in flags], 0)
        reasons = self._enlarged(blind * np.bitwise_or.reduce(flags))[kept]
        if not reasons.any():
            return None
        saturated = reasons & marks.SATURATED > 0
        return Blanks(
            (reasons & marks.MISSING > 0) & ~saturated,
            (reasons & marks.COLLAR > 0) & ~saturated,
            np.where(saturated, self._enlarged(windows[self._finest[0]].values)[kept], -np.inf),
        )

    def _enlarged(self, finest: NDArray) -> NDArray:
        return finest.repeat(self._scale, 1).repeat(self._scale, 2) if self._scale > 1 else finest

    def _vote_and_mend(self, tiles: list[Window]) -> None:
        if self._jury:
            stacks = [Window(tile.values[None], tile.marks[None]) for tile in tiles]
            self._jury.outvote(stacks, self._noise, self.problem.spread)
        self._mend(tiles, self._holes)
