"""`apertura restore --each`: many images in one process, each into a file of its own."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from typer import Exit

from apertura.cli import options
from apertura.cli.running import Scheduling, job_record, run_job
from apertura.cli.terminal import as_json_text, say
from apertura.errors import InputError, VerdictError
from apertura.io.locations import Location, locate
from apertura.io.masks import MaskFiles
from apertura.outputs import check_outputs
from apertura.pipeline.jobs import Job, finished_outputs, is_done
from apertura.progress import tracked

EXIT_CODES = {"failed": 2, "withheld": 3}


def restore_each(
    batch: Job,
    frames_of: Callable[[Sequence[Location]], list[Location]],
    others: Sequence[Path],
    cluster: Scheduling,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Restore every image, going on past one that fails, and end with a summary.

    Args:
        batch: The job for all the images together. Its outputs are folders.
        frames_of: Opens a product, or chooses an image's bands.
        others: The inputs beside the images, which no output may replace.
        cluster: Where tiles are solved.
        overwrite: Whether results that are there already are made again.
        as_json: Whether the summary is JSON.
    """
    jobs = _one_for_each(batch)
    inputs, records = list(others), []
    for frame in map(locate, batch.frames):
        inputs += filter(None, [frame.file])
        with suppress(InputError):  # it is reported in its turn
            inputs += options.files_of(frame)
    check_outputs([path for job in jobs for path in job.outputs], inputs, overwrite=True)
    with cluster or nullcontext() as solve:
        for job in tracked(jobs, "Restoring", len(jobs)):
            record: dict[str, Any] = {"image": str(job.frames[0]), "output": str(job.output)}
            try:
                opened = replace(job, frames=frames_of(job.frames))  # type: ignore[arg-type]
                if not overwrite and is_done(opened):
                    record["status"] = "skipped"
                else:
                    kept = [] if overwrite else finished_outputs(opened)
                    check_outputs([path for path in job.outputs if path not in kept], [], overwrite)
                    result = run_job(replace(opened, kept=kept), solve and nullcontext(solve))
                    record |= {"status": "written", **job_record(job, result)}
            except InputError as error:
                status = "withheld" if isinstance(error, VerdictError) else "failed"
                record |= {"status": status, "error": str(error)}
            records.append(record)
            if not as_json:
                say(_line(record))
    _finish(records, as_json)


def _one_for_each(batch: Job) -> list[Job]:
    count = len(batch.frames)
    batch.masks.check_count(count)
    stems = [Path(frame.name).stem for frame in batch.frames]
    stem, repeats = Counter(map(str.lower, stems)).most_common(1)[0]
    if repeats > 1:
        raise InputError(f"Several images would be written as {stem}.tif. Restore them apart.")
    folders = [batch.output, batch.uncertainty, batch.report]
    for folder in filter(None, folders):
        if folder.is_file() or (not folder.exists() and folder.suffix.lower() in options.IMAGE):
            raise InputError(
                f"With --each, outputs go into folders. Give one in place of {folder}."
            )
    given = batch.masks.valid, batch.masks.clouds
    return [
        replace(
            batch,
            frames=[frame],
            output=batch.output / f"{stem}.tif",
            uncertainty=batch.uncertainty and batch.uncertainty / f"{stem}.uncertainty.tif",
            report=batch.report and batch.report / f"{stem}.html",
            masks=MaskFiles(*(own[index : index + 1] if own[1:] else own for own in given)),
        )
        for index, (frame, stem) in enumerate(zip(batch.frames, stems, strict=True))
    ]


def _line(record: dict[str, Any]) -> str:
    if record["status"] == "written":
        why = "" if record["verdict"] == "good" else f" {record['reasons'][0]}"
        return f"{record['image']}: wrote {record['output']}, {record['verdict']}.{why}"
    return f"{record['image']}: {record['status']}. {record.get('error', 'It is done already.')}"


def _finish(records: list[dict[str, Any]], as_json: bool) -> None:
    counts = Counter(record["status"] for record in records)
    summary = f"Of {len(records)} image(s): " + ", ".join(f"{n} {s}" for s, n in counts.items())
    if as_json:
        print(as_json_text({"counts": counts, "images": records}))
    else:
        say(f"{summary}.")
    for status, code in EXIT_CODES.items():
        if counts[status]:
            names = ", ".join(record["image"] for record in records if record["status"] == status)
            say(f"Error: {counts[status]} {status}: {names}", error=True)
            raise Exit(code)
