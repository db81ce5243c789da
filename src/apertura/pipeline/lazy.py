"""A result that Dask solves only where it is asked for."""

import numpy as np
from numpy.typing import NDArray

from apertura.errors import missing_extra
from apertura.io.data_arrays import data_array_like, without_offsets
from apertura.model.precision import no_autocast
from apertura.model.validation import Source
from apertura.pipeline.solving import SceneSolver
from apertura.pipeline.tiles import Core

try:
    import dask.array
    import xarray
    from dask.delayed import delayed
except ImportError as error:
    raise missing_extra("xarray") from error


def lazy_images(solver: SceneSolver, first: Source) -> list[xarray.DataArray]:
    """The image and any standard errors, with the first frame's attributes on a finer grid.

    There is one task for each tile.
    """
    shared = delayed(solver, pure=False, traverse=False)
    tiling = solver.tiling
    images = {str(core): delayed(_image, pure=False)(shared, core) for core in tiling.cores}

    def chunk(core: Core) -> dask.array.Array:
        parts = [images[str(neighbour)] for neighbour in tiling.contributors(core)]
        shape = solver.layers, *(span.stop - span.start for span in core)
        return dask.array.from_delayed(
            delayed(tiling.blend)(core, parts, shape[0]), shape, np.float32
        )

    data = dask.array.block([[list(map(chunk, row)) for row in tiling.rows]])
    bands = solver.shape[0]
    layers = (data[start : start + bands] for start in range(0, solver.layers, bands))
    image, *errors = (data_array_like(layer, first, solver.enlargement) for layer in layers)
    return [image, *map(without_offsets, errors)]


@no_autocast()
def _image(solver: SceneSolver, core: Core) -> NDArray:
    return solver.solve(core).image
