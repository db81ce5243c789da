"""Pan-sharpening from files to a file: where the frames lie, and the output's metadata."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
from affine import Affine

from apertura.io.captures import CaptureFiles, open_capture
from apertura.io.georeferencing import Georeferencing
from apertura.io.placement import start_warps
from apertura.io.profiles import Band, Profile
from apertura.pipeline.band_grids import ratio_by_size
from apertura.pipeline.band_solver import BandSolver
from apertura.pipeline.jobs import Job
from apertura.pipeline.pansharpening import BandPlan
from apertura.pipeline.solving import SceneSolver


@dataclass(frozen=True)
class BandJob(Job):
    """A job whose first frame is the fine one. Its window is in that frame's pixels."""

    plan: BandPlan

    def open(self) -> CaptureFiles:
        arguments = self.frames, None, self.nodata, self.masks, True
        whole = open_capture(*arguments)
        if not self.window:
            return whole
        part = open_capture(*arguments, window=self.window)
        if all(start_warps(whole.sources, 0)[1:]):
            return part
        # The whole frames share a corner, but their windows do not.
        fine, sources = whole.sources[0], []
        for own, source, raster in zip(whole.sources, part.sources, part.rasters, strict=True):
            grid = Affine.scale(ratio_by_size(fine, own)) @ raster.view.transform
            sources.append(replace(source, place=Georeferencing(transform=grid)))
        return replace(part, sources=sources)

    def encoding(self, capture: CaptureFiles) -> Profile:
        """Return the coarse frames' profiles as one, with any copied bands among theirs."""
        fine, *coarse = (raster.profile for raster in capture.rasters)
        parts = [*coarse, fine] if self.plan.copied else coarse
        bands = [band for profile in coarse for band in profile.bands]
        for place, own in sorted(self.plan.copied.items()):
            bands.insert(place, fine.bands[own])
        # A value that only some of the frames keep free cannot mark the gaps of all.
        same_nodata = len({str(profile.nodata) for profile in parts}) == 1
        return replace(
            coarse[0],
            dtype=np.result_type(*(profile.dtype for profile in parts)).name,
            bands=bands,
            nodata=coarse[0].nodata if same_nodata else None,
            bits=max(p.bits or 0 for p in parts) if all(p.bits for p in parts) else None,
            alpha=False,
        )

    def profile(self, capture: CaptureFiles, solver: SceneSolver) -> Profile:
        """Return the `encoding` on the fine frame's grid, with each band's camera in its tags."""
        assert isinstance(solver, BandSolver)
        grid = solver.grids[0]
        top, left = grid.start(np.zeros((2, 1)))[:, 0].tolist()
        profile = self.encoding(capture).regridded(1 / grid.found.coarse.ratio, top, left)
        place = capture.rasters[0].profile.place or profile.place
        return replace(profile, place=place, bands=_tagged(profile.bands, solver))


def _tagged(bands: Sequence[Band], solver: BandSolver) -> list[Band]:
    return [
        replace(band, tags={**band.tags, "APERTURA_CAMERA": json.dumps(asdict(own))})
        if own
        else band
        for band, own in zip(bands, solver.cameras, strict=True)
    ]
