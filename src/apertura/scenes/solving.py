"""Runs a method on one tile of a calibrated capture, wherever that tile is solved."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from apertura.calibrate.capture import Calibration
from apertura.calibrate.jury import Jury
from apertura.methods.interface import Method, Problem, TileSolver
from apertura.optics import marks
from apertura.optics.forward import ForwardModel
from apertura.optics.frames import Frame, Window, output_shape
from apertura.optics.scene import RELATIVE_NOISE_RANGE
from apertura.scenes.mending import Mender
from apertura.scenes.misfit import Fit
from apertura.scenes.tiles import Core, Tiling

# What lies beyond a frame is best filled like a hole, but mirroring it is free. It is filled where
# that gains over about 0.04 dB, which is in small scenes, and where it costs little, in large ones.
SMALL_BORDER_SHARE, LARGE_BORDER_TILE_SHARE = 0.08, 0.33
MIN_RINGING_PX = 1.0  # undoing a narrower blur amplifies too little for a gap to ring
MAX_MIRRORED_PX = 3  # within the output; a wider strip of mirror image would show as a ghost


@dataclass(frozen=True)
class Tile:
    """One widened core of the output.

    Attributes:
        image: float32, in the first frame's units. NaN where unseen.
        residual: Each frame's RMS misfit over its noise, in the typical core. Elsewhere it is 0.
        misfit: Its cells of the misfit's map, or NaN if none is asked for.
    """

    image: NDArray
    residual: NDArray
    misfit: NDArray


@dataclass(frozen=True)
class _Tools:
    problem: Problem
    solve: TileSolver
    mend: Mender
    jury: Jury | None


@dataclass(frozen=True, eq=False)
class SceneSolver:
    """What the tiles share: one normalisation, one forward model and one method's set-up.

    It pickles small, and sets itself up where it is first used.

    Attributes:
        kept_misfit: The share of what the result does not explain in a lone frame that is put
            back, because it is no white noise: compression, resampling, or detail.
    """

    frames: Sequence[Frame]
    calibration: Calibration
    method: Method
    scale: int
    kept_misfit: float = 0.0
    maps_misfit: bool = False

    def __getstate__(self) -> dict:
        return {name: getattr(self, name) for name in ["tiling", *(f.name for f in fields(self))]}

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.frames[0].bands, *self.tiling.output

    @functools.cached_property
    def tiling(self) -> Tiling:
        rows, columns = output_shape(self.frames)
        width_px = max(self.calibration.blurs[i].width_px for i in self._finest)
        return Tiling.cover((rows * self.scale, columns * self.scale), self._factors, width_px)

    @property
    def typical(self) -> Core:
        """The core in which the misfit is measured."""
        return self.tiling.core_at(self.calibration.busiest_px)

    @torch.inference_mode()
    def solve(self, core: Core) -> Tile:
        windows, kept = self._read(core), np.s_[:, *self.tiling.kept(core)]
        unseen, black, saturated = self._blanks(windows, kept)
        residual, misfit = np.zeros(len(windows)), np.full((self.tiling.cells,) * 2, np.nan)
        if unseen.all():
            return Tile(np.full(unseen.shape, np.nan, np.float32), residual, misfit)
        least = None
        if saturated.any():  # no frame says what is there, but that it is bright
            least = np.where(
                saturated, self._enlarged(windows[self._finest[0]].values)[kept], -np.inf
            )
        tiles, flags = self._mended(windows)
        scene = self.restored(tiles)
        fit = Fit(self.problem, self.tiling, core, tiles, flags, scene)
        residual = fit.by_frame() if core == self.typical else residual
        misfit = fit.by_cell() if self.maps_misfit else misfit

        image, first = scene.numpy()[kept], self._levelled[0]
        image = image if least is None else np.maximum(image, least)
        image = image * first.unit.astype(np.float32)
        image += first.level.astype(np.float32)
        image[black], image[unseen] = 0, np.nan
        return Tile(image, residual, misfit)

    def tiles(self, core: Core) -> list[Tensor]:
        """The frames around a core, as the method is given them."""
        return self._mended(self._read(core))[0]

    def restored(self, tiles: Sequence[Tensor]) -> Tensor:
        scene = self._tools.solve(tiles)
        if not self.kept_misfit:
            return scene
        misfit = (tiles[0] - self.problem.model(scene)[0])[None]
        if self.scale > 1:
            misfit = functional.interpolate(misfit, scale_factor=self.scale, mode="bicubic")
        return scene + self.kept_misfit * misfit[0]

    @property
    def problem(self) -> Problem:
        return self._tools.problem

    def set_up(self) -> None:
        """Do now what threads would otherwise each do for their first tile."""
        _ = self._tools

    @property
    def _factors(self) -> list[int]:
        return [frame.factor * self.scale for frame in self.frames]

    @property
    def _finest(self) -> list[int]:
        return [i for i, frame in enumerate(self.frames) if frame.factor == 1]

    @property
    def _is_large(self) -> bool:
        return self.tiling.border_tile_share < LARGE_BORDER_TILE_SHARE

    @functools.cached_property
    def _levelled(self) -> list[Frame]:
        return self.calibration.levelled(self.frames)

    @functools.cached_property
    @torch.inference_mode()
    def _tools(self) -> _Tools:
        found, shape = self.calibration, self.tiling.shape
        geometry = found.blurs, found.shifts_px - found.cuts_px, self._factors
        model = functools.partial(ForwardModel.from_blurs, *geometry)
        relative_noise = found.noise_sigma / (found.gains * found.contrast)
        problem = Problem(
            model(shape),
            found.blurs,
            torch.from_numpy(np.maximum(relative_noise, RELATIVE_NOISE_RANGE[0])).float(),
            self.frames[0].unit.ravel() / found.contrast,
            found.band_correlation,
        )
        votes = len(self.frames) > 1 and self.method.inverts_model
        jury = Jury(*geometry, shape) if votes else None
        mend = Mender(self.tiling, self._factors, model, problem.noise)
        return _Tools(problem, self.method.prepare(problem), mend, jury)

    @functools.cached_property
    def _holes(self) -> int:
        """The marks that make a tile worth filling."""
        found, output = self.calibration, np.divide(self.tiling.output, self.scale)
        if len(self.frames) == 1 and found.blurs[0].width_px < MIN_RINGING_PX * self.scale:
            return 0
        lacking = [output - frame.ground for frame in self.frames if frame.factor == 1]
        swing = abs(found.turns - 1).max() * output.max() / 2
        mirrored_px = max(np.max(lacking), abs(found.cuts_px).max() / self.scale + swing)
        worthwhile = self.tiling.border_share > SMALL_BORDER_SHARE or self._is_large
        if mirrored_px > MAX_MIRRORED_PX or (worthwhile and self.method.inverts_model):
            return marks.ANY
        return marks.ANY ^ marks.OUTSIDE

    def _read(self, core: Core) -> list[Window]:
        windows = []
        for frame, cut_px in zip(self._levelled, self.calibration.cuts_px, strict=True):
            factor = frame.factor * self.scale
            corner, shape = self.tiling.window(core, factor)
            windows.append(frame.read(corner + cut_px // factor, shape))
        return windows

    def _blanks(self, windows: list[Window], kept: tuple) -> list[NDArray]:
        """Where no finest frame saw the ground: for missing data, a black collar and saturation."""
        flags = [windows[i].marks for i in self._finest]
        if not all(own.any() for own in flags):
            return [np.array(False)] * 3
        blind = np.all([own & (marks.ABSENT | marks.SATURATED) for own in flags], 0)
        reasons = self._enlarged(blind * np.bitwise_or.reduce(flags))[kept]
        seen = reasons & marks.SATURATED > 0
        return [(reasons & reason > 0) & ~seen for reason in (marks.MISSING, marks.COLLAR)] + [seen]

    def _enlarged(self, finest: NDArray) -> NDArray:
        return finest.repeat(self.scale, 1).repeat(self.scale, 2) if self.scale > 1 else finest

    def _mended(self, windows: list[Window]) -> tuple[list[Tensor], list[NDArray]]:
        """Each frame's periodic tile with likely values where it is marked, and those marks."""
        tools, wrapped = self._tools, list(map(self.tiling.wrapped, windows, self._factors))
        tiles, flags = [torch.from_numpy(w.values) for w in wrapped], [w.marks for w in wrapped]
        if tools.jury:
            stacks = [Window(tile.values[None], tile.marks[None]) for tile in wrapped]
            tools.jury.outvote(stacks, tools.problem.noise.numpy(), tools.problem.spread)
        marked = np.bitwise_or.reduce([np.bitwise_or.reduce(own, None) for own in flags])
        if marked & self._holes:
            straight = marked == marks.OUTSIDE and (self.calibration.turns == 1).all()
            (tools.mend.borders if straight and self._is_large else tools.mend)(wrapped)
        return tiles, flags
