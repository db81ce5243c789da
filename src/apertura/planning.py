"""From what the user gave to a calibrated scene that is ready to solve."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from apertura.calibrate.capture import calibrate
from apertura.errors import InputError
from apertura.methods.choice import choose_method
from apertura.methods.interface import Method
from apertura.optics.frames import Frame
from apertura.optics.instrument import Instrument, Optics, load_instrument
from apertura.optics.intake import check_count, check_scale, with_blur
from apertura.optics.kernels import KernelBlur
from apertura.psf import auto
from apertura.scenes.folders import Examples, read_examples
from apertura.scenes.psf_files import read_psf
from apertura.scenes.solving import SceneSolver
from apertura.threads import one_blas_thread
from apertura.weights.network import Weights

GivenPsf = ArrayLike | str | os.PathLike[str]


@dataclass(frozen=True)
class Plan:
    """The checked options of one restoration. With no instrument and no PSFs, it is blind."""

    method: Method
    scale: int = 1
    instrument: Instrument | None = None
    kernels: Sequence[KernelBlur] = ()

    @classmethod
    def checked(
        cls,
        frames: int,
        *,
        optics: Optics | None = None,
        psfs: Sequence[GivenPsf] | None = None,
        method: str = "unrolled",
        scale: int = 1,
        weights: Weights | None = None,
        examples: Examples | None = None,
        device: str = "cpu",
    ) -> Self:
        check_scale(scale)
        given = load_instrument(optics) if optics else None
        chosen = choose_method(method, weights, read_examples(examples), device)
        instrument = chosen.optics(given, frames, scale)
        check_count(frames, instrument)
        kernels = _kernels(psfs, frames, scale)
        if kernels and not chosen.takes_psfs:
            raise InputError(f"The {chosen.name} method finds its own PSFs. Leave yours out.")
        return cls(chosen, scale, instrument, kernels)

    def solver(self, frames: Sequence[Frame]) -> SceneSolver:
        """Find whatever is not known, once for the whole scene."""
        noise, kept_misfit, scale = None, 0.0, self.scale
        with torch.inference_mode(), one_blas_thread():
            if self.kernels:
                frames = list(map(self._with_kernel, frames, self.kernels))
            elif self.instrument:
                pass
            elif blur := self.method.own_blur(frames[0], scale):
                frames = [with_blur(frames[0], blur)]
            else:
                found = [auto.diagnose(f, min(round(scale * f.ratio), 4)) for f in frames]
                pooled = auto.pooled(found, [frame.ratio for frame in frames])
                blurs = [diagnosis.blur(auto.CAUTION) for diagnosis in pooled]
                frames = list(map(with_blur, frames, blurs))
                noise = np.array([diagnosis.noise for diagnosis in found])
                kept_misfit = 1 - found[0].white_share if len(frames) == 1 else 0.0
            calibration = self.method.recalibrated(frames, calibrate(frames, scale, noise))
        return SceneSolver(frames, calibration, self.method, scale, kept_misfit)

    def _with_kernel(self, frame: Frame, blur: KernelBlur) -> Frame:
        if len(blur.kernel) not in (1, frame.bands):
            raise InputError(
                f"The PSF of {frame.name} has {len(blur.kernel)} bands, but the frame has "
                f"{frame.bands}. Give one band, or one for each."
            )
        return with_blur(frame, replace(blur, scale=frame.ratio * self.scale))


def _kernels(psfs: Sequence[GivenPsf] | None, frames: int, scale: int) -> list[KernelBlur]:
    if psfs is None:
        return []
    if isinstance(psfs, str | os.PathLike) or (isinstance(psfs, np.ndarray) and psfs.ndim == 2):
        psfs = [psfs]
    if len(psfs) not in (1, frames):
        raise InputError(
            f"There are {len(psfs)} PSFs for {frames} frame(s). Give one for all, or one for each."
        )
    kernels = [
        read_psf(Path(psf), scale)
        if isinstance(psf, str | os.PathLike)
        else KernelBlur.given(psf, f"PSF {index + 1}")
        for index, psf in enumerate(psfs)
    ]
    return kernels * (frames // len(kernels))
