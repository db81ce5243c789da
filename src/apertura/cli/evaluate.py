"""`apertura evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from apertura.cli import options, score_tables, wald
from apertura.cli.terminal import as_json_text, console_output
from apertura.errors import InputError
from apertura.outputs import check_outputs, staged

if TYPE_CHECKING:
    from apertura.evaluation.trial import Candidate, Conditions
    from apertura.io.stack_folders import StackFolder
    from apertura.optics.instrument import Instrument
    from apertura.optics.sweep import Sweep


def evaluate(
    folder: Annotated[
        Path, Argument(help="A folder of sharp images or of stacks, or a fine frame.")
    ],
    coarse: wald.Coarse = None,
    optics: Annotated[
        list[str] | None,
        Option(
            metavar="NAME|FILE.toml", help="hwang2023 by default. Repeat it to compare designs."
        ),
    ] = None,
    method: Annotated[list[str] | None, Option(help="A method to run. May be repeated.")] = None,
    weights: Annotated[
        list[str] | None, Option(metavar="FILE|NAME", help="Weights to run too. May be repeated.")
    ] = None,
    sweep: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUES",
            help="One key of the instrument file to vary, as KEY=0,20,50 or KEY=FIRST:LAST:COUNT.",
        ),
    ] = None,
    examples: options.Examples = None,
    scale: options.Scale = 1,
    blind: Annotated[bool, Option("--blind", help="Do not tell the methods the optics.")] = False,
    seed: options.Seed = 0,
    size_error: options.SizeError = 0.0,
    altitude_km: options.Altitude = None,
    reflectance: options.Reflectance = 0.5,
    sun_elevation_deg: options.SunElevation = 45.0,
    device: options.Device = "cpu",
    plot: options.Plot = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Simulate captures of a folder, and score methods, weights or designs on the same ones.

    A folder of real stacks is fused instead, and scored against their references. With --coarse,
    pan-sharpening of that pair is scored by Wald's protocol.

    \b
    Examples:
      apertura evaluate images --method wiener --method unrolled --weights run/weights.safetensors
      apertura evaluate stacks
      apertura evaluate pan.tif --coarse colour.tif
      apertura evaluate images --optics a.toml --optics b.toml --altitude-km 500 --plot ab.png
      apertura evaluate images --optics telescope --sweep zernike_nm.defocus=0:120:5 --plot df.png
    """
    options.check_ending(plot, options.FIGURE)
    if coarse:
        if optics or sweep or plot or examples or blind or scale != 1:
            raise InputError("With --coarse, give only --method, --weights or --device.")
        with console_output(quiet, as_json):
            wald.score_pair([folder, *coarse], method or [], weights or [], device, as_json)
        return
    if folder.is_file():
        raise InputError(f"{folder} is not a folder. Give a folder of images, or add --coarse.")

    from apertura.evaluation.trial import Candidate, Conditions
    from apertura.io.folders import list_images, read_examples
    from apertura.io.stack_folders import stack_folders
    from apertura.model.detector import Lighting
    from apertura.optics.instrument import load_instrument
    from apertura.optics.sweep import Sweep

    paths, library = list_images(folder), read_examples(examples)
    check_outputs(filter(None, [plot]), paths, overwrite)
    designs = {n: load_instrument(n).at_altitude(altitude_km) for n in optics or ["hwang2023"]}
    if sweep and len(sweep) > 1:
        raise InputError("--sweep varies one key at a time. Run once for each.")
    swept = Sweep.parse(sweep[0]) if sweep else None
    usual = ["unrolled"] if len(designs) > 1 or swept else ["wiener", "unrolled"]
    names = method or ([] if weights else usual)
    candidates = [Candidate.named(name, library, device) for name in names]
    candidates += [Candidate.of_weights(one, device) for one in weights or []]
    if stacks := stack_folders(paths):
        if optics or plot or swept:
            raise InputError(f"{folder} holds real stacks. Leave --optics, --sweep and --plot out.")
        with console_output(quiet, as_json):
            _score_stacks(stacks, candidates, as_json)
        return
    lighting = Lighting(reflectance, sun_elevation_deg)
    conditions = Conditions(seed, scale, size_error, blind, lighting)

    with console_output(quiet, as_json):
        record = _record(paths, designs, candidates, conditions, swept, plot)
        if as_json:
            print(as_json_text(record))
        elif swept:
            score_tables.print_sweep(record)
        else:
            placed = any(design.altitude_km for design in designs.values())
            if len(designs) > 1 or placed:
                score_tables.print_designs(record)
            else:
                score_tables.print_scores(record)
            score_tables.print_differences(record)


def _record(
    paths: list[Path],
    designs: "dict[str, Instrument]",
    candidates: "list[Candidate]",
    conditions: "Conditions",
    sweep: "Sweep | None",
    plot: Path | None,
) -> dict[str, Any]:
    """Run the trial or the sweep, draw any figure, and return what `--json` prints."""
    from apertura.evaluation.tolerance import run_sweep
    from apertura.evaluation.trial import run_trial
    from apertura.reports.trial_tables import design_record, tolerance_record, trial_record

    if sweep:
        tolerance = run_sweep(paths, designs, candidates, conditions, sweep)
        trial, designs = tolerance.trial, tolerance.variants
        record = trial_record(trial) | {"sweep": tolerance_record(tolerance)}
    else:
        trial = run_trial(paths, designs, candidates, conditions, shown=1)
        record = trial_record(trial)
    record["designs"] = {n: design_record(d, conditions.lighting) for n, d in designs.items()}
    if plot:
        from apertura.reports.tolerance_figure import draw_tolerance
        from apertura.reports.trial_figure import draw_trial

        with staged(plot) as draft:
            if sweep:
                draw_tolerance(draft, record["sweep"])
            else:
                draw_trial(draft, record, trial.samples[0])
    return record


def _score_stacks(
    stacks: "list[StackFolder]", candidates: "list[Candidate]", as_json: bool
) -> None:
    from apertura.evaluation.stacks import score_stacks

    record = score_stacks(stacks, {one.label: one.method for one in candidates})
    if as_json:
        print(as_json_text(record))
        return
    score_tables.print_stacks(record)
