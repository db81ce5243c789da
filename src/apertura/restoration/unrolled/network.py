"""The unrolled network: exact Fourier solves, alternating with a learned prior."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from apertura.model.scene import scene_power
from apertura.model.spectra import frequencies_of, to_image, to_spectrum
from apertura.networks.devices import fast_dtype
from apertura.networks.network import Network
from apertura.restoration.fourier import NormalOperator, Solver
from apertura.restoration.unrolled.blocks import Kind
from apertura.restoration.unrolled.prior import Prior
from apertura.settings import AnyCase, Count, Settings

MIN_CORRELATION = 0.5  # of bands; trained on false colours too, it gains from less alike ones
KNOTS = 8  # of each stage's variance, as a function of frequency
PROBE_RADII = (0.04, 0.08, 0.12, 0.16, 0.2, 0.25, 0.3, 0.37, 0.45)
PROBE_ANGLES = 8
LOW_PASS_SIGMA_PX = 6.0
# The tuner's outputs are damped: at the full learning rate, its thresholds shut the ReLUs for good.
KNOT_DAMPING, CONTROL_DAMPING = 0.4, 0.1


class Architecture(Settings):
    stages: Annotated[Count, Field(le=16)] = 4
    width: Annotated[Count, Field(le=256)] = 32
    block: Annotated[Kind, AnyCase] = "plain"
    early_blocks: Annotated[int, Field(strict=True, ge=0, le=16)] = 0
    coarse_blocks: Annotated[Count, Field(le=16)] = 2
    fine_blocks: Annotated[Count, Field(le=16)] = 1


# A least-squares step: from a guess at the scene's spectrum, or None for zero, to its correction.
Solve = Callable[[Tensor | None], Tensor]
Area = tuple[slice, slice]
WHOLE: Area = (slice(None), slice(None))


@dataclass(frozen=True)
class Stage:
    """One stage's settings for an instrument. They are the same for every tile.

    Attributes:
        variance: The prior variance of the scene about the current estimate, at each frequency.
        colour_gain: The gain on each band of the solve's correction, at each frequency.
        grey_gain: The gain on the sum of the bands, which leaves their mean unchanged overall.
        controls: The gains and thresholds of the stage's prior.
    """

    variance: Tensor
    colour_gain: Tensor
    grey_gain: Tensor
    controls: Tensor

    def shrunk(self, correction: Tensor) -> Tensor:
        """Shrink the differences between the bands of a correction's spectrum, but not its mean."""
        grey = correction.sum(1, keepdim=True) * self.grey_gain
        return torch.addcmul(grey, correction, self.colour_gain)


class UnrolledNetwork(Network):
    """Restores `(batch, 3 or 1, rows, columns)` periodic scenes of unit contrast.

    The instrument reaches the network in two ways. The solves hold its exact model. And a summary
    of which frequencies it resolves sets how far each solve trusts the prior, and the prior's
    gains and thresholds. So one set of weights serves any frames, apertures, noise and scale.
    """

    method = "unrolled"
    built_from = {"architecture": Architecture}  # noqa: RUF012

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        blocks = architecture.early_blocks, architecture.coarse_blocks, architecture.fine_blocks
        self.priors = nn.ModuleList(
            Prior(architecture.block, architecture.width, *blocks)
            for _ in range(architecture.stages)
        )
        per_stage = 2 * KNOTS + sum(self.priors[0].controls)  # type: ignore[arg-type]
        output = nn.Linear(64, architecture.stages * per_stage)
        nn.init.zeros_(output.weight)
        nn.init.zeros_(output.bias)
        self.tuner = nn.Sequential(
            nn.Linear(len(PROBE_RADII) * PROBE_ANGLES + 3, 64), nn.SiLU(), output
        )

    def forward(self, operator: NormalOperator, frames: Sequence[Tensor]) -> Tensor:
        return self.prepared(operator)(frames)

    def prepared(
        self, operator: NormalOperator, wanted: Area = WHOLE
    ) -> Callable[[Sequence[Tensor]], Tensor]:
        """Return a function from an instrument's tiles to their scenes, by exact Fourier solves."""
        stages = self.plan(operator)
        solvers = [Solver(operator, stage.variance) for stage in stages]

        def restore(frames: Sequence[Tensor]) -> Tensor:
            data = operator.whiten(frames)
            solves = [functools.partial(solver.correction, data) for solver in solvers]
            return self.restore(stages, solves, wanted)

        return restore

    def plan(self, operator: NormalOperator) -> list[Stage]:
        """Predict each stage's settings from the frequencies that the instrument resolves."""
        fy, fx = frequencies_of(operator.information)
        variance = scene_power(fy, fx)
        resolved = Solver(operator, variance).resolved().mean(1, keepdim=True)
        tunings = self.tuner(_instrument_features(operator, resolved)).chunk(len(self.priors), -1)
        interpolation = _knot_weights(fy, fx)
        stages = []
        for index, tuning in enumerate(tunings):
            knots = KNOT_DAMPING * tuning[:, : 2 * KNOTS].unflatten(1, (2, KNOTS))
            overall, colour = torch.tensordot(knots, interpolation, 1).split(1, 1)
            own = variance.clamp(max=0.5) * overall.exp() if index else variance
            # Differences between bands have this share of the variance of their mean, so the
            # solve's correction to them is shrunk as a Wiener filter would shrink it.
            share = torch.sigmoid(colour - 2)
            colour_gain = share / (1 - resolved + share * resolved)
            grey_gain = (1 - colour_gain) / operator.information.shape[1]
            controls = CONTROL_DAMPING * tuning[:, 2 * KNOTS :]
            stages.append(Stage(own, colour_gain, grey_gain, controls))
        return stages

    def restore(self, stages: list[Stage], solves: Sequence[Solve], wanted: Area = WHOLE) -> Tensor:
        """Restore one batch of tiles, given each stage's least-squares step.

        Each stage k takes the estimate z through the data step and then the learned prior:

            x = z + shrunk(solve_k(z))
            z = x + prior_k(x - low_pass, x - z)

        The prior acts only in the `wanted` area, whose limits are multiples of its stride.

        Returns:
            The `(batch, bands, rows, columns)` scenes, of unit contrast.
        """
        scene, low_pass = _with_low_pass(stages[0].shrunk(solves[0](None)))
        dtype, memory = fast_dtype(scene.device), list[Tensor]()
        area = ..., *wanted
        for stage, solve, prior in zip(stages, solves, self.priors, strict=True):
            change = None
            if stage is not stages[0]:
                change = to_image(stage.shrunk(solve(to_spectrum(scene))))
                scene = scene + change
            # The prior sees detail alone, so brightness costs it no precision.
            detail = (scene[area] - low_pass[area]).to(dtype)
            change = detail if change is None else change[area].to(dtype)
            residual = prior(detail, change, memory, stage.controls)
            scene[area].add_(residual if scene.shape[1] > 1 else residual.mean(1, keepdim=True))
        return scene


def _instrument_features(operator: NormalOperator, resolved: Tensor) -> Tensor:
    """The resolved share at fixed frequencies, the noise, the scale and whether there is colour."""
    batch, _, rows, _ = resolved.shape
    angles = (torch.arange(PROBE_ANGLES) + 0.5) * torch.pi / PROBE_ANGLES
    radii = torch.tensor(PROBE_RADII)[:, None]
    fy, fx = radii * angles.cos(), radii * angles.sin()
    points = torch.stack([4 * fx - 1, 2 * fy], -1).to(resolved).expand(batch, -1, -1, -1)
    centred = resolved.roll(rows // 2, -2)
    closed = torch.cat([centred, centred[..., :1, :]], -2)  # fy from -1/2 to 1/2
    probes = functional.grid_sample(closed, points, align_corners=True).flatten(1)
    noise = operator.peak_information.log().flatten(1).mean(1, keepdim=True) / 4 - 1.5
    kind = [math.log2(operator.finest_decimation), float(operator.information.shape[1] == 1)]
    return torch.cat([2 * probes - 1, noise, noise.new_tensor(kind).expand(batch, -1)], 1)


def _knot_weights(fy: Tensor, fx: Tensor) -> Tensor:
    """`(KNOTS, rows, columns)` weights that interpolate evenly in the root of the frequency."""
    place = (2 * torch.hypot(fy, fx)).sqrt().clamp(max=1) * (KNOTS - 1)
    return (1 - (place - torch.arange(KNOTS).to(place)[:, None, None]).abs()).clamp(min=0)


def _with_low_pass(spectrum: Tensor) -> tuple[Tensor, Tensor]:
    """The image, and a blurred copy."""
    fy, fx = frequencies_of(spectrum)
    down, across = (torch.exp(-2 * (torch.pi * LOW_PASS_SIGMA_PX * f) ** 2) for f in (fy, fx))
    # The floor keeps denormal numbers, which are slow, out of the transform.
    return to_image(spectrum), to_image(spectrum * (down.clamp(min=1e-9) * across.clamp(min=1e-9)))
