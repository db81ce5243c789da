"""The default method: the unrolled network, applied to any number of bands."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from apertura.methods.interface import Problem
from apertura.methods.network import UnrolledNetwork
from apertura.methods.prior import BANDS
from apertura.methods.solver import Sensing

MIN_CORRELATION = 0.7  # bands less alike than this mislead each other


class Unrolled:
    def __init__(self, network: UnrolledNetwork, problem: Problem) -> None:
        self._network = network
        self._groups = []
        for bands in band_groups(problem.band_correlation):
            sensing = Sensing(problem.model.of_bands(bands), problem.noise[None, :, bands])
            self._groups.append((bands, sensing, network.plan(sensing)))

    def __call__(self, frames: Sequence[Tensor]) -> Tensor:
        restored: dict[int, Tensor] = {}
        for bands, sensing, stages in self._groups:
            scene = self._network.restore(sensing, stages, [f[None, bands] for f in frames])
            restored = dict(zip(bands, scene[0], strict=True)) | restored
        return torch.stack([restored[band] for band in sorted(restored)])


def band_groups(correlation: NDArray) -> list[list[int]]:
    """Cover the bands with threes that are alike, and single bands that are like no other."""
    left, groups = list(range(len(correlation))), []
    while left:
        band = left[0]
        alike = [int(b) for b in np.argsort(-correlation[band], kind="stable") if b != band]
        alike = [b for b in alike if correlation[band, b] >= MIN_CORRELATION]
        alike.sort(key=lambda other: other not in left)
        groups.append(sorted([band, *alike, band][:BANDS]) if alike else [band])
        left = [b for b in left if b not in groups[-1]]
    return groups
