"""A run's folder: starting one, and deciding whether a config may resume it."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from accelerate import Accelerator

from apertura.errors import InputError
from apertura.methods.storage import FORMAT_VERSION, load_network
from apertura.optics.instrument import PRESETS, load_instrument
from apertura.outputs import check_outputs, staged
from apertura.training import loop, packing
from apertura.training.config import TrainingConfig

IDENTITY = "run.json"


def train(
    config_path: Path,
    data: Path,
    folder: Path,
    *,
    start_from: Path | None = None,
    report: Callable[[loop.Record], None] = lambda record: None,
) -> list[loop.Record]:
    """Train on the images under `data`, or resume the run in `folder`. Returns the run's log."""
    config = _read_config(config_path)
    if start_from and load_network(start_from).architecture != config.network:
        raise InputError(f"{start_from} has another architecture. Make [network] match it.")
    paths = packing.list_images(data)
    identity = _identity(config, data, paths)
    resuming = (folder / IDENTITY).exists()
    if resuming:
        _check_resumable(folder, identity)
    elif any((folder / name).exists() for name in (loop.WEIGHTS, loop.CHECKPOINT, loop.LOG)):
        raise InputError(f"{folder} holds files that training would replace. Choose a new folder.")
    check_outputs([folder / IDENTITY], [], overwrite=True)

    accelerator = Accelerator()
    if accelerator.is_main_process and not (resuming and (folder / loop.IMAGES).exists()):
        validation = packing.held_out(paths, config.data.validation_share, config.seed)
        packing.pack(paths, validation, config.data.crop_px, folder / loop.IMAGES)
        names = sorted(path.relative_to(data).as_posix() for path in validation)
        with staged(folder / IDENTITY) as draft:
            record = {"version": FORMAT_VERSION, **identity, "validation": names}
            draft.write_text(json.dumps(record, indent=1))
    accelerator.wait_for_everyone()
    log = loop.run(config, folder, accelerator, start_from, report)
    accelerator.end_training()
    return log


def _read_config(path: Path) -> TrainingConfig:
    """The config, with its instrument files found beside it and checked."""
    config = TrainingConfig.read(path)
    optics = tuple(
        name if name.lower() in PRESETS else os.fspath(path.parent / name)
        for name in config.data.optics
    )
    for name in optics:
        load_instrument(name)
    return config.model_copy(update={"data": config.data.model_copy(update={"optics": optics})})


def _identity(config: TrainingConfig, data: Path, paths: list[Path]) -> dict[str, Any]:
    """What may not change within a run, lest it mix networks or train on its validation images."""
    listing = [(path.relative_to(data).as_posix(), path.stat().st_size) for path in paths]
    return {
        "seed": config.seed,
        "network": config.network.model_dump(),
        "validation_share": config.data.validation_share,
        "images": hashlib.sha256(json.dumps(listing).encode()).hexdigest(),
    }


def _check_resumable(folder: Path, identity: dict[str, Any]) -> None:
    try:
        stored = json.loads((folder / IDENTITY).read_text())
    except ValueError as error:
        raise InputError(f"{folder / IDENTITY} is damaged. Start in a new folder.") from error
    if changed := [key for key, value in identity.items() if stored.get(key) != value]:
        raise InputError(
            f"The run in {folder} had other settings for: {', '.join(changed)}. "
            "Put them back to resume it, or start in a new folder."
        )
