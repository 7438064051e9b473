"""A model that reads a little at a call, as a decoder needs: a word, a batch or a sentence."""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np

from lmduel._util.arrays import Array, Floats
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.corpora.documents import Document, one_line
from lmduel.corpora.tokens import EOS, UNK, Tokens
from lmduel.decoding.scorer import Scorer
from lmduel.decoding.scoring import Score
from lmduel.errors import InputError
from lmduel.evaluation import log10_total
from lmduel.model import States

_LN_10 = math.log(10)


class Steps:
    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self.model, self.vocabulary = scorer, scorer.model, scorer.vocabulary
        self._backoff = self.model if isinstance(self.model, BackoffModel) else None

    def log10_prob(self, sentence: str, bos: bool, eos: bool) -> float:
        if self._backoff and (line := self.vocabulary.plain_line(sentence)) is not None:
            total, unknown = self._backoff.score_plain_line(line, bos, eos)
            return (total + unknown * self.scorer.charge) / _LN_10
        reader = self.vocabulary.line_reader
        line = one_line(sentence).replace("\n", " ")
        line = line if reader.is_verbatim else line.replace("\r", " ")
        tokens = reader.read_documents([Document.of_record("the sentence", line)])
        has_end = self.vocabulary.eos >= 0
        if eos and has_end and not bos:  # a fragment loses its last </s>
            tokens = Tokens.of_documents(
                tokens.words, [(np.append(tokens.ids, np.int32(EOS)), np.ones(2, int))]
            )
        score = self.scorer.charged(
            Score.of_documents(self.model, tokens, 1, "line" if bos else "fragment")
        )
        has_spare_end = bos and has_end and not eos
        return log10_total(score.log_probs[:-1] if has_spare_end else score.log_probs)

    def advance_one(self, state: Hashable, word: str) -> tuple[float, Hashable]:
        number = self.vocabulary.index.get(word)
        if not number:
            number = int(self._ids([word])[0]) if self._folds or not word.isascii() else UNK
        step = self.model.decoder_advance_one(state, number)
        if number != UNK or word in self.scorer.spared:
            return step
        return step[0] + self.scorer.charge, step[1]

    def advance(self, states: States, words: Sequence[str] | Array) -> tuple[Floats, Array]:
        if len(states) != len(words):
            raise InputError(f"advance got {len(states):,} states and {len(words):,} words")
        listed = words if isinstance(words, list) else list(words)
        ids = self._ids(listed)
        scores, after = self.model.decoder_advance(states, ids)
        if not ids.all() and self.scorer.charge:
            is_charged = ids == UNK
            if self.scorer.spared:
                is_charged &= ~np.isin(listed, self.scorer.spared)
            scores[is_charged] += self.scorer.charge
        return scores, after

    @cached_property
    def _folds(self) -> bool:
        tokenizer = self.vocabulary.tokenizer
        return tokenizer.gives_words and tokenizer.ignores_case

    def _ids(self, words: list[str]) -> Array:
        if self._folds and self.vocabulary.tokenizer.lowercase:
            words = [word.lower() for word in words]
        return self.vocabulary.match(words)
