"""Digests of a job's options and inputs, which tell whether tiles or an output can be reused."""

import hashlib
import json
from dataclasses import fields
from typing import Any

from apertura.calibration.camera import Camera
from apertura.io.camera_files import camera_digest
from apertura.io.datasets import local_files, open_dataset, reading
from apertura.io.locations import Named, locate
from apertura.optics.instrument import Instrument
from apertura.optics.kernels import KernelBlur
from apertura.pipeline.planning import Plan


def digest_of(*parts: Any) -> str:
    """Hash plans, and whatever JSON holds."""
    return hashlib.sha256(json.dumps(parts, default=_as_json).encode()).hexdigest()[:16]


def input_identity(raster: Named) -> list:
    """Identify a raster by its chosen bands, and by the names, sizes and dates of its files.

    A plain file's folder is left out, so that a batch can be moved and then finished.
    """
    location = locate(raster)
    with reading(location), open_dataset(location) as dataset:
        band_names = dataset.descriptions  # all that tells a product's chosen bands apart
    stats = [(file.name, file.stat()) for file in local_files(location)]
    files = sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in stats)
    return [None if location.is_plain else location.label, location.bands, band_names, files]


def _as_json(value: Any) -> Any:
    match value:
        case Plan():  # every field, so that a new option cannot be forgotten
            options = {field.name: getattr(value, field.name) for field in fields(value)}
            del options["uncertainty"]  # it leaves the image as it is
            return options | {"method": [value.method.name, value.method.origin]}
        case Instrument():
            return value.model_dump()
        case Camera():
            return camera_digest(value)
        case KernelBlur():
            return value.kernel.tolist()
    raise TypeError(f"A {type(value).__name__} has no digest.")
