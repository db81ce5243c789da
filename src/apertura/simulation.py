"""`simulate`: the frames that an instrument would take of a scene."""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from apertura.data.arrays import as_bands, limits_of, quantised, strips, with_nans
from apertura.data.resampling import area_downsample
from apertura.errors import InputError
from apertura.model.detector import Lighting, add_detector_noise
from apertura.model.exposure import expose
from apertura.model.validation import check_scale
from apertura.optics.instrument import Instrument, Optics, load_instrument
from apertura.optics.transfer import OpticalBlur

MAX_SCENE_PIXELS = 10**8
MAX_NOISE_VARIANCE = 20  # in 8-bit levels, as in Hwang et al.


@dataclass(frozen=True)
class Simulation:
    """A simulated capture, and what was drawn for it.

    Attributes:
        frames: One `(bands, rows, columns)` image for each channel, in the scene's dtype. A pan
            channel's has one band.
        truth: What `restore` aims at: the scene on the output grid, in float32.
        shifts_px: `(frames, 2)`, as (dy, dx) in output pixels.
        sizes: Each channel's pupil as built over as designed.
        noise_sigma: In the scene's units, before rounding to its dtype. With radiometry, it is the
            RMS over the finest frames.
        oversampling: How many scene pixels make one output pixel, each way.
    """

    frames: list[NDArray]
    truth: NDArray[np.float32]
    shifts_px: NDArray
    sizes: list[tuple[float, ...]]
    noise_sigma: float
    oversampling: float


def simulate(
    scene: ArrayLike,
    *,
    optics: Optics,
    seed: int = 0,
    scale: int = 1,
    noise_sigma: float | None = None,
    max_shift_px: float = 2.0,
    size_error: float = 0.1,
    lighting: Lighting | None = None,
    oversampling: float | None = None,
) -> Simulation:
    """Blur, shift, sample and add noise to a scene, which is cropped to whole pixels of each frame.

        frame = block_mean(psf * shift(response @ scene)) + noise

    A pan channel's response is its weights on the scene's bands, and any other's is the identity.
    Optics that pass frequencies above the output's Nyquist limit alias, so for them the scene is
    taken to be finer than the output, and the truth is its block mean.

    Args:
        scene: A sharp `(bands, rows, columns)` or 2-D image with nothing missing.
        optics: A preset's name, the path of an instrument file, or an `Instrument`.
        seed: Decides the shifts, sizes and noise.
        scale: How many times finer than the finest frame the truth is.
        noise_sigma: In the scene's units. By default it follows from the optics' radiometry. With
            none, its variance is drawn from 0 to 20 levels of 255, which span the range of the
            scene's values if it is not 8-bit.
        max_shift_px: Each frame moves up to this many output pixels each way, except the first pan
            frame, or else the first of all.
        size_error: Each pupil dimension is off by up to this share of its size.
        lighting: With radiometry, what full scale stands for: 255, or else the scene's maximum.
        oversampling: Scene pixels across an output pixel, if not the fewest that avoid aliasing.

    Returns:
        The frames, the truth, and the shifts, pupil sizes and noise that were drawn.

    Raises:
        InputError: If the scene is too small, too large or has missing pixels, if its bands do not
            suit the optics, or if an option is out of range.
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
    channels, gsds = instrument.channels, instrument.pixel_ratios
    oversampling = least_oversampling(instrument, scale) if oversampling is None else oversampling
    if not 1 <= oversampling <= 1000:
        raise InputError(f"The oversampling is {oversampling}. Make it from 1 to 1000.")
    pixels = _cropped(as_bands(scene, "The scene"), instrument, scale * oversampling)
    precision = np.result_type(pixels, np.float32).type
    masked, pixels = np.ma.is_masked(pixels), np.ma.getdata(pixels)
    extremes = with_nans(np.array([pixels.min(), pixels.max()]), precision)
    if masked or np.isnan(extremes).any():
        raise InputError("The scene has missing pixels. Crop it to a part that has none.")

    rng = np.random.default_rng(seed)
    shifts_px = rng.uniform(-max_shift_px, max_shift_px, (len(channels), 2))
    shifts_px[min(instrument.pan_channels, default=0)] = 0
    sizes = [
        tuple(rng.uniform(1 - size_error, 1 + size_error, c.size_count).tolist()) for c in channels
    ]
    sizes = [sizes[telescope] for telescope in instrument.telescopes]
    level = 1 if pixels.dtype == np.uint8 else float(np.ptp(extremes)) / 255
    drawn_sigma = level * math.sqrt(rng.uniform(0, MAX_NOISE_VARIANCE))
    physical = noise_sigma is None and channels[0].radiometry
    noise_sigma = drawn_sigma if noise_sigma is None else noise_sigma
    full_scale = max(limits_of(pixels)[1], 1e-30)

    frames, variances, dtype = [], [], "f4" if pixels.dtype == bool else pixels.dtype.name
    drawn = zip(channels, instrument.responses, gsds, sizes, shifts_px, strict=True)
    for channel, response, gsd, size, shift in drawn:
        blur = OpticalBlur(channel, pixel_px=round(gsd * scale * oversampling, 9), size=size)
        frame = expose(_through(response, pixels), blur, shift * oversampling)
        if physical:
            variance = add_detector_noise(rng, frame, full_scale, channel, lighting or Lighting())
            variances += [variance] * (gsd == 1)
        frames.append(_read_out(rng, frame, 0 if physical else noise_sigma, dtype))
        del frame  # for the next one to reuse its memory
    noise_sigma = math.sqrt(np.mean(variances)) if physical else noise_sigma
    values = pixels.astype(precision)  # only now that the spectra, which are as large, are freed
    truth = area_downsample(values, oversampling) if oversampling > 1 else values
    truth = truth.astype(np.float32, copy=False)
    return Simulation(frames, truth, shifts_px, sizes, noise_sigma, oversampling)


def least_oversampling(instrument: Instrument, scale: float) -> int:
    """Return the fewest scene pixels across an output pixel that hold all that the optics pass.

    That is twice the highest cut-off in cycles per output pixel, rounded up. `scale` is the output
    pixels across the finest channel's.
    """
    pairs = zip(instrument.channels, instrument.pixel_ratios, strict=True)
    return math.ceil(2 * max(channel.cutoff / (gsd * scale) for channel, gsd in pairs) - 0.01)


def _through(response: tuple[float, ...] | None, scene: NDArray) -> NDArray:
    """The scene's bands as a channel takes them: all of them, or their one weighted mean."""
    if not response:
        return scene
    return np.einsum("b,brc->rc", np.array(response, np.result_type(scene, np.float32)), scene)[
        None
    ]


def _read_out(rng: Generator, frame: NDArray, noise_sigma: float, dtype: str) -> NDArray:
    """The frame with Gaussian noise, rounded and clipped to the dtype."""
    stored = np.empty(frame.shape, dtype)
    for place in itertools.product(range(len(frame)), strips(*frame.shape[1:])):
        part = frame[place]
        if noise_sigma:
            part = part + noise_sigma * rng.standard_normal(part.shape, np.float32)
        stored[place] = quantised(part, dtype)
    return stored


def _cropped(scene: NDArray, instrument: Instrument, finest_px: float) -> NDArray:
    """The checked scene, cut to whole pixels of frames whose finest is `finest_px` wide."""
    bands, rows, columns = scene.shape
    instrument.check_bands(bands, "The scene")
    if rows * columns > MAX_SCENE_PIXELS:
        raise InputError(f"The scene has over {MAX_SCENE_PIXELS:,} pixels. Crop it.")
    finest, *gsds = (
        Fraction(r).limit_denominator(4) for r in (finest_px, *instrument.pixel_ratios)
    )
    step = finest.numerator * math.lcm(*(gsd.numerator for gsd in gsds))
    if min(rows, columns) < step:
        raise InputError(
            f"The scene is {columns} x {rows} px, less than one pixel of every frame. "
            f"Give at least {step} px each way."
        )
    return scene[:, : rows // step * step, : columns // step * step]
