"""The simplest translator: each word becomes the word that it was most often aligned with."""

import numpy as np

from lmduel._util.arrays import Ids
from lmduel.corpora.tokens import UNK, ranges
from lmduel.model import State
from lmduel.tasks.system import Conditions
from lmduel.tasks.translation.alignment import align
from lmduel.tasks.translation.sentences import Sentences, copy_of
from lmduel.tasks.translation.translator import ParallelTraining, Translator


class WordByWord(Translator):
    lexicon: Ids  # each word's translation, or <unk> if it has none

    def fit(self, data: ParallelTraining, conditions: Conditions) -> None:
        size, pairs = len(self.vocabulary), data.train
        links = align(pairs, size)
        sources, targets = pairs.source.ids[links.source_at], pairs.target.ids[links.target_at]
        keys, counts = np.unique(sources.astype(np.int64) * size + targets, return_counts=True)
        source, target = np.divmod(keys, size)
        # Of equally frequent translations, the rarer word is the less likely to be a stray link.
        ranked = np.lexsort((np.bincount(targets, minlength=size)[target], -counts, source))
        best = ranked[np.unique(source[ranked], return_index=True)[1]]
        self.lexicon = np.full(size, UNK, np.int32)
        self.lexicon[source[best]] = target[best]

    def translate(self, sources: Sentences) -> Sentences:
        """A word without a translation is copied."""
        positions = ranges(np.zeros_like(sources.lengths), sources.lengths)
        words = self.lexicon[sources.ids]
        words = np.where(words == UNK, copy_of(positions), words)
        return Sentences(words.astype(np.int32), sources.starts)

    def state(self) -> State:
        return {"lexicon": self.lexicon}

    def restore(self, state: State) -> None:
        self.lexicon = state["lexicon"]

    def parameters(self) -> int:
        return int(np.count_nonzero(self.lexicon))
