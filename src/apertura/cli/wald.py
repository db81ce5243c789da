"""`apertura evaluate FINE --coarse COARSE`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from apertura.cli.score_tables import cells, headings
from apertura.cli.terminal import as_json_text, print_table, say

Coarse = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Coarse bands, to score pan-sharpening of the fine frame given."),
]
# Each figure's heading and format.
SCORES = {
    "ergas": ("ERGAS", ".3f"),
    "sam_deg": ("SAM (deg)", ".3f"),
    "q2n": ("Q2n", ".4f"),
    "seconds": ("time (s)", ".2f"),
}


def score_pair(
    frames: Sequence[Path], methods: list[str], weights: list[str], device: str, as_json: bool
) -> None:
    """Print the scores by Wald's protocol of a fine frame, and of the coarse ones after it."""
    from apertura.evaluation import wald
    from apertura.io.captures import open_capture
    from apertura.pipeline.pansharpening import BandPlan

    names = methods or ([] if weights else ["wiener", "learned"])
    plans = {name: BandPlan.of(name, device=device) for name in names}
    plans |= {own: BandPlan.of("learned", own, device) for own in weights}
    record = wald.score_pair(open_capture(frames, None, whole=True).sources, plans)
    if as_json:
        print(as_json_text(record))
        return
    rows = ([row["method"], *cells(row, SCORES)] for row in record["results"])
    print_table(["method", *headings(SCORES)], rows)
    say(
        f"By Wald's protocol at ratio {record['ratio']:.3g}, on a square of {record['side_px']} "
        "coarse px. ERGAS and SAM are best at 0, and Q2n at 1."
    )
