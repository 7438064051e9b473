"""Where each model wins, and by how much: all from the rows' scores on test."""

import math
from collections.abc import Callable

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.baselines.ngrams.frequencies import Frequencies
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.tokens import UNK
from lmduel.evaluation import perplexity, ratio_interval
from lmduel.harness.results import Comparison, Row
from lmduel.model import Model

ACCURACY_SAMPLE = 5000
_EDGES = [1, 4, 16, 128, 1024]
_BANDS = ["never seen", "1-3", "4-15", "16-127", "128-1,023", "1,024+"]


class Breakdown:
    """The test events, grouped by how often training saw the word, and the two words before it."""

    def __init__(self, corpus: Corpus) -> None:
        seen = Frequencies.of(corpus.train, corpus.vocabulary, 3)
        counts = seen.count[1 : seen.trie.bos]
        self.never_seen_words = int(np.count_nonzero(counts[UNK + 1 :] == 0))
        self.known = corpus.test != UNK
        words = np.where(self.known, np.digitize(counts[corpus.test], _EDGES) + 1, 0)
        contexts = seen.longest_context_count(seen.match(corpus.test, corpus.vocabulary))
        self.by_word = _groups(words, ["unknown", *_BANDS])
        self.by_context = _groups(np.digitize(contexts, _EDGES), _BANDS)

    def fill_in(self, row: Row, scores: Floats) -> None:
        row.by_word_count = {name: perplexity(scores[at]) for name, at in self.by_word.items()}
        row.by_context_count = {
            name: perplexity(scores[at]) for name, at in self.by_context.items()
        }
        row.test_ppl_in_vocab = perplexity(scores[self.known]) if self.known.any() else None


def _groups(bands: Array, names: list[str]) -> dict[str, Array]:
    groups = {name: np.flatnonzero(bands == band) for band, name in enumerate(names)}
    return {name: places for name, places in groups.items() if len(places)}


def accuracy(model: Model, ids: Ids) -> tuple[float, float]:
    """How often the next word is the likeliest, and among the five likeliest. Ties go by id."""
    ranks = []
    for at in np.linspace(0, len(ids) - 1, min(len(ids), ACCURACY_SAMPLE)).astype(int).tolist():
        probs, word = np.asarray(model.distribution(ids[:at].copy())), ids[at]
        ranks.append(np.sum(probs > probs[word]) + np.sum(probs[:word] == probs[word]))
    return float(np.mean(np.less(ranks, 1))), float(np.mean(np.less(ranks, 5)))


def compare(rows: list[Row], scores: dict[str, Floats]) -> list[Comparison]:
    """Each side is chosen on validation, and then compared on test."""
    ranked = sorted((row for row in rows if not row.error), key=lambda row: row.valid_ppl or 0)

    def best(matches: Callable[[Row], bool]) -> Row | None:
        return next(filter(matches, ranked), None)

    roles = {
        "best neural": best(lambda row: row.kind == "neural"),
        "best mixture": best(lambda row: row.kind == "mixture"),
        "best classical": best(lambda row: row.kind == "classical"),
        "interpolated trigram": best(lambda row: row.spec == "jm:n=3"),
        "best row": best(lambda row: True),
        "runner-up": best(lambda row: row.spec != ranked[0].spec),
    }
    pairs = [
        (ours, theirs)
        for ours in ("best neural", "best mixture")
        for theirs in ("interpolated trigram", "best classical")
    ]
    comparisons = []
    for ours, theirs in [*pairs, ("best row", "runner-up")]:
        if (contender := roles[ours]) and (baseline := roles[theirs]):
            assert baseline.test_ppl and contender.test_ppl
            ratio = baseline.test_ppl / contender.test_ppl
            low, high = ratio_interval(scores[baseline.name], scores[contender.name])
            reach = math.sqrt(high / low) if low else None
            comparisons.append(
                Comparison(
                    contender=contender.name,
                    baseline=baseline.name,
                    contender_role=ours,
                    baseline_role=theirs,
                    ratio=ratio,
                    interval=(ratio / reach, ratio * reach) if reach else None,
                )
            )
    return comparisons
