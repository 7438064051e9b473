"""What the smoothers share: count, estimate, cut off, prune."""

from abc import abstractmethod

import numpy as np
from pydantic import Field, NonNegativeInt, field_validator

from lmduel._util import progress
from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import kernel
from lmduel._util.threads import over_spans
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.baselines.ngrams.budget import require_room_to_count
from lmduel.baselines.ngrams.counts import Counts, count_ngrams
from lmduel.baselines.ngrams.model import OrderSettings
from lmduel.baselines.ngrams.prune import prune
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.model import Training

_BYTES_PER_PRUNED_NGRAM = 75  # pruning works in float64, beside all that fitting holds


class SmootherSettings(OrderSettings):
    # For each order, n-grams seen this often or less are dropped. The last holds from there on.
    cutoffs: tuple[NonNegativeInt, ...] = (0,)
    prune: float = Field(default=0, ge=0)

    @field_validator("cutoffs")
    @classmethod
    def _rising(cls, value: tuple[int, ...]) -> tuple[int, ...]:
        if not value or value[0] or list(value) != sorted(value):
            raise ValueError("give one for each order, from 0 and never falling, such as 0/0/1")
        return value

    def check(self, vocabulary: Vocabulary, train: Ids) -> None:
        peak = _BYTES_PER_PRUNED_NGRAM if self.prune else self.bytes_per_ngram
        require_room_to_count(train, vocabulary.eos, self.n, peak)


class Smoother(BackoffModel):
    settings: SmootherSettings
    noted_from = 1  # the lowest order at which a fallback is worth a note

    @abstractmethod
    def estimate(self, counts: Counts, keep: Array) -> tuple[Array, Array]:
        """Probabilities and back-off weights for all nodes, given that only `keep` will stay."""

    def fit(self, data: Training) -> None:
        counts = count_ngrams(data.train, self.vocabulary, self.settings.n)
        trie, cutoffs = counts.trie, self.settings.cutoffs
        keep = np.ones(len(trie), bool)
        for length in range(2, trie.order + 1):
            if cutoff := cutoffs[min(length, len(cutoffs)) - 1]:
                keep[trie.level(length)] = counts.count[trie.level(length)] > cutoff
        progress.report("smoothing")
        prob, backoff = self.estimate(counts, keep)
        if self.settings.prune:
            keep, prob, backoff = prune(counts, keep, prob, self.settings.prune)
        if not keep.all():
            trie, prob, backoff = trie.subset(keep), prob[keep], backoff[keep[: len(backoff)]]
        self.adopt(trie, prob, backoff)

    def note_fallback(self, orders: list[int], what: str) -> None:
        if orders := [order for order in orders if order >= self.noted_from]:
            listed = f"order{'s' * (len(orders) > 1)} {', '.join(map(str, orders))}"
            self.notes.append(f"the counts leave discounts undefined at {listed}, so {what}")


def interpolate(
    counts: Counts,
    keep: Array,
    weight: Ids,
    discounts: Array,
    per_type: float = 0,
    extra: float = 0,
) -> tuple[Array, Array]:
    """p(w | h) = (c(h w) - D) / total(h) + backoff(h) p(w | shorter h), ending in 1 / |V|.

    c is `weight`, and D is `discounts[length, min(c, 3)]`. total(h) adds up c, `per_type` for each
    word seen after h, and `extra`. Whatever the n-grams that are kept leave of it is backoff(h).
    """
    trie = counts.trie
    prob, backoff = np.empty(len(trie), np.float32), np.empty(trie.bounds[-2], np.float32)
    prob[0] = 1 / (trie.bos - 1)
    for length in range(1, trie.order + 1):
        shares = (discounts[length], float(per_type), float(extra))

        def work(low: int, high: int, shares: tuple[Array, float, float] = shares) -> None:
            first = trie.first[low : high + 1]
            _interpolate(first, weight, keep, counts.suffix, *shares, prob, backoff[low:high])

        over_spans(work, *trie.span(length - 1))
    prob[trie.bos], backoff[0] = 0, 1
    return prob, backoff


@kernel
def _interpolate(
    first: Ids,
    weight: Ids,
    keep: Array,
    suffix: Ids,
    discount: Array,
    per_type: float,
    extra: float,
    prob: Array,
    backoff: Array,
) -> None:
    for node in range(first[0], first[-1]):
        prob[node] = prob[np.uint32(suffix[node])]  # apart, so that these cache misses overlap
    for context in range(len(backoff)):
        total, kept = extra, 0.0
        for node in range(first[context], first[context + 1]):
            count = weight[node]
            total += count + per_type * (count > 0)
            kept += keep[node] * (count - discount[min(count, 3)])
        scale = 1 / total if total else 0.0
        spare = 1 - kept * scale
        backoff[context] = spare
        for node in range(first[context], first[context + 1]):
            count = weight[node]
            prob[node] = keep[node] * (count - discount[min(count, 3)]) * scale + spare * prob[node]
