"""BLEU and chrF, as sacrebleu computes them."""

from itertools import pairwise

import numpy as np
from sacrebleu import BLEU, CHRF

from lmduel._util.arrays import Array
from lmduel.evaluation import Estimate, jackknifed
from lmduel.tasks.benchmark import MOST_GROUPS

# BLEU's usual tokeniser would take a whole line of these for one word.
_UNSPACED = {"zh": "zh", "ja": "char", "th": "char", "km": "char", "lo": "char", "my": "char"}
_LENGTH_BINS = 5


class Scorer:
    def __init__(self, language: str, is_tokenised: bool) -> None:
        own = _UNSPACED.get(language.replace("_", "-").partition("-")[0], "13a")
        self._bleu = BLEU(tokenize="none" if is_tokenised else own, force=True)
        self._chrf = CHRF()

    def signatures(self) -> list[str]:
        found = []
        for metric in (self._bleu, self._chrf):
            name = metric.corpus_score([""], [[""]]).name  # it must learn how many references
            found.append(f"{name}|{metric.get_signature()}")
        return found

    def counts(self, translations: list[str], references: list[str]) -> Array:
        """For each sentence, the numbers whose sums BLEU is computed from."""
        pairs = zip(translations, references, strict=True)
        scores = (self._bleu.corpus_score([ours], [[theirs]]) for ours, theirs in pairs)
        return np.array([[*one.counts, *one.totals, one.sys_len, one.ref_len] for one in scores])

    def bleu(self, counts: Array) -> Estimate:
        """Neighbouring sentences may be of one document, so they stay together in its interval."""
        groups = np.array_split(counts, min(MOST_GROUPS, len(counts)))
        return jackknifed(_bleu_of, np.array([group.sum(axis=0) for group in groups]))["bleu"]

    def chrf(self, translations: list[str], references: list[str]) -> Estimate:
        return Estimate(self._chrf.corpus_score(translations, [references]).score)


def _bleu_of(total: Array) -> dict[str, float]:
    *ngrams, length, reference_length = total.tolist()
    return {
        "bleu": BLEU.compute_bleu(ngrams[:4], ngrams[4:], length, reference_length, "exp").score
    }


def length_bins(lengths: Array) -> dict[str, Array]:
    """The sentences in each of a few ranges of length, which are about equally full."""
    shares = np.arange(1, _LENGTH_BINS + 1) / _LENGTH_BINS
    edges = [lengths.min() - 1, *np.unique(np.quantile(lengths, shares, method="lower"))]
    return {
        f"{low + 1}-{high}" if low + 1 < high else str(high): np.flatnonzero(
            (low < lengths) & (lengths <= high)
        )
        for low, high in pairwise(edges)
    }
