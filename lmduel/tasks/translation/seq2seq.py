"""An encoder-decoder as a translator. torch is imported only when one is fitted or run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.corpora.tokens import EOS, UNK
from lmduel.corpora.word_counts import count_words
from lmduel.model import State
from lmduel.tasks.neural_system import NeuralSystem
from lmduel.tasks.system import Conditions
from lmduel.tasks.translation.sentences import Pairs, Sentences
from lmduel.tasks.translation.seq2seq_settings import Seq2SeqSettings
from lmduel.tasks.translation.translator import ParallelTraining, Translator

if TYPE_CHECKING:
    from lmduel.tasks.translation.encoder_decoder import EncoderDecoder


class Seq2Seq(NeuralSystem["EncoderDecoder"], Translator):
    """Its part is a word-by-word translator, for the words that are too rare for the network."""

    settings: Seq2SeqSettings
    source_words: Ids  # the network's own, as ids of the vocabulary
    target_words: Ids

    def check(self, data: ParallelTraining) -> None:
        self.settings.require_room(len(self.vocabulary), len(data.train.target.ids))

    def new_network(self) -> "EncoderDecoder":
        from lmduel.tasks.translation.encoder_decoder import EncoderDecoder

        return EncoderDecoder(len(self.source_words), len(self.target_words), self.settings)

    def fit(self, data: ParallelTraining, conditions: Conditions) -> None:
        from lmduel.tasks.translation.teacher_forcing import Likelihood

        source, target = data.train.source, data.train.target
        self.source_words, self.target_words = map(self._frequent_words, (source, target))
        self.details["length_ratio"] = len(target.ids) / len(source.ids)
        network = self.untrained(conditions)
        network.output.kernels = "fused" if self.settings.kernels else "plain"
        objective = Likelihood(network, self._renumbered(data.train), self._renumbered(data.valid))
        network.output.start_as_unigram(objective.counts.clip(0.5), [])
        self.train(objective, conditions)

    def _frequent_words(self, text: Sentences) -> Ids:
        is_kept = count_words(text.ids, len(self.vocabulary)) >= self.settings.min_count
        is_kept[[UNK, EOS]] = True
        return np.flatnonzero(is_kept).astype(np.int32)

    def _numbers_of(self, words: Ids) -> Ids:
        """For each word of the vocabulary, its place among `words`, or else that of <unk>."""
        numbers = np.full(len(self.vocabulary), UNK, np.int32)
        numbers[words] = np.arange(len(words))
        return numbers

    def _renumbered(self, pairs: Pairs) -> Pairs:
        return Pairs(
            pairs.source.renumbered(self._numbers_of(self.source_words)),
            pairs.target.renumbered(self._numbers_of(self.target_words)),
        )

    def translate(self, sources: Sentences) -> Sentences:
        return self.translate_together([self], np.ones(1), sources)

    def translate_together(
        self, members: Sequence["Seq2Seq"], weights: Array, sources: Sentences
    ) -> Sentences:
        """By their weighted mean probabilities. All have the words of this one."""
        from lmduel.tasks.translation.network_search import search

        own = sources.renumbered(self._numbers_of(self.source_words))
        networks, width = [one.network for one in members], max(m.settings.beam for m in members)
        found = search(networks, weights, own, width, self.details["length_ratio"])
        is_written = np.isin(np.arange(len(self.vocabulary)), self.target_words[EOS:])
        translations = []
        for words, literal in zip(found, self.parts[0].translate(sources), strict=True):
            rare = literal[~is_written[np.maximum(literal, UNK)]]
            translations.append(_filled_in(self.target_words[words], rare))
        return Sentences.of(translations)

    def log_probs(self, sources: Sentences, targets: Sentences, source_of: Array) -> Floats:
        """Of each target, given its source."""
        from lmduel.tasks.translation.network_search import log_probs

        own = self._renumbered(Pairs(sources, targets))
        return log_probs(self.network, own.source, own.target, source_of)

    def state(self) -> State:
        words = {"source_words": self.source_words, "target_words": self.target_words}
        return super().state() | words

    def restore(self, state: State) -> None:
        self.source_words, self.target_words = state["source_words"], state["target_words"]
        super().restore(state)


def _filled_in(words: Ids, rare: Ids) -> Ids:
    """Each <unk> becomes the next of the rare words, and is dropped when those run out."""
    unknown = np.flatnonzero(words == UNK)[: len(rare)]
    words[unknown] = rare[: len(unknown)]
    return words[words != UNK]
