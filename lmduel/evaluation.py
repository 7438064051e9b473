"""The one evaluator: every figure is computed here, from one natural log-probability per event."""

import math

import numpy as np

from lmduel._util.arrays import Array, Floats

_RESAMPLES = 4000


def perplexity(log_probs: Array) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(-np.mean(log_probs, dtype=np.float64)))


def log10_total(log_probs: Array) -> float:
    return float(np.sum(log_probs, dtype=np.float64)) / math.log(10)


def mix(log_probs: Array, weights: Array) -> Floats:
    """log Σ weight · p, from (events, parts) scores and weights that broadcast to them."""
    largest = np.maximum(log_probs.max(axis=1), -1e300)
    with np.errstate(divide="ignore"):
        return largest + np.log((np.exp(log_probs - largest[:, None]) * weights).sum(axis=1))


def ratio_interval(baseline: Array, contender: Array) -> tuple[float, float]:
    """A 95% interval on the baseline's perplexity over the contender's, for the same events.

    Neighbouring events are not independent, so the paired differences are resampled in blocks.
    There are few blocks, and so the bootstrap is studentised.
    """
    gain = contender - baseline
    blocks = np.array_split(gain, min(len(gain), int(np.clip(len(gain) ** 0.5 / 5, 10, 100))))
    means = np.array([block.mean() for block in blocks])
    if len(means) < 5:
        return 0.0, math.inf
    centre, spread = float(gain.mean()), float(means.std())
    if spread < 1e-12:
        return math.exp(centre), math.exp(centre)
    draws = np.random.RandomState(0).choice(means, (_RESAMPLES, len(means)))
    pivots = (draws.mean(axis=1) - means.mean()) / np.maximum(draws.std(axis=1), 1e-3 * spread)
    reach = min(float(np.quantile(np.abs(pivots), 0.95)) * spread, 500.0)
    return math.exp(centre - reach), math.exp(centre + reach)


def spread_sample(events: int, size: int) -> Array:
    """About `size` positions, in up to 20 stretches spread evenly over a split."""
    if events <= size:
        return np.arange(events)
    stretches = min(20, max(1, size // 50))
    starts = np.linspace(0, events - size // stretches, stretches).astype(np.int64)
    return (starts[:, None] + np.arange(size // stretches)).ravel()
