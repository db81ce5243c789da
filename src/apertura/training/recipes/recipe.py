"""What the training loop asks of a model."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn

from apertura.training.crops import Crops
from apertura.weights.network import Network

Draw = tuple[Generator, Generator]  # one that all processes share, and this process's own


class Recipe(nn.Module, ABC):
    """A network with its degradations and its loss. Each call draws a batch of its own."""

    max_gradient: ClassVar[float]  # about twice the usual norm
    network: Network

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def forward(self, crops: Crops, draw: Draw, step: int) -> Tensor:
        """The loss."""

    @abstractmethod
    def scores(self, crops: Crops, draw: Draw) -> dict[str, Tensor]:
        """What validation logs, by name."""


def as_tensor(array: NDArray) -> Tensor:
    return torch.from_numpy(array).float()


def psnr_db(restored: Tensor, truth: Tensor) -> Tensor:
    """Of images given as shares of the 8-bit range."""
    return -10 * (restored - truth).square().mean().log10()
