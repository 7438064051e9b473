"""Where each model wins, and by how much: all from the rows' scores on test."""

from collections.abc import Callable

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.baselines.ngrams.budget import require_room_to_count
from lmduel.baselines.ngrams.frequencies import Frequencies
from lmduel.corpora.tokens import UNK
from lmduel.corpora.view import View
from lmduel.evaluation import perplexity
from lmduel.harness.results import Comparison, Measure, Row
from lmduel.harness.run_scores import RunScores
from lmduel.model import Model

ACCURACY_SAMPLE = 5000
_TRIGRAM_BYTES = 44  # for each n-gram, at the peak
_EDGES = [1, 4, 16, 128, 1024]
_BANDS = ["never seen", "1-3", "4-15", "16-127", "128-1,023", "1,024+"]


def require_room_for_trigram(view: View) -> None:
    """Whatever its rows are, a run counts one to audit them and to break their figures down."""
    job = "the trigram that every run counts"
    train, eos = view.events["train"], view.vocabulary.eos
    require_room_to_count(train, eos, 3, _TRIGRAM_BYTES, job, "use less text")


class Breakdown:
    """The test events, grouped by how often training saw the word, and the two words before it."""

    def __init__(self, view: View) -> None:
        vocabulary, test = view.vocabulary, view.events["test"]
        seen = Frequencies.of(view.events["train"], vocabulary, 3)
        counts = seen.count[1 : seen.trie.bos]
        words = np.where(test != UNK, np.digitize(counts[test], _EDGES) + 1, 0)
        contexts = seen.longest_context_count(seen.match(test, vocabulary))
        self.by_word = _groups(words, ["unknown", *_BANDS])
        self.by_context = _groups(np.digitize(contexts, _EDGES), _BANDS)

    def fill_in(self, row: Row, scores: Floats) -> None:
        row.by_word_count = {name: perplexity(scores[at]) for name, at in self.by_word.items()}
        row.by_context_count = {
            name: perplexity(scores[at]) for name, at in self.by_context.items()
        }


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


def compare(rows: list[Row], measure: Measure, scores: RunScores) -> list[Comparison]:
    """Each side is chosen on validation, and then compared on test."""
    finished = (row for row in rows if not row.error)
    ranked = sorted(finished, key=lambda row: row.figure("valid", measure) or 0)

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
    return [
        scores.compare(contender, baseline, measure, (ours, theirs))
        for ours, theirs in [*pairs, ("best row", "runner-up")]
        if (contender := roles[ours]) and (baseline := roles[theirs])
    ]
