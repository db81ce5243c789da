"""`apertura restore`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from apertura.cli import options
from apertura.cli.terminal import as_json_text, manners, print_table, say
from apertura.errors import InputError
from apertura.outputs import check_outputs

if TYPE_CHECKING:
    from apertura.restoration import Outcome


def restore(
    frames: Annotated[list[Path], Argument(help="Rasters of one scene, in the optics' order.")],
    output: Annotated[Path, Option("--output", "-o", help="The GeoTIFF to write.")],
    optics: options.AnyOptics = None,
    psf: Annotated[
        list[Path] | None, Option(help="A known PSF: one for all frames, or repeated for each.")
    ] = None,
    scale: options.Scale = 1,
    method: Annotated[str, Option(help="unrolled, wiener, manet or mrf.")] = "unrolled",
    weights: options.Weights = None,
    examples: options.Examples = None,
    dtype: Annotated[
        str | None, Option(help="The output's type, if not the first frame's.")
    ] = None,
    nodata: options.Nodata = None,
    cog: Annotated[bool, Option("--cog", help="Write a Cloud Optimized GeoTIFF.")] = False,
    report: options.Report = None,
    device: options.Device = "cpu",
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Solve on this Dask cluster.")
    ] = None,
    workers: Annotated[
        int | None, Option(help="Solve on a new Dask cluster on this machine.", min=1, max=256)
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Make one sharp GeoTIFF from one or more frames of a scene.

    With no optics and no PSF, the blur is found from the frames. The same command resumes an
    interrupted job.

    \b
    Examples:
      apertura restore soft.tif -o sharp.tif --scale 2
      apertura restore wide.tif n0.tif n120.tif n240.tif --optics hwang2023 -o sharp.tif
    """
    inputs = [*frames, *(psf or []), *map(Path, filter(None, [optics, weights]))]
    check_outputs(filter(None, [output, report]), inputs, overwrite)
    options.check_ending(output, options.GEOTIFF)
    options.check_ending(report, options.PAGE)
    if scheduler and workers:
        raise InputError("--scheduler and --workers each choose a cluster. Give one of them.")

    from apertura import jobs
    from apertura.planning import Plan

    started, scheduling = time.perf_counter(), None
    if scheduler or workers:
        from apertura.scenes.cluster import on_cluster

        scheduling = on_cluster(scheduler, workers)
    with manners(quiet, as_json):
        plan = Plan.checked(
            len(frames),
            optics=optics,
            psfs=psf,
            method=method,
            scale=scale,
            weights=weights,
            examples=examples,
            device=device,
        )
        job = jobs.Job(frames, output, plan, dtype, nodata, cog, maps_misfit=bool(report))
        result = jobs.run(job, scheduling)
        if report:
            from apertura.reports.restoration_page import write_restoration_page

            write_restoration_page(report, job, result)

        names, total = [str(path) for path in frames], time.perf_counter() - started
        if as_json:
            record: dict[str, Any] = {"output": str(output), "optics": optics, "method": method}
            record |= {"scale": scale, "frames": names, **result.figures}
            record |= {"resumed_tiles": result.resumed_tiles}
            print(as_json_text(record | {"seconds": result.seconds | {"total": total}}))
            return
        print_calibration(names, result)
        if result.resumed_tiles:
            say(f"Resumed from {result.resumed_tiles} finished tile(s).")
        _, rows, columns = result.solver.shape
        say(f"Wrote {output}: {columns} x {rows} px in {total:.1f} s.")


def print_calibration(names: list[str], result: "Outcome") -> None:
    found, figures = result.calibration, result.figures
    turns = zip(found.rotations_deg, found.magnifications, strict=True)
    columns = {
        "frame": names,
        "shift dy, dx (px)": [f"{dy:+.3f}, {dx:+.3f}" for dy, dx in found.shifts_px],
        "turn": [f"{a:+.3f} deg, x {m:.4f}" for a, m in turns] * (found.turns != 1).any().item(),
        "aperture size": [" x ".join(f"{size:.1%}" for size in own) for own in figures["sizes"]],
        "blur sigma (px)": [f"{sigma:.2f}" for sigma in figures["sigma_px"]],
        "gain": [f"{gain:.3f}" for gain in found.gains.mean(1)],
        "noise": [f"{noise:.3g}" for noise in result.noise_sigma],
        "misfit/noise": [f"{residual:.2f}" for residual in result.residual],
    }
    shown = {heading: cells for heading, cells in columns.items() if any(cells)}
    print_table(list(shown), zip(*shown.values(), strict=True))
