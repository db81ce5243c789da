"""The calibration of an instrument's capture, or of a lone frame, step by step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from apertura.calibration import consistency, likelihood, radiometry
from apertura.calibration.blur.selection import BlurModel
from apertura.calibration.channel_warps import find_warps, is_registered_whole, with_warps
from apertura.calibration.concerns import Concern, Grade
from apertura.calibration.correlation import correlation_shifts
from apertura.calibration.error_spectrum import ErrorSpectrum, joint_excess
from apertura.calibration.motion import Motion
from apertura.calibration.noise import STOPBAND_CLEARANCE, flat_block_noise, initial_noise
from apertura.calibration.prediction import Prediction
from apertura.calibration.result import Calibration, similarity_of
from apertura.calibration.shot_noise import ShotNoise, measure_shot_noise
from apertura.calibration.window_spectra import window_spectra
from apertura.calibration.windows import choose_windows
from apertura.errors import InputError
from apertura.model.frames import Frame, Window, shared_shape
from apertura.model.scene import SLOPE
from apertura.optics.transfer import Blur

MAX_ROUNDS = 3
MAX_WARP_ROUNDS = 4
SHOT_NOISE_WINDOWS = 3
# Of an aperture as built over its design: what is plausible, and what no telescope is.
SIZE_RANGE, MAX_SIZE = (0.7, 1.3), 1.7


@dataclass(frozen=True)
class Capture:
    """An instrument's frames, with any warps beyond their shifts, and their calibration.

    Attributes:
        cuts_px: The part of each shift that is taken out by reading the frame further along.
        local: Whether each tile must find its own flow.
        error: The spectrum of a lone frame's error.
        shot_noise: How the noise grows with the signal, with levels in the reference's units.
        field: A lone frame's blur, if it changes over the frame.
        robust: Whether outliers, and what lies beyond the borders, lose their weight.
    """

    frames: Sequence[Frame]
    calibration: Calibration
    cuts_px: NDArray
    local: bool = False
    error: ErrorSpectrum | None = None
    shot_noise: ShotNoise | None = None
    field: BlurModel | None = None
    robust: bool = True


def calibrate(frames: Sequence[Frame], scale: int = 1, noise: NDArray | None = None) -> Capture:
    """Calibrate from the frames alone, for an output `scale` times finer than the finest.

    `noise` is `(frames, bands)` in each frame's `unit`, if it is known already.
    """
    for _ in range(MAX_ROUNDS):
        capture = _calibrate(frames, noise)
        found = capture.calibration
        pairs = list(zip(frames, found.blurs, strict=True))
        growth = (max(b.size, default=1) / max(f.blur.size, default=1) for f, b in pairs)
        if max(growth) < STOPBAND_CLEARANCE:
            break
        # So large an aperture may have put signal where the noise was measured.
        frames = [replace(frame, blur=blur) for frame, blur in pairs]
    found = replace(
        found,
        concerns=_odd_sizes(frames, found.blurs),
        blurs=[blur.on_grid(blur.pixel_px * scale) for blur in found.blurs],
        shifts_px=found.shifts_px * scale,
        contrast=found.contrast * scale ** (1 - SLOPE / 2),
        most_textured_px=found.most_textured_px * scale,
    )
    return replace(capture, calibration=found, cuts_px=capture.cuts_px * scale)


def not_these_optics(frame: Frame) -> InputError:
    return InputError(
        f"{frame.name} is far sharper than these optics allow. Give the optics that took it, "
        "or none, so that its blur is measured."
    )


def _odd_sizes(frames: Sequence[Frame], blurs: Sequence[Blur]) -> list[Concern]:
    concerns = []
    for frame, blur in zip(frames, blurs, strict=True):
        if max(blur.size, default=1) > MAX_SIZE:
            raise not_these_optics(frame)
        if odd := [size for size in blur.size if not SIZE_RANGE[0] <= size <= SIZE_RANGE[1]]:
            reason = (
                f"Check the optics: {frame.short_name}'s aperture reads {odd[0]:.0%} of its size."
            )
            concerns.append(Concern(Grade.DOUBTFUL, reason))
    return concerns


def _calibrate(frames: Sequence[Frame], known_noise: NDArray | None) -> Capture:
    """One pass, on the finest frame's grid: noise, shifts, apertures, warps and coarse frames."""
    levels, units = (np.array([getattr(f, k).ravel() for f in frames]) for k in ("level", "unit"))
    equal_gains = units[0] / units
    blurs, shifts = [frame.blur for frame in frames], np.zeros((len(frames), 2))
    width_px = max(frame.blur.width_px for frame in frames if frame.decimation == 1)

    windows = choose_windows(frames)
    # Interpolation would smooth the noise, so that is measured with no warps.
    unwarped = [replace(frame, warp=None) if frame.warp else frame for frame in frames]
    windowed = window_spectra(unwarped, windows, shifts)
    transfers, finest = windowed.transfers(blurs, shifts), windowed.finest[0]
    if known_noise is None:
        noise, noise_is_final = initial_noise(windowed, blurs, transfers)
    else:
        noise, noise_is_final = known_noise.copy(), [True] * len(frames)
    if len(windowed.finest) == 1 and not noise_is_final[finest]:
        # No other frame can tell this one's noise from its finest detail.
        noise[finest] = flat_block_noise(windows.read_again(unwarped[finest]))
        noise_is_final[finest] = True
    motions, local, has_gaps = [Motion.SHIFT] * len(frames), False, windowed.has_gaps
    if len(frames) > 1:
        if any(frame.warp for frame in frames):
            windowed = window_spectra(frames, windows, shifts)
        shifts = correlation_shifts(windowed, transfers, noise)
        shifts = shifts - shifts[0]
    # A wrong aperture passes for a warp, and a warp for an aperture, so each is fitted in turn.
    for rounds_left in reversed(range(MAX_WARP_ROUNDS + 1)):
        if len(frames) > 1:
            windowed = window_spectra(frames, windows, shifts, noise)
            transfers = windowed.transfers(blurs, shifts)
        gains, signal_to_noise = radiometry.measure_gains(windowed, transfers, noise, equal_gains)
        contrast, correlation = radiometry.measure_scene(
            windowed, transfers, noise, gains, width_px
        )
        estimate = None
        if len(frames) > 1 or len(blurs[0].size):
            estimate = likelihood.fit_shifts_and_sizes(
                windowed, blurs, shifts, noise, gains * contrast
            )
        if not estimate or not rounds_left or local:
            break
        if not (found := find_warps(frames, windows, estimate, noise)):
            break
        frames, shifts = with_warps(frames, found, estimate.shifts_px), estimate.shifts_px
        motions = list(map(max, motions, found.motions))
        local = Motion.FLOW in motions and not is_registered_whole(frames, windows)
    consistency.check_same_scene(frames, windowed, transfers, signal_to_noise)

    if estimate:
        consistency.check_order(frames, windowed, transfers, estimate, noise, gains * contrast)
        # In that fit a coarse frame's aliases pass for a larger aperture, so it is measured below.
        blurs = [
            f.blur if f.decimation > 1 else b for f, b in zip(frames, estimate.blurs, strict=True)
        ]
        shifts = estimate.shifts_px
        transfers = windowed.transfers(blurs, shifts)
        gains, _ = radiometry.measure_gains(windowed, transfers, noise, equal_gains)
        contrast, correlation = radiometry.measure_scene(
            windowed, transfers, noise, gains, width_px
        )

    for i, frame in enumerate(frames):
        if frame.decimation == 1 and noise_is_final[i]:
            continue
        prediction = Prediction(windowed, i, blurs, shifts, transfers, noise, gains * contrast)
        if frame.decimation > 1:
            rough = np.minimum(noise[i], prediction.noise())
            shifts[i] += prediction.align(rough)
            if len(blurs[i].size):  # an unfitted blur's error passes for gain
                like_finest = gains[finest] * equal_gains[i] / equal_gains[finest]
                factor, blurs[i] = prediction.fit_gain_and_size(
                    rough, unchanged=like_finest / gains[i]
                )
                gains[i] *= factor
        if not noise_is_final[i]:
            noise[i] = prediction.noise()

    if len(windowed.finest) > 1 and all(noise_is_final[i] for i in windowed.finest):
        noise[windowed.finest] *= joint_excess(windowed, transfers, noise, gains * contrast)
    if has_gaps and known_noise is None:  # their rough filling has passed for noise
        noise = np.minimum(
            noise, [flat_block_noise(windows.read_again(frame)) for frame in unwarped]
        )

    means, user_gains = levels + units * windowed.means, gains / gains[0] / equal_gains
    shifts, half = shifts - shifts[0], frames[0].extent_px / 2
    calibration = Calibration(
        blurs=blurs,
        shifts_px=shifts,
        motions=motions,
        similarities=np.array(
            [similarity_of(f.warp.jacobian(half, half)) if f.warp else 1 for f in frames], complex
        ),
        gains=user_gains,
        offsets=means - user_gains * means[0],
        noise_sigma=noise * units,
        contrast=contrast * windowed.concentration**0.5 * gains[0] * units[0],
        band_correlation=correlation,
        most_textured_px=windows.corners[0] + np.minimum(windows.shape, shared_shape(frames)) // 2,
    )
    read = windows.read_again(unwarped[finest])
    few = Window(read.values[:SHOT_NOISE_WINDOWS], read.flags[:SHOT_NOISE_WINDOWS])
    if shot_noise := measure_shot_noise(few, noise[finest]):
        own = levels[finest] + units[finest] * shot_noise.levels - calibration.offsets[finest]
        shot_noise = replace(shot_noise, levels=own / user_gains[finest])
    decimations = np.c_[windowed.decimations]
    cuts_px = np.rint(shifts / decimations).astype(int) * decimations
    return Capture(frames, calibration, cuts_px, local, shot_noise=shot_noise)
