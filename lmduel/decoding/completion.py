"""The likeliest words that begin with what has been typed."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lmduel._util.arrays import Array, Ids, highest
from lmduel.corpora.characters import composed
from lmduel.corpora.tokens import MARKERS, UNK
from lmduel.model import Model

_STEPS_PER_WORD = 20  # of the search, for each word that is asked for
_PART_OF_A_LETTER = "\ufffd"


class _ByPrefix:
    def __init__(self, texts: list[str]) -> None:
        ids = sorted((at for at, text in enumerate(texts) if text), key=texts.__getitem__)
        self.texts, self.ids = [texts[at] for at in ids], np.array(ids, int)

    def beginning_with(self, prefix: str) -> Array:
        bounds = (bisect_left(self.texts, text) for text in (prefix, prefix + chr(0x10FFFF)))
        return self.ids[slice(*bounds)]


class WordCompleter:
    """For a model whose tokens are words."""

    def __init__(self, model: Model) -> None:
        self.model, words = model, model.vocabulary.words
        self.index = _ByPrefix(["" if word in MARKERS else composed(word) for word in words])

    def complete(self, context: str, prefix: str, top: int) -> dict[str, float]:
        vocabulary = self.model.vocabulary
        ids = self.index.beginning_with(_as_read(prefix, self.model))
        if not len(ids):
            return {}
        probs = np.asarray(self.model.distribution(vocabulary.history(context)))[ids]
        return {vocabulary.words[ids[at]]: float(probs[at]) for at in highest(probs, top)}


class _Run(NamedTuple):
    minus_prob: float  # so that a heap gives the likeliest first
    pieces: tuple[int, ...]
    is_whole: bool = False

    @property
    def prob(self) -> float:
        return -self.minus_prob

    def continued(self, probs: Array, allowed: Array, top: int) -> list["_Run"]:
        best = allowed[highest(probs[allowed], top)].tolist() if len(allowed) else []
        return [_Run(self.minus_prob * float(probs[at]), (*self.pieces, at)) for at in best]


class PieceCompleter:
    """A best-first search for runs of pieces, which end before a space or a punctuation mark."""

    def __init__(self, model: Model) -> None:
        self.model, vocabulary = model, model.vocabulary
        # What a piece adds to a text shows only after another.
        runs = ([word] for word in vocabulary.words if word not in MARKERS)
        self.anchor = next(
            (run for run in runs if vocabulary.tokenizer.join([run])[0].isalnum()), []
        )
        texts = self._texts([[] if word in MARKERS else [word] for word in vocabulary.words])
        self.index = _ByPrefix(texts)
        goes_on = np.array([t[:1].isalnum() or t[:1] == _PART_OF_A_LETTER for t in texts])
        self.continuing, self.ending = np.flatnonzero(goes_on), np.flatnonzero(~goes_on)

    def _texts(self, runs: list[list[str]]) -> list[str]:
        lines = [self.anchor, *(self.anchor + run for run in runs)]
        start, *texts = self.model.vocabulary.tokenizer.join(lines)
        return [text.removeprefix(start) for text in texts]

    def _text(self, pieces: tuple[int, ...]) -> str:
        return self._texts([[self.model.vocabulary.words[at] for at in pieces]])[0]

    def complete(self, context: str, prefix: str, top: int) -> dict[str, float]:
        history = self.model.vocabulary.history(context.rstrip(" "))
        waiting = list(self._beginnings(history, context.rstrip(" "), prefix, top))
        heapq.heapify(waiting)
        found: dict[str, float] = {}
        for _ in range(_STEPS_PER_WORD * top):
            if not waiting or len(found) == top:
                break
            run = heapq.heappop(waiting)
            if run.is_whole:
                word = self._text(run.pieces).strip()
                found[word] = found.get(word, 0) + run.prob
                continue
            probs = self._after(history, run.pieces)
            ended = _Run(run.minus_prob * float(probs[self.ending].sum()), run.pieces, True)
            for longer in (ended, *run.continued(probs, self.continuing, top)):
                heapq.heappush(waiting, longer)
        return dict(sorted(found.items(), key=lambda pair: -pair[1]))

    def _beginnings(self, history: Ids, context: str, prefix: str, top: int) -> Iterator[_Run]:
        """The typed part's own pieces, and any longer piece from where one of those begins."""
        typed = self.model.vocabulary.history(f"{context} {prefix}" if context else prefix)
        run, word = _Run(-1.0, ()), _as_read(prefix, self.model)
        wholes = [f" {word}"] if context else [f" {word}", word]
        for piece in typed[len(history) :].tolist():
            probs, start = self._after(history, run.pieces), self._text(run.pieces)
            for whole in (whole for whole in wholes if whole.startswith(start)):
                allowed = self.index.beginning_with(whole.removeprefix(start))
                yield from run.continued(probs, allowed[allowed != piece], top)
            if piece == UNK:
                return
            run = _Run(run.minus_prob * float(probs[piece]), (*run.pieces, piece))
        if run.pieces:
            yield run

    def _after(self, history: Ids, pieces: tuple[int, ...]) -> Array:
        return np.asarray(self.model.distribution(np.r_[history, np.array(pieces, np.int32)]))


def _as_read(prefix: str, model: Model) -> str:
    tokenizer = model.vocabulary.tokenizer
    return composed(prefix.lower() if tokenizer.ignores_case else prefix)


def completer_for(model: Model) -> WordCompleter | PieceCompleter:
    return WordCompleter(model) if model.vocabulary.tokenizer.gives_words else PieceCompleter(model)
