"""Whether scores made elsewhere are in the base that their row says.

A word that a model gives p comes about once in 1 / p such places. So the mean of 1 / p over a
text is about the number of words in use, however strong or weak the model is. Logarithms
in another base miss that by far, and the factor that mends them tells which base it is.
"""

import math

import numpy as np

from lmduel._util.arrays import Floats, Ids
from lmduel.corpora.word_counts import count_words
from lmduel.errors import InputError
from lmduel.harness.cache.store import Store
from lmduel.harness.nodes import Data
from lmduel.harness.outside_scores import NATS, OutsideSettings, read_scores
from lmduel.harness.reference import reference_scores

_LEEWAY = 1.2  # halfway to the nearest other base, at 1 / ln 2
# The mean rests on rare surprises, which a strong model or a short text may lack.
_STRONG_LEEWAY, _FEW_EVENTS = 1.27, 50
_COMMON_WORDS = 21
_ALIKE = 0.95  # as a correlation


def check_scores(settings: OutsideSettings, data: Data, store: Store) -> None:
    """Refuse files of other events, or in another base."""
    stated = settings.base or "e"
    words = int(np.count_nonzero(count_words(data.train, len(data.vocabulary))))
    for split in ("valid", "test"):
        ids = data.splits[split]
        scores = read_scores(settings, split, data.vocabulary, ids)
        trigram = reference_scores(data, split, store)[-1]
        base = likeliest_base(scores, stated, ids, trigram, words)
        # A far overfitted network looks like bits too, and insisting can only cost the row.
        may_be_natural = (stated, base) == ("e", "2")
        if base != stated and not (may_be_natural and settings.base):
            otherwise = ", or base=e if you are sure of it" if may_be_natural else ""
            raise InputError(
                f"{getattr(settings, split)}: its scores are implausible as logarithms to base "
                f"{stated}, and fit base {base}; give base={base}{otherwise}"
            )


def likeliest_base(scores: Floats, stated: str, ids: Ids, trigram: Floats, words: int) -> str:
    """`scores` were made nats from the stated base, which stands wherever there is doubt."""
    if len(ids) < _FEW_EVENTS:
        return stated

    def nearest(factor: float) -> str:
        return min(NATS, key=lambda base: abs(math.log(factor * NATS[stated] / NATS[base])))

    # A model that rises and falls with the trigram knows no more and no less than it does.
    covariance = np.cov(scores, trigram)
    if covariance[0, 1] > _ALIKE * math.sqrt(covariance[0, 0] * covariance[1, 1]) > 0:
        return nearest(trigram.mean() / scores.mean())

    # Where few of the words can come at each place, the trigram's mean falls short too.
    total = words * len(ids)
    factor = _factor(scores, total) / max(_factor(trigram, total), 1)
    if factor > _STRONG_LEEWAY + _FEW_EVENTS / len(ids):
        return nearest(factor)

    # A network may give rare words far too little. Its common words, one by one, still add up.
    counts = np.bincount(ids)
    common = np.argsort(-counts)[: min(np.count_nonzero(counts), _COMMON_WORDS)]
    by_word = float(np.median([_factor(scores[ids == word], len(ids)) for word in common]))
    factor = min(max(factor, by_word), 1)
    base = nearest(factor)
    is_wrong_in_every_base = factor * NATS[stated] / NATS[base] < 1 / _LEEWAY
    return stated if is_wrong_in_every_base else base


def _factor(scores: Floats, total: int) -> float:
    """The x for which the sum of 1 / p^x is `total`, by bisection."""
    low, high = 0.1, 10.0
    while high - low > 1e-3:
        middle = (low + high) / 2
        if np.logaddexp.reduce(-middle * scores, dtype=np.float64) > math.log(total):
            high = middle
        else:
            low = middle
    return low
