"""Solves a stack, whose frames each have their own warp and weights."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from apertura.model import spectra
from apertura.model.forward import ForwardModel, grid_step
from apertura.model.warped import FINE
from apertura.optics.transfer import Shape
from apertura.pipeline.blanks import Blanks, floor_of
from apertura.pipeline.solving import ERROR_GRID_PX, Inspection, Probe, SceneSolver, Tile, moves_px
from apertura.pipeline.stack_loader import LoadedStack, StackLoader
from apertura.pipeline.tiles import Core, Tiling
from apertura.restoration.fourier import NormalOperator
from apertura.restoration.method import StackMethod, StackProblem, StackTileSolver
from apertura.restoration.stack.colour import BANDS_AT_ONCE
from apertura.restoration.stack.consensus import Misfit, Stack, reference_shading, shares
from apertura.restoration.uncertainty import StandardErrors

MARGIN_CELLS, MARGIN_WIDTHS = 8, 2.5  # the least margin, and that in widths of the blur
CORE_CELLS = (64, 256)
ERROR_FRAMES = 8  # stand for all in the standard errors
TILE_VALUES = 1_500_000  # over the frames and the bands that are solved together
WAITING_SHARE = 0.1  # the memory of a band that waits, over that of one that is being solved


def stack_tiling(
    cells: Shape, frames: int, bands: int, width_cells: float, scale: int, stride: int
) -> Tiling:
    """Tiles that get smaller as the frames get more, so that their memory stays the same."""
    planes = frames * (min(bands, BANDS_AT_ONCE) + WAITING_SHARE * max(bands - BANDS_AT_ONCE, 0))
    side = int(math.sqrt(TILE_VALUES / planes)) - 3 * MARGIN_CELLS
    core = int(np.clip(side, *CORE_CELLS))
    least = MARGIN_CELLS if max(cells) > core else MARGIN_CELLS // 2  # a lone tile has no seams
    margin = 2 * math.ceil(max(least, MARGIN_WIDTHS * width_cells) / 2)
    core_px, output = scale * core, (scale * cells[0], scale * cells[1])
    return Tiling.with_margin(
        output, grid_step([scale], stride), scale * margin, core_px, fades=False
    )


@dataclass(frozen=True, eq=False)
class StackSolver(SceneSolver):
    """The frames are read on a grid of cells, each `scale` output pixels wide.

    Attributes:
        noise: Each band's usual error, at unit contrast.
        error_colour: The error's power in slopes over that in the finest checkerboard: 1 if white.
        reference: Which of the used frames the output follows, or None for their consensus.
        local: Whether each tile refines the warps for itself.
    """

    method: StackMethod
    noise: NDArray
    error_colour: float
    reference: int | None
    local: bool

    def set_up(self) -> None:
        _ = self._loader, self._solve

    def load(self, core: Core) -> tuple[Core, LoadedStack]:
        return core, self._loader(self.tiling.window(core, self.scale)[0], self.noise)

    @torch.inference_mode()
    def solve_loaded(self, batch: Sequence[tuple[Core, LoadedStack]]) -> list[Tile]:
        return [self._solved(core, loaded) for core, loaded in batch]

    @torch.inference_mode()
    def inspect(self) -> list[Inspection]:
        core, loaded = self.load(self.typical)
        inner = np.s_[..., *self.tiling.inner(core, self.scale)]
        found = loaded.by_frame(self._fused(loaded.stack)[1].weights)[0].mean(0)[inner]
        weights = (found / found.amax(0).clamp(min=1e-9)).cpu().numpy()
        corner = np.array([span.start // self.scale for span in core])
        return [
            Inspection(
                self._shown(samples)[inner],
                own,
                moves_px(frame, corner, own.shape, self.scale),
            )
            for frame, samples, own in zip(loaded.frames, loaded.samples, weights, strict=True)
        ]

    def probe(self) -> Probe:
        stack = self.load(self.typical)[1].stack.to(self.method.device)
        scene, cells = self._fused(stack)[0], stack.values.shape[-2:]

        def response(change: Tensor) -> Tensor:
            return self._fused(replace(stack, values=stack.values + change))[0] - scene

        def to_scene(pattern: Tensor) -> Tensor:
            fine = spectra.resampled(
                spectra.to_spectrum(pattern), (FINE * cells[0], FINE * cells[1])
            )
            return response(stack.model(fine[None]))

        def to_noise(share: float, white: Callable[..., Tensor]) -> Tensor:
            added = share * stack.noise
            return response(added * white(*stack.values.shape)) / added[0, :, 0]

        signal = stack.model.mean_power()
        resolved = signal / (signal + stack.ridge(len(self.frames)))
        maps = (spectra.cropped(p[0], self.tiling.shape) for p in (resolved, signal.sqrt()))
        return Probe(scene, to_scene, to_noise, next(maps).mean(0), next(maps))

    @functools.cached_property
    def _loader(self) -> StackLoader:
        rows, columns = (side // self.scale for side in self.tiling.shape)
        return StackLoader(self.frames, (rows, columns), self.reference, self.local)

    @functools.cached_property
    @torch.inference_mode()
    def _solve(self) -> StackTileSolver:
        found = self.calibration
        problem = StackProblem(
            self.tiling.shape,
            self.scale,
            found.blurs,
            found.shifts_px,
            self.noise,
            self.error_colour,
            found.band_correlation,
        )
        return self.method.prepare(problem)

    @functools.cached_property
    def _errors(self) -> StandardErrors | None:
        if not self.measures_uncertainty:
            return None
        found, count = self.calibration, min(len(self.frames), ERROR_FRAMES)
        model = ForwardModel.from_blurs(
            found.blurs[:count], found.shifts_px[:count], [self.scale] * count, (ERROR_GRID_PX,) * 2
        )
        noise = torch.from_numpy(self.noise * math.sqrt(count / len(self.frames))).float()
        return StandardErrors(NormalOperator(model, noise.expand(count, -1)))

    def _fused(self, stack: Stack) -> tuple[Tensor, Misfit]:
        """The tile's `(bands, rows, columns)` scene on the output's grid, and the misfit."""
        stack = stack.to(self.method.device)
        scene, misfit = self._solve(stack)
        if self.reference is not None:
            shading = reference_shading(stack, misfit)[:, :, 0]
            scene = scene + functional.interpolate(
                shading, scale_factor=self.scale, mode="bilinear"
            )
        return scene[0], misfit

    def _solved(self, core: Core, loaded: LoadedStack) -> Tile:
        corner, cells = self.tiling.window(core, self.scale)[0], loaded.stack.values.shape[-2:]
        blanks = Blanks.of(
            loaded.samples,
            self.scale,
            self.tiling.kept(core),
            lambda i: loaded.frames[i].stored(corner, cells),
        )
        if blanks and blanks.missing.all():
            return self._unseen(core)
        scene, misfit = self._fused(loaded.stack)
        inner = np.s_[..., *self.tiling.inner(core, self.scale)]
        found, residuals = (
            loaded.by_frame(part[inner]).cpu() for part in (misfit.weights, misfit.residual)
        )
        weights = shares(found)[0].numpy()
        squares = (residuals / loaded.stack.noise)[0].square().numpy()
        residual, mapped = np.zeros(self.calibration.gains.shape), self._no_map
        if core == self.typical:
            own = self.calibration.noise_sigma / (
                self.calibration.gains * self.calibration.contrast
            )
            means = (weights * squares).sum((2, 3)) / (weights.sum((2, 3)) + 1e-9)
            residual = np.sqrt(means.T) * self.noise / own
        if self.maps_misfit:
            seen = np.broadcast_to(weights, squares.shape).sum(1)
            bands = zip((weights * squares).sum(1), seen, strict=True)
            mapped = np.fmax.reduce([self._misfit_map(*band, self.scale) for band in bands])
        floor = floor_of(loaded.frames, loaded.samples)
        image = self._image(scene, core, blanks, floor, self._errors)
        return Tile(image, residual, mapped, weights.mean(0).sum((1, 2)))
