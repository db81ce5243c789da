"""Convolutions in 8-bit integers, which an x86 processor runs twice as fast as its floats.

The scales come from the weights and the features at hand, so any weights can take this path, with
no calibration and no further training.
"""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

FEATURE_LEVELS, ZERO = 127, 128
WEIGHT_LEVELS = 63  # without VNNI, the sum of two products must fit 16 bits
# The largest feature over the mean size. Past it, as beside a glint or on calm water, most features
# would round to zero.
MAX_CREST = 80.0
SAMPLED_ROWS = 16


@dataclass(frozen=True)
class QuantisedKernel:
    """An odd kernel as `steps * codes`, with one step for each output, in oneDNN's layout."""

    codes: Tensor
    steps: Tensor
    layout: tuple  # stride, padding, dilation and groups

    @classmethod
    def of(cls, kernel: Tensor) -> "QuantisedKernel":
        steps = kernel.abs().amax((1, 2, 3)).clamp(min=1e-20) / WEIGHT_LEVELS
        codes = (kernel / steps[:, None, None, None]).round().to(torch.int8).contiguous()
        layout = [1, 1], [kernel.shape[2] // 2] * 2, [1, 1], 1
        return cls(torch.ops.onednn.qconv_prepack(codes, steps, 1.0, ZERO, *layout), steps, layout)


@dataclass(frozen=True)
class Quantised:
    """Channels-last features, as `step * (codes - ZERO)`, and the type that they had."""

    codes: Tensor
    step: float
    dtype: torch.dtype

    def convolved(
        self, kernel: QuantisedKernel, bias: Tensor | None, limit: float | None = None
    ) -> Tensor:
        """As `conv2d` that keeps the image's size. With a `limit`, it is clipped from 0 to that."""
        zeros = torch.zeros(len(kernel.steps), dtype=torch.int64)
        inputs = self.codes, self.step, ZERO, kernel.codes, kernel.steps, zeros, bias
        activation = ("none", []) if limit is None else ("hardtanh", [0.0, limit])
        return torch.ops.onednn.qconv_pointwise(
            *inputs, *kernel.layout, 1.0, 0, self.dtype, *activation, ""
        )


def quantised(features: Tensor) -> Quantised | Tensor:
    """Return channels-last features in 8 bits, or as they are where that is not sound or fast."""
    if not runs_on_onednn(features):
        return features
    values = features.permute(0, 2, 3, 1)
    low, high = values.aminmax()
    largest = max(-float(low), float(high))
    usual = float(values[:, :: -(-values.shape[1] // SAMPLED_ROWS)].abs().mean())
    if not 0 < largest < MAX_CREST * usual:
        return features
    step = largest / FEATURE_LEVELS
    codes = features.mul(1 / step).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(ZERO)
    return Quantised(codes, step, features.dtype)


def runs_on_onednn(features: Tensor) -> bool:
    """Whether oneDNN's fused operators can take these features. They have no gradients."""
    return torch.is_inference_mode_enabled() and features.is_cpu and _is_supported()


@functools.cache
def _is_supported() -> bool:
    has_vectors = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return has_vectors and torch.backends.mkldnn.is_available()
