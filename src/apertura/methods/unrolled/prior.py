"""The learned prior: a two-level convolutional network that improves an estimate of the scene.

It has no biases, only thresholds ahead of its ReLUs, so that a flat area stays exactly flat.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from apertura.bands import BANDS

STRIDE = 4  # image sides must be multiples of this

Memory = tuple[Tensor, Tensor]  # features at half and quarter resolution, passed between stages


class Convolution(nn.Module):
    """A convolution that keeps its kernel as a matrix, as the Muon optimiser needs."""

    def __init__(self, inputs: int, outputs: int, side: int = 3, gain: float = 1.0) -> None:
        super().__init__()
        self.side = side
        fan_in = side * side * inputs
        self.matrix = nn.Parameter(torch.randn(outputs, fan_in) * gain / fan_in**0.5)

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        """An even kernel strides by its side; an odd one keeps the image's size."""
        kernel = self.matrix.to(x.dtype).unflatten(1, (self.side, self.side, -1))
        stride, padding = (1, self.side // 2) if self.side % 2 else (self.side, 0)
        return functional.conv2d(x, kernel.permute(0, 3, 1, 2), bias, stride, padding)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = Convolution(width, width, gain=1.4)
        self.second = Convolution(width, width, gain=0.3)

    def forward(self, x: Tensor, thresholds: Tensor) -> Tensor:
        if len(thresholds) == 1:  # as a bias, the subtraction is free
            hidden = self.first(x, -thresholds[0])
        else:
            hidden = self.first(x).sub_(thresholds[..., None, None])
        return self.second(hidden.relu_()).add_(x)


class Prior(nn.Module):
    """Maps `(batch, 2 * BANDS, rows, columns)` to a `(batch, BANDS, rows, columns)` residual."""

    def __init__(self, width: int, coarse_blocks: int, fine_blocks: int) -> None:
        super().__init__()
        self.head = Convolution(2 * BANDS * 4, width)
        self.down = Convolution(width, 2 * width, side=2)
        self.coarse = nn.ModuleList(Block(2 * width) for _ in range(coarse_blocks))
        self.up = Convolution(2 * width, 4 * width, side=1, gain=0.5)
        self.fine = nn.ModuleList(Block(width) for _ in range(fine_blocks))
        self.tail = Convolution(width, BANDS * 4, gain=0.01)
        self.controls = [width] + [2 * width] * coarse_blocks + [width] * fine_blocks

    def forward(self, x: Tensor, memory: Memory | None, controls: Tensor) -> tuple[Tensor, Memory]:
        """`controls` holds the input features' gains, then each block's thresholds."""
        gains, *levels = controls.to(x.dtype).split(self.controls, -1)
        thresholds = (functional.softplus(level - 3) for level in levels)
        fine = self.head(_pixels_to_channels(x)) * (1 + gains[..., None, None])
        if memory:
            fine = fine.add_(memory[0], alpha=0.5)
        coarse = self.down(fine)
        if memory:
            coarse = coarse.add_(memory[1], alpha=0.5)
        for block in self.coarse:
            coarse = block(coarse, next(thresholds))
        fine = _channels_to_pixels(self.up(coarse)) + fine
        for block in self.fine:
            fine = block(fine, next(thresholds))
        return _channels_to_planes(self.tail(fine)), (fine, coarse)


# The three rearrangements of 2 x 2 blocks below each leave the order that the next step reads
# fastest: channels last for convolutions, planes for FFTs.


def _pixels_to_channels(x: Tensor) -> Tensor:
    phases = [x[..., row::2, column::2] for row in range(2) for column in range(2)]
    return torch.stack(phases, 2).flatten(1, 2).contiguous(memory_format=torch.channels_last)


def _channels_to_pixels(x: Tensor) -> Tensor:
    blocks = x.permute(0, 2, 3, 1).unflatten(3, (2, -1)).transpose(2, 3)
    return blocks.reshape(len(x), 2 * x.shape[2], 2 * x.shape[3], -1).permute(0, 3, 1, 2)


def _channels_to_planes(x: Tensor) -> Tensor:
    blocks = x.unflatten(1, (-1, 2, 2)).permute(0, 1, 4, 2, 5, 3)
    return blocks.reshape(len(x), -1, 2 * x.shape[2], 2 * x.shape[3])
