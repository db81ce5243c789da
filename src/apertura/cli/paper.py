"""`apertura paper`."""

from typing import Annotated

from typer import Option, Typer

from apertura.cli import options
from apertura.cli.score_tables import SCORES, cells, headings, print_differences
from apertura.cli.terminal import as_json_text, console_output, print_table, say
from apertura.outputs import check_outputs, staged_folder
from apertura.text import number

RECORD = "results.json"

app = Typer(no_args_is_help=True, rich_markup_mode=None)


@app.callback()
def _paper() -> None:
    """Run a paper's experiment on your images, and draw its figures.

    \b
    Examples:
      apertura paper hwang images -o hwang
      apertura paper begin-ferrie fingerprints -o fingerprints-results
    """


@app.command()
def hwang(
    folder: options.Folder,
    output: options.OutputFolder,
    single: Annotated[str, Option(help="The single-image model's weights.")] = "single",
    multi: Annotated[str, Option(help="The multi-image model's.")] = "multi",
    multi_mtf: Annotated[str, Option(help="Those trained with the MTF loss.")] = "multi-mtf",
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """The table of section 5.6 of Hwang et al. (2023), and its figures 4, 5 and 6.

    \b
    Example:
      apertura paper hwang images -o hwang --multi-mtf runs/full/weights.safetensors
    """
    from apertura.io.folders import list_images
    from apertura.papers.hwang2023 import figures
    from apertura.papers.hwang2023.experiment import PUBLISHED, reproduce
    from apertura.reports.trial_tables import trial_record

    drawings = {
        "figure4.png": figures.draw_kernels,
        "figure5.png": figures.draw_wide_kernels,
        "figure6.png": figures.draw_results,
    }
    paths = list_images(folder)
    check_outputs([output / name for name in (*drawings, RECORD)], paths, overwrite)
    with console_output(quiet, as_json):
        result = reproduce(paths, [single, multi, multi_mtf], seed, device)
        record = trial_record(result.trial)
        with staged_folder(output) as draft:
            (draft / RECORD).write_text(as_json_text(record))
            for name, draw in drawings.items():
                draw(draft / name, result)
        if as_json:
            print(as_json_text(record))
            return
        published = {name: "{:.2f} / {:.3f}".format(*own) for name, own in PUBLISHED.items()}
        print_table(
            ["method", *headings(SCORES), "paper, on WHU"],
            (
                [r["method"], *cells(r, SCORES), published.get(r["method"], "")]
                for r in record["results"]
            ),
        )
        say(
            "PSNR swings by 5 dB with the images, so compare margins with the paper's, not figures."
        )
        print_differences(record)
        say(f"Wrote {', '.join([*drawings, RECORD])} in {output}.")


@app.command()
def begin_ferrie(
    folder: options.Folder,
    output: options.OutputFolder,
    inputs: Annotated[int, Option(help="How many of the images take a turn as the input.")] = 3,
    variance: Annotated[
        list[float] | None, Option(help="A true variance. May be repeated; 0.5 to 5 by default.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """The experiment of Bégin and Ferrie on images of one kind, and its figures 1 to 4.

    \b
    Example:
      apertura paper begin-ferrie fingerprints -o results --inputs 5
    """
    from apertura.io.folders import list_images
    from apertura.papers.begin_ferrie import figures
    from apertura.papers.begin_ferrie.experiment import (
        ESTIMATORS,
        VARIANCES,
        mean_by_variance,
        reproduce,
    )

    names, paths = [f"figure{n}.png" for n in (1, 2, 3, 4)], list_images(folder, least=2)
    check_outputs([output / name for name in (*names, RECORD)], paths, overwrite)
    with console_output(quiet, as_json):
        cases = reproduce(paths, inputs, variance or VARIANCES)
        records = mean_by_variance(cases)
        text = as_json_text({"inputs": sorted({case.name for case in cases}), "results": records})
        with staged_folder(output) as draft:
            (draft / RECORD).write_text(text)
            figures.draw_details(draft / names[0], cases)
            figures.draw_gains_and_errors(draft / names[1], records)
            figures.draw_estimator_errors(draft / names[2], records)
            figures.draw_estimator_gains(draft / names[3], records)
        if as_json:
            print(text)
            return
        print_table(
            [
                "true variance",
                *(f"{n} error" for n in ESTIMATORS),
                *(f"{n} gain" for n in ESTIMATORS[1:]),
            ],
            (
                [
                    f"{record['variance']:g}",
                    *(number(error, "+.2f") for error in record["error"].values()),
                    *(
                        ", ".join(number(rise, "+.1f") for rise in rises.values())
                        for rises in record["improvement_percent"].values()
                    ),
                ]
                for record in records
            ),
        )
        say("Gains are the improvements in PSNR, MSSIM and edge measure, in percent.")
        say(f"Wrote {', '.join([*names, RECORD])} in {output}.")
