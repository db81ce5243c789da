"""Names and figures as they are shown to people."""

import math


def printable(text: str) -> str:
    """The text with control characters spelt out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def number(value: float | None, style: str) -> str:
    return "-" if value is None or math.isnan(value) else format(value, style)
