"""Names for the arrays that pass between the parts, and a top-k that NumPy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Ids = NDArray[np.int32]
Floats = NDArray[np.float64]


def highest(values: Array, count: int) -> Array:
    """The places of the largest values, in order; of two equal ones, the earlier comes first."""
    count = min(count, len(values))
    places = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return places[np.argsort(-values[places], kind="stable")[:count]]
