"""A run's folder: starting one, and deciding whether a config may resume it."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from apertura.errors import InputError
from apertura.io.folders import list_images
from apertura.io.stack_folders import StackFolder, stack_folders
from apertura.networks.devices import CPU, checked_device
from apertura.networks.files import FORMAT_VERSION, read_tensors
from apertura.networks.network import Weights, weights_path
from apertura.outputs import check_outputs, staged
from apertura.training import loop, packing
from apertura.training.config import TrainingConfig, recipe_type
from apertura.training.recipes.recipe import Recipe

IDENTITY = "run.json"


def train(
    config_path: Path,
    data: Path,
    folder: Path,
    *,
    start_from: Weights | None = None,
    stacks: Path | None = None,
    device: str | None = None,
    report: Callable[[loop.Record], None] = lambda record: None,
) -> list[loop.Record]:
    """Train on the images under `data`, or resume the run in `folder`. Returns the run's log.

    `stacks` holds real stacks with references, for the stack network. With no `device`, a GPU is
    used where there is one.
    """
    on_cpu = device is not None and checked_device(device) == CPU
    stored = _read_identity(folder)
    start_from = None if (folder / loop.CHECKPOINT).exists() else start_from
    config = _with_network(TrainingConfig.read(config_path), folder, stored, start_from)
    recipe = _start(config, start_from)
    paths = list_images(data, least=2)
    identity, real = _identity(config, data, paths), _real_stacks(config, stacks)
    if real:
        identity["stacks"] = [[one.path.name, len(one.frames)] for one in real]
    if stored:
        _check_resumable(folder, identity, stored)
    elif any((folder / name).exists() for name in (loop.WEIGHTS, loop.CHECKPOINT, loop.LOG)):
        raise InputError(f"{folder} holds files that training would replace. Choose a new folder.")
    check_outputs([folder / IDENTITY], [], overwrite=True)

    # A stage may train only a part of the network.
    sharing = DistributedDataParallelKwargs(find_unused_parameters=True)
    accelerator = Accelerator(cpu=on_cpu, kwargs_handlers=[sharing])
    if accelerator.is_main_process and not (stored and (folder / loop.IMAGES).exists()):
        validation = packing.held_out(paths, config.data, config.seed)
        held = packing.held_out_stacks(real, config.data.validation_share, config.seed)
        packing.pack(paths, validation | held, config.data.crop_px, folder / loop.IMAGES, real)
        names = sorted(path.relative_to(data).as_posix() for path in validation)
        names += sorted(path.name for path in held)
        with staged(folder / IDENTITY) as draft:
            record = {"version": FORMAT_VERSION, **identity, "validation": names}
            draft.write_text(json.dumps(record, indent=1))
    accelerator.wait_for_everyone()
    log = loop.run(recipe, config, folder, accelerator, report)
    accelerator.end_training()
    return log


def _real_stacks(config: TrainingConfig, folder: Path | None) -> list[StackFolder]:
    if folder is None:
        return []
    if config.method != "stack":
        raise InputError('Only the stack network trains on stacks. Set method = "stack".')
    if not (found := stack_folders(list_images(folder))):
        raise InputError(f"{folder} holds no stack. Give each a folder with LR* frames and an HR.")
    return found


def _with_network(
    config: TrainingConfig, folder: Path, stored: dict[str, Any] | None, weights: Weights | None
) -> TrainingConfig:
    """A config with no `[network]` takes that of the run that it resumes, or of its weights."""
    if "network" in config.model_fields_set:
        return config
    if stored:
        source, table = folder, stored["network"]
    elif weights:
        source = weights_path(weights)
        table = read_tensors(source, "weights")[1].get("architecture")
    else:
        return config
    try:
        return config.model_copy(update={"network": type(config.network).model_validate(table)})
    except ValueError as error:
        raise InputError(
            f"{source} holds no {config.method} network. Set the config's method to match."
        ) from error


def _start(config: TrainingConfig, weights: Weights | None) -> Recipe:
    torch.manual_seed(config.seed)
    recipe = recipe_type(config.method)(config)
    if weights:
        network = type(recipe.network).load(weights)
        if network.description != recipe.network.description:
            raise InputError(
                f"{weights} is of another size, or for other optics. Make the config match."
            )
        recipe.network.load_state_dict(network.state_dict())
    return recipe


def _identity(config: TrainingConfig, data: Path, paths: list[Path]) -> dict[str, Any]:
    """What may not change within a run, lest it mix networks or train on its validation images."""
    listing = [(path.relative_to(data).as_posix(), path.stat().st_size) for path in paths]
    names = list(config.data.validation_names)
    return ({"validation_names": names} if names else {}) | {
        "seed": config.seed,
        "network": config.network.model_dump(),
        "validation_share": config.data.validation_share,
        "images": hashlib.sha256(json.dumps(listing).encode()).hexdigest(),
    }


def _read_identity(folder: Path) -> dict[str, Any] | None:
    """What the run in `folder` recorded of itself, or None if there is no run."""
    if not (path := folder / IDENTITY).exists():
        return None
    try:
        stored = json.loads(path.read_text())
        return stored | {"network": dict(stored["network"])}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Start in a new folder.") from error


def _check_resumable(folder: Path, identity: dict[str, Any], stored: dict[str, Any]) -> None:
    if changed := [key for key, value in identity.items() if stored.get(key) != value]:
        raise InputError(
            f"The run in {folder} had other settings for: {', '.join(changed)}. "
            "Put them back to resume it, or start in a new folder."
        )
