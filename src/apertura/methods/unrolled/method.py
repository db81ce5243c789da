"""The unrolled network, applied to any number of bands."""

from collections.abc import Sequence

from torch import Tensor

from apertura.bands import band_groups, regrouped
from apertura.methods.interface import Method, Problem, TileSolver
from apertura.methods.solver import Sensing
from apertura.methods.unrolled.network import UnrolledNetwork
from apertura.weights.network import Weights


class Unrolled(Method):
    name = "unrolled"

    def __init__(self, weights: Weights | None = None) -> None:
        self._network = UnrolledNetwork.load(weights or "unrolled")
        self.origin = self._network.origin

    def prepare(self, problem: Problem) -> TileSolver:
        groups = band_groups(problem.band_correlation)
        sensings = [Sensing(problem.model.of_bands(g), problem.noise[None, :, g]) for g in groups]
        plans = [self._network.plan(sensing) for sensing in sensings]

        def solve(frames: Sequence[Tensor]) -> Tensor:
            scenes = [
                self._network.restore(sensing, stages, [frame[None, bands] for frame in frames])[0]
                for bands, sensing, stages in zip(groups, sensings, plans, strict=True)
            ]
            return regrouped(groups, scenes)

        return solve
