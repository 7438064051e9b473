"""A head start for EM: with many similar parts it takes thousands of steps, and Newton tens.

EM's fixed point maximises  Σ log(p · w) + Σ c log w - total Σ w,  where c are the prior's counts
and total = events + Σ c. This is a primal-dual interior-point method on that, with z = c / w.
"""

import numpy as np

from lmduel._util.arrays import Floats

_MOST_STEPS, _TOLERANCE = 60, 1e-8


def newton_weights(probs: Floats, prior_counts: Floats) -> Floats:
    """From (events, parts) probabilities. All are above zero."""
    events, parts = probs.shape
    total = events + prior_counts.sum()
    weights, dual = np.full(parts, 1 / parts), np.full(parts, total)
    for _ in range(_MOST_STEPS):
        # The counts start high and fall to the prior's, which keeps the weights off the boundary.
        counts = np.maximum(prior_counts, 0.1 * np.min(weights * dual))
        ratios = probs / (probs @ weights + 1e-300)[:, None]
        gradient = ratios.sum(axis=0) + counts / weights - total
        step = np.linalg.solve(ratios.T @ ratios + np.diag(dual / weights), gradient)
        dual_step = (counts - dual * step) / weights - dual
        weights, dual = _kept_positive(weights, step), _kept_positive(dual, dual_step)
        if np.abs(step).max() < _TOLERANCE:
            break
    return weights / weights.sum()


def _kept_positive(values: Floats, step: Floats) -> Floats:
    """After the step, or as much of it as takes none more than 99% of the way to zero."""
    largest_fall = float(np.max(-step / values))
    return values + step / max(1, largest_fall / 0.99)
