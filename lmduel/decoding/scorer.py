"""A model that reads strings: whole texts, streams, single sentences and single words.

Here an unknown word costs what one word costs.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats
from lmduel._util.threads import in_threads, thread_count
from lmduel.baselines.arpa.unknown import LOG_ONE_WORDS_SHARE, holds_one_words_share
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.baselines.ngrams.model import NgramModel
from lmduel.corpora.documents import Document, has_several_files, one_line
from lmduel.corpora.reader import Reader
from lmduel.corpora.sources import Source, name_of
from lmduel.corpora.spelling import Spelling
from lmduel.corpora.tokens import EOS, UNK, WRITTEN_UNKNOWNS, Tokens
from lmduel.decoding.scoring import Context, Score
from lmduel.decoding.unknown import log_share_of_one_word
from lmduel.errors import InputError
from lmduel.evaluation import log10_total
from lmduel.model import NO_WORDS, Model, States

if TYPE_CHECKING:
    from lmduel.baselines.speller import Speller

_LN_10 = math.log(10)


class Scorer:
    def __init__(self, model: Model) -> None:
        self.model, self.vocabulary = model, model.vocabulary
        self._backoff = model if isinstance(model, BackoffModel) else None
        self._spared = WRITTEN_UNKNOWNS if self.vocabulary.unknown_is == "written" else ()

    @cached_property
    def log_share(self) -> float:
        return log_share_of_one_word(self.model)

    @cached_property
    def _charge(self) -> float:
        return 0.0 if self.vocabulary.unknown_is == "as it stands" else self.log_share

    def charged(self, score: Score) -> Score:
        return score.charged(self._charge, self._spared) if score.oov and self._charge else score

    def bits(self, score: Score) -> list[float]:
        """Of each part, with its unknown words spelled, so that any two models compare."""
        log_probs = np.array(score.closed_log_probs, float)
        if len(places := np.flatnonzero(score.events == UNK)):
            words = [score.text.words[word] for word in score.words[places].tolist()]
            log_probs[places] += self._speller.log_probs(words) - self._share_in_file
        return (-score.sums_of_parts(log_probs) / math.log(2)).tolist()

    @cached_property
    def _speller(self) -> "Speller":
        from lmduel.baselines.speller import Speller

        return Speller(Spelling(self.vocabulary.words, Counter(), 1))

    @cached_property
    def _share_in_file(self) -> float:
        """What a file for decoders has taken off `<unk>` already."""
        if self.vocabulary.unknown_is != "as it stands":
            return 0.0
        unigrams = self.model.distribution_at(self.model.decoder_start(bos=False))
        return LOG_ONE_WORDS_SHARE if holds_one_words_share(unigrams) else 0.0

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
        how = text, encoding, column, context != "text"
        if context == "text" and not forgets:
            scores = self._one_after_another(self.reader(context).read_batches(*how))
        elif isinstance(model, NgramModel):  # a core takes a batch all the way
            reads = self.reader(context).batch_reads(*how)
            scores = in_threads(
                lambda read: Score.of(model, read(), context), reads, ahead=thread_count() + 1
            )
        else:
            parts = self.reader(context).read_batches(*how)
            scores = (Score.of(model, tokens, context) for tokens in parts)
        scores = (one for one in scores if len(one.text))
        if (first := next(scores, None)) is None:
            raise _no_text(text)
        has_documents = has_several_files(text, encoding) or bool(first.text.documents.any())
        yield replace(self.charged(first), has_documents=has_documents)
        events = first.tokens
        del first
        for one in scores:
            progress.report(f"scoring: {events:,} tokens")
            events += one.tokens
            yield replace(self.charged(one), has_documents=has_documents)

    def _one_after_another(self, parts: Iterator[Tokens]) -> Iterator[Score]:
        before = NO_WORDS
        for tokens in parts:
            yield (score := Score.of(self.model, tokens, "text", before))
            before = self.model.relevant_history(np.concatenate([before, score.events]))

    def log10_prob(self, sentence: str, bos: bool, eos: bool) -> float:
        if self._backoff and (line := self.vocabulary.plain_line(sentence)) is not None:
            total, unknown = self._backoff.score_plain_line(line, bos, eos)
            return (total + unknown * self._charge) / _LN_10
        reader = replace(self.vocabulary.reader, sentences="every-line")
        line = one_line(sentence).replace("\n", " ")
        line = line if reader.is_verbatim else line.replace("\r", " ")
        tokens = reader.read_documents([Document.of_record("the sentence", line)])
        has_end = self.vocabulary.eos >= 0
        if eos and has_end and not bos:  # a fragment loses its last </s>
            tokens = Tokens.of_documents(
                tokens.words, [(np.append(tokens.ids, np.int32(EOS)), np.ones(2, int))]
            )
        score = self.charged(
            Score.of_documents(self.model, tokens, 1, "line" if bos else "fragment")
        )
        is_spare = bos and has_end and not eos
        return log10_total(score.log_probs[: score.tokens - is_spare])

    def advance_one(self, state: Hashable, word: str) -> tuple[float, Hashable]:
        number = self.vocabulary.index.get(word)
        if not number:
            number = int(self._ids([word])[0]) if self._folds or not word.isascii() else UNK
        step = self.model.decoder_advance_one(state, number)
        if number != UNK or word in self._spared:
            return step
        return step[0] + self._charge, step[1]

    def advance(self, states: States, words: Sequence[str] | Array) -> tuple[Floats, Array]:
        if len(states) != len(words):
            raise InputError(f"advance got {len(states):,} states and {len(words):,} words")
        listed = words if isinstance(words, list) else list(words)
        ids = self._ids(listed)
        scores, after = self.model.decoder_advance(states, ids)
        if not ids.all() and self._charge:
            is_charged = ids == UNK
            if self._spared:
                is_charged &= ~np.isin(listed, self._spared)
            scores[is_charged] += self._charge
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
