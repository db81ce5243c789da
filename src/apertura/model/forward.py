"""The forward model, which simulation, training and restoration share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from apertura.model import spectra
from apertura.optics.transfer import Blur, Shape, frequencies


def grid_step(decimations: Sequence[int], multiple: int = 1) -> int:
    """What a grid's sides must be multiples of, for every frame to have even sides on it."""
    return math.lcm(2 * math.lcm(*decimations), multiple)


def transfer_at(fy: Tensor, fx: Tensor, otf: Tensor, shift_px: Tensor, decimation: int) -> Tensor:
    """Return one frame's transfer function: its OTF, shift and pixel aperture together.

        h = otf * exp(-2 pi i f . d) * product over axes of (sinc(s f) / sinc(f)) / s

    Here s is the decimation, and `d = shift_px - (s - 1) / 2`. The last division makes `fold` of `h
    * spectrum` the frame's spectrum.

    Args:
        fy, fx: Frequencies in cycles per scene pixel, which broadcast to the OTF's grid.
        otf: `(..., bands or 1, rows, columns)`.
        shift_px: `(..., 2)`, as (dy, dx) in scene pixels.
        decimation: The side of the frame's pixel, in scene pixels.
    """
    pixel_y, pixel_x = (torch.sinc(decimation * f) / torch.sinc(f) for f in (fy, fx))
    # A block's mean is read at its first pixel, (decimation - 1) / 2 before its centre.
    dy, dx = (shift_px - (decimation - 1) / 2)[..., None, None, None, :].unbind(-1)
    return spectra.shifted(otf * (pixel_y * pixel_x / decimation), fy, fx, dy, dx)


@dataclass(frozen=True)
class ForwardModel:
    """The linear map from a periodic scene to its frames, differentiable in all its inputs.

        frame_i = block_mean_i(psf_i * shift_i(scene))

    Images are `(..., bands, rows, columns)`, with sides that are multiples of `grid_step`.

    Attributes:
        transfers: For each frame, the filter whose aliases sum to the frame's spectrum: OTF, shift
            and pixel together. Each is `(..., bands or 1, rows, columns // 2 + 1)`.
        decimations: The side of each frame's pixel, in scene pixels.
    """

    transfers: Sequence[Tensor]
    decimations: Sequence[int]

    @classmethod
    def from_otfs(
        cls, otfs: Sequence[Tensor], shifts_px: Tensor, decimations: Sequence[int]
    ) -> Self:
        """The model of frames with these OTFs and `(..., frames, 2)` shifts, as (dy, dx)."""
        transfers = [
            spectra.hermitian_part(
                transfer_at(*spectra.frequencies_of(otf), otf, shift, decimation)
            )
            for otf, shift, decimation in zip(otfs, shifts_px.unbind(-2), decimations, strict=True)
        ]
        return cls(transfers, decimations)

    @classmethod
    def from_blurs(
        cls, blurs: Sequence[Blur], shifts_px: ArrayLike, decimations: Sequence[int], shape: Shape
    ) -> Self:
        """The model of an instrument's channels on a scene of this shape, in single precision."""
        grid = [axis.astype("f4") for axis in frequencies(shape)]
        otfs = [torch.from_numpy(blur.otf(*grid)).to(torch.complex64) for blur in blurs]
        return cls.from_otfs(otfs, torch.tensor(shifts_px, dtype=torch.float32), decimations)

    @classmethod
    def unblurred(cls, shifts_px: ArrayLike, decimations: Sequence[int], shape: Shape) -> Self:
        """The model of shifts and pixels alone."""
        flat = torch.ones(1, shape[0], shape[1] // 2 + 1)
        shifts = torch.tensor(shifts_px, dtype=torch.float32)
        return cls.from_otfs([flat] * len(decimations), shifts, decimations)

    def __call__(self, scene: Tensor) -> list[Tensor]:
        """The noiseless frames of a scene."""
        spectrum = spectra.to_spectrum(scene)
        return [
            spectra.to_image(spectra.fold(transfer * spectrum, decimation))
            for transfer, decimation in zip(self.transfers, self.decimations, strict=True)
        ]

    def adjoint(self, frames: Sequence[Tensor]) -> Tensor:
        """The transpose of the model, applied to frames."""
        terms = [
            transfer.conj() * spectra.unfold(spectra.to_spectrum(frame), decimation)
            for frame, transfer, decimation in zip(
                frames, self.transfers, self.decimations, strict=True
            )
        ]
        return spectra.to_image(sum(terms[1:], terms[0]))

    def of_bands(self, bands: list[int]) -> Self:
        """The model of some of the bands."""
        transfers = [t if t.shape[-3] == 1 else t[..., bands, :, :] for t in self.transfers]
        return type(self)(transfers, self.decimations)

    def to(self, device: torch.device) -> Self:
        return type(self)([transfer.to(device) for transfer in self.transfers], self.decimations)
