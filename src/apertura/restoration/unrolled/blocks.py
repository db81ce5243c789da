"""The prior's residual blocks. Each takes `(batch or 1, width)` levels that set its thresholds."""

import functools
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from apertura.networks.integers import Quantised, QuantisedKernel, quantised, runs_on_onednn

Kind = Literal["plain", "gated"]
MAX_GATE = 2.0


class Convolution(nn.Module):
    """A convolution that keeps its kernel as a matrix, as the Muon optimiser needs."""

    def __init__(self, inputs: int, outputs: int, side: int = 3, gain: float = 1.0) -> None:
        super().__init__()
        self.side = side
        fan_in = side * side * inputs
        self.matrix = nn.Parameter(torch.randn(outputs, fan_in) * gain / fan_in**0.5)

    def forward(
        self,
        x: Tensor | Quantised,
        gain: Tensor | None = None,
        bias: Tensor | None = None,
        limit: float | None = None,
    ) -> Tensor:
        """An even kernel strides by its side; an odd one keeps the image's size.

        `gain` and `bias` are `(batch or 1, outputs)`. Where the batch shares one, it costs nothing.
        With a `limit`, the result is clipped to the range from 0 to that.
        """
        matrix: Tensor = self.matrix
        shared_bias = None
        if bias is not None and len(bias) == 1:
            shared_bias, bias = bias[0], None
        if isinstance(x, Quantised):
            offsets = None if shared_bias is None else shared_bias.float()
            if gain is None and bias is None:
                return x.convolved(_quantised_kernel(self), offsets, limit)
            x = x.convolved(_quantised_kernel(self), offsets)
        else:
            if gain is not None and len(gain) == 1:
                matrix, gain = matrix * gain.T, None
            kernel, (stride, padding) = self.kernel(matrix).to(x.dtype), self._steps
            # On one thread, PyTorch would give a 1 x 1 kernel to a slower matrix product.
            if runs_on_onednn(x) and self.side == 1:
                x = torch.mkldnn_convolution(x, kernel, shared_bias, padding, stride, (1, 1), 1)
            else:
                x = functional.conv2d(x, kernel, shared_bias, stride, padding)
        x = x if gain is None else x * gain[..., None, None]
        x = x if bias is None else x.add_(bias[..., None, None])
        return x if limit is None else functional.hardtanh_(x, 0.0, limit)

    def added_to(self, total: Tensor, x: Tensor) -> Tensor:
        """Return `total + self(x)`. Where no gradient is needed, that may overwrite `total`."""
        if not runs_on_onednn(x):
            return self(x).add_(total)
        kernel, (stride, padding) = self.kernel(self.matrix).to(x.dtype), self._steps
        return torch.ops.mkldnn._convolution_pointwise_.binary(
            total, x, kernel, None, padding, stride, (1, 1), 1, "add", None, None, [], None
        )

    def kernel(self, matrix: Tensor) -> Tensor:
        return matrix.unflatten(1, (self.side, self.side, -1)).permute(0, 3, 1, 2)

    @property
    def _steps(self) -> tuple[list[int], list[int]]:
        """The stride and the padding."""
        stride, padding = (1, self.side // 2) if self.side % 2 else (self.side, 0)
        return [stride] * 2, [padding] * 2


@functools.lru_cache(512)
def _quantised_kernel(convolution: Convolution) -> QuantisedKernel:
    """It is kept outside the module, which must pickle. Weights do not change once they infer."""
    return QuantisedKernel.of(convolution.kernel(convolution.matrix))


class Plain(nn.Module):
    """Two 3 x 3 convolutions around a ReLU."""

    tail_px = 3

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = Convolution(width, width, gain=1.4)
        self.second = Convolution(width, width, gain=0.3)

    def forward(self, x: Tensor, levels: Tensor) -> Tensor:
        hidden = self.first(quantised(x), bias=-functional.softplus(levels - 3)).relu_()
        return self.second(quantised(hidden)).add_(x)


class Gated(nn.Module):
    """One 3 x 3 convolution, which each place's own features turn up or down.

    The gate is a clipped line, since a sigmoid would take nearly as long as the convolution.
    """

    tail_px = 1

    def __init__(self, width: int) -> None:
        super().__init__()
        self.filter = Convolution(width, width, gain=1.4)
        self.gate = Convolution(width, width, side=1)
        self.mix = Convolution(width, width, side=1, gain=0.25)

    def forward(self, x: Tensor, levels: Tensor) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last)
        seen = quantised(x)
        gate = self.gate(seen, bias=0.5 - levels, limit=MAX_GATE)
        filtered = self.filter(seen)
        return self.mix.added_to(x, filtered * gate if gate.requires_grad else filtered.mul_(gate))


BLOCKS: dict[Kind, type[Plain | Gated]] = {"plain": Plain, "gated": Gated}
