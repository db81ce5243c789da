"""`simulate`: the frames that an instrument would take of a scene."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy import fft

from apertura.arrays import as_bands, quantised, with_nans
from apertura.errors import InputError
from apertura.optics.forward import ForwardModel, grid_step
from apertura.optics.frames import check_scale
from apertura.optics.instrument import Instrument, Optics, load_instrument
from apertura.optics.resampling import enlarge_pixels
from apertura.optics.transfer import Blur

MAX_SCENE_PIXELS = 10**8
MAX_NOISE_VARIANCE = 20  # in 8-bit levels, as in Hwang et al.
MIRRORED_PX = 64


@dataclass(frozen=True)
class Simulation:
    """A simulated capture, and what was drawn for it.

    Attributes:
        frames: One `(bands, rows, columns)` image for each channel, in the scene's dtype.
        truth: What `restore` aims at: the scene on the output grid, in float32.
        shifts_px: `(frames, 2)`, as (dy, dx) in output pixels.
        sizes: Each channel's pupil as built over as designed.
        noise_sigma: In the scene's units, before rounding to its dtype.
        oversampling: How many scene pixels make one output pixel, each way.
    """

    frames: list[NDArray]
    truth: NDArray[np.float32]
    shifts_px: NDArray
    sizes: list[tuple[float, ...]]
    noise_sigma: float
    oversampling: int


def simulate(
    scene: ArrayLike,
    *,
    optics: Optics,
    seed: int = 0,
    scale: int = 1,
    noise_sigma: float | None = None,
    max_shift_px: float = 2.0,
    size_error: float = 0.1,
) -> Simulation:
    """Blur, shift, sample and add noise to a scene, which is cropped to whole pixels of each frame.

    Optics that pass frequencies above the output's Nyquist limit alias, so for them the scene is
    taken to be finer than the output, and the truth is its block mean.

    Args:
        scene: A sharp `(bands, rows, columns)` or 2-D image with nothing missing.
        optics: A preset's name, the path of an instrument file, or an `Instrument`.
        seed: Decides the shifts, sizes and noise.
        scale: How many times finer than the finest frame the truth is.
        noise_sigma: In the scene's units. By default its variance is drawn from 0 to 20 levels of
            255, which span the range of the scene's values if it is not 8-bit.
        max_shift_px: Each frame after the first moves up to this many output pixels each way.
        size_error: Each pupil dimension is off by up to this share of its size.
    """
    check_scale(scale)
    for name, value, limit in (
        ("seed", seed, math.inf),
        ("noise", noise_sigma or 0, math.inf),
        ("largest shift", max_shift_px, 50),
        ("size error", size_error, 0.5),
    ):
        if not 0 <= value <= limit or value == math.inf:
            most = "" if limit == math.inf else f" and at most {limit}"
            raise InputError(f"The {name} is {value}. Make it at least 0{most}.")
    instrument = load_instrument(optics)
    channels, ratios = instrument.channels, instrument.pixel_ratios
    finest_passed = max(c.cutoff / (r * scale) for c, r in zip(channels, ratios, strict=True))
    oversampling = math.ceil(2 * finest_passed - 0.01)
    pixels = _cropped(as_bands(scene, "The scene"), instrument, scale * oversampling)
    values = with_nans(pixels, np.result_type(pixels, np.float32).type)
    if np.isnan(values).any():
        raise InputError("The scene has missing pixels. Crop it to a part that has none.")

    rng = np.random.default_rng(seed)
    shifts_px = rng.uniform(-max_shift_px, max_shift_px, (len(channels), 2))
    shifts_px[0] = 0
    sizes = [
        tuple(rng.uniform(1 - size_error, 1 + size_error, c.size_count).tolist()) for c in channels
    ]
    level = 1 if pixels.dtype == np.uint8 else float(np.ptp(values)) / 255
    drawn_sigma = level * math.sqrt(rng.uniform(0, MAX_NOISE_VARIANCE))
    noise_sigma = drawn_sigma if noise_sigma is None else noise_sigma

    frames = []
    for channel, ratio, size, shift in zip(channels, ratios, sizes, shifts_px, strict=True):
        blur = Blur(channel, ratio * scale * oversampling, size)
        frame = _expose(values, blur, shift * oversampling)
        frame += noise_sigma * rng.standard_normal(frame.shape, np.float32)
        frames.append(quantised(frame, "f4" if pixels.dtype == bool else pixels.dtype.name))
    truth = enlarge_pixels(values, oversampling) if oversampling > 1 else values
    return Simulation(frames, truth.astype(np.float32), shifts_px, sizes, noise_sigma, oversampling)


def _cropped(scene: NDArray, instrument: Instrument, finest_px: int) -> NDArray:
    bands, rows, columns = scene.shape
    instrument.check_bands(bands, "The scene")
    if rows * columns > MAX_SCENE_PIXELS:
        raise InputError(f"The scene has over {MAX_SCENE_PIXELS:,} pixels. Crop it.")
    ratios = (Fraction(ratio).limit_denominator(4) for ratio in instrument.pixel_ratios)
    step = finest_px * math.lcm(*(ratio.numerator for ratio in ratios))
    if min(rows, columns) < step:
        raise InputError(
            f"The scene is {columns} x {rows} px, less than one pixel of every frame. "
            f"Give at least {step} px each way."
        )
    return scene[:, : rows // step * step, : columns // step * step]


def _expose(scene: NDArray, blur: Blur, shift_px: NDArray) -> NDArray:
    """One noiseless frame. The scene is mirrored beyond its borders."""
    factor = int(blur.pixel_px) if blur.pixel_px % 1 == 0 else 1
    step, (_, rows, columns) = grid_step([factor]), scene.shape
    before = factor * math.ceil((MIRRORED_PX + abs(shift_px).max()) / factor)
    height, width = (
        step * fft.next_fast_len(math.ceil((n + 2 * before) / step)) for n in (rows, columns)
    )
    model = ForwardModel.from_blurs([blur], shift_px[None], [factor], (height, width))
    pads = [(before, height - rows - before), (before, width - columns - before)]
    kept = tuple(slice(before // factor, (before + n) // factor) for n in (rows, columns))

    bands = []
    for index, band in enumerate(scene):
        level = band.mean()
        padded = torch.from_numpy(np.pad(band - level, pads, "symmetric")).float()
        bands.append(model.of_bands([index])(padded[None])[0].numpy()[0][kept] + level)
    frame = np.stack(bands)
    return frame if factor == blur.pixel_px else enlarge_pixels(frame, blur.pixel_px)
