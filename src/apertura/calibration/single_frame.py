"""The calibration of a lone frame, whose blur no other frame can confirm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from apertura.calibration.blur.auto import SIGMA_MARGIN
from apertura.calibration.blur.selection import (
    BlurModel,
    find_blur,
    read_gaussian,
    sample_windows,
    with_field,
)
from apertura.calibration.concerns import Concern, Grade
from apertura.calibration.error_spectrum import (
    ErrorSpectrum,
    error_spectrum,
    excess_power,
    otf_error_power,
    raised_noise,
)
from apertura.calibration.instrument import Capture, calibrate, not_these_optics
from apertura.calibration.shot_noise import measure_shot_noise
from apertura.errors import InputError
from apertura.model.frames import Frame, Window
from apertura.model.validation import with_blur
from apertura.optics.kernels import sigma_px
from apertura.optics.transfer import Blur, OpticalBlur, frequencies

GIVEN_OTF_ERROR = 0.01  # no measured PSF is exact
# A blur is not a frame's if the frame has this many times the noise's power over this share of
# the frequencies that the blur stops, and also reads sharper by so many errors.
IMPOSSIBLE_POWER, IMPOSSIBLE_SHARE, SHARPER_ERRORS = 2.0, 0.05, 2.0
DOUBTFUL_OTF_ERROR = 0.2
DOUBTFUL_SIGMA_ERROR = 0.25  # as a share of the sigma, or of a pixel if that is more


@dataclass(frozen=True)
class Sensor:
    """What stays the same in all of a camera's images, for restoring them at one scale.

    The noise in `blur.gaussian` is in the images' own units.
    """

    blur: BlurModel
    error: ErrorSpectrum


def measure_sensor(frames: Sequence[Frame], scale: int, known: Sensor | None = None) -> Sensor:
    """Find the blur and the error that frames of one size and unit share.

    `known` is what was found for another scale, if anything.

    Raises:
        InputError: If they are too small or too flat to show their blur.
    """
    windows = sample_windows(frames)
    found = find_blur(frames, windows, scale, known=known.blur if known else None)
    found = _with_raised_noise(found, windows, found.sharpest)
    gaussian, otf_error = found.gaussian, found.kernel.otf_error if found.kernel else 0
    error = _error(windows, found, found.sharpest, otf_error)
    unit = frames[0].unit.ravel()
    gaussian = replace(gaussian, noise=gaussian.noise * unit, white=gaussian.white * unit)
    return Sensor(replace(found, gaussian=gaussian), error)


def calibrate_with(sensor: Sensor, frame: Frame, scale: int) -> Capture:
    """Calibrate what is left to find of a frame whose sensor is known: the scene's contrast."""
    found = sensor.blur
    frame = with_blur(frame, found.at(margin=SIGMA_MARGIN))
    capture = calibrate([frame], scale, found.gaussian.noise[None] / frame.unit.ravel())
    field = found if found.field else None
    return _completed(replace(capture, field=field), sensor.error, found, _blur_concerns(found))


def calibrate_known(sensor: Sensor, frame: Frame, scale: int) -> Capture:
    """Calibrate a frame with its camera's stored sensor, unless it is plainly sharper than that."""
    if concern := refutation(sensor.blur.sharpest, frame, scale):
        return _blind_instead(frame, scale, concern)
    return calibrate_with(sensor, frame, scale)


def refutation(blur: Blur, frame: Frame, scale: int) -> Concern | None:
    """Return a concern if a frame has detail that this blur, in its pixels, would have stopped."""
    try:
        windows = sample_windows([frame])
    except InputError:
        return None
    return _too_wide(blur, windows, read_gaussian([frame], windows, scale), frame, scale)


def calibrate_given(frame: Frame, scale: int) -> Capture:
    """Calibrate a frame whose blur optics or a PSF describe.

    A PSF that is plainly wider than the frame's blur would make it worse, so the blur that the
    frame shows stands in for it.

    Raises:
        InputError: If the frame is plainly sharper than its optics allow.
    """
    try:
        windows = sample_windows([frame])
    except InputError:  # it shows nothing to check the blur against
        return calibrate([frame], scale)
    found = read_gaussian([frame], windows, scale)
    raised = _with_raised_noise(found, windows, frame.blur)
    capture = calibrate([frame], scale, raised.gaussian.noise[None])
    blur = capture.calibration.blurs[0].on_grid(1)
    if concern := _too_wide(blur, windows, found, frame, scale):
        if isinstance(blur, OpticalBlur) and _is_wider(blur, found.at(), found):
            raise not_these_optics(frame)
        return _blind_instead(frame, scale, concern)
    return _completed(capture, _error(windows, raised, blur, GIVEN_OTF_ERROR), found, [])


def _blind_instead(frame: Frame, scale: int, concern: Concern) -> Capture:
    return _with_concerns(calibrate_with(measure_sensor([frame], scale), frame, scale), [concern])


def _too_wide(
    blur: Blur, windows: Window, found: BlurModel, frame: Frame, scale: int
) -> Concern | None:
    """Return a concern if the blur is plainly wider than that of the frame's sharpest part.

    The frame must also hold power that the blur would have stopped. That is not asked where its
    blur changes over the field, since the windows of soft parts would hide a sharp part's power.
    """
    found = with_field(found, [replace(frame, warp=None, relative_gsd=1)], scale)
    finest = found.rates == found.rates.max()
    excess = excess_power(windows.values, blur, found.gaussian.noise)[finest]
    if not found.field and np.mean(excess > IMPOSSIBLE_POWER) < IMPOSSIBLE_SHARE:
        return None
    if not _is_wider(blur, found.sharpest, found):
        return None
    given, seen = sigma_px(blur), sigma_px(found.sharpest)
    return Concern(
        Grade.DOUBTFUL,
        f"The given blur has a sigma of {given:.2f} px, but {frame.short_name} shows "
        f"{seen:.2f} px{' in places' * bool(found.field)}, and was restored with the blur that it "
        "shows.",
    )


def _is_wider(given: Blur, seen: Blur, found: BlurModel) -> bool:
    error_px = found.gaussian.sigma_error_px.mean()
    return bool(sigma_px(given) > sigma_px(seen) + SHARPER_ERRORS * error_px)


def _with_raised_noise(found: BlurModel, windows: Window, blur: Blur) -> BlurModel:
    noise = raised_noise(windows.values, blur, found.gaussian.noise, found.rates)
    return replace(found, gaussian=replace(found.gaussian, noise=noise))


def _error(windows: Window, found: BlurModel, blur: Blur, otf_error: float) -> ErrorSpectrum:
    fy, fx = frequencies(windows.values.shape[2:])
    variance = otf_error_power(otf_error, fy**2 + fx**2)
    noise, white = found.gaussian.noise, found.gaussian.white
    if measure_shot_noise(windows, noise):  # then the flattest blocks show only the least of it
        white = noise
    return error_spectrum(windows.values, blur, noise, white, found.rates, variance)


def _blur_concerns(found: BlurModel) -> list[Concern]:
    reason = "The blur could be measured only roughly, so it was undone only in part."
    if found.kernel:
        if found.kernel.otf_error > DOUBTFUL_OTF_ERROR:
            return [Concern(Grade.DOUBTFUL, reason)]
        reason = "The blur was found only in pieces, so the result may have ghosts or a shift."
        return [Concern(Grade.DOUBTFUL, reason)] * (not found.kernel.is_connected)
    sigmas, errors = found.gaussian.sigmas_px.mean(1), found.gaussian.sigma_error_px
    rough = errors > DOUBTFUL_SIGMA_ERROR * np.maximum(sigmas, 1 / found.rates)
    return [Concern.about(rough, Grade.DOUBTFUL, reason)] * bool(rough.any())


def _completed(
    capture: Capture, error: ErrorSpectrum, found: BlurModel, concerns: list[Concern]
) -> Capture:
    """Add the error and the concerns, and keep apart bands that were sampled on other grids."""
    alike = found.rates == found.rates[:, None]
    correlation = capture.calibration.band_correlation * alike
    for rate in np.unique(found.rates[found.rates < 1]):
        reason = f"The data was enlarged {1 / rate:.2g} times, and was restored from its own grid."
        concerns = [*concerns, Concern.about(found.rates == rate, Grade.GOOD, reason)]
    calibration = replace(capture.calibration, band_correlation=correlation)
    return _with_concerns(replace(capture, calibration=calibration, error=error), concerns)


def _with_concerns(capture: Capture, concerns: list[Concern]) -> Capture:
    found = capture.calibration
    return replace(capture, calibration=replace(found, concerns=(*found.concerns, *concerns)))
