"""The forward model, applied to a scene that is not periodic and may be large."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.fft import next_fast_len
from torch import fft

from apertura.data.arrays import strips
from apertura.data.resampling import area_downsample
from apertura.model.forward import grid_step, transfer_at
from apertura.optics.transfer import Blur, frequencies


def expose(scene: NDArray, blur: Blur, shift_px: NDArray, mirrored_px: int = 64) -> NDArray:
    """Return the noiseless frame `block_mean(psf * shift(scene))`.

    Tiles would cut off the PSF's tails, so this is one Fourier transform of the whole scene. To
    save memory it goes along one axis at a time, in strips and in place.

    Args:
        scene: `(bands, rows, columns)`, of any real dtype.
        blur: On the scene's grid. Its `pixel_px` is the side of the frame's pixel.
        shift_px: (dy, dx) in the scene's pixels. Positive moves content down or right.
        mirrored_px: How far the scene is mirrored beyond its borders.

    Returns:
        `(bands, rows / pixel_px, columns / pixel_px)`, in floating point.
    """
    decimation = int(blur.pixel_px) if blur.pixel_px % 1 == 0 else 1
    bands, rows, columns = scene.shape
    before = decimation * math.ceil((mirrored_px + abs(shift_px).max()) / decimation)
    down, across = (_mirrored(length, before, decimation) for length in (rows, columns))
    fy, fx = frequencies((len(down), len(across)))
    shift = torch.tensor(shift_px).float()
    level = scene.mean((1, 2), np.result_type(scene, np.float32), keepdims=True)

    spectra = np.empty((bands, rows, fx.size), np.complex64)
    for strip in strips(rows, bands * len(across)):
        lines = scene[:, strip].take(across, 2) - level
        spectra[:, strip] = fft.rfft(torch.from_numpy(lines)).numpy()

    sampled = spectra[:, : rows // decimation]
    for strip in strips(fx.size, bands * len(down)):
        otf = torch.from_numpy(blur.otf(fy, fx[:, strip])).to(torch.complex64)
        y, x = (torch.from_numpy(f).float() for f in (fy, fx[:, strip]))
        filtered = fft.fft(torch.from_numpy(spectra[..., strip].take(down, 1)), dim=1)
        filtered *= decimation * transfer_at(y, x, otf, shift, decimation)
        lines = fft.ifft(filtered, dim=1).numpy()
        sampled[..., strip] = lines[:, before::decimation][:, : rows // decimation]

    # Each strip of the frame takes the place of its own spectra.
    frame = sampled.view(np.float32)[..., : columns // decimation]
    for strip in strips(rows // decimation, bands * len(across)):
        lines = fft.irfft(torch.from_numpy(sampled[:, strip])).numpy()
        frame[:, strip] = lines[..., before::decimation][..., : columns // decimation]
    frame = frame.astype(level.dtype, copy=False)
    frame += level
    return frame if decimation == blur.pixel_px else area_downsample(frame, blur.pixel_px)


def _mirrored(length: int, before: int, decimation: int) -> NDArray:
    """The indices that pad an axis to a fast size."""
    step = grid_step([decimation])
    padded = step * next_fast_len(math.ceil((length + 2 * before) / step))
    return np.pad(np.arange(length), (before, padded - length - before), "symmetric")
