"""`measure_points`: the MTF from stars, mirrors or lamps."""

import contextlib
import functools
import statistics
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from apertura.data.arrays import as_bands
from apertura.errors import InputError
from apertura.mtf import stars
from apertura.mtf.brightness import Brightness
from apertura.mtf.compression import compression_note, jpeg_cutoff
from apertura.mtf.field import Zone, zone_of
from apertura.mtf.point_fit import PointFit, fit_points
from apertura.mtf.pooling import Combined
from apertura.mtf.response import DIRECTIONS, Response, summarise
from apertura.mtf.samples import CurveAxes, CurveSamples
from apertura.mtf.stars import Stars, find_stars, saturated_pixels
from apertura.threads import one_blas_thread

MAX_IMAGE_PIXELS = 150_000_000
MAX_FITTED_PIXELS = 40_000  # about 90 sharp points, the brightest
ZONE_PIXELS = 10_000
MIN_USABLE_SHARE = 0.05  # of the peaks: among fewer, the survivors are blends too
MAX_SCATTER, MIN_COMPARED = 0.2, 5  # fewer points differ that much by their phases alone
MAX_MOSAIC_SHARE = 0.6  # of the pixels: a Bayer mosaic's green has a half, and its red a quarter
UNLIKE, ELSEWHERE = "not of the others' shape", "in another zone"
REFUSALS = {
    stars.SATURATED: "The points are saturated, which flattens their peaks. Use fainter ones, or a "
    "shorter exposure.",
    stars.CROWDED: "The points are crowded: each has another within {reach} px. Use a "
    "sparser field.",
    stars.CUT: "The points are cut off by the border or by missing pixels. Include {reach} px "
    "around each.",
    stars.HOT: "The image's peaks are single hot pixels, which show no optics. Use real points.",
    UNLIKE: "The bright spots differ in shape, so they are not points. Mark true ones with --roi.",
}


@dataclass(frozen=True)
class Points(Response):
    """The system's `Response` to points, as the mean of the two axes, with each axis beside it.

    Attributes:
        along_rows, across_rows: The response along x, and along y.
        centres_px: The `(points, 2)` positions, as (y, x), of the points that were fitted.
        rejected: The (y, x) of each other bright peak that was looked at, and its fault.
        jpeg_cutoff: The frequency from which JPEG compression left nothing here, or None.
        fit: The PSF's posterior in two dimensions.
        found: Every bright peak of the image.
    """

    along_rows: Response
    across_rows: Response
    centres_px: NDArray
    rejected: list[tuple[tuple[int, int], str]]
    jpeg_cutoff: float | None
    fit: PointFit
    found: Stars

    @property
    def shape(self) -> tuple[int, ...]:
        """The image's rows and columns."""
        return self.found.excess.shape

    @property
    def combined(self) -> dict[str, Combined]:
        """The two axes, in the form that a survey of edges has them."""
        axes = zip(DIRECTIONS, (self.along_rows, self.across_rows), (0, 90), strict=True)
        return {name: Combined.of(axis, len(self.centres_px), angle) for name, axis, angle in axes}

    @functools.cached_property
    def field(self) -> dict[Zone, dict[str, Combined]]:
        """The figures of each of 3 x 3 zones whose own points can be measured, by direction."""
        found, fits = self.found, {}
        zones = [zone_of(place, self.shape) for place in found.places]
        for zone in sorted(set(zones)):
            faults = np.where([other == zone for other in zones], found.faults, ELSEWHERE)
            if "" in faults:
                with contextlib.suppress(InputError):
                    fits[zone] = _measured(
                        replace(found, faults=faults), None, ZONE_PIXELS
                    ).combined
        return fits

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures must know, in plain words."""
        return compression_note([self.jpeg_cutoff])


def measure_points(image: ArrayLike, *, band: int | None = None, gamma: float = 1.0) -> Points:
    """Find an image's points of light, such as stars, mirrors or lamps, and fit one PSF to them.

    The points may be undersampled. Saturated and crowded ones are left out, and so are hot pixels
    and spots of another shape.

    Args:
        image: 2-D or `(bands, rows, columns)`, of any real dtype. NaN or a mask means missing.
        band: Counted from 1. By default, three bands give their luminance.
        gamma: The power that undoes the image's encoding, such as 2.2.

    Returns:
        The MTF, ESF and LSF as the mean of the two axes, and their figures with 95% intervals.

    Raises:
        InputError: If the image has no point that can be used. The message says why.
    """
    return points_of(as_bands(image, "The image"), Brightness(band, gamma))


def points_of(image: NDArray, brightness: Brightness) -> Points:
    """Do `measure_points` on a `(bands, rows, columns)` image, with options already checked."""
    if image[0].size > MAX_IMAGE_PIXELS:
        raise InputError(
            f"The image has over {MAX_IMAGE_PIXELS:,} pixels. Mark parts of it with --roi."
        )
    bands = brightness.bands(image)
    found = find_stars(brightness.plane(image), saturated_pixels(bands))
    if not found:
        raise InputError(
            "No point of light stands well above a plain background. Use brighter ones."
        )
    return _measured(found, jpeg_cutoff(bands, found.places), MAX_FITTED_PIXELS)


def _measured(found: Stars, cutoff: float | None, max_pixels: int) -> Points:
    if found.sigma_px > stars.MAX_SIGMA_PX:
        raise InputError(
            f"The bright spots have a sigma of over {stars.MAX_SIGMA_PX:g} px, too wide for "
            "points. Measure edges instead."
        )
    faults, radius_px = found.faults.copy(), found.radius_px
    usable = np.flatnonzero(faults == "")
    if len(usable) <= MIN_USABLE_SHARE * np.sum(faults == stars.CROWDED):
        brightest = [fault for fault in faults if fault in REFUSALS][:20]
        raise InputError(REFUSALS[statistics.mode(brightest)].format(reach=radius_px))
    usable = usable[: max(max_pixels // (2 * radius_px + 1) ** 2, 8)]
    with one_blas_thread():
        fit = fit_points(*found.squares(usable), found.sigma_px, found.noise)
        along, across, mean = map(summarise, _curves(fit))
    _check_sampling(mean, found.valid_share(usable))
    if len(usable) >= MIN_COMPARED and fit.scatter > MAX_SCATTER:
        raise InputError(REFUSALS[UNLIKE])
    faults[usable[~fit.kept]] = UNLIKE
    faulty = faults != ""
    return Points(
        **vars(mean),
        along_rows=along,
        across_rows=across,
        centres_px=(found.places[usable] + fit.offsets)[fit.kept],
        rejected=list(zip(map(tuple, found.places[faulty].tolist()), faults[faulty], strict=True)),
        jpeg_cutoff=cutoff,
        fit=fit,
        found=found,
    )


def _check_sampling(response: Response, valid_share: float) -> None:
    """Refuse points whose MTF50 lies above the Nyquist frequency of a mosaic's colour plane.

    Such a point lights too few of that plane's pixels to tell its position from its shape. The fit
    then reads too sharp, with intervals that do not show it.
    """
    nyquist = 0.5 * valid_share**0.5
    if valid_share <= MAX_MOSAIC_SHARE and not response.mtf50 <= nyquist:
        green = ", or the mosaic's green" if valid_share < 0.5 else ""
        raise InputError(
            f"The points are too sharp to be fitted from {valid_share:.0%} of the pixels, as in "
            f"one colour of a raw mosaic. Measure a slanted edge{green}."
        )


def _curves(fit: PointFit) -> list[CurveSamples]:
    """Return the samples of the curves along x, along y, and of their mean, pixel included."""
    model, zero = fit.model, np.zeros(1)
    axes = CurveAxes.suiting(model.sigma_px, model.radius_px)

    def otfs(f: NDArray) -> NDArray:
        both = model.otf(fit.samples, zero, f)[:, 0], model.otf(fit.samples, f, zero)[..., 0]
        return np.array(both) * np.sinc(f)

    # The ESF is a half plus the integral of Im(otf * exp(2 pi i f d)) / (pi f).
    step = 1 / (16 * model.radius_px)
    f = np.arange(step / 2, model.highest_frequency, step)
    distances = np.append(axes.distances_px, [-model.radius_px, model.radius_px])
    waves = np.exp(2j * np.pi * np.outer(f, distances)) * (step / (np.pi * f))[:, None]
    esfs = 0.5 + (otfs(f) @ waves).imag
    unseen = 1 - np.diff(esfs[..., -2:]).mean()
    each = [
        CurveSamples.of_posterior(axes, otf, esf[:, :-2]).with_unseen_light(unseen, model.radius_px)
        for otf, esf in zip(otfs(axes.frequencies), esfs, strict=True)
    ]
    aligned = [(c.otf * np.exp(-1j * np.angle(c.otf[0]))).real for c in each]
    return [*each, CurveSamples(axes, np.mean(aligned, 0), (each[0].esf + each[1].esf) / 2)]
