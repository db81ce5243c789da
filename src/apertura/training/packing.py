"""Packs a folder of images into arrays, once, and splits it for validation."""

import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy import fft, special

from apertura.errors import InputError
from apertura.io.rasters import read_raster
from apertura.io.stack_folders import StackFolder
from apertura.networks.files import write_tensors
from apertura.optics.transfer import frequencies
from apertura.progress import tracked
from apertura.training.config import Data
from apertura.training.crops import RealStack
from apertura.training.real_stacks import registered

ZOOMS = (1.0, 0.7, 0.5)  # reduced copies are sharper, and soft truth teaches a network to stay soft
HALF_SHARP_DB = -8.8  # well-focused aerial tiles measure about -7 dB, and soft ones -11 dB
STRICTNESS = 0.3  # at 1, a few sharp images make up most of the draws, and validation suffers
MAX_PACKED_BYTES = 8 * 2**30


def held_out(paths: list[Path], data: Data, seed: int) -> set[Path]:
    """The validation images: those that are named, or else a random share of the sources.

    A source is the files of one folder whose names agree up to the first digit. Its tiles may
    overlap, so it stays together.
    """
    patterns = [pattern.lower() for pattern in data.validation_names]
    if named := {p for p in paths if any(fnmatchcase(p.name.lower(), own) for own in patterns)}:
        return named
    sources = defaultdict(list)
    for path in paths:
        sources[path.parent, re.split(r"\d", path.stem)[0]].append(path)
    groups = list(sources.values()) if len(sources) > 1 else [[path] for path in paths]
    chosen: list[Path] = []
    for index in np.random.default_rng(seed).permutation(len(groups)):
        if len(chosen) + len(groups[index]) <= data.validation_share * len(paths):
            chosen += groups[index]
    smallest = min(groups, key=len)
    return set(chosen or smallest)


def held_out_stacks(stacks: Sequence[StackFolder], share: float, seed: int) -> set[Path]:
    """The folders of the validation stacks: at least one, unless there is no other."""
    count = min(max(round(share * len(stacks)), 1), len(stacks) - 1)
    return {stacks[i].path for i in np.random.default_rng(seed).permutation(len(stacks))[:count]}


def pack(
    paths: list[Path],
    validation: set[Path],
    min_side: int,
    target: Path,
    stacks: Sequence[StackFolder] = (),
) -> None:
    """Write every image with its reduced copies, and every real stack once it is registered.

    Each copy gets a weight that favours sharp ones. `validation` holds the paths of the images and
    of the stacks' folders that are held out.
    """
    entries: list[dict[str, object]] = []
    arrays, size = {}, 0
    for path in paths:
        pixels = read_raster(path).pixels
        if np.ma.is_masked(pixels) or not np.isfinite(pixels).all():
            raise InputError(f"{path} has missing pixels. Crop them off, or remove the file.")
        bands = [Image.fromarray(band) for band in _in_levels(np.asarray(pixels))]
        for zoom in ZOOMS:
            width, height = (int(side * zoom) for side in bands[0].size)
            if min(width, height) < min_side:
                break
            copy = np.array([b.resize((width, height), Image.Resampling.LANCZOS) for b in bands])
            name = str(len(entries))
            arrays[name] = torch.from_numpy(copy).half()
            weight = width * height * _preference(copy.mean(0))
            entries.append({"name": name, "weight": weight, "validation": path in validation})
            size += arrays[name].nbytes
        _check_size(size)
    listed: list[dict[str, object]] = []
    for folder in tracked(stacks, "Registering", len(stacks)):
        for *tensors, sigma_px in registered(folder, min_side):
            name, held = f"stack{len(listed)}", folder.path in validation
            arrays |= {f"{name}/{k}": t for k, t in zip(RealStack._fields, tensors, strict=False)}
            listed.append({"name": name, "sigma_px": sigma_px, "validation": held})
            size += sum(tensor.nbytes for tensor in tensors)
        _check_size(size)
    if len({entry["validation"] for entry in entries}) < 2:
        raise InputError(
            f"Too few images are at least {min_side} px each way for both training and "
            "validation. Add larger ones, or lower crop_px."
        )
    write_tensors(target, "images", arrays, {"entries": entries, "stacks": listed})


def _check_size(size: int) -> None:
    if size > MAX_PACKED_BYTES:
        raise InputError("The images pack to over 8 GiB. Train on a part of them.")


def _in_levels(pixels: NDArray) -> NDArray:
    """The image on an 8-bit scale, in which the training noise is stated."""
    if pixels.dtype == np.uint8:
        return pixels.astype(np.float32)
    low, high = np.percentile(pixels, (0.1, 99.9))
    return np.clip((pixels - low) * 255 / (high - low or 1), -255, 2550).astype(np.float32)


def _preference(grey: NDArray) -> float:
    """From 0 to 1, by the power of the finest detail against that an octave coarser."""
    window = np.outer(*map(np.hanning, grey.shape))
    power = abs(fft.rfft2((grey - grey.mean()) * window)) ** 2 + 1e-6
    radius = np.hypot(*frequencies((len(grey), len(grey.T))))
    fine = power[(radius > 0.3) & (radius < 0.45)].mean()
    coarse = power[(radius > 0.12) & (radius < 0.2)].mean()
    return float(special.expit((10 * np.log10(fine / coarse) - HALF_SHARP_DB) / 0.7) ** STRICTNESS)
