"""The likeliest words that begin with what has been typed."""

import heapq
import itertools
from bisect import bisect_left
from collections import Counter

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
        self.goes_on = np.array([t[:1].isalnum() or t[:1] == _PART_OF_A_LETTER for t in texts])

    def _texts(self, runs: list[list[str]]) -> list[str]:
        lines = [self.anchor, *(self.anchor + run for run in runs)]
        start, *texts = self.model.vocabulary.tokenizer.join(lines)
        return [text.removeprefix(start) for text in texts]

    def _text(self, ids: Ids) -> str:
        return self._texts([[self.model.vocabulary.words[at] for at in ids.tolist()]])[0]

    def complete(self, context: str, prefix: str, top: int) -> dict[str, float]:
        model, context = self.model, context.rstrip(" ")
        history = model.vocabulary.history(context)
        typed = model.vocabulary.history(f"{context} {prefix}" if context else prefix)
        typed = typed[len(history) :]
        waiting: list[tuple[float, int, Ids, bool]] = []
        turn = itertools.count()

        def add_longer(prob: float, run: Ids, probs: Array, allowed: Array) -> None:
            for word in allowed[highest(probs[allowed], top)] if len(allowed) else ():
                longer = np.append(run, np.int32(word))
                heapq.heappush(waiting, (-prob * probs[word], next(turn), longer, False))

        # The whole word may have a longer piece where any piece of the typed part begins.
        prob, word = 1.0, _as_read(prefix, model)
        wholes = [f" {word}"] if context else [f" {word}", word]
        for at, piece in enumerate(typed.tolist()):
            probs, start = (
                np.asarray(model.distribution(np.r_[history, typed[:at]])),
                self._text(typed[:at]),
            )
            for whole in (whole for whole in wholes if whole.startswith(start)):
                allowed = self.index.beginning_with(whole.removeprefix(start))
                add_longer(prob, typed[:at], probs, allowed[allowed != piece])
            if piece == UNK:
                break
            prob *= probs[piece]
        if len(typed) and UNK not in typed:
            heapq.heappush(waiting, (-prob, next(turn), typed, False))

        found: Counter[str] = Counter()
        for _ in range(_STEPS_PER_WORD * top):
            if not waiting or len(found) == top:
                break
            minus_prob, _, run, is_whole = heapq.heappop(waiting)
            if is_whole:
                found[self._text(run).strip()] -= minus_prob  # type: ignore[assignment]
                continue
            probs = np.asarray(model.distribution(np.r_[history, run]))
            add_longer(-minus_prob, run, probs, np.flatnonzero(self.goes_on))
            ends = probs[~self.goes_on].sum()
            heapq.heappush(waiting, (minus_prob * ends, next(turn), run, True))
        return {word: float(prob) for word, prob in found.most_common()}


def _as_read(prefix: str, model: Model) -> str:
    tokenizer = model.vocabulary.tokenizer
    return composed(prefix.lower() if tokenizer.lowercase or tokenizer.name == "news" else prefix)


def completer_for(model: Model) -> WordCompleter | PieceCompleter:
    return WordCompleter(model) if model.vocabulary.tokenizer.gives_words else PieceCompleter(model)
