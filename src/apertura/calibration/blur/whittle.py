"""Whittle's likelihood of an image's periodogram, for a kernel and a scene of smooth spectrum.

    mean(f) = (|OTF(f)|^2 + OTF's error(f)) * scene(f) + down(|fy|) * across(fx)
    scene(f) = radial(|f|) * angular(f) * smooth(fy, fx)

The smooth factor takes up what a product's resampling and sharpening do. The last term is the
noise, which resampling and compression shape along the rows and columns.
The scene's spectrum can take up any smooth blur, so this says nothing of a kernel's overall width.
It does say where the OTF's zeros and ripples lie, and how wrong the OTF is there.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage, optimize, sparse
from torch import Tensor

from apertura.calibration.blur.sparse import otf_of, taps_of
from apertura.calibration.error_spectrum import otf_error_power
from apertura.model.filters import tukey_taper
from apertura.model.scene import scene_power
from apertura.model.spectra import frequencies_of, periodic_component, power, to_spectrum

TAPERED_SHARE = 0.3
RINGS, SECTORS, NOISE_KNOTS, GRID_KNOTS = 6, 48, 8, 6
LOWEST, ISOTROPY_BAND = 0.015, (0.03, 0.1)  # cycles per pixel
FREEDOM = 6.0  # of the likelihood's tails: rows of crops are peaks that no smooth spectrum has
SCENE_STEPS, KERNEL_ROUNDS, KERNEL_STEPS = 5, 3, 14
ERRORS = np.geomspace(0.005, 0.64, 11)
STOPPED = 0.01  # the power that is taken to pass at an OTF's zeros
STIFFNESS = 0.07  # with which the taps keep their first values


class Whittle:
    """Holds `(windows, rows, columns)`'s periodogram, and the last fit of the scene and noise."""

    def __init__(self, windows: Tensor) -> None:
        self._shape = windows.shape[1], windows.shape[2]
        taper = torch.from_numpy(tukey_taper(self._shape, TAPERED_SHARE))
        seen = power(to_spectrum(periodic_component(windows) * taper)).mean(0)
        fy, fx = frequencies_of(seen)
        radius, angle = torch.hypot(fy, fx), torch.atan2(fy, fx) / torch.pi + 0.5
        self._used = ((radius > LOWEST) & (fx > 0) & (fy != 0)).float()
        self._used /= self._used.sum()
        self._ramp = otf_error_power(1.0, radius**2)
        self._seen = seen / (seen / scene_power(fy, fx))[(radius > 0.02) & (radius < 0.06)].mean()
        ring = (2 * radius).sqrt().clamp(max=1) * (RINGS - 1)
        self._knots = _Knots(ring), _Knots(angle * SECTORS), _KnotGrid(fy, fx)
        self._noise_knots = [_Knots(2 * NOISE_KNOTS * f.abs().expand_as(seen)) for f in (fy, fx)]
        self._scene, self._error = scene_power(fy, fx), 0.03
        self._noise = (self._seen[(radius - 0.4).abs() < 0.05].median() + 1e-12).expand_as(seen)

    def isotropy(self, otf_power: Tensor) -> float:
        """The scene's median power over its mean: about 0.7 for texture, and 0 for one edge."""
        fy, fx = frequencies_of(self._seen)
        radius, (low, high) = torch.hypot(fy, fx), ISOTROPY_BAND
        levels = self._seen / (scene_power(fy, fx) * (otf_power + STOPPED))
        levels = levels[(self._used > 0) & (radius > low) & (radius < high)]
        return float(levels.median() / levels.mean())

    def fit(self, otf_power: Tensor, rounds: int = 1) -> float:
        """Fit the rest to `|OTF|^2`, and return the mean negative log-likelihood."""
        for _ in range(rounds):
            self._fit_spectra(otf_power)
            signal, unknown = otf_power * self._scene + self._noise, self._ramp * self._scene
            costs = [self._cost(signal + error**2 * unknown) for error in ERRORS.tolist()]
            self._error = float(ERRORS[np.argmin(costs)])
        return min(costs)

    def cost(self, otf_power: Tensor) -> float:
        """The mean negative log-likelihood of `|OTF|^2`, with the rest as it was last fitted."""
        return self._cost(self._signal(otf_power) + self._noise)

    def cepstrum(self, otf_power: Tensor, side: int) -> NDArray:
        """The score for a ripple in the OTF at each of `(side, side)` lags, in standard errors."""
        signal = self._signal(otf_power)
        rise, fall = self._slopes(signal + self._noise)
        scores = (rise - fall) * signal
        scale = math.prod(self._shape) / (2 * scores.square().sum() + 1e-30).sqrt()
        return (taps_of(scores, side) * scale).numpy()

    def _signal(self, otf_power: Tensor) -> Tensor:
        return (otf_power + self._error**2 * self._ramp) * self._scene

    def _fit_spectra(self, otf_power: Tensor) -> None:
        otf_power = otf_power + self._error**2 * self._ramp
        for _ in range(SCENE_STEPS):
            for knots in self._knots:
                signal = otf_power * self._scene
                rise, fall = self._slopes(signal + self._noise)
                self._scene = self._scene * knots.ratio(rise * signal, fall * signal)
            for knots in self._noise_knots:
                rise, fall = self._slopes(otf_power * self._scene + self._noise)
                self._noise = self._noise * knots.ratio(rise * self._noise, fall * self._noise)

    def refined(self, kernel: NDArray) -> tuple[NDArray, float, float]:
        """Move a kernel's taps toward the likelihood's peak.

        Returns:
            The new kernel, the RMS error of its OTF, and its mean negative log-likelihood.
        """
        start, side = kernel, len(kernel)
        spread = ndimage.gaussian_filter(kernel, 0.8)
        free = spread > 0.02 * spread.max()
        scale = np.sqrt(spread[free] * spread.max())

        def unpacked(values: NDArray) -> NDArray:
            taps = np.zeros_like(start)
            taps[free] = values * scale
            return taps

        def objective(values: NDArray) -> tuple[float, NDArray]:
            otf = otf_of(torch.from_numpy(unpacked(values)).float(), self._shape)
            variance = self._signal(power(otf)) + self._noise
            rise, fall = self._slopes(variance)
            slope = taps_of((fall - rise) * self._scene * otf, side).numpy() * np.prod(self._shape)
            moved, surplus = values - start[free] / scale, values @ scale - 1
            cost = self._cost(variance) + STIFFNESS * np.mean(moved**2) + surplus**2
            return cost, (slope[free] + 2 * surplus) * scale + 2 * STIFFNESS * moved / len(moved)

        for _ in range(KERNEL_ROUNDS):
            self.fit(self.otf_power(kernel))
            found = optimize.minimize(
                objective,
                kernel[free] / scale,
                jac=True,
                method="L-BFGS-B",
                bounds=optimize.Bounds(0, np.inf),
                options={"maxfun": KERNEL_STEPS, "maxiter": KERNEL_STEPS},
            )
            kernel = unpacked(found.x) / (found.x @ scale)
        cost = self.fit(self.otf_power(kernel))
        return kernel, self._error, cost

    def otf_power(self, kernel: NDArray) -> Tensor:
        """A kernel's `|OTF|^2` at the periodogram's frequencies."""
        return power(otf_of(torch.from_numpy(kernel).float(), self._shape))

    def _cost(self, variance: Tensor) -> float:
        tail = torch.log1p(self._seen / (FREEDOM * variance))
        return float((self._used * (variance.log() + (FREEDOM + 1) * tail)).sum())

    def _slopes(self, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The cost's derivative by the variance is the second of these less the first."""
        fall = self._used / variance
        return fall * (FREEDOM + 1) * self._seen / (FREEDOM * variance + self._seen), fall


class _Knots:
    """A piecewise linear function of one coordinate, with its knots at whole numbers."""

    def __init__(self, place: Tensor) -> None:
        share, below = np.modf(place.flatten().numpy())
        hats = np.c_[1 - share, share].ravel(), np.c_[below, below + 1].astype("i4").ravel()
        self._basis = sparse.csr_array((*hats, np.arange(0, 2 * len(share) + 1, 2, "i4")))
        self._sums = self._basis.T.tocsr()

    def ratio(self, above: Tensor, below: Tensor) -> Tensor:
        """The ratio of two planes' sums about each knot, interpolated over the plane."""
        top, bottom = (self._sums @ plane.numpy().ravel() + 1e-5 for plane in (above, below))
        return torch.from_numpy(self._basis @ (top / bottom)).view_as(above)


class _KnotGrid:
    """A bilinear function of both frequencies, with `GRID_KNOTS` knots in a period."""

    def __init__(self, fy: Tensor, fx: Tensor) -> None:
        knots = torch.arange(GRID_KNOTS) / GRID_KNOTS
        distances = (((f.reshape(-1, 1) - knots + 0.5) % 1 - 0.5).abs() for f in (fy, fx))
        self._down, self._across = ((1 - GRID_KNOTS * own).clamp(min=0) for own in distances)

    def ratio(self, above: Tensor, below: Tensor) -> Tensor:
        top, bottom = (self._down.T @ plane @ self._across + 1e-5 for plane in (above, below))
        return self._down @ (top / bottom) @ self._across.T
