"""Weights files: safetensors, with a versioned JSON description in their metadata."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from apertura.errors import InputError
from apertura.methods.network import Architecture, UnrolledNetwork
from apertura.outputs import staged

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("weights") / "unrolled.safetensors"


def write_tensors(
    path: Path, kind: str, tensors: Mapping[str, Tensor], description: Mapping[str, Any]
) -> None:
    header = json.dumps({"kind": kind, "version": FORMAT_VERSION, **description})
    with staged(path) as draft:
        draft.write_bytes(save(dict(tensors), {"apertura": header}))


def read_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and description of a file that `write_tensors` wrote."""
    remedy = f"Use a {kind} file that `apertura train` wrote."
    try:
        with safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {})["apertura"])
            if description["kind"] != kind:
                raise InputError(f"{path} is a {description['kind']} file. {remedy}")
            if description["version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer Apertura. Upgrade to read it.")
            return {name: file.get_tensor(name) for name in file.keys()}, description  # noqa: SIM118
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Check the path.") from error
    except (OSError, SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged, or is no {kind} file. {remedy}") from error


def save_network(path: Path, network: UnrolledNetwork, notes: Mapping[str, Any]) -> None:
    description = {"method": "unrolled", "architecture": network.architecture.model_dump()}
    write_tensors(path, "weights", network.state_dict(), {**description, **notes})


def load_network(path: Path) -> UnrolledNetwork:
    tensors, description = read_tensors(path, "weights")
    try:
        network = UnrolledNetwork(Architecture.model_validate(description["architecture"]))
        network.load_state_dict(tensors)
    except (KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} holds no unrolled network. Choose other weights.") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} holds weights that are not numbers. Choose other weights.")
    return network


@functools.cache
def shipped_network() -> UnrolledNetwork:
    return load_network(SHIPPED)
