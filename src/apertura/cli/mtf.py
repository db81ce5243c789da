"""`apertura mtf`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from apertura.cli import options
from apertura.cli.terminal import as_json_text, console_output
from apertura.errors import InputError
from apertura.outputs import check_outputs, staged

if TYPE_CHECKING:
    from apertura.io.surveys import Measured
    from apertura.optics.instrument import Channel


def mtf(
    image: options.Raster,
    target: Annotated[str, Option(help="edge, line (a bridge) or points (stars).")] = "edge",
    width_px: Annotated[float | None, Option(help="A line's width. Else it is fitted.")] = None,
    roi: Annotated[
        list[str] | None,
        Option(
            metavar="BOX|FILE",
            help="Rows and columns as TOP:BOTTOM,LEFT:RIGHT, or polygons in a .geojson or .shp "
            "file. May be repeated. Without it, the targets are found.",
        ),
    ] = None,
    model: Annotated[
        str, Option(help="adaptive, iso12233 (its 2024 edition) or bessel.")
    ] = "adaptive",
    chart: Annotated[
        bool, Option("--chart", help="The edges are true steps, so any overshoot is the camera's.")
    ] = False,
    band: Annotated[
        str | None, Option(metavar="N|all", help="Counted from 1. RGB gives luminance.")
    ] = None,
    bayer: Annotated[
        str | None, Option(metavar="RGGB", help="Measure each colour of a raw mosaic.")
    ] = None,
    gamma: Annotated[float, Option(help="Undo an encoding, such as 2.2.")] = 1.0,
    pitch_um: Annotated[float | None, Option(help="The pixel pitch, for cycles per mm.")] = None,
    optics: options.AnyOptics = None,
    channel: Annotated[str | None, Option(help="With optics: its name or number.")] = None,
    nodata: options.Nodata = None,
    csv: Annotated[Path | None, Option(help="Write the MTF curves here.")] = None,
    plot: options.Plot = None,
    field_map: Annotated[
        Path | None, Option("--map", help="Draw the MTF over the field here.")
    ] = None,
    psf: Annotated[Path | None, Option(help="Write the PSF here, for `restore --psf`.")] = None,
    scale: options.Scale = 1,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Measure the MTF from slanted edges, thin lines or points, with 95% intervals.

    \b
    Examples:
      apertura mtf scene.tif --report mtf.html
      apertura mtf target.tif --roi 18:42,30:62 --csv curve.csv
      apertura mtf bridge.tif --target line --width-px 1.2
      apertura mtf stars.tif --target points --optics telescope --plot mtf.png
    """
    inputs = [*options.files_of(image), *map(Path, filter(None, [optics, *(roi or [])]))]
    check_outputs(filter(None, [csv, plot, field_map, psf, report]), inputs, overwrite)
    options.check_ending(plot, options.FIGURE)
    options.check_ending(field_map, options.FIGURE)
    options.check_ending(psf, options.GEOTIFF)
    options.check_ending(report, options.PAGE)
    if pitch_um is not None and not 0.01 <= pitch_um <= 10_000:
        raise InputError(f"The pitch is {pitch_um:g} um. Give 0.01 to 10,000 micrometres.")

    from apertura.cli.mtf_tables import print_results
    from apertura.io.surveys import TargetRaster
    from apertura.mtf.procedure import Procedure
    from apertura.reports.edge_tables import Results, write_curves

    with console_output(quiet, as_json):
        procedure = Procedure(target.lower(), model.lower(), width_px, chart)
        raster = TargetRaster(image, gamma, bayer, nodata)
        design = _design(optics, channel, len(raster.bands))
        pitch_um = pitch_um or (design.pixel_pitch_um if design else None)
        with_field = bool(field_map or report) or procedure.target != "points"
        bands = [
            Results(measured, raster.profile.place, pitch_um, design, with_field)
            for measured in raster.measure(band, roi or [], procedure)
        ]
        each = [{"band": b.measured.bands[0], "name": b.measured.name, **b.record} for b in bands]
        several = len(bands) > 1 or (band or "").lower() == "all"
        record = {"image": str(image), "target": procedure.target, "model": procedure.model}
        text = as_json_text(record | ({"bands": each} if several else bands[0].record))
        if all(results.measured.refusal for results in bands):
            if as_json:
                print(text)
            raise InputError(bands[0].measured.refusal)

        with ExitStack() as outputs:
            if csv:
                write_curves(outputs.enter_context(staged(csv)), bands)
            if plot:
                from apertura.reports.edge_figure import summary_figure

                summary_figure(bands).savefig(outputs.enter_context(staged(plot)), dpi=110)
            if field_map:
                from apertura.reports.edge_map import map_figure

                map_figure(bands).savefig(outputs.enter_context(staged(field_map)), dpi=110)
            if psf:
                _write_psf(outputs.enter_context(staged(psf)), [b.measured for b in bands], scale)
            if report:
                from apertura.reports.edge_page import write_edge_page

                draft = outputs.enter_context(staged(report))
                write_edge_page(draft, image, bands, procedure, nodata)
        if as_json:
            print(text)
        else:
            print_results(bands, procedure.target, list_rejected=bool(roi))


def _design(optics: str | None, channel: str | None, bands: int) -> "Channel | None":
    if not optics:
        if channel:
            raise InputError("A channel is part of an instrument. Give that with --optics.")
        return None

    from apertura.mtf.design import choose_channel
    from apertura.optics.instrument import load_instrument

    return choose_channel(load_instrument(optics), channel, bands)


def _write_psf(path: Path, bands: "list[Measured]", scale: int) -> None:
    """Write one kernel for each band that was measured."""
    import numpy as np

    from apertura.calibration.blur.edges import blur_of_survey
    from apertura.calibration.blur.points import blur_of_points
    from apertura.io.psf_files import write_psf
    from apertura.model.validation import check_scale
    from apertura.mtf.survey import Survey

    check_scale(scale)
    kernels = []
    for measured in bands:
        if measured.refusal:
            raise InputError(f"There is no PSF for {measured.name}. {measured.refusal}")
        found = measured.result
        blur = (
            blur_of_survey(found, scale)
            if isinstance(found, Survey)
            else blur_of_points(found, scale)
        )
        kernels.append(blur.kernel[0])
    side = max(map(len, kernels))
    write_psf(path, np.array([np.pad(k, (side - len(k)) // 2) for k in kernels]), scale)
