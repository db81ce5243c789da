"""The batches of a run, which other processes draw ahead when a GPU is waiting for them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch.utils.data import DataLoader, Dataset

from apertura.errors import InputError
from apertura.training.crops import Crops
from apertura.training.recipes.recipe import Sampler

MAX_WORKERS = 16


@dataclass
class Batches(Dataset):
    """Each batch follows from its number alone, so a resumed run repeats an unbroken one."""

    sampler: Sampler
    crops: Crops
    seed: int
    process: int = 0
    processes: int = 1

    def __getitem__(self, key: tuple[int, int]) -> Any:
        """The key is `(step, 0)` in training and `(0, index)` in validation."""
        shared, own = [self.seed, *key], [self.seed, *key, self.process + 1]
        draw = np.random.default_rng(shared), np.random.default_rng(own)
        try:
            return self.sampler(self.crops, draw)
        except InputError as error:
            return error  # raised in a worker, it would gain a traceback as its message

    def load(self, keys: Sequence[tuple[int, int]], device: torch.device) -> Iterator[Any]:
        on_gpu, spare = device.type == "cuda", (os.cpu_count() or 1) // self.processes - 1
        workers = min(max(spare, 0), MAX_WORKERS) if on_gpu else 0
        for batch in DataLoader(self, None, sampler=keys, num_workers=workers, pin_memory=on_gpu):
            if isinstance(batch, InputError):
                raise batch
            yield send_to_device(batch, device, non_blocking=on_gpu)
