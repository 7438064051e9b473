"""A model that reads whole texts and streams. An unknown word costs what one word costs."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lmduel._util import progress
from lmduel._util.threads import in_threads, thread_count
from lmduel.baselines.arpa.unknown import LOG_ONE_WORDS_SHARE, holds_one_words_share
from lmduel.baselines.ngrams.model import NgramModel
from lmduel.corpora.documents import has_several_files
from lmduel.corpora.reader import Reader
from lmduel.corpora.sources import Source, name_of
from lmduel.corpora.spelling import Spelling
from lmduel.corpora.tokens import UNK, WRITTEN_UNKNOWNS, Tokens
from lmduel.decoding.scoring import Context, Score
from lmduel.decoding.unknown import log_share_of_one_word, unknown_charge
from lmduel.errors import InputError
from lmduel.model import NO_WORDS, Model

if TYPE_CHECKING:
    from lmduel.baselines.speller import Speller


class Scorer:
    def __init__(self, model: Model) -> None:
        self.model, self.vocabulary = model, model.vocabulary
        self.spared = WRITTEN_UNKNOWNS if self.vocabulary.unknown_is == "written" else ()

    @cached_property
    def log_share(self) -> float:
        return log_share_of_one_word(self.model)

    @cached_property
    def charge(self) -> float:
        """What is added to the log-probability of each unknown word that is not `spared`."""
        return unknown_charge(self.model)

    def charged(self, score: Score) -> Score:
        return score.charged(self.charge, self.spared) if score.oov and self.charge else score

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
        elif isinstance(model, NgramModel) and not self.reader(context).works_word_by_word:
            # A core takes a batch all the way.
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


def _no_text(text: Source) -> InputError:
    return InputError(f"{name_of(text)} has no text to score")
