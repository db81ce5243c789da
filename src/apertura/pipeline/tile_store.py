"""Finished tiles on disk, from which an interrupted job resumes and the output is assembled."""

import contextlib
import shutil
import threading
import zipfile
from collections.abc import Iterator
from pathlib import Path

import filelock
import numpy as np
from numpy.typing import NDArray

from apertura.errors import InputError
from apertura.outputs import SCRATCH_PREFIX
from apertura.pipeline.solving import Tile
from apertura.pipeline.tiles import Core

SUFFIX = ".unfinished"
ENDINGS = (".tile", ".part")  # no file of another's in the folder is ever removed
# NumPy parses a header with `ast`, which some releases of Python 3.11 cannot run on two threads.
_READING = threading.Lock()


def work_folder(output: Path) -> Path:
    """The folder beside an output that holds its draft, and any tiles."""
    return output.with_name(output.name + SUFFIX)


@contextlib.contextmanager
def locked(output: Path) -> Iterator[None]:
    """Keep other jobs out of an output's work folder, and remove that afterwards if it is empty.

    The system releases the lock of a job that is killed.

    Raises:
        InputError: If another job holds it.
    """
    folder = work_folder(output)
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / "lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(
            f"Another job is writing {output}. Wait for it, or choose another path."
        ) from error
    try:
        for drafts in folder.glob(f"{SCRATCH_PREFIX}*"):  # of a job that was killed
            shutil.rmtree(drafts)
        yield
    finally:
        lock.release()
        with contextlib.suppress(OSError):
            if not _tile_files(folder):
                Path(lock.lock_file).unlink(missing_ok=True)
                folder.rmdir()


class TileStore:
    """An output's tiles. A tile's name holds the digest of all that decides its pixels."""

    def __init__(self, output: Path, digest: str) -> None:
        self.folder, self._digest = work_folder(output), digest

    def unfinished(self, cores: list[Core]) -> list[Core]:
        """The cores still to solve. Other jobs' tiles and damaged ones are thrown away."""
        kept = {path for path in map(self._path, cores) if path.exists() and _is_intact(path)}
        for path in set(_tile_files(self.folder)) - kept:
            path.unlink()
        return [core for core in cores if self._path(core) not in kept]

    def save(self, core: Core, tile: Tile) -> None:
        draft = self._path(core).with_suffix(".part")
        with draft.open("wb") as file:
            np.savez(file, **vars(tile))
        draft.replace(self._path(core))

    def read(self, core: Core, name: str) -> NDArray:
        """One attribute of a tile."""
        with _READING, np.load(self._path(core)) as arrays:
            return arrays[name]

    def misfit(self, rows: list[list[Core]]) -> NDArray:
        """Join the tiles' misfit maps, given their cores row by row."""
        return np.block([[self.read(core, "misfit") for core in row] for row in rows])

    def clear(self) -> None:
        for path in _tile_files(self.folder):
            path.unlink()

    def _path(self, core: Core) -> Path:
        return self.folder / f"{self._digest}-{core[0].start}-{core[1].start}.tile"


def stored_bytes(output: Path) -> int:
    """The size of the tiles and drafts that earlier jobs left of an output."""
    folder = work_folder(output)
    files = [*_tile_files(folder), *folder.glob(f"{SCRATCH_PREFIX}*/**/*")]
    return sum(path.stat().st_size for path in files)


def _tile_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if any(e in path.suffixes for e in ENDINGS)]


def _is_intact(path: Path) -> bool:
    """Check a tile's checksums, since a power cut can leave a file named but not written."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile:
        return False
