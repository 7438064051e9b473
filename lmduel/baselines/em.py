"""Interpolation weights that make held-out events most likely."""

import numpy as np

from lmduel._util.arrays import Array, Floats
from lmduel._util.compiled import kernel
from lmduel.baselines.newton import newton_weights

NO_VALIDATION = "too little text to hold any out, so the weights are fixed and equal"


def tune_weights(probs: Floats, head_start: bool = False) -> Floats:
    """The weights that make (events, parts) probabilities most likely. None is ever zero.

    A head start climbs to the same maximum far sooner, but stops at other digits. Only
    cross-fitting takes it, so that a fitted model's figures stay those of stored baselines.
    """
    equal = np.full(probs.shape[1], 1 / probs.shape[1])
    return _likeliest(np.ascontiguousarray(probs), equal, 1.0, head_start)


def tune_weights_by_bin(probs: Floats, bins: Array, size: int, head_start: bool = False) -> Floats:
    """One row of weights for each bin. A bin with few events stays near the overall weights."""
    overall = tune_weights(probs, head_start)
    return np.array([_likeliest(probs[bins == q], overall, 5.0, head_start) for q in range(size)])


def _likeliest(probs: Floats, prior: Floats, prior_events: float, head_start: bool) -> Floats:
    start = newton_weights(probs, prior_events * prior) if head_start else prior
    return _expectation_maximisation(probs, start, prior, prior_events)


@kernel
def _expectation_maximisation(
    probs: Floats, start: Floats, prior: Floats, prior_events: float
) -> Floats:
    events, parts = probs.shape
    weights, shares = start.copy(), prior.copy()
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
