"""The calibration of a whole capture, step by step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from apertura.calibrate import likelihood, mixups, radiometry
from apertura.calibrate.noise import STOPBAND_CLEARANCE, first_noise, noise_of_flattest
from apertura.calibrate.prediction import Prediction
from apertura.calibrate.registration import register
from apertura.calibrate.turns import measure_turns
from apertura.calibrate.views import Views, look
from apertura.calibrate.windows import Windows, choose_windows
from apertura.optics.frames import Frame, shared_shape
from apertura.optics.scene import SLOPE
from apertura.optics.transfer import Blur

MAX_ROUNDS = 3
MAX_TURNING_ROUNDS = 5
TURNING_WINDOW_PX = 128
MIN_TURNING_SIDE_PX = 160  # in a smaller scene, a slight turn moves no pixel far


@dataclass(frozen=True)
class Calibration:
    """The unknowns of `frame = gain * downsample(psf * shift(scene)) + offset + noise`.

    The scene is in the first frame's units, and lies where the first frame does.

    Attributes:
        blurs: Each channel as built, on the output grid. Its `size` is as built over as designed.
        shifts_px: `(frames, 2)`, as (dy, dx) in output pixels.
        cuts_px: The part of each shift that is taken out by reading the frame further along.
        turns: Each frame's rotation and scale about its middle, as a factor on x + iy.
        gains, offsets: `(frames, bands)`.
        noise_sigma: `(frames, bands)`, in each frame's own units.
        contrast: For each band, the root of the scene's power at 0.1 cycles per output pixel.
        band_correlation: `(bands, bands)`, of the scene's detail.
        busiest_px: The (row, column) in the output of the best-textured place that was looked at.
    """

    blurs: list[Blur]
    shifts_px: NDArray
    cuts_px: NDArray
    turns: NDArray
    gains: NDArray
    offsets: NDArray
    noise_sigma: NDArray
    contrast: NDArray
    band_correlation: NDArray
    busiest_px: NDArray

    @property
    def rotations_deg(self) -> NDArray:
        return np.angle(self.turns, deg=True)

    @property
    def magnifications(self) -> NDArray:
        return abs(self.turns)

    def levelled(self, frames: Sequence[Frame]) -> list[Frame]:
        """The frames, made to read as one scene of unit contrast with their turns taken out."""
        level, unit = frames[0].level, self.contrast[:, None, None]
        gains, offsets = self.gains[..., None, None], self.offsets[..., None, None]
        return [
            replace(frame, level=gain * level + offset, unit=gain * unit, turn=turn)
            for frame, gain, offset, turn in zip(frames, gains, offsets, self.turns, strict=True)
        ]


def calibrate(frames: Sequence[Frame], scale: int = 1, noise: NDArray | None = None) -> Calibration:
    """Calibrate from the frames alone, for an output `scale` times finer than the finest.

    `noise` is `(frames, bands)` in each frame's `unit`, if it is known already.
    """
    for _ in range(MAX_ROUNDS):
        found = _calibrate(frames, noise)
        pairs = list(zip(frames, found.blurs, strict=True))
        growth = (max(b.size, default=1) / max(f.blur.size, default=1) for f, b in pairs)
        if max(growth) < STOPBAND_CLEARANCE:
            break
        # So large an aperture may have put signal where the noise was measured.
        frames = [replace(frame, blur=blur) for frame, blur in pairs]
    return replace(
        found,
        blurs=[blur.on_grid(blur.pixel_px * scale) for blur in found.blurs],
        shifts_px=found.shifts_px * scale,
        cuts_px=found.cuts_px * scale,
        contrast=found.contrast * scale ** (1 - SLOPE / 2),
        busiest_px=found.busiest_px * scale,
    )


def _calibrate(frames: Sequence[Frame], known_noise: NDArray | None) -> Calibration:
    levels, units = (np.array([getattr(f, k).ravel() for f in frames]) for k in ("level", "unit"))
    equal_gains = units[0] / units
    blurs, shifts = [frame.blur for frame in frames], np.zeros((len(frames), 2))
    width_px = max(frame.blur.width_px for frame in frames if frame.factor == 1)

    windows = choose_windows(frames)
    unturned = [replace(frame, turn=1) for frame in frames]  # interpolation would smooth the noise
    views = look(unturned, windows, shifts)
    transfers, finest = views.transfers(blurs, shifts), views.finest[0]
    if known_noise is None:
        noise, noise_is_final = first_noise(views, blurs, transfers)
    else:
        noise, noise_is_final = known_noise, [True] * len(frames)
    if len(views.finest) == 1 and not noise_is_final[finest]:
        # No other frame can tell this one's noise from its finest detail.
        noise[finest] = noise_of_flattest(windows.read(unturned[finest]))
        noise_is_final[finest] = True
    if len(frames) > 1:
        if any(frame.turn != 1 for frame in frames):
            views = look(frames, windows, shifts)
        shifts = np.nan_to_num(register(views, transfers, noise)[:, 0])
        frames, shifts, views, transfers = _align(frames, windows, shifts - shifts[0], noise)
    gains, clarity = radiometry.measure_gains(views, transfers, noise, equal_gains)
    mixups.check_same_ground(frames, views, transfers, clarity)
    contrast, correlation = radiometry.measure_scene(views, transfers, noise, gains, width_px)

    if len(frames) > 1 or len(blurs[0].size):
        estimate = likelihood.refine(views, blurs, shifts, noise, gains * contrast)
        mixups.check_order(frames, views, transfers, estimate, noise, gains * contrast)
        # There, strong aliases pass for a larger aperture. A coarse frame's is measured below.
        blurs = [f.blur if f.factor > 1 else b for f, b in zip(frames, estimate.blurs, strict=True)]
        shifts = estimate.shifts_px
        transfers = views.transfers(blurs, shifts)
        gains, _ = radiometry.measure_gains(views, transfers, noise, equal_gains)
        contrast, correlation = radiometry.measure_scene(views, transfers, noise, gains, width_px)

    for i, frame in enumerate(frames):
        if frame.factor == 1 and noise_is_final[i]:
            continue
        prediction = Prediction(views, i, blurs, shifts, transfers, noise, gains * contrast)
        if frame.factor > 1:
            rough = np.minimum(noise[i], prediction.noise())
            shifts[i] += prediction.align(rough)
            if len(blurs[i].size):  # an unfitted blur's error passes for gain
                like_finest = gains[finest] * equal_gains[i] / equal_gains[finest]
                factor, blurs[i] = prediction.resize(rough, unchanged=like_finest / gains[i])
                gains[i] *= factor
        if not noise_is_final[i]:
            noise[i] = prediction.noise()

    means, user_gains = levels + units * views.means, gains / gains[0] / equal_gains
    shifts, factors = shifts - shifts[0], np.c_[views.factors]
    return Calibration(
        blurs=blurs,
        shifts_px=shifts,
        cuts_px=np.rint(shifts / factors).astype(int) * factors,
        turns=np.array([frame.turn for frame in frames], complex),
        gains=user_gains,
        offsets=means - user_gains * means[0],
        noise_sigma=noise * units,
        contrast=contrast * gains[0] * units[0],
        band_correlation=correlation,
        busiest_px=windows.corners[0] + np.minimum(windows.shape, shared_shape(frames)) // 2,
    )


def _align(
    frames: Sequence[Frame], windows: Windows, shifts: NDArray, noise: NDArray
) -> tuple[Sequence[Frame], NDArray, Views, list[NDArray]]:
    """The frames with their turns taken out, with their shifts, views and transfers then."""
    blurs, side = [frame.blur for frame in frames], min(shared_shape(frames))

    # A turn shows only between windows that lie well apart.
    apart = windows
    if MIN_TURNING_SIDE_PX <= side < 4 * min(windows.shape):
        apart = choose_windows(frames, min(side / 2.5, TURNING_WINDOW_PX))
    rounds = MAX_TURNING_ROUNDS if side >= MIN_TURNING_SIDE_PX else 0
    for _ in range(rounds):
        views = look(frames, apart, shifts, noise)
        transfers = views.transfers(blurs, shifts)
        found = measure_turns(frames, apart, register(views, transfers, noise, each_window=True))
        if apart is windows and (found.factors == 1).all():
            return frames, shifts, views, transfers
        turns = zip(frames, found.factors, strict=True)
        frames = [replace(frame, turn=frame.turn * factor) for frame, factor in turns]
        if not found.significant:
            break
        shifts = shifts + found.moves_px
    views = look(frames, windows, shifts, noise)
    return frames, shifts, views, views.transfers(blurs, shifts)
