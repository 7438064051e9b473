"""A wide softmax on x86, in loops that use each logit while it is still in the nearest cache.

x86 multiplies 16-bit integers faster than floats. Scaled by their lengths, vectors keep about 30
times the precision of bfloat16 in them. The target's logit is not rounded at all.
"""

import math
from typing import NamedTuple

import numpy as np

from lmduel._util.arrays import Array, Floats
from lmduel._util.compiled import fast_math_kernel
from lmduel._util.threads import over_spans
from lmduel.neural.kernels.quantisation import LENGTH, quantise_rows, suits_integers, tiles_of_rows
from lmduel.neural.kernels.tiles import COLUMNS, ROWS, aligned, exp2, exp2_of_product

BLOCK = 128  # events that meet the whole vocabulary together
GROUP = 16 * ROWS  # words whose odds stay in the cache together
_MOST_ERROR = 2e-3  # in one logit; events that might have more are left to floats
_LOG2_E = np.float32(math.log2(math.e))


def pays_off(words: int, width: int) -> bool:
    return words >= 2000 and suits_integers(width)


class Biased(NamedTuple):
    """`Quantised` vectors, and the bits that each adds to a logit."""

    pairs: Array
    units: Array
    bits: Array


def quantise_words(weight: Array, bias: Array) -> Biased:
    pairs, units = quantise_rows(weight, GROUP)
    bits = np.full(len(units), -1e4, np.float32)
    bits[: len(bias)] = bias * _LOG2_E
    return Biased(pairs, units, bits)


def log_probs(hidden: Array, target_logit: Array, targets: Array, words: Biased) -> Floats:
    """NaN stands where rounding or the range of a float would matter."""
    is_new = np.r_[True, (hidden[1:] != hidden[:-1]).any(axis=1)]
    starts = np.r_[np.flatnonzero(is_new), len(hidden)]
    coarsest = np.quantile(words.units[:: len(words.units) // 2000], 0.999)
    largest_unit = _MOST_ERROR / (coarsest * LENGTH * math.sqrt(2 / 12))
    scores, hidden = np.empty(len(hidden)), np.ascontiguousarray(hidden)

    def work(low: int, high: int) -> None:
        _score(hidden, target_logit, targets, starts[low : high + 1], words, largest_unit, scores)

    over_spans(work, 0, len(starts) - 1, BLOCK)
    return scores


@fast_math_kernel
def quantise_events(hidden: Array, target_logit: Array) -> Biased:
    """Up to one block, for the right of a product."""
    (tiles, units), bits = tiles_of_rows(hidden, BLOCK), np.zeros(BLOCK, np.float32)
    for event in range(len(hidden)):
        units[event] *= _LOG2_E
        bits[event] = -target_logit[event] * _LOG2_E
    return Biased(tiles, units, bits)


@fast_math_kernel
def group_odds(events: Biased, words: Biased, first: int, odds: Array) -> None:
    """odds[word - first, event] = exp(logit - target_logit), for one group of words."""
    for row in range(0, GROUP, ROWS):
        for tile in range(BLOCK // COLUMNS):
            exp2_of_product(odds, words, events, first + row, tile, row)


@fast_math_kernel
def add_columns(odds: Array, totals: Floats) -> None:
    """A group at a time, because a long float32 sum would lose its small terms."""
    sums = np.zeros(BLOCK, np.float32)
    for row in range(GROUP):
        for at in range(BLOCK):
            sums[at] += odds[row, at]
    for at in range(BLOCK):
        totals[at] += sums[at]


@fast_math_kernel
def _score(
    hidden: Array,
    target_logit: Array,
    targets: Array,
    starts: Array,
    words: Biased,
    largest_unit: float,
    scores: Floats,
) -> None:
    """The events from each start to the next have one context, and so one sum over the words."""
    contexts, offsets = (
        np.empty((len(starts) - 1, hidden.shape[1]), np.float32),
        np.empty(BLOCK, np.float32),
    )
    for at in range(len(contexts)):
        offsets[at] = target_logit[starts[at]]
        for column in range(hidden.shape[1]):
            contexts[at, column] = hidden[starts[at], column]
    events, totals = quantise_events(contexts, offsets), np.zeros(BLOCK)
    odds = aligned(GROUP, BLOCK).view(np.float32)
    for first in range(0, len(words.units), GROUP):
        group_odds(events, words, first, odds)
        add_columns(odds, totals)
    halves, word_halves = quantise_rows(contexts, 1)[0].view(np.int16), words.pairs.view(np.int16)
    for at in range(len(contexts)):
        for event in range(starts[at], starts[at + 1]):
            word, dot = targets[event], np.int32(0)
            for column in range(halves.shape[1]):
                dot += np.int32(halves[at, column]) * np.int32(word_halves[word, column])
            logit = np.float32(dot) * words.units[word] * events.units[at]
            other_odds = max(totals[at] - exp2(logit + words.bits[word] + events.bits[at]), 0.0)
            rescale = math.exp(np.float64(offsets[at]) - target_logit[event])
            scores[event] = -math.log1p(other_odds * rescale)
            if not (totals[at] < 2.0**100 and events.units[at] < largest_unit * _LOG2_E):
                scores[event] = np.nan
