"""The calibration of a whole capture, step by step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from apertura.calibrate import likelihood, mixups, radiometry
from apertura.calibrate.noise import first_noise, noise_of_flattest
from apertura.calibrate.prediction import Prediction
from apertura.calibrate.registration import register
from apertura.calibrate.windows import choose_windows, look
from apertura.optics.frames import Frame
from apertura.optics.scene import SLOPE
from apertura.optics.transfer import Blur


@dataclass(frozen=True)
class Calibration:
    """The unknowns of `frame = gain * downsample(psf * shift(scene)) + offset + noise`.

    The scene is in the first frame's units, and lies where the first frame does.

    Attributes:
        blurs: Each channel as built, on the output grid. Its `size` is as built over as designed.
        shifts_px: `(frames, 2)`, as (dy, dx) in output pixels.
        gains, offsets: `(frames, bands)`.
        noise_sigma: `(frames, bands)`, in each frame's own units.
        contrast: For each band, the root of the scene's power at 0.1 cycles per output pixel.
        band_correlation: `(bands, bands)`, of the scene's detail.
    """

    blurs: list[Blur]
    shifts_px: NDArray
    gains: NDArray
    offsets: NDArray
    noise_sigma: NDArray
    contrast: NDArray
    band_correlation: NDArray


def calibrate(frames: Sequence[Frame], scale: int = 1) -> Calibration:
    """Calibrate from the frames alone, for an output `scale` times finer than the finest."""
    levels, units = (np.array([getattr(f, k).ravel() for f in frames]) for k in ("level", "unit"))
    equal_gains = units[0] / units
    blurs, shifts = [frame.blur for frame in frames], np.zeros((len(frames), 2))
    width_px = max(frame.blur.width_px for frame in frames if frame.factor == 1)

    windows = choose_windows(frames)
    views = look(frames, windows, shifts)
    transfers = views.transfers(blurs, shifts)
    noise, noise_is_final = first_noise(views, blurs, transfers)
    if views.factors.count(1) == 1 and not noise_is_final[alone := views.factors.index(1)]:
        # No other frame can tell this one's noise from its finest detail.
        noise[alone], noise_is_final[alone] = noise_of_flattest(windows.read(frames[alone])), True
    if len(frames) > 1:
        shifts = register(views, transfers, noise)
        views = look(frames, windows, shifts)
        transfers = views.transfers(blurs, shifts)
    gains, clarity = radiometry.measure_gains(views, transfers, noise, equal_gains)
    mixups.check_same_ground(frames, views, transfers, clarity)
    contrast, _ = radiometry.measure_scene(views, transfers, noise, gains, width_px)

    estimate = likelihood.refine(views, blurs, shifts, noise, gains * contrast)
    mixups.check_order(frames, views, transfers, estimate, noise, gains * contrast)
    blurs, shifts = estimate.blurs, estimate.shifts_px
    transfers = views.transfers(blurs, shifts)
    gains, _ = radiometry.measure_gains(views, transfers, noise, equal_gains)
    contrast, correlation = radiometry.measure_scene(views, transfers, noise, gains, width_px)
    aliased = [i for i, frame in enumerate(frames) if frame.factor > 1 or not noise_is_final[i]]
    for index in aliased:
        prediction = Prediction(views, index, blurs, transfers, noise, gains * contrast)
        if frames[index].factor > 1:
            shifts[index] += prediction.align(noise[index])
        if not noise_is_final[index]:
            noise[index] = prediction.noise()

    means, gains = levels + units * views.means, gains / equal_gains
    return Calibration(
        blurs=[replace(blur, pixel_px=blur.pixel_px * scale) for blur in blurs],
        shifts_px=(shifts - shifts[0]) * scale,
        gains=gains,
        offsets=means - gains * means[0],
        noise_sigma=noise * units,
        contrast=contrast * units[0] * scale ** (1 - SLOPE / 2),
        band_correlation=correlation,
    )
