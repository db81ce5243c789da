"""An aliased frame, set against what the finest frames predict of it, aliases and all."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from apertura.calibrate import aliases
from apertura.calibrate.noise import floor_under, mean_power
from apertura.calibrate.views import Views
from apertura.optics.scene import scene_power
from apertura.optics.transfer import Blur, frequencies

SHIFT_PRIOR_PX = 0.3
GAIN_DOUBT = 0.02  # an error in the aperture's size passes for this much gain


class Prediction:
    """The spectrum of frame `index` as the other finest frames imply it, with its variance.

    `noise` and `contrast` are `(frames, bands)`, in each frame's own units.
    """

    def __init__(
        self,
        views: Views,
        index: int,
        blurs: Sequence[Blur],
        transfers: Sequence[NDArray],
        noise: NDArray,
        contrast: NDArray,
    ) -> None:
        def scaled(i: int) -> tuple[NDArray, NDArray]:
            """A frame's transfer from the unit-contrast scene, and the power that it leaves out."""
            unit = contrast[i, :, None, None].astype(np.float32)
            beyond = aliases.power_past_nyquist(blurs[i], views.factors[i], views.shape)
            return transfers[i] * unit, beyond * unit**2

        information = 1 / scene_power(*frequencies(views.shape))
        evidence = np.zeros((1, *information.shape), np.complex64)
        for other in views.finest:
            if other != index:
                transfer, beyond = scaled(other)
                weight = 1 / (noise[other, :, None, None] ** 2 + beyond)
                information = information + weight * abs(transfer) ** 2
                evidence = evidence + (weight * transfer.conj()).astype("c8") * views.spectra[other]

        transfer, beyond = scaled(index)
        self._factor, self._shape = views.factors[index], views.shape
        self._terms = (transfer / information).astype("c8") * evidence
        self._predicted = aliases.fold(self._terms, self._factor)
        self._misfit = views.spectra[index] - self._predicted
        variance = 1 / information + aliases.leakage(blurs[index], views.shape)
        self._variance = aliases.fold(abs(transfer) ** 2 * variance + beyond, self._factor)

    def align(self, noise: NDArray) -> NDArray:
        """Move the prediction onto the frame by one Gauss-Newton step, and return that (dy, dx)."""
        weight = self._weight(noise)
        slopes = np.array([
            aliases.fold(self._terms * (-2j * np.pi * f).astype("c8"), self._factor)
            for f in frequencies(self._shape)
        ])  # fmt: skip
        design = (slopes * weight).reshape(2, -1)
        information = (design.conj() @ design.T).real + np.eye(2) / SHIFT_PRIOR_PX**2
        step = np.linalg.solve(information, (design.conj() @ (self._misfit * weight).ravel()).real)
        self._misfit = self._misfit - np.tensordot(step, slopes, 1)
        return step

    def gain(self, noise: NDArray, unchanged: NDArray) -> NDArray:
        """The factor that each band's gain is off by: `unchanged` or else 1, unless denied."""
        # No one frequency may decide, since the aperture's size can be wrong at any one.
        weight = 1 / np.hypot(1 / self._weight(noise), 0.2 * abs(self._predicted))
        predicted, misfit = self._predicted * weight, self._misfit * weight
        information = np.sum(abs(predicted) ** 2, (0, 2, 3)) + 1e-12
        found = 1 + np.sum(predicted.conj() * misfit, (0, 2, 3)).real / information
        doubt = GAIN_DOUBT + 4 / np.sqrt(information)
        factor = np.where((abs(found - 1) > doubt) & (found > doubt), found, 1)
        factor = np.where(abs(found - unchanged) > doubt, factor, unchanged)
        self._misfit = self._misfit - (factor - 1)[:, None, None] * self._predicted
        return factor

    def noise(self) -> NDArray:
        """The frame's noise in each band: what the prediction's own doubt does not explain."""
        return floor_under(mean_power(self._misfit), self._variance)

    def _weight(self, noise: NDArray) -> NDArray:
        return (noise[:, None, None] ** 2 + self._variance) ** -0.5
