"""The unrolled network, applied to any number of bands."""

from collections.abc import Sequence

import torch
from torch import Tensor

from apertura.bands import band_groups, bands_of, regrouped
from apertura.devices import CPU
from apertura.methods.interface import Method, Problem, TileSolver
from apertura.methods.solver import Sensing
from apertura.methods.unrolled.network import UnrolledNetwork
from apertura.weights.network import Weights

MIN_CORRELATION = 0.5  # trained on false colours too, it gains from bands that are less alike


class Unrolled(Method):
    name = "unrolled"

    def __init__(self, weights: Weights | None = None, device: torch.device = CPU) -> None:
        super().__init__(device)
        self._network = UnrolledNetwork.load(weights or "unrolled", device)
        self.origin = self._network.origin

    def prepare(self, problem: Problem) -> TileSolver:
        groups = band_groups(problem.band_correlation, MIN_CORRELATION)
        sensings = [Sensing(problem.model.of_bands(g), problem.noise[None, :, g]) for g in groups]
        plans = [self._network.plan(sensing) for sensing in sensings]

        def solve(frames: Sequence[Tensor]) -> Tensor:
            scenes = [
                self._network.restore(sensing, stages, [bands_of(f, bands) for f in frames])
                for bands, sensing, stages in zip(groups, sensings, plans, strict=True)
            ]
            return regrouped(groups, scenes)

        return solve
