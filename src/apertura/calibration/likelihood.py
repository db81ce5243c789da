"""Shifts and aperture sizes, by maximising the marginal likelihood of the frames' spectra.

The scene is taken as Gaussian with a smooth, unknown power spectrum P. At one frequency the frames
then have covariance `P h h* + N`: h holds their transfers, and N their noise, with their aliases
counted in it. With `u = h sqrt(P / N)` the negative log-likelihood of the whitened frames y is

    log(1 + |u|^2) - |u* y|^2 / (1 + |u|^2)

Its gradient and Fisher information have closed forms, so Fisher scoring needs only a few steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from apertura.calibration import aliasing
from apertura.calibration.window_spectra import WindowSpectra
from apertura.model.forward import ForwardModel
from apertura.model.scene import scene_power
from apertura.optics.transfer import Blur, frequencies

FREQUENCIES = 3000
MAX_STEPS = 20
RADIAL_KNOTS = 6
# Prior standard deviations: in pixels for shifts, and of the logarithm for the rest.
SHIFT_PRIOR, GAIN_PRIOR, SIZE_PRIOR, SPECTRUM_PRIOR = 1.0, 0.1, 0.15, 1.0
# No real scene is Gaussian or has a smooth spectrum, so each frequency counts for less than one.
TEMPERING = 0.1


@dataclass(frozen=True)
class _Fit:
    cost: float
    gradient: NDArray
    information: NDArray


@dataclass(frozen=True)
class LikelihoodFit:
    """The maximum-likelihood blurs and shifts.

    Attributes:
        blurs: Each frame's blur, with its aperture's fitted size.
        shifts_px: `(frames, 2)`, as (dy, dx) in finest pixels against the first frame.
        negative_log_likelihood: Its mean over frequencies and windows.
    """

    blurs: list[Blur]
    shifts_px: NDArray
    negative_log_likelihood: float


def fit_shifts_and_sizes(
    windowed: WindowSpectra,
    blurs: Sequence[Blur],
    shifts_px: NDArray,
    noise: NDArray,
    contrast: NDArray,
) -> LikelihoodFit:
    """Maximise the marginal likelihood by Fisher scoring, under Gaussian priors.

    Args:
        windowed: The frames' spectra.
        blurs: Each frame's blur as designed, which is the start and the prior's mean.
        shifts_px: `(frames, 2)` rough shifts, as (dy, dx) in finest pixels.
        noise: `(frames, bands)` standard deviations, in each frame's normalised units.
        contrast: `(frames, bands)`: the scene's contrast, in the same units.

    Returns:
        The fitted blurs and shifts.
    """
    likelihood = _Likelihood(windowed, blurs, shifts_px, noise, contrast)
    values = np.zeros(len(likelihood.prior))
    fit, stride = likelihood.at(values), 1.0
    for _ in range(MAX_STEPS):
        step = -np.linalg.solve(fit.information, fit.gradient)
        if -step @ fit.gradient < 0.05:
            break
        step *= stride / max(1, np.max(abs(step) / likelihood.prior))
        if (trial := likelihood.at(values + step)).cost < fit.cost:
            values, fit, stride = values + step, trial, 1.0
        else:
            stride /= 3
    per_frame = likelihood.split(values)[:-1]
    shifts_px = shifts_px + [own[:2] for own in per_frame]
    built = [
        replace(b, size=tuple((b.size * np.exp(v[3:])).tolist()))
        for b, v in zip(blurs, per_frame, strict=True)
    ]
    return LikelihoodFit(built, shifts_px - shifts_px[0], likelihood.negative_log_likelihood(fit))


class _Likelihood:
    """The parameters: each frame's (dy, dx, log gain, log sizes), then the scene's spectrum."""

    def __init__(
        self,
        windowed: WindowSpectra,
        blurs: Sequence[Blur],
        shifts_px: NDArray,
        noise: NDArray,
        contrast: NDArray,
    ) -> None:
        self._blurs = blurs
        chosen = _choose_frequencies(windowed, blurs)
        self._fy, self._fx = (f[chosen] for f in np.broadcast_arrays(*frequencies(windowed.shape)))
        self._basis = _spectrum_basis(self._fy, self._fx)
        power = scene_power(*frequencies(windowed.shape))
        sharp = ForwardModel.unblurred(
            shifts_px - windowed.cut_px, windowed.decimations, windowed.shape
        )

        observed, geometry, self._log_noise = [], [], 0.0
        for i, transfer in enumerate(windowed.transfers(blurs, shifts_px)):
            decimation, transfer = windowed.decimations[i], transfer.mean(0, keepdims=True)
            signal = aliasing.signal_power(blurs[i], transfer, decimation, windowed.shape).mean(0)
            aliased = aliasing.unfold(signal, decimation) - abs(transfer[0]) ** 2 * power
            variance = (
                np.mean((noise[i] / contrast[i]) ** 2) / noise.shape[1]
                + np.maximum(aliased, 0)
                + aliasing.leakage(blurs[i], windowed.shape) / decimation**2
            )
            weight = (aliasing.baseband(windowed.shape, decimation) / np.sqrt(variance))[chosen]
            self._log_noise -= 2 * np.log(weight[weight > 0]).sum()
            grey = np.einsum("wbrc,b->wrc", windowed.spectra[i], (1 / contrast[i]).astype("c8"))
            observed.append(aliasing.unfold(grey, decimation)[:, chosen] * weight / noise.shape[1])
            geometry.append(sharp.transfers[i][0].numpy()[chosen] * weight * np.sqrt(power[chosen]))
        self._observed = np.array(observed)  # (frames, windows, frequencies)
        self._geometry = np.array(geometry)

        priors = [[SHIFT_PRIOR] * 2 + [GAIN_PRIOR] + [SIZE_PRIOR] * len(b.size) for b in blurs]
        self._owners = np.repeat(np.arange(len(blurs)), [len(own) for own in priors])
        self.prior = np.concatenate([*priors, [SPECTRUM_PRIOR] * len(self._basis)])

    def split(self, values: NDArray) -> list[NDArray]:
        return np.split(values, np.cumsum(np.bincount(self._owners)))

    def negative_log_likelihood(self, fit: _Fit) -> float:
        """Add the constant terms to a fit's cost, so that fits of other models compare with it."""
        _, windows, count = self._observed.shape
        total = (
            self._log_noise + (np.sum(abs(self._observed) ** 2) + fit.cost / TEMPERING) / windows
        )
        return float(total / count)

    def at(self, values: NDArray) -> _Fit:
        """Return the negative log-posterior, its gradient and the Fisher information."""
        u, derivatives = self._signal(values)
        owners, observed = self._owners, self._observed
        total = np.sum(abs(u) ** 2, 0) + 1e-12
        scene = np.einsum("if,iwf->wf", u.conj(), observed) / (1 + total)  # its posterior mean
        strength = np.mean(abs(scene) ** 2, 0)
        misfit = np.einsum("iwf,wf->if", observed, scene.conj()) / len(scene) - u * strength
        along = u[owners].conj() * derivatives

        cost = np.sum(np.log1p(total) - (1 + total) * strength)
        gradient = np.concatenate([
            2 * np.sum(along / (1 + total) - misfit[owners].conj() * derivatives, 1).real,
            self._basis @ (total / (1 + total) - strength),
        ])  # fmt: skip
        # A change of u along itself alters the frames' power; one across it, how they compare.
        in_power = np.concatenate([2 * along.real, self._basis * total]) / (1 + total)
        information = in_power @ in_power.T
        same_frame = owners[:, None] == owners
        across = same_frame * ((derivatives.conj() * (total / (1 + total))) @ derivatives.T)
        across -= (along.conj() / (1 + total)) @ along.T
        information[: len(owners), : len(owners)] += 2 * across.real

        weight = TEMPERING * len(scene)
        return _Fit(
            weight * cost + np.sum((values / self.prior) ** 2) / 2,
            weight * gradient + values / self.prior**2,
            weight * information + np.diag(self.prior**-2),
        )

    def _signal(self, values: NDArray) -> tuple[NDArray, NDArray]:
        """u, and the derivative of each frame's entry in it by each of that frame's parameters."""
        *per_frame, spectrum = self.split(values)
        fy, fx, amplitude = self._fy, self._fx, spectrum @ self._basis / 2
        u, derivatives = [], []
        for blur, geometry, own in zip(self._blurs, self._geometry, per_frame, strict=True):
            rest = geometry * np.exp(amplitude + own[2] - 2j * np.pi * (fy * own[0] + fx * own[1]))
            increments = 0.002 * np.eye(len(blur.size) + 1, len(blur.size), -1)
            signal, *perturbed = (
                rest
                * replace(blur, size=blur.size * np.exp(own[3:] + increment)).otf(fy, fx).mean(0)
                for increment in increments
            )
            u.append(signal)
            derivatives += [-2j * np.pi * fy * signal, -2j * np.pi * fx * signal, signal]
            derivatives += [(other - signal) / 0.002 for other in perturbed]
        return np.array(u), np.array(derivatives)


def _choose_frequencies(windowed: WindowSpectra, blurs: Sequence[Blur]) -> NDArray:
    """A sample of the passband that takes in all the low frequencies, which coarse frames share."""
    fy, fx = frequencies(windowed.shape)
    radius = np.hypot(fy, fx)
    highest = min(1.25 * max(blur.cutoff for blur in blurs), 0.5)  # past a larger pupil's cut-off
    usable = (radius > 2.5 / min(windowed.shape)) & (radius < highest)
    usable &= (fx > 0) | (fy > 0)
    keys = np.random.default_rng(0).random(radius.shape) * radius**2
    return usable & (keys <= np.sort(keys[usable])[:FREQUENCIES].max(initial=0))


def _spectrum_basis(fy: NDArray, fx: NDArray) -> NDArray:
    """Smooth departures of the scene's log power from the power law, in radius and direction."""
    radius, angle = np.sqrt(np.hypot(fy, fx)), np.arctan2(fy, fx)
    knots = np.linspace(radius.min(initial=1), radius.max(initial=0), RADIAL_KNOTS)
    rings = np.maximum(1 - abs(radius - knots[:, None]) / abs(knots[1] - knots[0] + 1e-9), 0)
    harmonics = [wave(k * angle) for k in (2, 4, 6) for wave in (np.cos, np.sin)]
    tilt = (radius - knots.mean()) / (np.ptp(knots) + 1e-9)
    return np.array([*rings, *harmonics, *(harmonic * tilt for harmonic in harmonics)])
