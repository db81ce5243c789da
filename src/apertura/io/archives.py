"""The files of a folder, a zip or a tar, as providers deliver products in each."""

import gzip
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from apertura.errors import InputError
from apertura.io.locations import Location, locate

ARCHIVE = re.compile(r"\.(zip|tar|tar\.gz|tgz)$", re.IGNORECASE)
DEPTH = 6  # of a band's file within the folder around a SAFE folder


@dataclass(frozen=True)
class Archive:
    """A folder, zip or tar, with its files' names as POSIX paths within it."""

    path: Path
    names: list[str]

    @classmethod
    def at(cls, path: Path) -> Self | None:
        """List the archive, or return None if the path is none.

        Raises:
            InputError: If it is damaged.
        """
        with _unpacking(path):
            if path.is_dir():
                found = (
                    f for depth in range(1, DEPTH + 1) for f in path.glob("/".join("*" * depth))
                )
                names = [file.relative_to(path).as_posix() for file in found if file.is_file()]
            elif path.suffix.lower() == ".zip":
                with zipfile.ZipFile(path) as zipped:
                    names = zipped.namelist()
            elif ARCHIVE.search(path.name):
                with tarfile.open(path) as tar:
                    names = tar.getnames()
            else:
                return None
        return cls(path, sorted(name for name in names if not Path(name).name.startswith(".")))

    def matching(self, pattern: str) -> list[str]:
        """The names that end with a regular expression, in any letter case."""
        return [name for name in self.names if re.search(f"{pattern}$", name, re.IGNORECASE)]

    def text(self, name: str) -> str:
        if self.path.is_dir():
            return (self.path / name).read_text("utf-8-sig")
        with _unpacking(self.path):
            if self.path.suffix.lower() == ".zip":
                return zipfile.Path(self.path, name).read_text(encoding="utf-8-sig")
            with tarfile.open(self.path) as tar:
                return tar.extractfile(name).read().decode("utf-8-sig")  # type: ignore[union-attr]

    def location(self, name: str) -> Location:
        """Where GDAL reads one of the files, with nothing unpacked."""
        if self.path.is_dir():
            return locate(self.path / name)
        system = "zip" if self.path.suffix.lower() == ".zip" else "tar"
        return locate(f"/vsi{system}/{self.path}/{name.removeprefix('./')}")


@contextmanager
def _unpacking(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is damaged or cut short. Download it again.") from error
