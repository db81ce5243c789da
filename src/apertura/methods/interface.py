"""What every method is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from numpy.typing import NDArray
from torch import Tensor

from apertura.optics.forward import ForwardModel


@dataclass(frozen=True)
class Problem:
    """What all the tiles of a scene share. Every band is scaled to unit contrast.

    Attributes:
        model: The forward model of one periodic tile.
        noise: `(frames, bands)` standard deviations.
        band_correlation: `(bands, bands)`, of the scene's detail.
    """

    model: ForwardModel
    noise: Tensor
    band_correlation: NDArray


TileSolver = Callable[[Sequence[Tensor]], Tensor]  # from one tile's frames to its scene
Method = Callable[[Problem], TileSolver]
