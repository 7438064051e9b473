"""The one evaluator: every figure is computed here, from one natural log-probability per event."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lmduel._util.arrays import Array, Floats

_RESAMPLES, _FEWEST_BLOCKS = 4000, 5


def perplexity(log_probs: Array) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(-np.mean(log_probs, dtype=np.float64)))


def perplexity_of_total(log_prob: Array, events: Array) -> Floats:
    """For each of some texts."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.exp(-log_prob / events)


def bits_per_byte(log_probs: Array, size: int) -> float:
    """`log_probs` must be those of a code for the whole text, the spelling of its words too."""
    return -float(np.sum(log_probs, dtype=np.float64)) / math.log(2) / size


def word_perplexity(bits_per_byte: float, size: int, words: int) -> float | None:
    """The perplexity for each word of the text, whatever the tokens; None where it overflows."""
    bits = bits_per_byte * size / max(words, 1)
    return 2**bits if bits < 1000 else None


def log10_total(log_probs: Array) -> float:
    return float(np.sum(log_probs, dtype=np.float64)) / math.log(10)


def mix(log_probs: Array, weights: Array) -> Floats:
    """log Σ weight · p, from (events, parts) scores and weights that broadcast to them."""
    largest = np.maximum(log_probs.max(axis=1), -1e300)
    with np.errstate(divide="ignore"):
        return largest + np.log((np.exp(log_probs - largest[:, None]) * weights).sum(axis=1))


def block_means(values: Array) -> Floats:
    """Neighbours in a text are not independent, so intervals rest on 10 to 100 blocks of them."""
    count = min(len(values), int(np.clip(len(values) ** 0.5 / 5, 10, 100)))
    return np.array([block.mean() for block in np.array_split(values, count)])


def margin_of_mean(values: Array) -> float:
    """Half the width of a 95% interval on their mean; infinite where they are too few."""
    return margin_of_blocks(block_means(values)) if len(values) else math.inf


def margin_of_blocks(means: Floats) -> float:
    """By a bootstrap, which is studentised since the blocks are few."""
    if (count := len(means)) < _FEWEST_BLOCKS:
        return math.inf
    if (spread := float(means.std())) < 1e-12:
        return 0.0
    draws = np.random.RandomState(0).choice(means, (_RESAMPLES, count))
    pivots = (draws.mean(axis=1) - means.mean()) / np.maximum(draws.std(axis=1), 1e-3 * spread)
    return float(np.quantile(np.abs(pivots), 0.95)) * spread


@dataclass(frozen=True)
class Estimate:
    """A figure that is no mean, such as BLEU, with values whose mean varies as it does."""

    value: float
    pseudo_values: Floats | None = None  # the jackknife's, one for each group of test items

    @property
    def margin(self) -> float | None:
        """Half the width of a 95% interval; None where the groups are too few, or all alike.

        By Student's t: the bootstrap of `margin_of_mean` fails where most groups have no error.
        """
        from scipy.special import stdtrit

        values = self.pseudo_values
        if values is None or len(values) < _FEWEST_BLOCKS or not np.isfinite(values).all():
            return None
        error = float(values.std(ddof=1)) / math.sqrt(len(values))
        return error * float(stdtrit(len(values) - 1, 0.975)) if error > 1e-9 else None

    @staticmethod
    def weighted_sum(terms: Sequence["Estimate"], weights: Sequence[float]) -> "Estimate":
        """Of figures on the same items, so that a difference has a paired interval."""
        value = float(np.dot(weights, [term.value for term in terms]))
        known = [term.pseudo_values for term in terms if term.pseudo_values is not None]
        return Estimate(value, np.dot(weights, known) if len(known) == len(terms) else None)


def jackknifed(figures: Callable[[Array], dict[str, float]], counts: Array) -> dict[str, Estimate]:
    """`figures` of the sum of `counts`, whose first axis is groups of test items."""
    total, groups = counts.sum(axis=0), len(counts)
    without = [figures(total - one) for one in counts]
    return {
        name: Estimate(value, groups * value - (groups - 1) * np.array([w[name] for w in without]))
        for name, value in figures(total).items()
        if math.isfinite(value)
    }


def spread_sample(events: int, size: int) -> Array:
    """About `size` positions, in up to 20 stretches spread evenly over a split."""
    if events <= size:
        return np.arange(events)
    stretches = min(20, max(1, size // 50))
    starts = np.linspace(0, events - size // stretches, stretches).astype(np.int64)
    return (starts[:, None] + np.arange(size // stretches)).ravel()
