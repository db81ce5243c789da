"""`apertura train`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from apertura.cli.terminal import say


def train(
    config: Annotated[Path, Argument(help="A training config (TOML).")],
    data: Annotated[Path, Option(help="A folder of sharp images, searched at every depth.")],
    output: Annotated[Path, Option("--output", "-o", help="The run's folder.")],
    start_from: Annotated[
        Path | None, Option("--from", help="Weights to start from, in place of random ones.")
    ] = None,
) -> None:
    """Train the unrolled method. The same command resumes a stopped run.

    \b
    Example:
      apertura train configs/unrolled.toml --data images -o runs/mine
    """
    from apertura.training import loop, runs

    log = runs.train(config, data, output, start_from=start_from, report=_print_record)
    say(f"Trained for {log[-1]['step']} steps. Use it with --weights {output / loop.WEIGHTS}")


def _print_record(record: dict[str, Any]) -> None:
    say(
        f"step {record['step']}: loss {record['loss']:.4f}, "
        f"validation {record['validation_psnr_db']:.2f} dB, {record['seconds'] / 60:.1f} min"
    )
