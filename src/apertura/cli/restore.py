"""`apertura restore`."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from apertura.cli import options
from apertura.cli.terminal import print_table, say
from apertura.errors import InputError
from apertura.outputs import check_outputs

if TYPE_CHECKING:
    from apertura.restoration import Restoration


def restore(
    frames: Annotated[list[Path], Argument(help="One raster for each channel, in their order.")],
    output: Annotated[Path, Option("--output", "-o", help="The GeoTIFF to write.")],
    optics: options.Optics,
    scale: options.Scale = 1,
    method: Annotated[str, Option(help="unrolled, or wiener: linear and faster.")] = "unrolled",
    weights: Annotated[Path | None, Option(help="Weights from `apertura train`.")] = None,
    dtype: Annotated[
        str | None, Option(help="The output's type, if not the first frame's.")
    ] = None,
    nodata: options.Nodata = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Fuse the frames of one scene into one sharp GeoTIFF.

    \b
    Example:
      apertura restore wide.tif n0.tif n120.tif n240.tif --optics hwang2023 -o sharp.tif
    """
    check_outputs([output], [*frames, Path(optics), *filter(None, [weights])], overwrite)
    if output.suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"{output} would be a GeoTIFF. End its name with .tif.")

    from apertura import restoration
    from apertura.optics.instrument import load_instrument
    from apertura.scenes.captures import read_capture
    from apertura.scenes.rasters import write_raster

    started = time.perf_counter()
    instrument, names = load_instrument(optics), [str(path) for path in frames]
    rasters = read_capture(frames, instrument, scale, nodata)
    profile = rasters[0].profile.as_dtype(dtype) if dtype else rasters[0].profile
    seconds = {"read": time.perf_counter() - started}

    result = restoration.restore(
        [raster.pixels for raster in rasters],
        optics=instrument,
        method=method,
        scale=scale,
        weights=weights,
        names=names,
    )
    solved = time.perf_counter()
    write_raster(output, result.image, profile.regridded(1 / (instrument.pixel_ratios[0] * scale)))
    seconds |= result.seconds | {"write": time.perf_counter() - solved}
    seconds["total"] = time.perf_counter() - started

    if as_json:
        settings = {"output": str(output), "optics": optics, "method": method, "scale": scale}
        print(json.dumps(settings | {"frames": names} | _figures(result) | {"seconds": seconds}))
    else:
        print_calibration(names, result)
        _, rows, columns = result.image.shape
        say(f"Wrote {output}: {columns} x {rows} px in {seconds['total']:.1f} s.")


def print_calibration(names: list[str], result: "Restoration") -> None:
    print_table(
        ["frame", "shift dy, dx (px)", "aperture size", "gain", "noise", "misfit/noise"],
        (
            [
                name,
                "{:+.3f}, {:+.3f}".format(*result.shifts_px[i]),
                " x ".join(f"{size:.1%}" for size in result.calibration.blurs[i].size),
                f"{result.calibration.gains[i].mean():.3f}",
                f"{result.noise_sigma[i]:.3g}",
                f"{result.residual[i]:.2f}",
            ]
            for i, name in enumerate(names)
        ),
    )


def _figures(result: "Restoration") -> dict[str, Any]:
    return {
        "shifts_px": result.shifts_px.tolist(),
        "sizes": [list(blur.size) for blur in result.calibration.blurs],
        "gains": result.calibration.gains.tolist(),
        "offsets": result.calibration.offsets.tolist(),
        "noise_sigma": result.noise_sigma.tolist(),
        "residual": result.residual.tolist(),
    }
