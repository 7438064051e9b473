"""A hierarchical softmax's whole distribution, in one pass down its tree."""

import numpy as np

from lmduel._util.arrays import Array, Floats
from lmduel._util.compiled import kernel


@kernel
def leaf_probs(children: Array, odds: Array) -> Floats:
    """From the root, which is last, each inner node divides its probability by its odds."""
    words = len(children) + 1
    probs, reached = np.empty((len(odds), words)), np.ones(2 * words - 1)
    for event in range(len(odds)):
        for row in range(words - 2, -1, -1):
            left = reached[words + row] / (1.0 + odds[event, row])
            reached[children[row, 0]], reached[children[row, 1]] = left, left * odds[event, row]
        for word in range(words):
            probs[event, word] = reached[word]
    return probs
