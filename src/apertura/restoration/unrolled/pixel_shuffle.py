"""Pixel shuffles of 2 x 2 that leave the order in memory that the next step reads fastest.

That is channels last for convolutions, and planes for FFTs.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}  # by their bytes


def to_channels(planes: Tensor) -> Tensor:
    """`pixel_unshuffle`, from planes to channels last."""
    return _Rearranged.apply(planes, _to_channels, _to_planes)


def to_planes(channels: Tensor) -> Tensor:
    """`pixel_shuffle`, from channels last to planes."""
    return _Rearranged.apply(channels, _to_planes, _to_channels)


def plus_upsampled(fine: Tensor, coarse: Tensor) -> Tensor:
    """Add each quarter of `coarse`'s channels to one of four pixels of `fine`, channels last."""
    blocks = coarse.permute(0, 2, 3, 1).unflatten(3, (2, -1)).transpose(2, 3)
    pixels = fine.permute(0, 2, 3, 1)
    return (pixels.reshape(blocks.shape) + blocks).reshape(pixels.shape).permute(0, 3, 1, 2)


# Neighbours in a row stay together, so moving each pair as one integer halves the work.


def _to_channels(planes: Tensor) -> Tensor:
    pairs = planes.contiguous().view(INTEGERS[2 * planes.itemsize])
    rows = pairs.unflatten(2, (-1, 2)).transpose(2, 3).flatten(1, 2)
    moved = rows.contiguous(memory_format=torch.channels_last).permute(0, 2, 3, 1)
    return moved.view(planes.dtype).permute(0, 3, 1, 2)


def _to_planes(channels: Tensor) -> Tensor:
    pairs = channels.permute(0, 2, 3, 1).contiguous().view(INTEGERS[2 * channels.itemsize])
    rows = pairs.unflatten(3, (-1, 2)).permute(0, 3, 1, 4, 2).contiguous()
    return rows.flatten(2, 3).view(channels.dtype)


class _Rearranged(torch.autograd.Function):
    """Integers carry no gradients, but a rearrangement's adjoint is its inverse."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, move: Callable, inverse: Callable) -> Tensor:
        ctx.inverse = inverse
        return move(x)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.inverse(gradients[0]), None, None
