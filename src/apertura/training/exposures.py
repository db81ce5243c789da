"""Batches of crops, sent through the forward model."""

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from apertura.optics.forward import ForwardModel
from apertura.optics.transfer import Blur, frequencies


def batch_model(
    blurs: list[list[Blur]], shifts_px: NDArray, factors: list[int], side: int, bands: int
) -> ForwardModel:
    """The model of square scenes, each with its own blurs and `(frames, 2)` shifts."""
    grid = frequencies((side, side))
    shape = (bands, side, side // 2 + 1)
    otfs = [
        np.stack([np.broadcast_to(blur.otf(*grid), shape) for blur in frame], dtype=np.complex64)
        for frame in zip(*blurs, strict=True)
    ]
    shifts = torch.from_numpy(shifts_px).float()
    return ForwardModel.from_otfs(list(map(torch.from_numpy, otfs)), shifts, factors)


def expose(rng: Generator, model: ForwardModel, scenes: Tensor, noise: NDArray) -> list[Tensor]:
    """The frames, with noise of these `(batch, frames, bands)` standard deviations."""
    return [
        frame + torch.from_numpy(rng.standard_normal(frame.shape) * sigma[..., None, None]).float()
        for frame, sigma in zip(model(scenes), noise.swapaxes(0, 1), strict=True)
    ]
