"""Convolutions in 8-bit integers, and the choice of precision."""

import os
import subprocess
import sys

import pytest
import torch
from helpers import psnr
from torch.nn import functional

from apertura import restore
from apertura.networks import integers
from apertura.networks.integers import QuantisedKernel
from apertura.restoration.unrolled.blocks import BLOCKS

pytestmark = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="needs x86"
)


def drawn(*shape):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(len(shape) + shape[0]))
    return values.contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("side", [1, 3])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@torch.inference_mode()
def test_it_agrees_with_a_convolution_in_floats(side, unit):
    features, kernel = unit * drawn(2, 32, 21, 30), drawn(24, 32, side, side)
    bias = unit * torch.linspace(-9, 9, 24)
    exact = functional.conv2d(features, kernel, bias, padding=side // 2)
    error = integers.quantised(features).convolved(QuantisedKernel.of(kernel), bias) - exact
    assert error.std() < 0.025 * exact.std()


@pytest.mark.parametrize("kind", ["gated", "plain"])
@pytest.mark.parametrize("settings", [1, 2])
def test_a_block_infers_what_it_trains(kind, settings):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        block, levels = BLOCKS[kind](32), torch.randn(settings, 32)
    features = drawn(2, 32, 20, 24)
    trained = block(features, levels).detach()
    with torch.inference_mode():
        inferred = block(features.clone(), levels)
    assert 0 < (inferred - trained).std() < 0.04 * (trained - features).std()


@torch.inference_mode()
def test_the_largest_codes_do_not_overflow():
    ones = torch.ones(1, 64, 5, 5).contiguous(memory_format=torch.channels_last)
    found = integers.quantised(ones).convolved(QuantisedKernel.of(torch.ones(16, 64, 3, 3)), None)
    assert found[0, :, 2, 2].tolist() == pytest.approx([64 * 9] * 16)


@torch.inference_mode()
def test_a_glint_keeps_its_surroundings_in_floats():
    features = drawn(1, 32, 40, 40)
    features[0, :, 7, 7] = 1000
    assert integers.quantised(features) is features


def test_a_fusion_loses_next_to_nothing(capture, restored, monkeypatch):
    monkeypatch.setattr(integers, "MAX_CREST", 0)
    floats = restore(capture.frames, optics="hwang2023").image
    assert 0 < abs(psnr(floats, capture.truth) - psnr(restored.image, capture.truth)) < 0.02


@pytest.mark.parametrize("limit", [{"ATEN_CPU_CAPABILITY": "avx2"}, {"ONEDNN_MAX_CPU_ISA": "AVX2"}])
def test_a_processor_that_is_held_to_avx2_gets_no_bfloat16(limit):
    program = "from apertura.networks.devices import CPU, fast_dtype; print(fast_dtype(CPU))"
    found = subprocess.check_output([sys.executable, "-c", program], env=os.environ | limit)
    assert found.strip() == b"torch.float32"
