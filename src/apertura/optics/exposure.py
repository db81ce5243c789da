"""The forward model, applied to a scene that is not periodic."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft

from apertura.optics.forward import ForwardModel, grid_step
from apertura.optics.resampling import enlarge_pixels
from apertura.optics.transfer import Blur


def expose(scene: NDArray, blur: Blur, shift_px: NDArray, mirrored_px: int = 64) -> NDArray:
    """One noiseless frame. The scene is mirrored beyond its borders."""
    factor = int(blur.pixel_px) if blur.pixel_px % 1 == 0 else 1
    step, (_, rows, columns) = grid_step([factor]), scene.shape
    before = factor * math.ceil((mirrored_px + abs(shift_px).max()) / factor)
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
