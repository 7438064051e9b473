"""A model that reads strings: whole texts, streams, single sentences and single words.

Here an unknown word costs what one word costs.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats
from lmduel.corpora.documents import Document, has_several_files, one_line
from lmduel.corpora.reader import Reader
from lmduel.corpora.sources import Source, name_of
from lmduel.corpora.tokens import UNK, WRITTEN_UNKNOWNS
from lmduel.decoding.scoring import Context, Score
from lmduel.decoding.unknown import log_share_of_one_word
from lmduel.errors import InputError
from lmduel.model import NO_WORDS, Model, as_states

_LN_10 = math.log(10)


class Scorer:
    def __init__(self, model: Model) -> None:
        self.model, self.vocabulary = model, model.vocabulary
        self._spared = WRITTEN_UNKNOWNS if self.vocabulary.unknown_is == "written" else ()

    @cached_property
    def log_share(self) -> float:
        return log_share_of_one_word(self.model)

    @cached_property
    def _charge(self) -> float:
        return 0.0 if self.vocabulary.unknown_is == "as it stands" else self.log_share

    def charged(self, score: Score) -> Score:
        return score.charged(self._charge, self._spared) if score.oov and self._charge else score

    def reader(self, context: Context) -> Reader:
        reader = self.vocabulary.reader
        if context != "text" and reader.sentences in ("prose", "none"):
            return replace(reader, sentences="lines")
        return reader

    def whole(self, text: Source, context: Context, encoding: str, column: str | None) -> Score:
        tokens = self.reader(context).read(text, encoding, column, by_line=context != "text")
        if not len(tokens):
            raise _no_text(text)
        return self.charged(Score.of(self.model, tokens, context))

    def batches(
        self, text: Source, context: Context, encoding: str, column: str | None
    ) -> Iterator[Score]:
        """One batch in all, if the model's context has no limit."""
        model = self.model
        forgets = model.forgets_at_sentence_end() and self.vocabulary.eos >= 0
        if context == "text" and not forgets and model.longest_context() is None:
            yield self.whole(text, context, encoding, column)
            return
        before, events, has_documents = NO_WORDS, None, has_several_files(text, encoding)
        for tokens in self.reader(context).read_batches(text, encoding, column, context != "text"):
            if not len(tokens):
                continue
            score = self.charged(Score.of(model, tokens, context, before))
            if events is None:
                events, has_documents = 0, has_documents or bool(tokens.documents.any())
            else:
                progress.report(f"scoring: {events:,} tokens")
            events += score.tokens
            if context == "text" and not forgets:
                before = model.relevant(np.concatenate([before, score.events]))
            yield replace(score, has_documents=has_documents)
        if events is None:
            raise _no_text(text)

    def log10_prob(self, sentence: str, bos: bool, eos: bool) -> float:
        vocabulary = self.vocabulary
        words = vocabulary.plain_words(sentence)
        if words is None:
            reader = replace(vocabulary.reader, sentences="every-line")
            line = one_line(sentence).replace("\n", " ").replace("\r", " ")
            tokens = reader.read_documents([Document.of_record("the sentence", line)])
            words = tokens.sentences()[0]
            ids = vocabulary.match(words).tolist()
        else:
            find = vocabulary.index.get
            ids = [find(word, UNK) for word in words]
        charge = 0.0
        if UNK in ids and self._charge:
            charge = self._charge * (ids.count(UNK) - sum(map(words.count, self._spared)))
        if eos and vocabulary.eos >= 0:
            ids.append(vocabulary.eos)
        if not ids:
            return 0.0
        return (self.model.total_log_prob(np.array(ids, np.int32), bos) + charge) / _LN_10

    def advance_one(self, state: Hashable, word: str) -> tuple[float, Hashable]:
        number = self.vocabulary.index.get(word)
        if not number:
            number = int(self._ids([word])[0]) if not word.isascii() or self._folds else UNK
        step = self.model.advance_one(state, number)
        if number != UNK or word in self._spared:
            return step
        return step[0] + self._charge, step[1]

    def advance(
        self, states: Sequence[Hashable] | Array, words: Sequence[str] | Array
    ) -> tuple[Floats, Array]:
        if len(states) != len(words):
            raise InputError(f"advance got {len(states):,} states and {len(words):,} words")
        listed = words.tolist() if isinstance(words, np.ndarray) else list(words)
        ids = self._ids(listed)
        given = states if isinstance(states, np.ndarray) else as_states(states)
        scores, after = self.model.advance(given, ids)
        unknown = np.flatnonzero(ids == UNK)
        if self._spared:
            unknown = unknown[[listed[at] not in self._spared for at in unknown.tolist()]]
        if len(unknown):
            scores[unknown] += self._charge
        return scores, after

    @cached_property
    def _folds(self) -> bool:
        tokenizer = self.vocabulary.tokenizer
        return tokenizer.gives_words and (tokenizer.lowercase or tokenizer.name == "news")

    def _ids(self, words: list[str]) -> Array:
        if self._folds and self.vocabulary.tokenizer.lowercase:
            words = [word.lower() for word in words]
        return self.vocabulary.match(words)


def _no_text(text: Source) -> InputError:
    return InputError(f"{name_of(text)} has no text to score")
