"""The exact regularised least-squares solve for shifted, blurred and decimated frames."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from apertura.model.forward import ForwardModel
from apertura.model.spectra import fold, frequencies_of, power, shifted, to_spectrum, unfold

MAX_SIGNAL_TO_NOISE = 1e6  # in power; the updates below cancel to nothing in float32 beyond it


@dataclass(frozen=True)
class WhitenedData:
    """One tile's frames in the Fourier domain, weighted by their noise.

    Attributes:
        back_projection: `sum_i conj(h_i) y_i / noise_i^2` over the undecimated frames, whose
            transfer functions are h and spectra y. It is None if there are none.
        aliased: The spectrum of each decimated frame, divided by its noise.
    """

    back_projection: Tensor | None
    aliased: list[Tensor]

    def map(self, change: Callable[[Tensor], Tensor]) -> "WhitenedData":
        summed = None if self.back_projection is None else change(self.back_projection)
        return WhitenedData(summed, list(map(change, self.aliased)))


class NormalOperator:
    """The normal operator `A* N^-1 A` of a forward model A with white noise N, in factored form.

    The undecimated frames add up to one diagonal term. Each decimated frame adds a term that
    couples aliases. Those are ordered so that each decimation divides the next; a frame that breaks
    that chain is split into interleaved frames of a larger decimation, which loses nothing.

    Args:
        model: The forward model.
        noise: `(..., frames, bands)` standard deviations.

    Attributes:
        information: The diagonal term, `sum_i |h_i|^2 / noise_i^2`.
        peak_information: `1 / noise^2` of each band's least noisy frame.
        aliased: Each decimated frame's transfer function over its noise, and its decimation.
    """

    def __init__(self, model: ForwardModel, noise: Tensor) -> None:
        self._weights = (1 / noise)[..., None, None].unbind(-4)
        transfers = [t * w for t, w in zip(model.transfers, self._weights, strict=True)]
        self.finest_decimation = min(model.decimations)
        self._matched_filters = {
            i: (transfers[i] * self._weights[i]).conj().resolve_conj()
            for i, decimation in enumerate(model.decimations)
            if decimation == 1
        }
        self.information = sum(
            (power(transfers[i]) for i in self._matched_filters),
            torch.zeros_like(transfers[0].real),
        )
        self.peak_information = noise.amin(-2)[..., None, None] ** -2

        self._splits: list[tuple[int, int]] = []
        self.aliased: list[tuple[Tensor, int]] = []
        chain = 1
        for decimation, i in sorted((f, i) for i, f in enumerate(model.decimations) if f > 1):
            chain = math.lcm(chain, decimation)
            split = chain // decimation
            self._splits.append((i, split))
            for row, column in itertools.product(range(0, chain, decimation), repeat=2):
                moved = shifted(transfers[i], *frequencies_of(transfers[i]), -row, -column)
                self.aliased.append((moved / split, chain))

    def whiten(self, frames: Sequence[Tensor]) -> WhitenedData:
        """Transform and weight each frame's `(..., bands, rows, columns)` pixels for `Solver`."""
        back_projection = None
        for i, matched in self._matched_filters.items():
            term = to_spectrum(frames[i]).mul_(matched)
            back_projection = term if back_projection is None else back_projection.add_(term)
        aliased = [
            to_spectrum(frames[i][..., row::split, column::split]) * self._weights[i]
            for i, split in self._splits
            for row, column in itertools.product(range(split), repeat=2)
        ]
        return WhitenedData(back_projection, aliased)


class Solver:
    """Finds the spectrum x that best fits both the frames and a guess z at it:

        minimise  sum_i |frame_i - model_i(x)|^2 / noise_i^2  +  sum_f |x(f) - z(f)|^2 / variance(f)

    Unaliased frames make this diagonal. Each aliased frame adds a term of rank one to each group
    of aliases, which one Sherman-Morrison (or Kalman) update takes in exactly. The gains depend on
    no pixel value, so one solver serves every tile of a scene.
    """

    def __init__(self, operator: NormalOperator, variance: Tensor) -> None:
        self._operator = operator
        self.prior = torch.minimum(variance, MAX_SIGNAL_TO_NOISE / operator.peak_information)
        self._variance = self.prior / (1 + self.prior * operator.information)
        # For each aliased frame: its covariance with the scene, and 1 / its innovation's variance.
        self._updates: list[tuple[Tensor, Tensor, int]] = []
        for transfer, decimation in operator.aliased:
            covariance = self._variance * transfer.conj()
            for earlier, precision, step in self._updates:
                explained = fold(earlier.conj() * transfer.conj(), step) * precision
                covariance = covariance - earlier * unfold(explained, step)
            unexplained = fold((transfer * covariance).real, decimation).clamp(min=0)
            self._updates.append((covariance, 1 / (1 + unexplained), decimation))

    def correction(self, data: WhitenedData, guess: Tensor | None = None) -> Tensor:
        """Return the spectrum x - z, where z is the spectrum `guess`, or zero if that is None."""
        change = data.back_projection
        if change is not None:
            if guess is not None:
                change = torch.addcmul(change, self._operator.information, guess, value=-1)
            change = change * self._variance
        for frame, (transfer, decimation), (covariance, precision, _) in zip(
            data.aliased, self._operator.aliased, self._updates, strict=True
        ):
            if known := [part for part in (guess, change) if part is not None]:
                frame = frame - fold(transfer * sum(known[1:], known[0]), decimation)
            innovation = unfold(frame * precision, decimation)
            if change is None:
                change = covariance * innovation
            else:
                change = torch.addcmul(change, covariance, innovation)
        assert change is not None
        return change

    def covariance(self, spectrum: Tensor) -> Tensor:
        """The posterior covariance times a spectrum: the inverse of the normal operator."""
        product = self._variance * spectrum
        for covariance, precision, decimation in self._updates:
            product -= covariance * unfold(
                fold(covariance.conj() * spectrum, decimation) * precision, decimation
            )
        return product

    def resolved(self) -> Tensor:
        """The share of each frequency's variance that the frames remove, from 0 to 1."""
        left = self._variance
        for covariance, precision, decimation in self._updates:
            left = left - power(covariance) * unfold(precision, decimation)
        return (1 - left / self.prior).clamp(0, 1)
