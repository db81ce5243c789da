"""The methods by name."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from apertura.errors import InputError, suggestion
from apertura.methods.interface import Method
from apertura.methods.manet.method import Manet
from apertura.methods.mrf.method import Mrf
from apertura.methods.unrolled.method import Unrolled
from apertura.methods.wiener import Wiener
from apertura.weights.network import Weights

METHODS = ("unrolled", "wiener", "manet", "mrf")


def choose_method(
    name: str, weights: Weights | None = None, examples: Sequence[ArrayLike] | None = None
) -> Method:
    if (name := name.lower()) not in METHODS:
        raise InputError(f"There is no method '{name}'. {suggestion(name, METHODS)}")
    if weights and name in ("wiener", "mrf"):
        raise InputError(f"The {name} method has no weights. Leave them out, or use unrolled.")
    if name == "mrf":
        if examples is None:
            raise InputError("The mrf method needs examples. Give a folder of sharp images.")
        return Mrf(examples)
    if examples is not None:
        raise InputError(f"The {name} method uses no examples. Leave them out, or use mrf.")
    if name == "wiener":
        return Wiener()
    return Manet(weights) if name == "manet" else Unrolled(weights)
