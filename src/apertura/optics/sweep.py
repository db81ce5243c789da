"""A tolerance sweep: one key of an instrument file, set to each of several values."""

import math
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Self

import numpy as np
from pydantic import ValidationError

from apertura.errors import InputError
from apertura.optics import zernike
from apertura.optics.apertures import PHASING_KEYS, Annulus, Rectangle, Spiders
from apertura.optics.channel import Channel, Radiometry
from apertura.optics.diffusion import Diffusion
from apertura.optics.instrument import Instrument
from apertura.optics.shared_optics import TELESCOPE_KEYS
from apertura.settings import first_fault

MAX_VALUES = 16

_TABLES = {
    "": ["altitude_km", *Channel.model_fields],
    "zernike_nm.": list(zernike.NOLL_INDICES),
    "pupil.": [*Annulus.model_fields, *Rectangle.model_fields],
    "pupil.spiders.": list(Spiders.model_fields),
    "diffusion.": list(Diffusion.model_fields),
    "radiometry.": list(Radiometry.model_fields),
}
_TEXT_KEYS = ("name", "shares_optics_with", "pupil.shape")
# Every key that holds a number, without the number of any channel, aperture or band.
KEYS = [
    table + key
    for table, keys in _TABLES.items()
    for key in dict.fromkeys(keys)
    if table + key not in _TEXT_KEYS and f"{table}{key}." not in _TABLES
]


@dataclass(frozen=True)
class Sweep:
    """A dotted key, such as `pupil.2.piston_nm`, and the values to try, in rising order.

    The key may start with a channel's name or number, and give the number of an aperture or a band
    after its list. Where it gives none, it stands for them all.
    """

    key: str
    values: tuple[float, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `KEY=0,20,50`, or `KEY=FIRST:LAST:COUNT` for evenly spaced values."""
        key, _, listed = (part.strip() for part in text.lower().rpartition("="))
        try:
            if ":" in listed:
                first, last, count = listed.split(":")
                steps = np.linspace(0, 1, min(int(count), MAX_VALUES + 1)).tolist()
                values = [float(first) * (1 - step) + float(last) * step for step in steps]
            else:
                values = [float(value) for value in listed.split(",")]
        except ValueError:
            values = [math.nan]
        if not key or not all(map(math.isfinite, values)):
            raise InputError(
                f"Cannot read the sweep '{text}'. Write KEY=0,20,50, or KEY=FIRST:LAST:COUNT."
            )
        values = sorted({float(f"{value:.12g}") for value in values})
        if not 2 <= len(values) <= MAX_VALUES:
            raise InputError(f"A sweep takes from 2 to {MAX_VALUES} different values. Change them.")
        return cls(key, tuple(values))

    def variants(self, design: Instrument) -> list[Instrument]:
        """Return the design with the key set to each value, and all else as it was.

        The random wavefront error is among what stays, so `wavefront_rms_nm` follows a named term.

        Raises:
            InputError: If the design has no such key, or a value makes it impossible.
        """
        channels, path = self._locate(design)
        return [self._variant(design, channels, path, value) for value in self.values]

    def _locate(self, design: Instrument) -> tuple[list[int], list[str]]:
        """The indices of the channels that the key concerns, and its path within each."""
        channels, key = list(range(len(design.channels))), self.key
        for index, name in enumerate(design.channel_names):
            for prefix in (f"{name.lower()}.", f"{index + 1}."):
                if self.key.startswith(prefix) and _unnumbered(self.key) not in KEYS:
                    channels, key = [index], self.key.removeprefix(prefix)
        if _unnumbered(key) not in KEYS:
            raise InputError(f"There is no key '{self.key}' to sweep. {_remedy(key, design)}")
        if key == "altitude_km" and key != self.key:
            raise InputError("altitude_km is that of the whole instrument. Name no channel.")
        path, telescopes = key.split("."), design.telescopes
        if path[0] in TELESCOPE_KEYS:
            chosen = {telescopes[index] for index in channels}
            channels = [index for index, one in enumerate(telescopes) if one in chosen]
        several = any(len(design.channels[index].pupil) > 1 for index in channels)
        if path[-1] in PHASING_KEYS and not (several and path[1].isdecimal()):
            raise InputError(
                f"{path[-1]} blurs only where it differs between the apertures of a pupil. "
                f"Sweep one aperture of several, as in pupil.2.{path[-1]}."
            )
        return channels, path

    def _variant(
        self, design: Instrument, channels: list[int], path: list[str], value: float
    ) -> Instrument:
        table = design.model_dump(mode="json", by_alias=True)
        if path[0] == "zernike_nm":  # which is stored by number
            path = [f"z{zernike.NOLL_INDICES[p]}" if p in zernike.NOLL_INDICES else p for p in path]
        holds_random = path[0] != "wavefront_rms_nm"
        owners = [table] if path[0] == "altitude_km" else [table["channel"][i] for i in channels]
        try:
            for owner in owners:
                _assign(owner, path, int(value) if value.is_integer() else value)
            for old, new in zip(design.channels, table["channel"], strict=True):
                if holds_random and old.wavefront_rms_nm is not None:
                    new["wavefront_rms_nm"] = _total_nm(old, new)
            return Instrument.model_validate(table)
        except ValueError as error:
            fault = first_fault(error) if isinstance(error, ValidationError) else error
            raise InputError(f"Cannot set {self.key} to {value:g}: {fault}") from error


def _total_nm(old: Channel, table: dict[str, Any]) -> float | None:
    """The total wavefront error of a changed channel that keeps the old one's random error."""
    named_nm = Channel.model_validate(table | {"wavefront_rms_nm": None}).named_rms_nm
    same = named_nm == old.named_rms_nm
    return old.wavefront_rms_nm if same else math.hypot(named_nm, old.random_rms_nm)


def _assign(held: Any, path: list[str], value: float, name: str = "") -> Any:
    """Set what lies at `path` within the table or list called `name`, and return the whole."""
    if path and path[0].isdecimal():
        count = len(held) if isinstance(held, list) else 0
        if not 1 <= int(path[0]) <= count:
            remedy = f"Choose from 1 to {count}" if count else "Leave that number out"
            raise ValueError(f"{name} has no number {path[0]}. {remedy}.")
        held[int(path[0]) - 1] = _assign(held[int(path[0]) - 1], path[1:], value, name)
        return held
    if isinstance(held, list):
        return [_assign(one, path, value, name) for one in held]
    if not path:
        return value
    table = held or {}
    table[path[0]] = _assign(table.get(path[0]), path[1:], value, path[0])
    return table


def _unnumbered(key: str) -> str:
    first, *rest = key.split(".")
    return ".".join([first, *(part for part in rest if not part.isdecimal())])


def _remedy(key: str, design: Instrument) -> str:
    """The likeliest meaning of a key that does not exist."""
    key, names = _unnumbered(key), ", ".join(design.channel_names)
    if (rest := key.partition(".")[2]) in KEYS:
        return f"Give {rest} alone, or after the name of a channel: {names}."
    if within := [one for one in KEYS if one.startswith(key + ".")]:
        return f"It is a table. Name a number in it, such as {within[0]}."
    spellings = {one.rpartition(".")[2]: one for one in reversed(KEYS)} | {k: k for k in KEYS}
    if close := get_close_matches(key, spellings, 1):
        return f"Did you mean '{spellings[close[0]]}'?"
    return "Name a number of the instrument file, such as jitter_rms_px or zernike_nm.defocus."
