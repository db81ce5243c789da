"""The calibration of a whole capture, step by step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from apertura.calibrate import likelihood, mixups, radiometry
from apertura.calibrate.noise import STOPBAND_CLEARANCE, first_noise, noise_of_flattest
from apertura.calibrate.prediction import Prediction
from apertura.calibrate.registration import register
from apertura.calibrate.windows import choose_windows, look
from apertura.optics.frames import Frame
from apertura.optics.scene import SLOPE
from apertura.optics.transfer import Blur

MAX_ROUNDS = 3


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
    for _ in range(MAX_ROUNDS):
        found = _calibrate(frames)
        pairs = list(zip(frames, found.blurs, strict=True))
        if max(max(blur.size) / max(frame.blur.size) for frame, blur in pairs) < STOPBAND_CLEARANCE:
            break
        # So large an aperture may have put signal where the noise was measured.
        frames = [replace(frame, blur=blur) for frame, blur in pairs]
    return replace(
        found,
        blurs=[replace(blur, pixel_px=blur.pixel_px * scale) for blur in found.blurs],
        shifts_px=found.shifts_px * scale,
        contrast=found.contrast * scale ** (1 - SLOPE / 2),
    )


def _calibrate(frames: Sequence[Frame]) -> Calibration:
    levels, units = (np.array([getattr(f, k).ravel() for f in frames]) for k in ("level", "unit"))
    equal_gains = units[0] / units
    blurs, shifts = [frame.blur for frame in frames], np.zeros((len(frames), 2))
    width_px = max(frame.blur.width_px for frame in frames if frame.factor == 1)

    windows = choose_windows(frames)
    views = look(frames, windows, shifts)
    transfers = views.transfers(blurs, shifts)
    noise, noise_is_final = first_noise(views, blurs, transfers)
    finest = views.finest[0]
    if len(views.finest) == 1 and not noise_is_final[finest]:
        # No other frame can tell this one's noise from its finest detail.
        noise[finest] = noise_of_flattest(windows.read(frames[finest]))
        noise_is_final[finest] = True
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

    for i in (i for i, frame in enumerate(frames) if frame.factor > 1 or not noise_is_final[i]):
        prediction = Prediction(views, i, blurs, transfers, noise, gains * contrast)
        if frames[i].factor > 1:
            rough = np.minimum(noise[i], prediction.noise())
            shifts[i] += prediction.align(rough)
            like_finest = gains[finest] * equal_gains[i] / equal_gains[finest]
            gains[i] *= prediction.gain(rough, unchanged=like_finest / gains[i])
        if not noise_is_final[i]:
            noise[i] = prediction.noise()

    means, user_gains = levels + units * views.means, gains / gains[0] / equal_gains
    return Calibration(
        blurs=blurs,
        shifts_px=shifts - shifts[0],
        gains=user_gains,
        offsets=means - user_gains * means[0],
        noise_sigma=noise * units,
        contrast=contrast * gains[0] * units[0],
        band_correlation=correlation,
    )
