"""The interface of a restoration method, and the problems that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from numpy.typing import NDArray
from torch import Tensor

from apertura.calibration.blind import calibrate_blind
from apertura.calibration.instrument import Capture, calibrate
from apertura.calibration.single_frame import calibrate_given
from apertura.model.forward import ForwardModel
from apertura.model.frames import Frame
from apertura.networks.devices import CPU
from apertura.optics.instrument import Instrument
from apertura.optics.transfer import Blur, Shape
from apertura.restoration.stack.consensus import Misfit, Stack


@dataclass(frozen=True)
class Problem:
    """What all the tiles of a scene share. Every band is scaled to unit contrast.

    Attributes:
        model: The forward model of one periodic tile.
        blurs: What the model was made from.
        noise: `(frames, bands)` standard deviations.
        spread: Each band's mean absolute deviation over the scene.
        band_correlation: `(bands, bands)`, of the scene's detail.
        wanted: The rows and columns of a tile that need a method's best. The rest is cut off.
    """

    model: ForwardModel
    blurs: Sequence[Blur]
    noise: Tensor
    spread: NDArray
    band_correlation: NDArray
    wanted: tuple[slice, slice]


# From each frame's `(tiles, bands, rows, columns)` to the tiles' scenes.
TileSolver = Callable[[Sequence[Tensor]], Tensor]


@dataclass(frozen=True)
class StackProblem:
    """What all the tiles of a stack share. Every band is scaled to unit contrast.

    Attributes:
        shape: A tile's, in output pixels, of which `scale` span a cell.
        blurs, shifts_px: Each frame's, on the output grid.
        noise: Each band's usual error.
        error_colour: The error's power in slopes over that in the finest checkerboard: 1 if white.
        band_correlation: `(bands, bands)`, of the scene's detail.
    """

    shape: Shape
    scale: int
    blurs: Sequence[Blur]
    shifts_px: NDArray
    noise: NDArray
    error_colour: float
    band_correlation: NDArray


# From one tile to its `(1, bands, rows, columns)` scene on the output grid, and the frames' misfit.
StackTileSolver = Callable[[Stack], tuple[Tensor, Misfit]]


class StackMethod(ABC):
    """A method's form for stacks."""

    name: ClassVar[str]
    stride: ClassVar[int] = 4
    origin = ""

    def __init__(self, device: torch.device = CPU) -> None:
        self.device = device

    @abstractmethod
    def prepare(self, problem: StackProblem) -> StackTileSolver: ...


class Method(ABC):
    """A way to restore a scene. Add one by a subclass and a line in `pipeline.methods.METHODS`.

    Its constructor takes those of `weights`, `examples` and `device` that it can use.
    """

    name: ClassVar[str]
    core_px: ClassVar[int] = 520  # at most; smaller tiles overlap more, larger miss the cache
    stride: ClassVar[int] = 4  # a tile's sides and corners are multiples of this
    origin = ""  # identifies what it has learned from

    def __init__(self, device: torch.device = CPU) -> None:
        self.device = device  # of its problem and its tiles

    def optics(self, given: Instrument | None, frames: int, scale: int) -> Instrument | None:
        """The optics to restore with. A method refuses here what it cannot do."""
        return given

    def calibrate(self, frames: Sequence[Frame], scale: int, blind: bool) -> Capture:
        """Calibrate an instrument's capture or a lone frame, for an output `scale` times finer.

        `blind` says that neither optics nor PSFs gave the frames their blurs.
        """
        if blind:
            return calibrate_blind(frames, scale)
        return calibrate(frames, scale) if len(frames) > 1 else calibrate_given(frames[0], scale)

    def for_stacks(self) -> StackMethod | None:
        """Its form for stacks. With none, it takes their frames as an instrument's channels."""
        return None

    @abstractmethod
    def prepare(self, problem: Problem) -> TileSolver:
        """Do the work that all tiles share, and return the function that restores a batch."""
