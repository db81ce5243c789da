"""The learned prior: a two-level convolutional network that improves an estimate of the scene.

It has no biases, only thresholds, so that a flat area stays exactly flat.
"""

import torch
from torch import Tensor, nn

from apertura.networks.bands import BANDS
from apertura.restoration.unrolled.blocks import BLOCKS, Convolution, Kind
from apertura.restoration.unrolled.pixel_shuffle import plus_upsampled, to_channels, to_planes

STRIDE = 4  # image sides must be multiples of this

# Features at half and quarter resolution. Each stage takes the last one's out, and puts its own in.
Memory = list[Tensor]


class Prior(nn.Module):
    """Maps an estimate's detail, and the last solve's change to it, to a residual in `BANDS` bands.

    It has `early` blocks at half resolution, `coarse` ones at a quarter, and `fine` ones at half.
    """

    def __init__(self, kind: Kind, width: int, early: int, coarse: int, fine: int) -> None:
        super().__init__()
        block = BLOCKS[kind]
        self.head = Convolution(2 * BANDS * 4, width)
        self.early = nn.ModuleList(block(width) for _ in range(early))
        self.down = Convolution(width, 2 * width, side=2)
        self.coarse = nn.ModuleList(block(2 * width) for _ in range(coarse))
        self.up = Convolution(2 * width, 4 * width, side=1, gain=0.5)
        self.fine = nn.ModuleList(block(width) for _ in range(fine))
        self.tail = Convolution(width, BANDS * 4, side=block.tail_px, gain=0.01)
        self.controls = [width] * (1 + early) + [2 * width] * coarse + [width] * fine

    def forward(self, detail: Tensor, change: Tensor, memory: Memory, controls: Tensor) -> Tensor:
        """`controls` holds the input features' gains, then each block's thresholds."""
        gains, *levels = controls.to(detail.dtype).split(self.controls, -1)
        thresholds = iter(levels)

        def through(blocks: nn.ModuleList, features: Tensor) -> Tensor:
            if memory:
                features = features.add_(memory.pop(0), alpha=0.5)
            for block in blocks:
                features = block(features, next(thresholds))
            return features

        planes = [part.expand(-1, BANDS, -1, -1) for part in (detail, change)]
        fine = through(self.early, self.head(to_channels(torch.cat(planes, 1)), gain=1 + gains))
        coarse = through(self.coarse, self.down(fine))
        fine = through(self.fine, plus_upsampled(fine, self.up(coarse)))
        memory += [fine, coarse]
        return to_planes(self.tail(fine))
