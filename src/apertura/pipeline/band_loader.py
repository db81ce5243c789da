"""Reads one tile of a fine frame and of a grid's coarse bands, as a `BandPair`."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from apertura.calibration.band_statistics import BandStatistics, along
from apertura.calibration.pair import PairCalibration
from apertura.data.flags import Flag
from apertura.model.band_sampling import BandSampling
from apertura.model.coarse_frames import CoarseWindow
from apertura.model.filters import inpainted
from apertura.model.frames import Window
from apertura.optics.transfer import Shape
from apertura.pipeline.blanks import Blanks, floor_of
from apertura.pipeline.tiles import Core
from apertura.restoration.bands.injection import BandPair

# Of a coarse pixel's light: from where the fine frame is flagged, for it to count in the
# regressions, and from beyond that frame, for it to count at all.
MAX_FLAGGED_SHARE, MAX_OUTSIDE_SHARE = 0.03, 0.2
OVERHANG_PX = 3  # coarse pixels


@dataclass(frozen=True)
class LoadedGrid:
    """One grid's coarse pixels under a tile, and the fine frame's."""

    found: PairCalibration
    fine: Window
    place: CoarseWindow
    coarse: Window
    fine_shape: Shape  # of the whole frame

    def pair(self, device: torch.device) -> BandPair:
        """Gaps in the fine frame are filled smoothly, and those in a band from the fine frame."""
        found, shapes = self.found, (self.fine.values.shape[1:], self.coarse.values.shape[1:])
        cameras = _Cameras(found.coarse.ratio, found.offsets, found.blur, found.noise_share)
        sampling = _sampling(cameras, *shapes, tuple(self.place.start.round(3)), device)
        statistics = BandStatistics._make(part.to(device) for part in found.statistics)
        related = (found.coherence > 0).float()[None].to(device)

        def tensor(array: NDArray) -> Tensor:
            return torch.from_numpy(array).to(device, torch.float32)[None]

        fine = torch.tensordot(found.components, torch.from_numpy(self.fine.values), 1)
        fine, usable = fine.to(device)[None], self.coarse.flags == 0
        absent = Flag.ABSENT.within(self.coarse.flags)
        if self.fine.flags.any():
            causes = np.bitwise_or.reduce(self.fine.flags)
            beyond = Flag.OUTSIDE.within(causes)
            shares = sampling(tensor(np.stack([causes > 0, beyond]))[None])[0].cpu().numpy()
            usable &= shares[:, 0] < MAX_FLAGGED_SHARE
            absent |= shares[:, 1] > MAX_OUTSIDE_SHARE
            if (gaps := Flag.ABSENT.within(causes) & ~beyond).any():
                fine = inpainted(fine, tensor(~gaps))
        seen, coarse = sampling(fine[:, None]), tensor(self.coarse.values)
        if absent.any():
            explained = along(statistics.gains * related[..., None], seen)
            coarse = explained + inpainted(coarse - explained, tensor(~absent))
        return BandPair(fine, coarse, seen, tensor(usable), related, sampling, statistics)

    @property
    def missing(self) -> Flag:
        """The flags under which the output has no value.

        Frames of one area differ by a thin rim once they are registered, and that is filled in.
        """
        coarse, corners = self.found.coarse, np.indices((2, 2)).reshape(2, -1).T
        places = coarse.warp((corners * self.fine_shape).T).T
        overhang = np.maximum(-places, places - coarse.frame.pixels.shape[1:]).max()
        return Flag.MISSING | Flag.OUTSIDE if overhang > OVERHANG_PX else Flag.MISSING

    def has_blanks(self, kept: Core) -> bool:
        _, rows, columns = self.place.nearest(kept, self.found.offsets.numpy())
        around = self.coarse.flags[
            :, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1
        ]
        return bool((self.missing | Flag.FILL | Flag.SATURATED).within(around).any())

    def blanks(self, kept: Core) -> Blanks:
        """Where the bands saw no ground, over a part of the tile."""
        within = self.place.nearest(kept, self.found.offsets.numpy())
        flags = self.coarse.flags[within]
        fill = np.where(Flag.FILL.within(flags), self.place.stored()[within], np.nan)
        least = np.where(Flag.SATURATED.within(flags), self.coarse.values[within], -np.inf)
        return Blanks(self.missing.within(flags), fill, least.astype(np.float32))

    @property
    def floor(self) -> NDArray:
        return floor_of([self.found.coarse.frame], [self.coarse])


class _Cameras(NamedTuple):
    """The part of a `PairCalibration` that a cache may hold without keeping its frame alive."""

    ratio: float
    offsets: Tensor
    blur: Tensor
    noise_share: Tensor


@functools.lru_cache(4)  # with a whole ratio and a plain shift, all tiles have the same
def _sampling(
    cameras: _Cameras, fine: Shape, coarse: Shape, start: tuple, device: torch.device
) -> BandSampling:
    first = torch.tensor(start).float() - cameras.ratio * cameras.offsets
    parts = (part.to(device) for part in (first[None], cameras.blur[None], cameras.noise_share))
    return BandSampling.of(fine, coarse, cameras.ratio, *parts)
