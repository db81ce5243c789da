"""Radiometry: the electrons that a pixel collects from sunlit ground, and their noise."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import constants

from apertura.data.arrays import strips
from apertura.errors import InputError
from apertura.optics.instrument import Channel

SUN_KELVIN = 5772.0
SUN_STERADIANS = 6.794e-5


@dataclass(frozen=True)
class Lighting:
    """The light that a scene's full scale stands for. The air's losses belong in the throughput.

    Attributes:
        reflectance: Of Lambertian ground at full scale, above 0 and at most 2.
        sun_elevation_deg: The sun's height over the horizon, above 0 and at most 90.
    """

    reflectance: float = 0.5
    sun_elevation_deg: float = 45.0

    def __post_init__(self) -> None:
        if not (0 < self.reflectance <= 2 and 0 < self.sun_elevation_deg <= 90):
            raise InputError(
                f"The reflectance is {self.reflectance} and the sun is {self.sun_elevation_deg} "
                "degrees high. Make both positive, and at most 2 and 90."
            )


def electrons(channel: Channel, lighting: Lighting) -> NDArray:
    """Return the electrons that one pixel collects at full scale, for each passband.

        radiance = solar irradiance * sin(elevation) * reflectance / pi
        electrons = radiance * pupil area * IFOV^2 * throughput * quantum efficiency * exposure

    The irradiance is that of a black body, in photons over the passband. The channel must have
    radiometry.
    """
    assert channel.radiometry
    nodes, weights = np.polynomial.legendre.leggauss(8)
    centres, widths = 1e-9 * np.transpose(channel.passbands_nm)
    metres = centres[:, None] + nodes * widths[:, None] / 2
    exponent = constants.h * constants.c / (metres * constants.k * SUN_KELVIN)
    planck = 2 * constants.c / metres**4 / np.expm1(exponent)  # photons / (s m^2 sr m)
    irradiance = SUN_STERADIANS * (planck @ weights) * widths / 2
    sun_cosine = math.sin(math.radians(lighting.sun_elevation_deg))
    radiance = irradiance * sun_cosine * lighting.reflectance / math.pi
    sensor = channel.radiometry
    efficiency_s = sensor.throughput * sensor.quantum_efficiency * sensor.exposure_ms / 1000
    return radiance * channel.area_m2 * channel.ifov_rad**2 * efficiency_s


def signal_to_noise(channel: Channel, lighting: Lighting) -> float:
    """Return `S / sqrt(S + read_noise^2)`, averaged over the passbands.

    S is the electrons at full scale, or the full well if that is less.
    """
    assert channel.radiometry
    signal = np.minimum(electrons(channel, lighting), channel.radiometry.full_well_e)
    return float(np.mean(signal / np.sqrt(signal + channel.radiometry.read_noise_e**2)))


def add_detector_noise(
    rng: Generator, frame: NDArray, full_scale: float, channel: Channel, lighting: Lighting
) -> float:
    """Add shot noise, clip at the full well, and add read noise, all in place.

    Args:
        rng: Draws the noise.
        frame: `(bands, rows, columns)`, in floating point.
        full_scale: The value in the frame that `lighting` stands for.
        channel: It must have radiometry.
        lighting: The ground's reflectance and the sun's height.

    Returns:
        The mean squared change of the frame's values.
    """
    assert channel.radiometry
    gains = np.broadcast_to(electrons(channel, lighting) / full_scale, len(frame))  # e- per unit
    places = list(itertools.product(range(len(frame)), strips(*frame.shape[1:])))
    # All the shot noise is drawn first, so that a seed's noise does not depend on the strips.
    counts, squares = np.empty_like(frame), 0.0
    for band, rows in places:
        counts[band, rows] = rng.poisson(frame[band, rows].clip(0) * gains[band])
    for band, rows in places:
        held = np.minimum(counts[band, rows], channel.radiometry.full_well_e)
        noisy = rng.normal(held, channel.radiometry.read_noise_e) / gains[band]
        squares += np.sum((noisy - frame[band, rows]) ** 2)
        frame[band, rows] = noisy
    return squares / frame.size
