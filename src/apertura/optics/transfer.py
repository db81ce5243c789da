"""Optical transfer functions (OTFs), their point spread functions (PSFs), and frequency grids."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from apertura.optics.apertures import Rectangle, rotated
from apertura.optics.channel import Channel
from apertura.optics.diffraction import pupil_otf
from apertura.optics.wavefront import random_phase_otf

Shape = tuple[int, int]

MAX_FRINGE_NODES = 100


def frequency_axes(shape: Shape, fft_module: ModuleType, **placement: Any) -> tuple[Any, Any]:
    """Build `frequencies` with `scipy.fft`, or with `torch.fft` and a `dtype` and `device`.

    Each library makes its own arrays, so a solver on a GPU waits for no copy from the host.
    """
    rows, columns = shape[0], shape[1]
    fy, fx = fft_module.fftfreq(rows, **placement), fft_module.rfftfreq(columns, **placement)
    return fy[:, None], fx[None, :]


def frequencies(shape: Shape) -> tuple[NDArray, NDArray]:
    """Return the frequencies of the `rfft2` of a `(rows, columns)` image, in cycles per pixel.

    Returns:
        fy as a `(rows, 1)` column, and fx as a `(1, columns // 2 + 1)` row.
    """
    return frequency_axes(shape, fft)


def phase_shift(spectrum: Any, fy: Any, fx: Any, dy: Any, dx: Any, exp: Callable = np.exp) -> Any:
    """Return `spectrum * exp(-2 pi i (fy dy + fx dx))`: the image moved down and right.

    The ramp is applied as a column and a row, which takes far fewer exponentials. For tensors,
    `exp` is `torch.exp`.
    """
    return spectrum * exp(-2j * math.pi * fy * dy) * exp(-2j * math.pi * fx * dx)


def pixel_otf(fy: NDArray, fx: NDArray) -> NDArray:
    """Return a square pixel's OTF, `sinc(fy) sinc(fx)`, at frequencies in cycles per pixel."""
    return np.sinc(fy) * np.sinc(fx)


@dataclass(frozen=True, eq=False)
class Blur(ABC):
    """What a camera does to the scene before its detector samples it, on a chosen grid.

    Attributes:
        pixel_px: The side of the camera's pixel, in pixels of the grid.
        size: The factors that calibration may fit: a pupil as built over the pupil as designed.
        resampled: Whether the frame is resampled to larger pixels, which blurs it further.
    """

    _: KW_ONLY
    pixel_px: float = 1.0
    size: Sequence[float] | NDArray = ()
    resampled: bool = False

    @property
    @abstractmethod
    def cutoff(self) -> float:
        """A bound on the frequencies that pass, in cycles per pixel of the grid."""

    @abstractmethod
    def _otf(self, fy: NDArray, fx: NDArray) -> NDArray:
        """The OTF at frequencies in cycles per pixel of the camera."""

    def on_grid(self, pixel_px: float) -> Self:
        """Return the same blur on a grid where the camera's pixel spans `pixel_px` pixels."""
        return replace(self, pixel_px=pixel_px)

    @functools.cached_property
    def width_px(self) -> float:
        """The blur's width in its worst direction: about the FWHM, from where the MTF halves."""
        radii = self.cutoff * np.geomspace(1e-3, 1, 96)[:, None]
        angles = np.linspace(0, np.pi, 12, endpoint=False)
        mtf = abs(self.otf(radii * np.sin(angles), radii * np.cos(angles))).min((0, 2))
        return float(0.44 / radii[mtf < 0.5].min(initial=self.cutoff))

    @property
    def side_px(self) -> int:
        """An odd side that holds nearly all of the PSF."""
        return 2 * min(round(6 * self.width_px) + 4, 256) + 1

    def otf(self, fy: NDArray, fx: NDArray) -> NDArray:
        """Return the OTF, which leaves out the detector's pixel.

        Args:
            fy, fx: Frequencies in cycles per pixel of the grid, as arrays that broadcast together.

        Returns:
            `(bands or 1, ...)`, real or complex. There is one entry where all bands share a blur.
        """
        fy, fx = fy * self.pixel_px, fx * self.pixel_px
        otf = self._otf(fy, fx)
        if self.resampled:  # its own pixel acts twice: as the detector, then as what is averaged
            otf *= pixel_otf(fy, fx) ** 2
        return otf

    def psf(self, side: int, shift_px: Sequence[float] | NDArray = (0.0, 0.0)) -> NDArray:
        """Return the PSF, as the inverse Fourier transform of the OTF cut to `side` pixels.

        Args:
            side: In pixels of the grid. `side_px` holds nearly all of the PSF.
            shift_px: Moves the PSF by (dy, dx) from its origin at index `side // 2`.

        Returns:
            `(bands or 1, side, side)`, with each band summing to 1.
        """
        period = fft.next_fast_len(4 * side)  # keeps the tails' wrapped copies away
        fy, fx = frequencies((period, period))
        otf = phase_shift(self.otf(fy, fx), fy, fx, shift_px[0], shift_px[1])
        whole = fft.irfft2(otf, (period, period))
        kernel = np.roll(whole, (side // 2, side // 2), (-2, -1))[:, :side, :side]
        return kernel / kernel.sum((-2, -1), keepdims=True)


@dataclass(frozen=True, eq=False)
class OpticalBlur(Blur):
    """The diffraction, wavefront error, image motion and charge diffusion of a channel.

        OTF(f) = pupil OTF(f) * exp(-2 pi^2 jitter^2 |f|^2) * sinc(smear * f along the smear)
                 * diffusion MTF(f)

    The pupil's OTF, times that of the random wavefront error, is the mean over each band's
    wavelengths.
    """

    channel: Channel
    size: Sequence[float] | NDArray = field(default=(1.0,), kw_only=True)

    @property
    def cutoff(self) -> float:
        return self.channel.cutoff * max(self.size) / self.pixel_px

    def optics_otf(self, fy: NDArray, fx: NDArray) -> NDArray:
        """Return the `(bands or 1, ...)` OTF of the optics alone, at cycles per camera pixel."""
        return np.stack([self._diffraction(fy, fx, *band) for band in self.channel.passbands_nm])

    def image_plane_otfs(self, fy: NDArray, fx: NDArray) -> dict[str, NDArray]:
        """Return the OTFs of those of jitter, smear and diffusion that the channel has, by name."""
        channel, otfs = self.channel, {}
        if channel.jitter_rms_px:
            otfs["jitter"] = np.exp(-2 * (np.pi * channel.jitter_rms_px) ** 2 * (fy**2 + fx**2))
        if channel.smear_px:
            otfs["smear"] = np.sinc(channel.smear_px * rotated(fy, fx, channel.smear_angle_deg)[0])
        if channel.diffusion:
            otfs["diffusion"] = channel.diffusion.mtf(np.hypot(fy, fx) / channel.pixel_pitch_um)
        return otfs

    def _otf(self, fy: NDArray, fx: NDArray) -> NDArray:
        otf = self.optics_otf(fy, fx)
        for other in self.image_plane_otfs(fy, fx).values():
            otf *= other
        return otf

    def _diffraction(self, fy: NDArray, fx: NDArray, centre_nm: float, width_nm: float) -> NDArray:
        """The pupil's OTF, averaged over a flat passband by Gauss-Legendre quadrature."""
        channel = self.channel
        fy, fx = self._as_designed(fy, fx)
        total: Any = 0
        for node, weight in _gauss_legendre(self._node_count(centre_nm, width_nm)):
            wavelength_nm = centre_nm + node * width_nm / 2
            dy, dx = (f * (wavelength_nm * 1e-6 / channel.ifov_rad) for f in (fy, fx))
            otf = pupil_otf(channel.pupil, channel.zernike_nm, wavelength_nm, dy, dx)
            if random_nm := channel.random_rms_nm:
                shear = np.hypot(dy, dx) / channel.correlation_mm
                otf = otf * random_phase_otf(random_nm / wavelength_nm, shear)
            total = total + weight / 2 * otf
        return total

    def _node_count(self, centre_nm: float, width_nm: float) -> int:
        """Enough wavelengths for the passband, and for the fringes that pistons add across it."""
        path_nm = np.ptp([aperture.piston_nm for aperture in self.channel.pupil])
        fringes = path_nm * width_nm / (centre_nm**2 - width_nm**2 / 4)
        return 1 + math.ceil(12 * width_nm / centre_nm) + min(int(2.5 * fringes), MAX_FRINGE_NODES)

    def _as_designed(self, fy: NDArray, fx: NDArray) -> tuple[NDArray, NDArray]:
        """The frequencies at which the designed pupil has the OTF that the built one has here."""
        aperture = self.channel.pupil[0]
        if len(self.size) == 2 and isinstance(aperture, Rectangle):
            along, across = rotated(fy, fx, aperture.angle_deg)
            fx, fy = rotated(across / self.size[1], along / self.size[0], -aperture.angle_deg)
            return fy, fx
        return fy / self.size[0], fx / self.size[0]


@functools.cache
def _gauss_legendre(count: int) -> list[list[float]]:
    """Each node from -1 to 1, with its weight."""
    return np.transpose(np.polynomial.legendre.leggauss(count)).tolist()
