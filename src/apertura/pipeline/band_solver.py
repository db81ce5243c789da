"""Solves coarse bands on a fine frame's grid, tile by tile."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from apertura.calibration.band_cameras import (
    BandCalibration,
    BandCamera,
    MeasuredGrid,
    by_frame,
    in_given_order,
)
from apertura.calibration.band_statistics import detail_of
from apertura.calibration.concerns import Concern
from apertura.data.arrays import Pixels, SomeBands
from apertura.model.band_sampling import band_mtf, equivalent_variance
from apertura.model.filters import smoothed
from apertura.model.frames import Window
from apertura.model.spectra import frequencies_of, to_spectrum
from apertura.optics.transfer import Shape
from apertura.pipeline.band_loader import LoadedGrid
from apertura.pipeline.blanks import Blanks
from apertura.pipeline.code_bands import CodeBands
from apertura.pipeline.solving import Inspection, Probe, SceneSolver, Tile, moves_px
from apertura.pipeline.tiles import Core, Tiling
from apertura.restoration.bands.injection import BandPair, Injection, trust
from apertura.restoration.bands.methods import BandMethod
from apertura.restoration.bands.network import CELLS
from apertura.restoration.verdict import Verdict

MARGIN_PX, MARGIN_SIGMAS = 2.5, 2.5  # in coarse pixels, and what the PSF's sigma adds to that
LEAST_MARGIN_PX = 12  # in fine pixels, for the network
CORE_PX, CORE_RANGE_PX = 112, (224, 448)  # in coarse pixels, and in fine ones
LEAST_MARGINS = 6  # across a core
MODEL_ERROR = 0.05  # of a band's detail; a Gaussian PSF describes no real camera better
CONTRAST_PX = 16.0  # a sigma, in coarse pixels
TILE_PLANES = 24  # bands times guides, past which tiles get smaller

Loaded = tuple[Core, list[LoadedGrid]]


def band_tiling(output: Shape, grids: Sequence[MeasuredGrid]) -> Tiling:
    """Small tiles, since the cost of the cameras' matrices for each pixel grows with their side."""
    found = [grid.found for grid in grids]
    reach = max(
        own.coarse.ratio
        * float(
            MARGIN_PX
            + MARGIN_SIGMAS * equivalent_variance(own.blur).max().sqrt()
            + own.offsets.abs().max()
        )
        for own in found
    )
    planes = sum(own.statistics.gains.numel() for own in found)
    core = np.clip(CORE_PX * min(own.coarse.ratio for own in found), *CORE_RANGE_PX)
    core *= min(TILE_PLANES / planes, 1) ** 0.5
    margin = 2 * math.ceil(max(reach, LEAST_MARGIN_PX) / 2)
    # There are no FFTs, so any whole number of cells will do for a side.
    step = max(CELLS)
    counts = np.ceil(np.divide(output, max(core, LEAST_MARGINS * margin)))
    rows, columns = (step * np.ceil(output / counts / step)).astype(int).tolist()
    overlap = step * math.ceil(3 * margin / step)
    return Tiling(output, (rows + overlap, columns + overlap), (rows, columns), margin, fades=False)


class CopiedBands(CodeBands):
    """Bands of the fine frame that are wanted in the output, among those that are solved."""

    @classmethod
    def of(cls, fine: Pixels, copied: Mapping[int, int], solved: int) -> Self | None:
        if not copied:
            return None
        bands = range(solved + len(copied))
        pixels = SomeBands(fine, [copied.get(band, 0) for band in bands])
        return cls(pixels, sorted(copied), [band for band in bands if band not in copied])

    def concerns(self, of_solved: Sequence[Concern]) -> list[Concern]:
        *renumbered, note = super().concerns(of_solved)
        return [*renumbered, replace(note, reason="Copied from the fine frame.")]


@dataclass(frozen=True, eq=False)
class BandSolver(SceneSolver):
    """The first of its frames is the fine one. Each grid of coarse ones is solved against that."""

    calibration: BandCalibration
    method: BandMethod  # type: ignore[assignment]
    grids: Sequence[MeasuredGrid]
    copied: Mapping[int, int]

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.calibration.bands) + len(self.copied), *self.tiling.output

    @property
    def cameras(self) -> list[BandCamera | None]:
        """Each output band's, or None for one that is copied."""
        solved = iter(self.calibration.bands)
        return [None if band in self.copied else next(solved) for band in range(self.shape[0])]

    def verdict(self, residual: NDArray) -> Verdict:
        """Each band is judged against the one frame that it is from."""
        return super().verdict(residual * (np.arange(len(residual))[:, None] == self._sources))

    def set_up(self) -> None:
        """Nothing takes long enough to be worth sharing."""

    def load(self, core: Core) -> Loaded:
        return core, self._read(self.tiling.window(core, 1)[0], self.tiling.shape)

    @torch.inference_mode()
    def solve_loaded(self, batch: Sequence[Loaded]) -> list[Tile]:
        return [self._solved(core, grids) for core, grids in batch]

    def before(self, corner: NDArray, shape: NDArray) -> NDArray:
        """The coarse bands as they were given, each fine pixel with its nearest."""
        rim, parts = 2 * self.tiling.margin, []
        area = slice(rim, rim + shape[0]), slice(rim, rim + shape[1])
        for grid in self.grids:
            place = replace(grid.found.coarse, warp=grid.start).under(corner - rim, shape + 2 * rim)
            window, within = place.read(), place.nearest(area, np.zeros((len(grid.sources), 2)))
            parts.append((window.values[within], window.flags[within]))
        return self._shown(Window(*map(self._joined, zip(*parts, strict=True))))

    @torch.inference_mode()
    def inspect(self) -> list[Inspection]:
        """The fine frame, with its weight and the first grid's warp. Then the others."""
        core, (grid, *_) = self.load(self.typical)
        pair, inner = grid.pair(self.method.device), np.s_[..., *self.tiling.inner(core)]
        trusted = trust(Injection.of(pair).change) * pair.weights
        weights = pair.sampling.interpolated(trusted[:, :, None]).mean((0, 1, 2)).cpu().numpy()
        corner, shape = np.array([span.start for span in core]), np.array(weights[inner].shape)
        fine, values = self.frames[0], self.before(corner, shape)
        moves = moves_px(replace(fine, warp=grid.found.coarse.warp), corner, tuple(shape), 1)
        own = Inspection(
            grid.fine.values[inner] * fine.unit + fine.level, weights[inner].clip(0, 1), moves
        )
        others = (values[self._sources == index] for index in range(1, len(self.frames)))
        return [own, *(Inspection(v, np.isfinite(v).all(0) * 1.0, moves) for v in others)]

    def probe(self) -> Probe:
        """Of the first grid, for a pattern that has the scene's usual colour, as shading has."""
        pair = self.load(self.typical)[1][0].pair(self.method.device)
        scene, sampling = self.method.sharpen(pair)[0], pair.sampling
        gains = (pair.statistics.gains[..., 0] * pair.related + 1 - pair.related)[..., None, None]
        first = torch.eye(pair.fine.shape[1], device=scene.device)[0, :, None, None]

        def response(fine: Tensor, coarse: Tensor) -> Tensor:
            seen = pair.seen + sampling(fine[:, None])
            changed = replace(pair, fine=pair.fine + fine, coarse=pair.coarse + coarse, seen=seen)
            return self.method.sharpen(changed)[0] - scene

        def to_scene(pattern: Tensor) -> Tensor:
            coarse = gains * sampling(pattern[None, :, None])[:, :, 0]
            return response(first * pattern[None, :1], coarse) * gains[0] / gains.square().mean()

        def to_noise(share: float, white: Callable[..., Tensor]) -> Tensor:
            added = share * pair.statistics.noise[..., None, None]
            return response(0 * pair.fine, added * white(*pair.coarse.shape)) / added[0]

        fy, fx = (sampling.ratio * f for f in frequencies_of(to_spectrum(scene)))
        blurs = self.grids[0].found.blur.mean(0).to(scene.device)
        down = band_mtf(fy[:, 0], sampling.ratio, blurs[0])
        mtf = down[:, None] * band_mtf(fx[0], sampling.ratio, blurs[1])
        sampled, borrowed = fy.abs().maximum(fx) < 0.5, self.grids[0].found.coherence.mean()
        return Probe(
            scene, to_scene, to_noise, torch.where(sampled, 1, borrowed), abs(mtf * sampled)
        )

    @property
    def _sources(self) -> NDArray:
        return np.array([band.frame for band in self.calibration.bands])

    def _joined(self, parts: Sequence[NDArray]) -> NDArray:
        return in_given_order(self.grids, parts)

    def _read(self, corner: NDArray, shape: Shape) -> list[LoadedGrid]:
        fine, places = self.frames[0].read(corner, shape), []
        for grid in self.grids:
            place = grid.found.coarse.under(corner, shape)
            places.append(LoadedGrid(grid.found, fine, place, place.read(), self.tiling.output))
        return places

    def _solved(self, core: Core, grids: list[LoadedGrid]) -> Tile:
        if all(grid.missing.within(grid.coarse.flags).all() for grid in grids):
            return self._unseen(core)
        pairs = [grid.pair(self.method.device) for grid in grids]
        scenes = [self.method.sharpen(pair) for pair in pairs]
        residual, mapped = np.zeros(self.calibration.gains.shape), self._no_map
        if core == self.typical or self.maps_misfit:
            fits = (self._misfit(core, *same) for same in zip(grids, pairs, scenes, strict=True))
            squares, weights = map(self._joined, zip(*fits, strict=True))
            if core == self.typical:
                means = (squares * weights).sum((1, 2)) / (weights.sum((1, 2)) + 1e-9)
                residual = by_frame(np.sqrt(means), self._sources)
            if self.maps_misfit:
                mapped = self._misfit_map((squares * weights).max(0), weights.max(0), 1)

        kept = self.tiling.kept(core)
        scene = torch.from_numpy(self._joined([scene[0].cpu().numpy() for scene in scenes]))
        floor = self._joined([grid.floor for grid in grids])
        image = self._image(scene, core, self._blanks(grids, kept), floor)
        pixels = self._joined([pair.weights[0].sum((1, 2)).cpu().numpy() for pair in pairs])
        shares = np.bincount(self._sources, pixels)
        shares[0] = np.count_nonzero(grids[0].fine.flags == 0)
        return Tile(image, residual, mapped, shares)

    def _blanks(self, grids: list[LoadedGrid], kept: Core) -> Blanks | None:
        if not any(grid.has_blanks(kept) for grid in grids):
            return None
        parts = (vars(grid.blanks(kept)).values() for grid in grids)
        return Blanks(*map(self._joined, zip(*parts, strict=True)))

    def _misfit(
        self, core: Core, grid: LoadedGrid, pair: BandPair, scene: Tensor
    ) -> tuple[NDArray, NDArray]:
        """Each band's squared misfit over its error, and its weight, at the core's pixels."""
        residual = pair.sampling(scene[:, :, None])[:, :, 0] - pair.coarse
        # What the model misses grows with the contrast, and was measured at the scene's usual one.
        contrast = smoothed(detail_of(pair.coarse).square(), CONTRAST_PX).clamp(min=1)
        variance = contrast * (pair.statistics.noise[..., None, None] ** 2 + MODEL_ERROR**2)
        squares = (residual**2 / variance)[0].cpu().numpy()
        within = grid.place.nearest(self.tiling.inner(core), grid.found.offsets.numpy())
        return squares[within], (grid.coarse.flags == 0)[within].astype(np.float32)
