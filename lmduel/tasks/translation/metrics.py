"""BLEU and chrF, as sacrebleu computes them."""

from itertools import pairwise

import numpy as np
import regex
from sacrebleu import BLEU, CHRF

from lmduel._util.arrays import Array
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.evaluation import Estimate, jackknifed
from lmduel.tasks.benchmark import MOST_GROUPS

# BLEU's usual tokeniser would take a whole line in these scripts for one word.
_HAN = regex.compile(r"\p{Han}")
_OTHER_UNSPACED = regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Thai}\p{Khmer}\p{Lao}\p{Myanmar}]")
_MANY = 0.1  # of a text's characters
_LENGTH_BINS = 5


class Scorer:
    def __init__(self, tokenizer: Tokenizer, sample: list[str]) -> None:
        """`sample` is in the target language."""
        tokenize = _tokenizer_for("".join(sample)) if tokenizer.pieces else "none"
        self._bleu = BLEU(tokenizer.lowercase, tokenize=tokenize, force=True)
        self._chrf = CHRF(lowercase=tokenizer.lowercase)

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


def _tokenizer_for(text: str) -> str:
    """By its script, since a language goes by many codes."""
    if len(_OTHER_UNSPACED.findall(text)) > _MANY * len(text):
        return "char"
    return "zh" if len(_HAN.findall(text)) > _MANY * len(text) else "13a"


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
