"""A restoration's verdict and what it did, in plain words for its report."""

from dataclasses import dataclass

import numpy as np

from apertura.pipeline.assessment import Assessment, mtf50
from apertura.pipeline.band_solver import BandSolver
from apertura.pipeline.jobs import Job, JobResult

SHARPER = 1.1
HEADLINES = {
    "good": "The result is sharper, and it agrees with the frames.",
    "doubtful": "Use this result with care.",
    "poor": "Do not rely on this result.",
}


@dataclass(frozen=True)
class Summary:
    tone: str  # good, doubtful or poor
    headline: str
    points: list[str]


def summary_of(job: Job, result: JobResult, assessment: Assessment) -> Summary:
    """Give the result's verdict and its reasons, and then what the assessment measured."""
    worst = int(np.nanargmax(result.residual))
    misfit, name = result.residual[worst], job.frames[worst].name
    before, after = map(mtf50, (assessment.mtf_before, assessment.mtf_after))
    headline = HEADLINES[result.verdict]
    if result.verdict == "good" and after < SHARPER * before:
        headline = "The result agrees with the frames, but is hardly sharper than they are."

    points = [
        *result.reasons,
        f"Half the contrast survives to {after:.2f} cycles per pixel, against {before:.2f} before.",
        _source_of_detail(result, assessment),
        f"Noise is {assessment.noise_gain:.1f} times that of one frame.",
        f"The worst misfit is {misfit:.2f} times the noise, in {name}. About 1 or less is good.",
    ]
    if not (job.plan.instrument or job.plan.kernels or isinstance(result.solver, BandSolver)):
        points.append("The blur was estimated from the images alone. The misfit cannot confirm it.")
    return Summary(result.verdict, headline, points)


def _source_of_detail(result: JobResult, assessment: Assessment) -> str:
    if isinstance(result.solver, BandSolver):
        shares = [band.coherence for band in result.solver.calibration.bands]
        span = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (min(shares), max(shares))))
        return (
            f"The finest detail is borrowed from the fine frame, which explains {span} of a band's "
            "own detail at the scale that both show. The figures here leave that frame's blur "
            "out."
        )
    source = "were filled in by the method"
    if result.solver.method.name == "wiener":
        source = "are mostly noise, since this method infers nothing"
    return (
        f"{assessment.inferred_share:.0%} of the detail is new, and lies at frequencies that the "
        f"frames did not measure above their error. Those {source}."
    )
