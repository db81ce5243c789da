"""Outputs that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from apertura.errors import InputError

SIDECARS = (".aux.xml", ".ovr", ".msk")  # GDAL would apply an earlier output's to a new one


def check_outputs(paths: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse, before any work is done, outputs that would destroy something."""
    sources = [source for source in inputs if source.exists()]
    paths = list(paths)
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Two outputs have the same path. Give each its own.")
    for path in paths:
        if path.exists():
            if any(path.samefile(source) for source in sources):
                raise InputError(f"The output {path} is one of the inputs. Choose another path.")
            if not path.is_file():
                raise InputError(f"The output {path} is not a file. Give a file name.")
            if not overwrite:
                raise InputError(f"{path} exists. Choose another path, or pass --overwrite.")
        folder = nearest_existing(path.parent)
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"{folder} is not a folder that can be written. Choose another path.")


def nearest_existing(folder: Path) -> Path:
    """The folder, or else the one that it would be made in."""
    return next(f for f in (folder.absolute(), *folder.absolute().parents) if f.exists())


def publish(draft: Path, path: Path) -> None:
    """Give a finished file its name, once it is safely on the disk."""
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    draft.replace(path)
    for suffix in SIDECARS:
        path.with_name(path.name + suffix).unlink(missing_ok=True)


@contextmanager
def staged_folder(folder: Path) -> Iterator[Path]:
    """A scratch folder, whose files move into `folder` if the block ends without error."""
    with tempfile.TemporaryDirectory(prefix=".apertura-", dir=nearest_existing(folder)) as scratch:
        yield Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for draft in Path(scratch).iterdir():
            publish(draft, folder / draft.name)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A scratch path to write, which takes the place of `path` if the block ends without error."""
    with staged_folder(path.parent) as scratch:
        yield scratch / path.name
