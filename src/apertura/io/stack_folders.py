"""Real stacks with a finer reference image, in folders as ESA's PROBA-V set has them.

A stack's folder holds its frames `LR*` and its reference `HR`. It may hold masks that are 0 where a
pixel is hidden: one `QM*` for each frame, and `SM` for the reference.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from apertura.errors import InputError
from apertura.io.captures import open_capture
from apertura.io.masks import MaskFiles
from apertura.model.validation import Source


@dataclass(frozen=True)
class StackFolder:
    path: Path
    frames: list[Path]
    masks: list[Path]
    reference: Path
    reference_masks: list[Path]

    def sources(self, masked: bool = True) -> Sequence[Source]:
        masks = MaskFiles(self.masks if masked else ())
        return open_capture(self.frames, None, masks=masks, whole=True).sources

    def truth(self, frame: Source) -> tuple[Source, int]:
        """The reference, and how many times finer it is than one of the frames."""
        masks = MaskFiles(self.reference_masks)
        (truth,) = open_capture([self.reference], None, masks=masks).sources
        bands, rows, columns = frame.pixels.shape
        for scale in range(1, 5):
            if truth.pixels.shape == (bands, scale * rows, scale * columns):
                return truth, scale
        raise InputError(
            f"{self.reference} does not match {frame.name}. Give it the frames' bands and ground, "
            "with 1 to 4 times their rows and columns."
        )


def stack_folders(images: Sequence[Path]) -> list[StackFolder]:
    """The stacks among these files. Letter case does not matter."""
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for path in images:
        by_folder[path.parent].append(path)
    stacks = []
    for folder, paths in by_folder.items():
        frames, masks, references, hidden = (
            sorted(
                (p for p in paths if p.stem.upper().startswith(kind)), key=lambda p: p.stem.upper()
            )
            for kind in ("LR", "QM", "HR", "SM")
        )
        if len(frames) > 1 and len(references) == 1:
            stacks.append(StackFolder(folder, frames, masks, references[0], hidden))
    return stacks
