"""`apertura psf`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from apertura.cli import options
from apertura.cli.terminal import as_json_text, console_output, print_table, say
from apertura.errors import InputError
from apertura.io.locations import Location, locate
from apertura.outputs import check_outputs, staged
from apertura.progress import tracked
from apertura.text import number

MAX_PLOTTED = 16


def psf(
    images: Annotated[
        list[Location],
        Argument(parser=locate, help="Rasters. With optics or manet, one capture's."),
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The GeoTIFF to write. Several are numbered: NAME-1.tif."),
    ] = None,
    method: Annotated[
        str, Option(help="auto, examples, lucy, edges, lines, points, psf-bp or manet.")
    ] = "auto",
    scale: options.Scale = 1,
    examples: options.Examples = None,
    shape: Annotated[str, Option(help="With examples: gaussian or pillbox.")] = "gaussian",
    optics: options.AnyOptics = None,
    weights: options.Weights = None,
    nodata: options.Nodata = None,
    plot: options.Plot = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Find each image's PSF, and write it as a raster that `restore --psf` reads.

    \b
    Examples:
      apertura psf soft.tif -o psf.tif --plot map.png
      apertura psf soft.tif --method examples --examples sharp_images --scale 2
    """
    options.check_ending(output, options.GEOTIFF)
    options.check_ending(plot, options.FIGURE)
    if plot and len(images) > MAX_PLOTTED:
        raise InputError(f"A plot holds at most {MAX_PLOTTED} images. Give fewer, or leave it out.")
    files = [output] if output else []
    if output and len(images) > 1:
        files = [output.with_stem(f"{output.stem}-{i + 1}") for i in range(len(images))]
    inputs = [*options.files_of(*images), *map(Path, filter(None, [optics, weights]))]
    check_outputs(filter(None, [*files, plot]), inputs, overwrite)

    from apertura.estimation import Estimator
    from apertura.io.captures import open_capture
    from apertura.io.psf_files import write_psf

    with console_output(quiet, as_json):
        estimator = Estimator.checked(len(images), method, scale, examples, shape, weights, optics)
        if estimator.plan:
            sources = open_capture(images, estimator.plan.instrument, nodata).sources
            psfs, shapes = estimator.of_capture(sources), [s.pixels.shape[1:] for s in sources]
        else:
            psfs, shapes = [], []
            for image in tracked(images, "Measuring", len(images)):  # each holds a file open
                (source,) = open_capture([image], None, nodata).sources
                psfs.append(estimator.of_image(source))
                shapes.append(source.pixels.shape[1:])
        with ExitStack() as outputs:
            for file, found in zip(files, psfs, strict=False):
                write_psf(outputs.enter_context(staged(file)), found.kernel, scale)
            if plot:
                from apertura.reports.psf_figure import draw_psf_map

                draw_psf_map(plot, psfs, shapes)

        records: list[dict[str, Any]] = [
            {
                "image": str(image),
                "output": str(files[index]) if files else None,
                "sigma_px": found.sigma_px,
                "doubt_px": found.doubt_px,
                "shift_px": found.shift_px,
                "varies_over_field": bool(found.field),
                "bands": [
                    dict(zip(("widest_px", "narrowest_px", "angle_deg"), band, strict=True))
                    for band in found.axes.tolist()
                ],
            }
            for index, (image, found) in enumerate(zip(images, psfs, strict=True))
        ]
        if as_json:
            print(as_json_text({"method": method.lower(), "scale": scale, "psfs": records}))
            return
        _print_psfs(records)
        for record in (record for record in records if record["varies_over_field"]):
            say(f"The blur of {record['image']} varies. This is its mean: see `calibrate`.")
        if files:
            say(f"Wrote {', '.join(map(str, files))}.")


def _print_psfs(records: list[dict[str, Any]]) -> None:
    rows = [
        [
            record["image"],
            f"{record['sigma_px']:.2f}",
            number(record["doubt_px"], ".2f"),
            "{:+.2f}, {:+.2f}".format(*record["shift_px"]),
            str(index + 1) if len(record["bands"]) > 1 else "all",
            "{widest_px:.2f} x {narrowest_px:.2f}".format(**band),
            f"{band['angle_deg']:.0f}" if band["widest_px"] > band["narrowest_px"] + 0.01 else "-",
        ]
        for record in records
        for index, band in enumerate(record["bands"])
    ]
    print_table(
        ["image", "sigma (px)", "error", "shift dy, dx", "band", "axes (px)", "angle"], rows
    )
