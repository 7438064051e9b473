"""Scored text that a model has met before, which makes its figures too good."""

import numpy as np

from lmduel._util.arrays import Ids
from lmduel.baselines.ngrams.model import NgramModel
from lmduel.baselines.ngrams.trie import ABSENT
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.overlap import Passages, run_length_for
from lmduel.corpora.view import View
from lmduel.harness.results import Leak

_NEARLY_ALL, _FEWEST_NGRAMS = 0.995, 50


def corpus_leaks(corpus: Corpus) -> tuple[list[Leak], float]:
    """Of each scored split into those that choose a model; and how much training repeats itself."""
    length = run_length_for(corpus.texts["test"])
    passages = {split: Passages(text.tokens, length) for split, text in corpus.texts.items()}
    pairs = [(split, "train") for split in passages if split != "train"]
    pairs += [(split, "valid") for split in passages if split not in ("train", "valid")]
    has_lines = corpus.vocabulary.eos >= 0
    leaks = []
    for split, source in pairs:
        found = passages[split].within(passages[source])
        lines = found.lines if has_lines else None
        leaks.append(Leak(split=split, source=source, tokens=found.tokens, lines=lines))
    return leaks, passages["train"].repeated()


def own_text_leaks(view: View, source: str) -> list[Leak]:
    """Into a row's own training text."""
    length = run_length_for(view.texts["test"])
    train = Passages(view.texts["train"].tokens, length)
    return [
        Leak(split=split, source=source, tokens=Passages(text.tokens, length).within(train).tokens)
        for split, text in view.texts.items()
        if split != "train"
    ]


def file_leaks(model: NgramModel, splits: dict[str, Ids], source: str) -> list[Leak]:
    """A file does not say what it was trained on, but no other text has all a split's n-grams."""
    return [
        Leak(split=split, source=source, tokens=1.0)
        for split, ids in splits.items()
        if split != "train" and _lists_every_ngram(model, ids[:200_000])
    ]


def _lists_every_ngram(model: NgramModel, ids: Ids) -> bool:
    """At any order high enough for the text's n-grams to be seldom the same."""
    words_before = model.vocabulary.words_before(ids)
    ngrams = model.trie.match_text(ids, 0, len(ids), model.vocabulary.eos).ngrams
    for history, nodes in enumerate(ngrams[1:], 1):
        whole = nodes[words_before >= history]
        is_telling = len(np.unique(whole)) >= max(_FEWEST_NGRAMS, len(whole) / 4)
        if is_telling and np.mean(whole != ABSENT) >= _NEARLY_ALL:
            return True
    return False
