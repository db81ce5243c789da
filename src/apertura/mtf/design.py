"""The MTF that an instrument's design predicts, to lay beside a measured one."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from apertura.errors import InputError, suggestion
from apertura.mtf.brightness import LUMINANCE
from apertura.optics.instrument import Channel, Instrument
from apertura.optics.transfer import OpticalBlur, pixel_otf

MAX_DIRECTIONS = 8


def choose_channel(instrument: Instrument, name: str | None, bands: int) -> Channel:
    """Return the channel of this name or number, or the only one, for an image of so many bands."""
    names = [known.lower() for known in instrument.channel_names]
    if name is None and len(names) > 1:
        raise InputError(
            f"The instrument has {len(names)} channels. Say which took the image with --channel: "
            f"{', '.join(instrument.channel_names)}."
        )
    numbers = [str(number + 1) for number in range(len(names))]
    for known in (names, numbers):
        if (wanted := (name or "1").strip().lower()) in known:
            index = known.index(wanted)
            instrument.subset([index]).check_bands(bands, "The image")
            return instrument.channels[index]
    raise InputError(f"The instrument has no channel '{name}'. {suggestion(wanted, names)}")


def design_mtf(
    channel: Channel, bands: Sequence[int], normals_deg: Sequence[float], frequencies: NDArray
) -> NDArray:
    """Return the design's MTF, pixel included, as the mean over the directions that were measured.

    Args:
        channel: The design.
        bands: The one band that was measured, or the three of a luminance, counted from 1.
        normals_deg: The directions, from +x toward +y.
        frequencies: In cycles per pixel.
    """
    angles = np.sort(np.radians(normals_deg) % np.pi)[:: 1 + len(normals_deg) // MAX_DIRECTIONS]
    fy, fx = np.outer(np.sin(angles), frequencies), np.outer(np.cos(angles), frequencies)
    otf = OpticalBlur(channel).otf(fy, fx) * pixel_otf(fy, fx)
    if len(otf) > 1:
        otf = otf[np.subtract(bands, 1)]
    return abs(otf[0] if len(otf) == 1 else np.tensordot(LUMINANCE, otf, 1)).mean(0)
