"""A job's rasters, written as its tiles are finished: the image, and its standard errors."""

import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from apertura.io.geotiff import Block, RasterWriter, block_areas, raster_writer
from apertura.io.profiles import Profile
from apertura.io.rasters import RasterPixels
from apertura.outputs import staged
from apertura.pipeline.in_memory import Outcome
from apertura.pipeline.solving import SceneSolver
from apertura.pipeline.tile_store import TileStore, work_folder
from apertura.pipeline.tiles import Core
from apertura.threads import prefetched_map

ASSEMBLERS = 2  # threads that make blocks while GDAL compresses earlier ones
VERDICT_TAG = "APERTURA_VERDICT"


@dataclass(frozen=True)
class OutputRaster:
    """A file to write, with its bands' place in a tile's `image`."""

    path: Path
    profile: Profile
    layers: slice


@contextmanager
def staged_writers(
    rasters: Sequence[OutputRaster], shape: Sequence[int], cog: bool
) -> Iterator[list[RasterWriter]]:
    """Open the rasters in their work folders. None gets its name until all are whole."""
    with ExitStack() as stack:
        drafts = [stack.enter_context(staged(r.path, work_folder(r.path))) for r in rasters]
        yield [
            stack.enter_context(raster_writer(draft, shape, raster.profile, cog))
            for draft, raster in zip(drafts, rasters, strict=True)
        ]


@dataclass(frozen=True)
class Assembly:
    """Blends a scene's tiles into rasters. `first` is the frame whose grid and alpha they take."""

    solver: SceneSolver
    store: TileStore
    first: RasterPixels
    rasters: Sequence[OutputRaster]

    def write(self, writers: Sequence[RasterWriter], finished: Iterable[Core]) -> None:
        """Write each block as soon as the cores that it needs are among the `finished`."""
        for area, blocks in prefetched_map(self._blocks, self._ready(finished), ASSEMBLERS):
            for writer, block in zip(writers, blocks, strict=True):
                writer.write(area, block)

    def _ready(self, finished: Iterable[Core]) -> Iterator[Core]:
        """The blocks' areas, in one order whatever that of the cores."""
        tiling, done = self.solver.tiling, set()
        waiting = deque(block_areas(tiling.output, self.solver.layers))
        for core in finished:
            done.add(str(core))
            while waiting and done.issuperset(map(str, tiling.contributors(waiting[0]))):
                yield waiting.popleft()

    def _blocks(self, area: Core) -> tuple[Core, list[Block]]:
        tiling = self.solver.tiling
        tiles = (self.store.read(core, "image") for core in tiling.contributors(area))
        layers = tiling.blend(area, tiles, self.solver.layers)
        return area, [
            Block.of(layers[r.layers], r.profile, self._opacity(area) if r.profile.alpha else None)
            for r in self.rasters
        ]

    def _opacity(self, area: Core) -> NDArray | None:
        if not self.first.profile.alpha:  # a PNG has alpha in place of nodata or a mask, too
            return None
        pixel_px = self.solver.enlargement
        rows, columns = (((np.arange(s.start, s.stop) + 0.5) / pixel_px).astype(int) for s in area)
        opacity = self.first.opacity(
            slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        )
        return opacity[np.ix_(rows - rows[0], columns - columns[0])]


def error_profile(image: Profile) -> Profile:
    """Return the profile of an image's standard errors, which have its scale but no offset."""
    bands = [replace(band, offset=0.0) for band in image.bands]
    return Profile("float32", bands, image.place, np.nan, tags=image.tags, photo=image.photo)


def provenance(solver: SceneSolver, outcome: Outcome) -> Mapping[str, str]:
    """Return the tags that say how an output was made. They hold no path, since it is handed on."""
    return {
        "APERTURA_VERSION": version("apertura"),
        "APERTURA_METHOD": solver.method.name,
        "APERTURA_WEIGHTS": solver.method.origin or "none",
        "APERTURA_SCALE": str(solver.scale),
        "APERTURA_CALIBRATION": json.dumps(outcome.figures),
        VERDICT_TAG: outcome.verdict,
        "APERTURA_REASONS": json.dumps(outcome.reasons),
    }
