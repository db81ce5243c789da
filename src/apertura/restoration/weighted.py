"""The weighted solve, for methods that are built on the exact Fourier one.

The Fourier solve needs every pixel of a frame to have one weight, and the frame to be a mere
shift. Where that fails, conjugate gradients find the scene x that minimises

    sum_i weights_i * (frame_i - model_i(x))^2 / noise_i^2  +  sum_f |x(f)|^2 / power(f)

with the Fourier solve as their preconditioner. The frames `model(x) + weights * residual` then
give that same x with no weights at all, so any method can take them in place of the real ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from apertura.model import spectra
from apertura.model.forward import ForwardModel
from apertura.model.scene import scene_power
from apertura.model.warped import FINE, WarpedModel
from apertura.restoration.conjugate import conjugate_gradients
from apertura.restoration.fourier import NormalOperator, Solver

MAX_STEPS = 12
MIN_PROGRESS = 0.002  # a step's fall in chi-squared, for each pixel's worth of lacking weight


@dataclass(frozen=True)
class Observation:
    """One frame's periodic tile.

    Attributes:
        values: `(bands, rows, columns)`, with a rough guess wherever they have no weight.
        weights: From 0 to 1, or None if all are 1.
        warped: For an aliased frame with a warp: its own pixels, and their model.
    """

    values: Tensor
    weights: Tensor | None = None
    warped: tuple[Tensor, WarpedModel] | None = None

    @property
    def is_plain(self) -> bool:
        return self.weights is None and self.warped is None


class WeightedSolver:
    """`noise` is `(frames, bands)`. With more `patience`, it takes more and smaller steps."""

    def __init__(self, model: ForwardModel, noise: Tensor, patience: int = 1) -> None:
        self._patience = patience
        self._model, self._operator = model, NormalOperator(model, noise)
        self._precisions = noise[..., None, None] ** -2
        power = scene_power(*spectra.frequencies_of(self._operator.information))
        self._solver = Solver(self._operator, power)

    def equivalent_frames(self, tile: Sequence[Observation]) -> list[Tensor]:
        """Frames that say with uniform weights and no warps what these say with theirs."""
        if all(seen.is_plain for seen in tile):
            return [seen.values for seen in tile]
        model = self._model
        parts = zip(tile, model.transfers, model.decimations, self._precisions, strict=True)
        terms = [_Term(*part) for part in parts]

        def normal(x: Tensor) -> Tensor:
            return sum((term.normal(x) for term in terms), x / self._solver.prior)

        scene = self._solver.correction(self._operator.whiten([seen.values for seen in tile]))
        first, *others = (term.excess_gradient(scene) for term in terms if not term.seen.is_plain)
        lacking = sum(float((1 - s.weights).sum()) for s in tile if s.weights is not None)
        tolerance = MIN_PROGRESS * (lacking + sum(s.values.numel() for s in tile if s.warped))
        steps, tolerance = MAX_STEPS * self._patience, tolerance / (len(scene) * self._patience)
        gradient = sum(others, first)
        scene += conjugate_gradients(normal, gradient, self._solver.covariance, steps, tolerance)
        return [term.equivalent_frame(scene) for term in terms]


class _Term:
    """One frame's part of the cost. Scenes are spectra, and a plain frame needs no FFT."""

    def __init__(
        self, seen: Observation, transfer: Tensor, decimation: int, precision: Tensor
    ) -> None:
        self.seen, self._precision = seen, precision
        self._weights = 1 if seen.weights is None else seen.weights
        self._weighted_precision = self._weights * precision
        self._shifted = _Shifted(transfer, decimation)
        self._model: _Shifted | _Warped = self._shifted
        self._measured = seen.values
        if seen.warped:
            shape = transfer.shape[-2], 2 * transfer.shape[-1] - 2
            self._measured, self._model = seen.warped[0], _Warped(seen.warped[1], shape)

    def normal(self, scene: Tensor) -> Tensor:
        if self.seen.is_plain:
            return self._shifted.gram(scene) * self._precision
        return self._model.adjoint(self._model(scene).mul_(self._weighted_precision))

    def excess_gradient(self, scene: Tensor) -> Tensor:
        """What the weights and the warp add to the cost's downhill gradient."""
        plain = (self.seen.values - self._shifted(scene)) * self._precision
        if not self.seen.warped:
            return self._shifted.adjoint(plain * (self._weights - 1))
        warped = (self._measured - self._model(scene)) * self._weighted_precision
        return self._model.adjoint(warped) - self._shifted.adjoint(plain)

    def equivalent_frame(self, scene: Tensor) -> Tensor:
        if self.seen.is_plain:
            return self.seen.values
        predicted = self._shifted(scene)
        residual = self._measured - (self._model(scene) if self.seen.warped else predicted)
        return predicted + self._weights * residual


class _Shifted:
    def __init__(self, transfer: Tensor, decimation: int) -> None:
        self._transfer, self._decimation = transfer, decimation
        self._conjugate = transfer.conj().resolve_conj()

    def __call__(self, spectrum: Tensor) -> Tensor:
        return spectra.to_image(self._seen(spectrum))

    def adjoint(self, frame: Tensor) -> Tensor:
        return self._back_projected(spectra.to_spectrum(frame))

    def gram(self, spectrum: Tensor) -> Tensor:
        """`self.adjoint(self(spectrum))`."""
        return self._back_projected(self._seen(spectrum))

    def _seen(self, spectrum: Tensor) -> Tensor:
        return spectra.fold(self._transfer * spectrum, self._decimation)

    def _back_projected(self, spectrum: Tensor) -> Tensor:
        return self._conjugate * spectra.unfold(spectrum, self._decimation)


class _Warped:
    """A one-frame `WarpedModel`, on the output's grid in place of its own fine one."""

    def __init__(self, model: WarpedModel, shape: tuple[int, int]) -> None:
        rows, columns = model.places[0].shape[2:4]
        self._shape, self._fine = shape, (FINE * rows, FINE * columns)
        transfer = spectra.regridded(model.transfers[0], self._fine[0] / shape[0])
        self._model = WarpedModel([transfer], model.places)

    def __call__(self, spectrum: Tensor) -> Tensor:
        return self._model(spectra.cropped(spectrum, self._fine)[None])[0, :, 0]

    def adjoint(self, frame: Tensor) -> Tensor:
        return spectra.cropped(self._model.adjoint(frame[None, :, None])[0], self._shape)
