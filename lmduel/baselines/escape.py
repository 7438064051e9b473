"""A share of probability that goes straight to unknown words."""

import numpy as np

from lmduel._util.arrays import Array, Floats


def with_escape(log_probs: Floats, places: Array, escape: float) -> Floats:
    """log((1 - escape) p + escape) at the places that an escape leads to, and else without it."""
    mixed = log_probs + np.log1p(-escape)
    if escape:
        mixed[places] = np.logaddexp(mixed[places], np.log(escape))
    return mixed


def tune_escape(log_probs: Floats, places: Array) -> float:
    """The escape under which the events are most likely. One more event keeps it below 1."""
    probs, others = np.exp(log_probs[places]), len(log_probs) - len(places) + 1
    low, high = 0.0, 1.0
    for _ in range(30):  # the slope only falls, so bisection finds where it is zero
        escape = (low + high) / 2
        slope = np.sum((1 - probs) / (probs + escape * (1 - probs))) - others / (1 - escape)
        low, high = (escape, high) if slope > 0 else (low, escape)
    return low
