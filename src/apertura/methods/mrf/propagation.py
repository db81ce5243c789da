"""Max-product belief propagation on a grid, written as sums of costs."""

import numpy as np
from numpy.typing import NDArray

ITERATIONS = 8


def most_likely(
    own: NDArray, down: NDArray, across: NDArray, iterations: int = ITERATIONS
) -> NDArray:
    """Each place's best label. It is exact on a single row or column, given enough iterations.

    Args:
        own: `(rows, columns, labels)` costs.
        down, across: For each pair of neighbours, `(labels, labels)` costs, with the upper or the
            left one's label first.
    """
    from_above, from_below, from_left, from_right = np.zeros((4, *own.shape), own.dtype)
    for _ in range(iterations):
        belief = own + from_above + from_below + from_left + from_right
        from_above[1:], from_below[:-1], from_left[:, 1:], from_right[:, :-1] = (
            _message((belief - from_below)[:-1], down),
            _message((belief - from_above)[1:], down.swapaxes(2, 3)),
            _message((belief - from_right)[:, :-1], across),
            _message((belief - from_left)[:, 1:], across.swapaxes(2, 3)),
        )
    return (own + from_above + from_below + from_left + from_right).argmin(2)


def _message(sender: NDArray, pair: NDArray) -> NDArray:
    least = np.full_like(sender, np.inf)
    for label in range(sender.shape[2]):
        np.minimum(least, sender[..., label, None] + pair[:, :, label], out=least)
    return least - least.min(2, keepdims=True)
