"""Options that mean the same in every command."""

from typing import Annotated

from typer import Option

Optics = Annotated[
    str,
    Option(
        metavar="NAME|FILE.toml",
        help="An instrument file, or a preset: hwang2023, rotating-rectangle, telescope.",
    ),
]
Scale = Annotated[int, Option(help="Output pixels across one pixel of the finest frame: 1 to 4.")]
Seed = Annotated[int, Option(help="Decides the shifts, aperture sizes and noise.")]
Nodata = Annotated[float | None, Option(help="A value that marks missing pixels.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing outputs.")]
Json = Annotated[bool, Option("--json", help="Print the results as JSON, and nothing else.")]
