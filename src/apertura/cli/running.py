"""What the commands that solve a scene share: running a job, and saying how it went."""

import time
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from apertura.cli.terminal import say
from apertura.errors import InputError

if TYPE_CHECKING:
    from apertura.pipeline.in_memory import Outcome
    from apertura.pipeline.jobs import Job, JobResult
    from apertura.pipeline.scheduling import Scheduler

Scheduling = AbstractContextManager["Scheduler"] | None


def chosen_cluster(scheduler: str | None, workers: int | None) -> Scheduling:
    """The cluster that the options ask for, not yet started, or None for this machine's threads."""
    if scheduler and workers:
        raise InputError("--scheduler and --workers each choose a cluster. Give one of them.")
    if not (scheduler or workers):
        return None
    from apertura.pipeline.cluster import on_cluster

    return on_cluster(scheduler, workers)


def run_job(job: "Job", scheduling: Scheduling) -> "JobResult":
    """Run a job and write its report. `seconds` gains the total."""
    from apertura.pipeline import jobs

    started = time.perf_counter()
    result = jobs.run(job, scheduling)
    if job.report and job.report not in job.kept:
        from apertura.reports.restoration_page import write_restoration_page

        write_restoration_page(job.report, job, result)
    result.seconds["total"] = time.perf_counter() - started
    return result


def job_record(job: "Job", result: "JobResult") -> dict[str, Any]:
    """Everything that `--json` prints of a finished job."""
    return {
        "output": str(job.output),
        "method": job.plan.method.name,
        "scale": job.plan.scale,
        "frames": list(map(str, job.frames)),
        **result.figures,
        "band_offsets_px": result.band_offsets_px.tolist(),
        "verdict": result.verdict,
        "band_verdicts": result.band_verdicts,
        "reasons": result.reasons,
        "resumed_tiles": result.resumed_tiles,
        "seconds": result.seconds,
    }


def print_ending(job: "Job", result: "JobResult") -> None:
    """The verdict with its reasons, and what was written."""
    print_verdict(result)
    if result.resumed_tiles:
        say(f"Resumed from {result.resumed_tiles} finished tile(s).")
    _, rows, columns = result.solver.shape
    say(f"Wrote {job.output}: {columns} x {rows} px in {result.seconds['total']:.1f} s.")


def print_verdict(result: "Outcome") -> None:
    each = result.band_verdicts
    counts = [f"{each.count(grade)} {grade}" for grade in sorted(set(each))]
    say(f"Verdict: {result.verdict}" + (f" (bands: {', '.join(counts)})." if counts[1:] else "."))
    for reason in result.reasons:
        say(f"  {reason}")
