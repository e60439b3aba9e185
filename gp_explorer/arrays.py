"""Array types. Shapes and units are given where an array is used."""

import numpy as np

Array = np.ndarray  # numpy 1.21 cannot subscript it


def inner(first: Array, second: Array) -> Array:
    """Dot products along the last axis. The other axes broadcast."""
    if second.ndim == 1:
        return first.dot(second)
    return np.einsum("...i,...i", first, second)
