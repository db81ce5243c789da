"""Noise estimation, from the frequencies and the blocks in which the scene is weakest."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from apertura.calibration import aliasing
from apertura.calibration.window_spectra import WindowSpectra
from apertura.data.arrays import blocks_of
from apertura.model.frames import Window
from apertura.optics.transfer import Blur

FLOOR = 1e-5  # of a frame's spread; float32 resolves no less
WEAK_SIGNAL_SHARE = 0.5
STOPBAND_SHARE = 0.1
STOPBAND_CLEARANCE = 1.2  # how much larger than designed an aperture can be, and stay out of it
BLOCK_PX, FLAT_SHARE, MIN_WHOLE_SHARE = 10, 0.05, 0.3
NEGLIGIBLE_POWER = 1e-7  # at unit contrast
# The fit tries these on the expected signal, and on the mean power and then the best floor so far.
SIGNAL_FACTORS = np.geomspace(0.02, 3, 40)
FLOOR_FACTORS = np.geomspace(0.0035, 1, 40), np.geomspace(1 / 1.15, 1.15, 21)


def mean_power(spectra: NDArray) -> NDArray:
    """The power of `(windows, ...)` spectra, averaged over the windows."""
    return np.mean(spectra.real**2 + spectra.imag**2, 0)


def initial_noise(
    windowed: WindowSpectra, blurs: Sequence[Blur], transfers: Sequence[NDArray]
) -> tuple[NDArray, list[bool]]:
    """Estimate each frame's white noise from its own power spectrum.

    Past the optical cut-off a frame holds only noise, so the variance is the mean power there. A
    frame with too small a stopband gets `fit_noise_floor` instead.

    Returns:
        `(frames, bands)` standard deviations, and for each frame whether a stopband gave them, in
        which case they need no refinement.
    """
    noise, final = [], []
    for spectra, blur, transfer, decimation in zip(
        windowed.spectra, blurs, transfers, windowed.decimations, strict=True
    ):
        power = mean_power(spectra)
        signal = aliasing.signal_power(blur, transfer, decimation, windowed.shape)
        stopband = _stopband(signal.max(0))
        final.append(bool(stopband.mean() >= STOPBAND_SHARE))
        if final[-1]:
            noise.append(np.maximum(np.sqrt(power[:, stopband].mean(1)), FLOOR))
        else:
            strength = np.median(power / (signal + 1e-12), (1, 2), keepdims=True)
            noise.append(fit_noise_floor(power, strength * signal))
    return np.array(noise), final


def _stopband(signal: NDArray) -> NDArray:
    """Where there is no signal, even if the aperture is a good deal larger than designed."""
    passband = signal > NEGLIGIBLE_POWER
    reach = 2 * round(0.07 * len(signal)) + 1
    return ~ndimage.maximum_filter(passband, reach, mode=("wrap", "nearest"))


def flat_block_noise(windows: Window) -> NDArray:
    """Estimate each band's noise from the flattest blocks of `(windows, bands, rows, columns)`.

    Returns:
        `(bands,)` standard deviations, from the median over the flattest `FLAT_SHARE` of blocks.
    """
    _, variance, texture = block_statistics(windows)
    flattest = np.argsort(texture, 1)[:, : math.ceil(FLAT_SHARE * variance.shape[1])]
    quietest = np.take_along_axis(variance, flattest, 1)
    return np.maximum(np.sqrt(np.median(quietest, 1)), FLOOR)


def block_statistics(windows: Window) -> tuple[NDArray, NDArray, NDArray]:
    """Return the level, the noise's variance and the texture of small blocks, as `(bands, blocks)`.

    A block's variance is the mean square of its response to `[1, -2, 1]` along both axes, over 36.
    Texture is measured at half resolution, so that blocks with little noise by chance do not rank
    as flat. It is infinite in a block that has no noise to show, since it is clipped or filled.
    """
    side = min(BLOCK_PX, *windows.values.shape[2:]) // 2 * 2
    blocks, flags = (
        blocks_of(part, side).transpose(1, 0, 2, 4, 3, 5).reshape(part.shape[1], -1, side, side)
        for part in (windows.values, windows.flags)
    )
    stencils = np.diff(np.diff(blocks, 2, 2), 2, 3) ** 2 / 36
    whole = np.ones(stencils.shape, bool)
    if flags.any():
        whole = ~ndimage.maximum_filter(flags > 0, 3, axes=(2, 3))[..., 1:-1, 1:-1]
    variance = np.sum(stencils * whole, (2, 3)) / np.maximum(whole.sum((2, 3)), 1)
    halved = sum(blocks[..., y::2, x::2] for y in (0, 1) for x in (0, 1)) / np.float32(4)
    texture = sum(np.mean(np.diff(halved, axis=axis) ** 2, (2, 3)) for axis in (2, 3))
    shown = (variance > 0) & (whole.mean((2, 3)) > MIN_WHOLE_SHARE)
    return halved.mean((2, 3)), variance, np.where(shown, texture, np.inf)


def fit_noise_floor(power: NDArray, signal: NDArray) -> NDArray:
    """Fit `power = sigma^2 + k * signal` by maximum likelihood, where the signal is weakest.

    Args:
        power: The measured `(bands, rows, columns)` power spectrum.
        signal: The scene's expected part of it. The fitted k absorbs a small error of scale.

    Returns:
        Each band's sigma.
    """
    sigmas = []
    for observed, expected in zip(power, signal, strict=True):
        quiet = np.argsort(expected, None)[: math.ceil(WEAK_SIGNAL_SHARE * expected.size)]
        groups = np.array_split(quiet, min(16, quiet.size))
        observed, expected = (
            np.array([a.flat[g].mean() for g in groups]) for a in (observed, expected)
        )
        floor, signals = observed.mean() + FLOOR**2, SIGNAL_FACTORS * expected[:, None]
        for factors in FLOOR_FACTORS:
            fits = np.add(signals[..., None], floor * factors, dtype=np.float32)
            costs = np.sum(np.log(fits) + observed[:, None, None].astype(np.float32) / fits, 0)
            floor *= factors[costs.min(0).argmin()]
        sigmas.append(math.sqrt(floor))
    return np.maximum(sigmas, FLOOR)
