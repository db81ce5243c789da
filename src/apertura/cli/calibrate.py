"""`apertura calibrate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from apertura.cli import options
from apertura.cli.terminal import as_json_text, console_output, print_table, say
from apertura.io.locations import Location, locate
from apertura.outputs import check_outputs


def calibrate(
    images: Annotated[
        list[Location], Argument(parser=locate, help="Whole images of one camera, of any scenes.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The calibration file to write.")],
    bands: options.Bands = None,
    nodata: options.Nodata = None,
    plot: options.Plot = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Measure a camera once, for `restore --calibration` to use on any of its images.

    \b
    Examples:
      apertura calibrate tile*.tif -o camera.safetensors --plot blur.png
      apertura restore --each tile*.tif --calibration camera.safetensors -o sharp
    """
    from apertura.io.inputs import frames_of

    frames = frames_of(images, bands, stack_bands=False)
    check_outputs(filter(None, [output, plot]), options.files_of(*frames), overwrite)
    options.check_ending(plot, options.FIGURE)

    from apertura.calibration.camera import pooled
    from apertura.estimation import PSF, calibrate_sources
    from apertura.io.captures import open_capture

    with console_output(quiet, as_json):
        sources = [open_capture([frame], None, nodata).sources[0] for frame in pooled(frames)]
        camera = calibrate_sources(sources, output)
        psf = PSF.of(camera.sensors[0].blur, scale=1)
        if plot:
            from apertura.reports.psf_figure import draw_psf_map

            draw_psf_map(plot, [psf], [camera.shape[1:]])
        record: dict[str, Any] = {
            "output": str(output),
            "shape": camera.shape,
            "sigma_px": psf.sigma_px,
            "varies_over_field": bool(psf.field),
            "bands": camera.figures,
        }
        if as_json:
            print(as_json_text(record))
            return
        _print_bands(record["bands"])
        varies = " on average, and varies over the field" if psf.field else ""
        say(f"The blur's sigma is {psf.sigma_px:.2f} px{varies}.")
        say(f"Wrote {output}, from {len(sources)} image(s).")


def _print_bands(bands: list[dict[str, Any]]) -> None:
    rows = (
        [
            str(band["band"]),
            f"{band['noise_sigma']:.3g}",
            "yes" if band["striped"] else "no",
            str(band["dead_lines"]),
            str(band["bad_pixels"]),
            "{:+.2f}, {:+.2f}".format(*band["offset_px"]),
        ]
        for band in bands
    )
    print_table(
        ["band", "noise", "stripes", "dead lines", "bad pixels", "offset dy, dx (px)"], rows
    )
