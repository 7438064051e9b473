"""Feature weights that pick good translations from n-best lists.

Each list is given a softmax of its scores, and the weights maximise the BLEU of the expected
n-gram counts (Smith and Eisner, 2006). That is smooth, so no random restarts are needed.
"""

from dataclasses import dataclass

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.compiled import kernel
from lmduel.baselines.cross_fitting import FOLDS, fold_of
from lmduel.corpora.tokens import UNK
from lmduel.tasks.translation.phrase_decoder import Nbest
from lmduel.tasks.translation.sentences import Sentences

_ORDERS = 4
# Weights are kept small, so that the softmax stays soft and a short validation text is not learned
# by heart. This is the cost of their squared length, in log BLEU summed over the sentences.
_PENALTY = 0.1


@dataclass(frozen=True)
class JudgedNbest:
    """One sentence's translations, as far as tuning needs to know them."""

    features: Floats
    counts: Floats  # (translations, 8): the n-grams of each order that match, and then all
    reference_length: int

    @staticmethod
    def of(nbest: Nbest, reference: Ids) -> "JudgedNbest":
        found = nbest.translations
        counts = ngram_counts(np.maximum(found.ids, UNK), found.starts, reference)
        return JudgedNbest(nbest.features, counts, len(reference))

    def joined(self, other: "JudgedNbest") -> "JudgedNbest":
        features = np.vstack([self.features, other.features])
        # Sums of one path's features may differ in their last digits.
        fingerprints = (features @ np.sqrt(np.arange(features.shape[1]) + 2)).round(6)
        kept = np.unique(fingerprints, return_index=True)[1]
        counts = np.vstack([self.counts, other.counts])
        return JudgedNbest(features[kept], counts[kept], self.reference_length)


def tuned_weights(lists: list[JudgedNbest], start: Floats) -> Floats:
    """`start` also stands where the lists say nothing about a feature."""
    from scipy.optimize import minimize

    if not lists:
        return start
    sizes = [len(one.features) for one in lists]
    firsts = np.cumsum(sizes) - sizes
    features = np.vstack([one.features - one.features.mean(axis=0) for one in lists])
    counts = np.vstack([one.counts for one in lists])
    reference_length = sum(one.reference_length for one in lists)

    def cost(weights: Floats) -> tuple[float, Floats]:
        scores = features @ weights
        probs = np.exp(scores - np.repeat(np.maximum.reduceat(scores, firsts), sizes))
        probs /= np.repeat(np.add.reduceat(probs, firsts), sizes)
        log_bleu, slopes = _log_bleu(probs @ counts, reference_length)
        gains = counts @ slopes
        gains -= np.repeat(np.add.reduceat(probs * gains, firsts), sizes)
        moved = weights - start
        value = _PENALTY * moved @ moved - len(lists) * log_bleu
        return float(value), 2 * _PENALTY * moved - len(lists) * (probs * gains) @ features

    return minimize(cost, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x


def best_of(lists: list[Nbest], weights: Floats) -> list[Ids]:
    return [one.translations[int(np.argmax(one.features @ weights))] for one in lists]


def cross_fitted(lists: list[Nbest], judged: list[JudgedNbest], start: Floats) -> Sentences:
    """The best of each list, under weights that were tuned without its fold."""
    folds, best = fold_of(len(lists)), []
    for fold in range(FOLDS):
        weights = tuned_weights([judged[at] for at in np.flatnonzero(folds != fold)], start)
        best += best_of([lists[at] for at in np.flatnonzero(folds == fold)], weights)
    return Sentences.of(best)


def _log_bleu(counts: Floats, reference_length: int) -> tuple[float, Floats]:
    """And its gradient. Counts are raised by one, and the brevity penalty's corner is rounded."""
    matches, totals = counts[:_ORDERS] + 1, counts[_ORDERS:] + 1
    slopes = np.r_[1 / matches, -1 / totals] / _ORDERS
    ratio, softness = (reference_length + 1) / totals[0], 0.005
    penalty = softness * np.logaddexp(0, (ratio - 1) / softness)
    slopes[_ORDERS] += -np.expm1(-penalty / softness) * ratio / totals[0]
    return float(np.log(matches / totals).mean() - penalty), slopes


@kernel
def ngram_counts(words: Ids, starts: Array, reference: Ids) -> Floats:
    """A reference's n-gram can be matched only once."""
    counts = np.zeros((len(starts) - 1, 2 * _ORDERS))
    for number in range(len(counts)):
        is_taken = np.zeros((_ORDERS, len(reference)), np.bool_)
        for at in range(starts[number], starts[number + 1]):
            longest, matched = min(_ORDERS, starts[number + 1] - at), 0  # a bit for each order
            for order in range(longest):
                counts[number, _ORDERS + order] += 1
            for place in range(len(reference)):
                for order in range(min(longest, len(reference) - place)):
                    if words[at + order] != reference[place + order]:
                        break
                    if not (is_taken[order, place] or matched >> order & 1):
                        is_taken[order, place] = True
                        matched |= 1 << order
                        counts[number, order] += 1
    return counts
