"""The unrolled network, applied to any number of bands."""

from collections.abc import Sequence

import torch
from torch import Tensor

from apertura.errors import InputError
from apertura.networks.bands import band_groups, bands_of, regrouped
from apertura.networks.devices import CPU
from apertura.networks.network import Weights, method_of
from apertura.optics.instrument import Instrument
from apertura.restoration.fourier import NormalOperator
from apertura.restoration.method import Method, Problem, StackMethod, TileSolver
from apertura.restoration.stack.methods import UnrolledStacks
from apertura.restoration.stack.network import StackNetwork
from apertura.restoration.unrolled.network import MIN_CORRELATION, UnrolledNetwork
from apertura.restoration.unrolled.prior import STRIDE


class Unrolled(Method):
    """Restores with the unrolled network, in groups of up to three correlated bands.

    Args:
        weights: Of the unrolled network or of the stack network. If they are given, a stack is
            fused by that network alone.
        device: Where the networks run.
    """

    name = "unrolled"
    stride = STRIDE

    def __init__(self, weights: Weights | None = None, device: torch.device = CPU) -> None:
        super().__init__(device)
        self._weights = weights
        self._fuses_only = bool(weights and method_of(weights) == StackNetwork.method)
        own = None if self._fuses_only else weights
        self._network = UnrolledNetwork.load(own or "unrolled", device)
        self.origin = self._network.origin

    def optics(self, given: Instrument | None, frames: int, scale: int) -> Instrument | None:
        if self._fuses_only and (given or frames == 1):
            raise InputError(
                f"{self._weights} holds weights for stacks. Give several frames and no optics, "
                "or choose other weights."
            )
        return given

    def for_stacks(self) -> StackMethod:
        if self._weights and not self._fuses_only:
            return UnrolledStacks(self._network, None, self.device)
        network = StackNetwork.load(self._weights or "stack", self.device)
        return UnrolledStacks(None if self._fuses_only else self._network, network, self.device)

    def prepare(self, problem: Problem) -> TileSolver:
        groups = band_groups(problem.band_correlation, MIN_CORRELATION)
        operators = [
            NormalOperator(problem.model.of_bands(g), problem.noise[None, :, g]) for g in groups
        ]
        restorers = [self._network.prepared(operator, problem.wanted) for operator in operators]

        def solve(frames: Sequence[Tensor]) -> Tensor:
            scenes = [
                restore([bands_of(frame, bands) for frame in frames])
                for bands, restore in zip(groups, restorers, strict=True)
            ]
            return regrouped(groups, scenes)

        return solve
