"""The model of a capture's tile, and a method that is set up for it."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from apertura.calibration.instrument import Capture
from apertura.model.filters import smoothed
from apertura.model.forward import ForwardModel
from apertura.model.scene import RELATIVE_NOISE_RANGE
from apertura.model.spectra import to_image, to_spectrum, unfold
from apertura.optics.transfer import Shape
from apertura.pipeline.tiles import Core
from apertura.restoration.fourier import NormalOperator
from apertura.restoration.method import Method, Problem, TileSolver
from apertura.restoration.verdict import POOR_MISFIT

# Separating the frames' aliases amplifies the error of their blurs too, whose common width only the
# scene's spectrum shows. This allows for it, as a factor on the noise.
ALIAS_ERROR = 1.12
LEVEL_PX = 2.0  # the sigma over which a pixel's level is taken


class CaptureModel:
    """A method sees a coloured error as a white one, since the frame and its model are whitened.

    Attributes:
        problem: With the frames' own model, before any whitening.
    """

    @torch.inference_mode()
    def __init__(
        self, capture: Capture, method: Method, scale: int, shape: Shape, wanted: Core
    ) -> None:
        found, device, self._method = capture.calibration, method.device, method
        decimations = [frame.decimation * scale for frame in capture.frames]
        shifts_px = found.shifts_px - capture.cuts_px
        noise = found.noise_sigma / (found.gains * found.contrast)
        if scale > 1 and len(capture.frames) > 1:
            noise = noise * ALIAS_ERROR
        self.problem = self._whitened = Problem(
            ForwardModel.from_blurs(found.blurs, shifts_px, decimations, shape).to(device),
            found.blurs,
            torch.from_numpy(noise.clip(RELATIVE_NOISE_RANGE[0])).float().to(device),
            capture.frames[0].unit.ravel() / found.contrast,
            found.band_correlation,
            wanted,
        )
        self._filters, self._shot_noise = None, None
        if capture.robust and (shot := capture.shot_noise):
            levels = (shot.levels - found.level(capture.frames).ravel()) / found.contrast
            self._shot_noise = [
                torch.from_numpy(p).float().to(device) for p in (levels, shot.gains)
            ]
        if capture.error:
            own = shape[0] // scale, shape[1] // scale
            self._filters = [part.to(device) for part in capture.error.on(own)]
            transfer = self.problem.model.transfers[0] * unfold(self._filters[0], scale)
            self._whitened = replace(self.problem, model=ForwardModel([transfer], decimations))

    @property
    def operator(self) -> NormalOperator:
        return NormalOperator(self._whitened.model, self.problem.noise)

    @functools.cached_property
    @torch.inference_mode()
    def solve(self) -> TileSolver:
        """From each frame's `(tiles, bands, rows, columns)` to the tiles' scenes."""
        solve = self._for_any_level()
        if not self._filters:
            return solve
        (whitening, uncertain), model = self._filters, self.problem.model
        noise, scale = self.problem.noise, model.decimations[0]

        def enlarged(images: Tensor) -> Tensor:
            if scale == 1:
                return images
            return functional.interpolate(images, scale_factor=scale, mode="bicubic")

        def solve_whitened(frames: Sequence[Tensor]) -> Tensor:
            scenes = solve([_filtered(frames[0], whitening)])
            misfit = frames[0] - model(scenes)[0]
            result = scenes + enlarged(_filtered(misfit, uncertain))
            # A result that the frame itself contradicts gives way to it.
            excess = _filtered(misfit, whitening).square().mean((2, 3)) / (POOR_MISFIT * noise) ** 2
            if (excess <= 1).all():
                return result
            return enlarged(frames[0]).lerp(result, excess.clamp(min=1)[..., None, None] ** -2)

        return solve_whitened

    def _for_any_level(self) -> TileSolver:
        """Where the noise grows with the signal, blend the results for a low and a high one."""
        problem = self._whitened
        if not self._shot_noise:
            return self._method.prepare(problem)
        levels, gains = self._shot_noise
        dark, bright = (
            self._method.prepare(
                replace(problem, noise=(problem.noise * g).clamp(min=RELATIVE_NOISE_RANGE[0]))
            )
            for g in gains
        )
        low, high = levels[..., None, None]

        def solve(frames: Sequence[Tensor]) -> Tensor:
            scenes = bright(frames)
            share = ((smoothed(scenes, LEVEL_PX) - low) / (high - low)).clamp(0, 1)
            return dark(frames).lerp(scenes, share)

        return solve

    def misfits(self, frames: Sequence[Tensor], scene: Tensor) -> list[Tensor]:
        """What a `(bands, rows, columns)` scene leaves of each frame, over its error."""
        terms = zip(frames, self.problem.model(scene), self.problem.noise, strict=True)
        misfits = [(frame.to(seen) - seen) / noise[:, None, None] for frame, seen, noise in terms]
        return [_filtered(m, self._filters[0]) for m in misfits] if self._filters else misfits


def _filtered(images: Tensor, gain: Tensor) -> Tensor:
    return to_image(to_spectrum(images) * gain)
