"""The form that Kneser-Ney, Witten-Bell, absolute discounting and additive smoothing share."""

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import kernel
from lmduel.baselines.ngrams.smoother import Ngrams

NO_DISCOUNTS = np.zeros(4)


def interpolate(
    ngrams: Ngrams, discounts: Array = NO_DISCOUNTS, per_type: float = 0, extra: float = 0
) -> tuple[Array, Array]:
    """p(w | h) = (c(h w) - D) / total(h) + backoff(h) p(w | shorter h).

    D is `discounts[min(c, 3)]`. total(h) adds up c, `per_type` for each word seen after h, and
    `extra`. Whatever the n-grams that are kept leave of it is backoff(h).
    """
    columns = ngrams.block.first, ngrams.count, ngrams.keep, ngrams.lower
    return _interpolate(*columns, discounts, float(per_type), float(extra))


@kernel
def _interpolate(
    first: Ids,
    counts: Ids,
    keep: Array,
    lower: Array,
    discount: Array,
    per_type: float,
    extra: float,
) -> tuple[Array, Array]:
    prob, backoff = np.empty(len(counts), np.float32), np.empty(len(first) - 1, np.float32)
    for context in range(len(backoff)):
        total, kept = extra, 0.0
        for at in range(first[context], first[context + 1]):
            count = counts[at]
            total += count + per_type * (count > 0)
            kept += keep[at] * (count - discount[min(count, 3)])
        scale = 1 / total if total else 0.0
        spare = 1 - kept * scale
        backoff[context] = spare
        for at in range(first[context], first[context + 1]):
            count = counts[at]
            prob[at] = keep[at] * (count - discount[min(count, 3)]) * scale + spare * lower[at]
    return prob, backoff
