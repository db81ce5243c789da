"""Checks that a region can give an MTF. Each raises an InputError that names the cause."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from apertura.errors import InputError
from apertura.mtf import impostors
from apertura.mtf.detection import EdgeDetection
from apertura.mtf.profile import EdgeProfile

MIN_SIDE_PX = 10
MAX_REGION_PIXELS = 4_000_000
MAX_SIGMA_PX = 16
MIN_SNR, MIN_SNR_IN_TEXTURE = 5, 9
MAX_SAMPLE_GAP_PX = 0.5


def check_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_REGION_PIXELS:
        raise InputError(
            f"The region has over {MAX_REGION_PIXELS:,} pixels. Choose a box around one edge or "
            "line, or several smaller boxes of points."
        )


def check_not_flat(plane: NDArray) -> None:
    """Refuse a region with too few valid pixels, or with no more variance than its noise gives."""
    valid = ~np.isnan(plane)
    if min(valid.any(0).sum(), valid.any(1).sum()) < MIN_SIDE_PX or valid.sum() < MIN_SIDE_PX**2:
        raise InputError(
            f"The region is too small, with {valid.sum()} valid pixels. Give at least "
            f"{MIN_SIDE_PX} x {MIN_SIDE_PX} px; 40 x 40 is better."
        )
    # In pure noise, neighbours differ by twice the variance. In a mosaic they are 2 px apart.
    steps = np.concatenate([np.diff(plane[valid]), np.diff(plane.T[valid.T])])
    if plane[valid].var() * 2 <= 1.5 * np.mean(_without_jumps(steps, valid) ** 2):
        raise InputError("The region is flat. Choose one that is crossed by an edge.")


def check_single(detection: EdgeDetection) -> None:
    """Refuse texture, a corner, an impostor, a ramp, or a target with too little on one side."""
    curve, values = detection.curve, detection.values
    distance = curve.coordinates(detection.points)[1]
    bins = np.rint(2 * (distance - distance.min())).astype(int)
    counts = np.bincount(bins)
    means = np.bincount(bins, values) / np.maximum(counts, 1)
    profile = means[counts >= counts.max() / 4]
    if np.ptp(profile) < 3.5 * np.std(values - means[bins]):
        _raise_low_snr(detection)
    check = impostors.check_one_line if detection.name == "line" else impostors.check_one_step
    check(detection, profile)

    if detection.sigma_px > MAX_SIGMA_PX:
        raise InputError("The region holds a gradual ramp, not an edge. Choose a sharper boundary.")
    needed_px = 2 * detection.sigma_px + 1.5
    beside = min(np.sum(side * distance > needed_px) for side in (-1, 1))
    if beside < MIN_SIDE_PX or 2 * curve.half_length_px < MIN_SIDE_PX - 1:
        raise InputError(
            f"The region is too small for its {detection.name}. Include {MIN_SIDE_PX} px of its "
            f"length, and over {math.ceil(needed_px)} px on both sides."
        )


def check_snr(detection: EdgeDetection, profile: EdgeProfile) -> None:
    """Refuse a step that is small beside the residuals. Correlated residuals need a larger one."""
    textured = profile.noise.correlation > 0.3
    backward = profile.step * detection.unit < 0
    if backward or profile.snr < (MIN_SNR_IN_TEXTURE if textured else MIN_SNR):
        _raise_low_snr(detection)


def check_phase_coverage(profile: EdgeProfile, name: str) -> None:
    """The edge or line must cross the pixel grid at every phase, or its profile is aliased."""
    tilt, length_px = profile.curve.tilt_rad, 2 * profile.curve.half_length_px
    axis, off = "the rows or columns" if tilt < math.pi / 8 else "the diagonal", slant_rad(tilt)
    near = np.sort(profile.distance_px[abs(profile.distance_px) < 2])
    if length_px * math.tan(off) < 1 or np.diff(near).max(initial=0) > MAX_SAMPLE_GAP_PX:
        least_deg = math.ceil(math.degrees(math.atan(2 / length_px)))
        raise InputError(
            f"The {name} is {math.degrees(off):.1f} degrees from {axis}, too near to sample "
            f"between pixels. Use a longer one, or one at least {least_deg} degrees from there."
        )


def slant_rad(angle_rad: Any) -> Any:
    """Return how far angles are from the nearest row, column or diagonal."""
    return abs((angle_rad + math.pi / 8) % (math.pi / 4) - math.pi / 8)


def _without_jumps(steps: NDArray, valid: NDArray) -> NDArray:
    """Keep the steps between successive valid pixels that lie in one row, or in one column."""
    lines = (np.nonzero(valid)[0], np.nonzero(valid.T)[0])
    return steps[np.concatenate([np.diff(line) == 0 for line in lines])]


def _raise_low_snr(detection: EdgeDetection) -> None:
    """Name what spoils the edge, from how the gradient is spread and how smooth the image is."""
    energy = np.sort(detection.energy)
    if energy[-len(energy) // 5 :].sum() > 0.93 * energy.sum():
        raise InputError(
            "The region holds a corner, or edges in several directions. Narrow it to one "
            "straight edge."
        )
    steps = np.diff(detection.values)
    if np.mean(steps[1:] * steps[:-1]) < -0.35 * np.mean(steps**2):  # -0.5 in white noise
        raise InputError(
            f"The {detection.name} is too faint: its contrast is under {MIN_SNR} times the noise. "
            "Choose one with more."
        )
    raise InputError(
        f"The region is texture, with no clear {detection.name}. Choose one between plain areas."
    )
