"""From what the user gave to a calibrated scene that is ready to solve."""

import functools
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from apertura.calibration.band_offsets import band_offsets
from apertura.calibration.camera import Camera
from apertura.calibration.single_frame import calibrate_known
from apertura.calibration.stripes import fit_stripes, with_stripes_removed
from apertura.data.arrays import SomeBands
from apertura.data.codes import code_bands, image_bands
from apertura.errors import InputError
from apertura.io.camera_files import read_camera
from apertura.io.folders import Examples, read_examples
from apertura.io.psf_files import read_psf
from apertura.model.frames import for_each
from apertura.model.parallel import one_thread
from apertura.model.validation import (
    MAX_FRAMES,
    Source,
    as_frames,
    check_bands,
    check_count,
    check_scale,
    is_empty,
    with_blur,
)
from apertura.networks.network import Weights
from apertura.optics.instrument import MAX_CHANNELS, Instrument, Optics, load_instrument
from apertura.optics.kernels import KernelBlur
from apertura.pipeline.capture_solver import CaptureSolver
from apertura.pipeline.code_bands import CodeBands
from apertura.pipeline.methods import choose_method
from apertura.pipeline.solving import SceneSolver
from apertura.pipeline.stack_calibration import select_frames, stack_solver
from apertura.restoration.method import Method, StackMethod
from apertura.threads import one_blas_thread

GivenCamera = Camera | str | os.PathLike[str]
GivenPsf = ArrayLike | str | os.PathLike[str]


@dataclass(frozen=True)
class Plan:
    """The checked options of one restoration. With no instrument and no PSFs, it is blind."""

    method: Method
    scale: int = 1
    instrument: Instrument | None = None
    kernels: Sequence[KernelBlur] = ()  # one for all the frames, or one for each
    reference: int | str = "first"
    uncertainty: bool = False
    camera: Camera | None = None
    aligns_bands: bool = False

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
        reference: int | str = "first",
        uncertainty: bool = False,
        calibration: GivenCamera | None = None,
        align_bands: bool = False,
    ) -> Self:
        """Validate the options of `apertura.restore` for this many frames, and load the method."""
        check_scale(scale)
        given = load_instrument(optics) if optics else None
        chosen = choose_method(method, weights, read_examples(examples), device)
        instrument = chosen.optics(given, frames, scale)
        kernels = _kernels(psfs, frames, scale)
        camera = _camera(calibration, chosen, known=bool(instrument or kernels))
        followed = _reference(reference, frames)
        plan = cls(chosen, scale, instrument, kernels, followed, uncertainty, camera, align_bands)
        check_count(frames, instrument, MAX_FRAMES if plan.fuses_stack(frames) else MAX_CHANNELS)
        if frames > 1 and not plan.fuses_stack(frames) and plan.reference not in ("first", 1):
            raise InputError(
                "With optics, or a PSF for each frame, the output follows the "
                "first frame. Leave the reference out."
            )
        return plan

    @functools.cached_property
    def stack_method(self) -> StackMethod | None:
        """None where each frame is a channel with a blur of its own, and so cannot be left out."""
        return None if self.instrument or len(self.kernels) > 1 else self.method.for_stacks()

    def fuses_stack(self, frames: int) -> bool:
        return frames > 1 and self.stack_method is not None

    @torch.inference_mode()
    def solver(self, sources: Sequence[Source]) -> SceneSolver:
        """Calibrate once for the whole scene, and return what solves its tiles."""
        if self.camera:
            self.camera.check(sources)
        check_bands(sources, self.instrument)
        codes = self._code_bands(sources)
        solved = image_bands(sources[0].pixels.shape[0], codes)
        plan, images = self, sources
        if codes:
            kernels = [self._kernel_for(sources[0], blur).of_bands(solved) for blur in self.kernels]
            images = [replace(s, pixels=SomeBands(s.pixels, solved)) for s in sources]
            plan = replace(self, kernels=kernels)
        with one_blas_thread():
            images, offsets = self._corrected(images)
            solver = plan._solver(images)
        copied = CodeBands(sources[solver.grid_frame].pixels, codes, solved) if codes else None
        return replace(
            solver, codes=copied, band_offsets_px=offsets, measures_uncertainty=self.uncertainty
        )

    @one_thread()
    def _corrected(self, sources: Sequence[Source]) -> tuple[Sequence[Source], NDArray]:
        """Return the sources with any known fixed pattern, and the offsets between their bands."""
        offsets = np.zeros((sources[0].pixels.shape[0], 2))
        if self.camera:
            offsets = self.camera.band_offsets_px
            sources = [replace(source, pattern=self.camera.pattern) for source in sources]
        elif len(offsets) > 1 and (shown := [s for s in sources if not is_empty(s)]):
            offsets = band_offsets(max(shown, key=lambda s: s.pixels.shape[1]).as_frame())
        if self.aligns_bands and offsets.any():
            finest = max(source.pixels.shape[1] for source in sources)
            sources = [
                replace(s, band_offsets_px=offsets * s.pixels.shape[1] / finest) for s in sources
            ]
        return sources, offsets

    def _code_bands(self, sources: Sequence[Source]) -> list[int]:
        if self.camera:
            return [b for b in range(self.camera.shape[0]) if b not in self.camera.bands]
        if self.instrument and any(len(c.passbands_nm) > 1 for c in self.instrument.channels):
            return []  # optics that give each band a wavelength say that all are images
        return code_bands(source.pixels for source in sources if not is_empty(source))

    def _solver(self, sources: Sequence[Source]) -> SceneSolver:
        if not self.fuses_stack(len(sources)):
            return self._capture_solver(sources)
        selection = select_frames(sources if self.camera else _destriped(sources), self.reference)
        if not selection.alignment:
            lone = self._capture_solver([sources[selection.grid_frame]])
            return replace(lone, reasons=selection.reasons, grid_frame=selection.grid_frame)
        assert self.stack_method
        kernel = self._kernel_for(sources[0], self.kernels[0]) if self.kernels else None
        if self.camera:
            blur = self.camera.sensors[self.scale - 1].blur.at().on_grid(self.scale)
            kernel = KernelBlur.given(blur.psf(blur.side_px), self.camera.name)
        return stack_solver(selection, self.stack_method, self.scale, kernel)

    @one_thread()
    def _capture_solver(self, sources: Sequence[Source]) -> CaptureSolver:
        frames = for_each(as_frames(sources, self.instrument), with_stripes_removed)
        scale = self.scale
        if self.camera:
            capture = calibrate_known(self.camera.sensors[scale - 1], frames[0], scale)
            return CaptureSolver.of(capture, self.method, scale)
        if self.kernels:
            frames = [
                with_blur(f, replace(self._kernel_for(s, kernel), scale=f.relative_gsd * scale))
                for f, s, kernel in zip(frames, sources, itertools.cycle(self.kernels))
            ]
        capture = self.method.calibrate(frames, scale, blind=not (self.kernels or self.instrument))
        return CaptureSolver.of(capture, self.method, scale)

    @staticmethod
    def _kernel_for(source: Source, blur: KernelBlur) -> KernelBlur:
        if len(blur.kernel) not in (1, bands := source.pixels.shape[0]):
            raise InputError(
                f"The PSF of {source.name} has {len(blur.kernel)} bands, but the frame has "
                f"{bands}. Give one band, or one for each."
            )
        return blur


def _destriped(stack: Sequence[Source]) -> Sequence[Source]:
    """The frames of one camera, each with its own stripes known if the first of them shows any."""
    shown = [index for index, source in enumerate(stack) if not is_empty(source)]
    patterns = {}
    for index in shown:
        patterns[index] = fit_stripes([stack[index].as_frame()])
        if not patterns[shown[0]]:
            return stack
    return [replace(source, pattern=patterns.get(index)) for index, source in enumerate(stack)]


def _camera(given: GivenCamera | None, method: Method, known: bool) -> Camera | None:
    if given is None:
        return None
    if known:
        raise InputError("A calibration holds the blur. Leave out the optics and the PSFs.")
    if not method.for_stacks():
        raise InputError(f"The {method.name} method takes no calibration. Use unrolled or wiener.")
    return given if isinstance(given, Camera) else read_camera(Path(given))


def _reference(given: int | str, frames: int) -> int | str:
    name = str(given).strip().lower()
    if name in ("first", "mean"):
        return name
    if not (name.isdecimal() and 1 <= int(name) <= frames):
        raise InputError(
            f"The reference is {given!r}. Give first, mean, or a frame's number from 1 to {frames}."
        )
    return int(name)


def _kernels(psfs: Sequence[GivenPsf] | None, frames: int, scale: int) -> list[KernelBlur]:
    if psfs is None:
        return []
    if isinstance(psfs, str | os.PathLike) or (isinstance(psfs, np.ndarray) and psfs.ndim == 2):
        psfs = [psfs]
    if len(psfs) not in (1, frames):
        raise InputError(
            f"There are {len(psfs)} PSFs for {frames} frame(s). Give one for all, or one for each."
        )
    return [
        read_psf(Path(psf), scale)
        if isinstance(psf, str | os.PathLike)
        else KernelBlur.given(psf, f"PSF {index + 1}")
        for index, psf in enumerate(psfs)
    ]
