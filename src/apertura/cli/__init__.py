"""The `apertura` command. Each command imports what it needs when it runs, so help is instant."""

import sys
from typing import Annotated

import typer

from apertura.cli import demo, mtf, restore, simulate, train
from apertura.cli.terminal import printable
from apertura.errors import InputError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (restore.restore, mtf.mtf, simulate.simulate, demo.demo, train.train):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"apertura {version('apertura')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    """Measure the blur of a satellite or aerial camera from its own images, and undo it."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command. It exits with 2 for a fault in the input, and 1 for one of the machine."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(arguments, prog_name="apertura")
    except InputError as error:
        _fail(str(error), 2)
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        _fail(f"{error.strerror or error}{place}. Check the path and the free space.", 1)
    except MemoryError:
        _fail("Out of memory. Crop the images, or lower the scale.", 1)


def _fail(message: str, code: int) -> None:
    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(code)
