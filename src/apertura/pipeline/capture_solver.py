"""Solves an instrument's capture, or a lone frame, by methods built on the exact Fourier solve."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from apertura.calibration.blur.auto import SIGMA_MARGIN
from apertura.calibration.instrument import Capture
from apertura.model.forward import grid_step
from apertura.model.frames import output_shape
from apertura.model.scene import scene_power
from apertura.model.spectra import frequencies_of
from apertura.pipeline.capture_loader import CaptureLoader, LoadedCapture
from apertura.pipeline.capture_model import CaptureModel
from apertura.pipeline.solving import ERROR_GRID_PX, Inspection, Probe, SceneSolver, Tile, moves_px
from apertura.pipeline.tiles import Core, Tiling
from apertura.restoration.fourier import Solver
from apertura.restoration.method import Method, Problem
from apertura.restoration.uncertainty import StandardErrors

FULL_TILE_BANDS = 12  # with more, tiles shrink, so that their memory stays the same
FIELD_STEP_PX = 0.25  # the most that a blur's sigma changes across one tile


class _Setup(NamedTuple):
    model: CaptureModel
    loader: CaptureLoader
    errors: StandardErrors | None


@dataclass(frozen=True, eq=False)
class CaptureSolver(SceneSolver):
    """The tiles share one model and set-up of the method, unless the blur varies over the field.

    Each tile then has the blur of its own middle, and the cross-fade between tiles joins them.
    """

    method: Method
    capture: Capture

    @classmethod
    def of(cls, capture: Capture, method: Method, scale: int) -> Self:
        frames, found = capture.frames, capture.calibration
        rows, columns = output_shape(frames)
        pairs = zip(frames, found.blurs, strict=True)
        width_px = max(blur.width_px for frame, blur in pairs if frame.decimation == 1)
        decimations = [frame.decimation * scale for frame in frames]
        output = rows * scale, columns * scale
        core_px = int(method.core_px * min(FULL_TILE_BANDS / frames[0].bands, 1) ** 0.5)
        tiling = Tiling.cover(output, decimations, width_px, core_px, method.stride)
        if capture.field and (field := capture.field.field):
            core_px = min(core_px, math.ceil(min(output) * FIELD_STEP_PX / field.steepest_px))
            step = grid_step(decimations, method.stride)
            tiling = Tiling.with_margin(output, step, tiling.margin, core_px, least_margins=2)
        return cls(
            found.normalised(frames),
            found,
            found.level(frames),
            method,
            tiling,
            scale,
            frames[0].relative_gsd * scale,
            capture,
            reasons=[None] * len(frames),
        )

    @property
    def problem(self) -> Problem:
        return self._shared.model.problem

    def set_up(self) -> None:
        _ = self._shared.model.solve

    def load(self, core: Core) -> tuple[_Setup, LoadedCapture]:
        setup = self._setup_at(core) if self.capture.field else self._shared
        return setup, setup.loader(core)

    @torch.inference_mode()
    def solve_loaded(self, batch: Sequence[tuple[_Setup, LoadedCapture]]) -> list[Tile]:
        if self.capture.field and len(batch) > 1:
            return [self.solve_loaded([one])[0] for one in batch]
        setup, seen = batch[0][0], [loaded.tiles for _, loaded in batch if loaded.tiles]
        stacks = [_stacked(tiles).to(self.method.device) for tiles in zip(*seen, strict=True)]
        scenes = iter(setup.model.solve(stacks) if seen else ())
        return [
            self._finished(setup, loaded, next(scenes))
            if loaded.tiles
            else self._unseen(loaded.core)
            for _, loaded in batch
        ]

    def inspect(self) -> list[Inspection]:
        (setup, loaded), inspections = self.load(self.typical), []
        for i, (frame, weights) in enumerate(
            zip(loaded.frames, self._weights(loaded), strict=True)
        ):
            decimation = frame.decimation * self.scale
            corner = setup.loader.window(self.typical, i)[0] + self.tiling.lead // decimation
            window, shape = frame.read(corner, weights.shape[1:]), weights.shape[1:]
            moves = moves_px(frame, corner, shape, decimation)
            inspections.append(Inspection(self._shown(window), weights.mean(0), moves))
        return inspections

    def probe(self) -> Probe:
        setup, loaded = self.load(self.typical)
        solve, problem = setup.model.solve, setup.model.problem
        model, noise = problem.model, problem.noise[..., None, None]
        tiles = [tile[None].to(self.method.device) for tile in loaded.tiles]
        scene, finest = solve(tiles)[0], model.decimations.index(self.scale)

        def response(changes: Sequence[Tensor]) -> Tensor:
            return solve([a + b for a, b in zip(tiles, changes, strict=True)])[0] - scene

        def to_noise(share: float, white: Callable[..., Tensor]) -> Tensor:
            drawn = [share * s * white(*tile.shape) for s, tile in zip(noise, tiles, strict=True)]
            return response(drawn) / (share * noise[finest])

        operator = setup.model.operator
        resolved = Solver(operator, scene_power(*frequencies_of(operator.information))).resolved()
        transfer = model.transfers[finest].abs() * self.scale
        return Probe(scene, lambda p: response(model(p)), to_noise, resolved.mean(0), transfer)

    @functools.cached_property
    def _shared(self) -> _Setup:
        return self._setup_at(self.typical)

    @torch.inference_mode()
    def _setup_at(self, core: Core) -> _Setup:
        capture, errors = self.capture, None
        if capture.field:
            middle = np.array([span.start + span.stop for span in core]) / 2 / self.tiling.output
            blur = capture.field.at(middle, SIGMA_MARGIN).on_grid(self.scale)
            capture = replace(capture, calibration=replace(capture.calibration, blurs=[blur]))
        wanted = self.tiling.wanted(self.method.stride)
        model = CaptureModel(capture, self.method, self.scale, self.tiling.shape, wanted)
        if self.measures_uncertainty:
            step = grid_step(model.problem.model.decimations)
            side = step * math.ceil(ERROR_GRID_PX / step)
            errors = StandardErrors(
                CaptureModel(capture, self.method, self.scale, (side, side), wanted).operator
            )
        normalised = replace(capture, frames=self.frames)
        loader = CaptureLoader(normalised, model.problem, self.tiling, self.method)
        return _Setup(model, loader, errors)

    def _cut(self, index: int) -> NDArray:
        return self.capture.cuts_px[index] // (self.frames[index].decimation * self.scale)

    def _finished(self, setup: _Setup, loaded: LoadedCapture, scene: Tensor) -> Tile:
        weights, problem = self._weights(loaded), setup.model.problem
        residual, maps = np.zeros(problem.noise.shape), [self._no_map]
        is_typical = loaded.core == self.typical
        misfits = setup.model.misfits(loaded.tiles, scene) if is_typical or self.maps_misfit else []
        for i, (misfit, own) in enumerate(zip(misfits, weights, strict=False)):
            size = problem.model.decimations[i]
            squares = misfit[:, *self.tiling.inner(loaded.core, size)].cpu().numpy() ** 2
            if is_typical:
                residual[i] = np.sqrt((squares * own).sum((1, 2)) / own.sum((1, 2)).clip(1))
            if self.maps_misfit:
                maps += [self._misfit_map(s, w, size) for s, w in zip(squares, own, strict=True)]
        precisions = problem.noise.cpu().numpy() ** -2
        sums = [own.sum((1, 2)) @ p for own, p in zip(weights, precisions, strict=True)]
        shares = np.divide(sums, sum(sums) or 1) * weights[0][0].size
        image = self._image(scene, loaded.core, loaded.blanks, loaded.floor, setup.errors)
        return Tile(image, residual, np.fmax.reduce(maps), shares)

    def _weights(self, loaded: LoadedCapture) -> list[NDArray]:
        """Each frame's within the core."""
        return [
            np.broadcast_to(np.float32(1) if own is None else own, tile.shape)[
                :, *self.tiling.inner(loaded.core, frame.decimation * self.scale)
            ]
            for tile, own, frame in zip(loaded.tiles, loaded.weights, self.frames, strict=True)
        ]


def _stacked(tiles: Sequence[Tensor]) -> Tensor:
    return torch.stack(tuple(tiles)) if len(tiles) > 1 else tiles[0][None]
