"""Interpolation weights by expectation maximisation."""

import numpy as np

from lmduel._util.arrays import Array, Floats
from lmduel._util.compiled import kernel

NO_VALIDATION = "too little text to hold any out, so the weights are fixed and equal"


def tune_weights(probs: Floats) -> Floats:
    """The weights that make (events, parts) probabilities most likely. None is ever zero."""
    equal = np.full(probs.shape[1], 1 / probs.shape[1])
    return _expectation_maximisation(np.ascontiguousarray(probs), equal, 1.0)


def tune_weights_by_bin(probs: Floats, bins: Array, size: int) -> Floats:
    """One row of weights for each bin. A bin with few events stays near the overall weights."""
    overall = tune_weights(probs)
    return np.array(
        [_expectation_maximisation(probs[bins == q], overall, 5.0) for q in range(size)]
    )


@kernel
def _expectation_maximisation(probs: Floats, prior: Floats, prior_events: float) -> Floats:
    events, parts = probs.shape
    weights, shares = prior.copy(), prior.copy()
    for _ in range(2000):
        for part in range(parts):
            shares[part] = 0.0
        for event in range(events):
            total = 1e-300
            for part in range(parts):
                total += weights[part] * probs[event, part]
            scale = 1 / total
            for part in range(parts):
                shares[part] += probs[event, part] * scale
        norm, change = 0.0, 0.0
        for part in range(parts):
            shares[part] = weights[part] * shares[part] + prior_events * prior[part]
            norm += shares[part]
        for part in range(parts):
            change = max(change, abs(shares[part] / norm - weights[part]))
            weights[part] = shares[part] / norm
        if change < 1e-6:
            break
    return weights
