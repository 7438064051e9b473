"""How often training saw each n-gram and each context, and the paper's bins of that."""

from dataclasses import dataclass

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel.baselines.ngrams.counts import count_ngrams
from lmduel.baselines.ngrams.trie import Match, Trie
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.model import State


@dataclass(frozen=True)
class Frequencies:
    trie: Trie
    count: Ids  # for each node
    total: Ids  # for each context, the events after it; then a 0, which ABSENT indexes

    @staticmethod
    def of(train: Ids, vocabulary: Vocabulary, order: int) -> "Frequencies":
        counts = count_ngrams(train, vocabulary, order)
        running = np.r_[0, np.cumsum(counts.count, dtype=np.int64)]
        total = np.append(np.diff(running[counts.trie.first]), 0).astype(np.int32)
        return Frequencies(counts.trie, counts.count, total)

    @staticmethod
    def from_state(state: State) -> "Frequencies":
        return Frequencies(Trie.from_state(state), state["count"], state["total"])

    def state(self) -> State:
        return self.trie.state() | {"count": self.count, "total": self.total}

    def match(self, ids: Ids, vocabulary: Vocabulary) -> Match:
        return self.trie.match_text(ids, 0, len(ids), vocabulary.eos)

    def context_counts(self, match: Match) -> Array:
        return self.total[match.contexts]

    def longest_context_count(self, match: Match) -> Array:
        """Near the start of a sentence, the longest context is the one that begins with `<s>`."""
        counts = self.context_counts(match)
        longest, from_bos = counts[-1], self.trie.bos
        for length in range(1, self.trie.order - 1):
            longest = np.where(match.contexts[length] >= from_bos, counts[length], longest)
            from_bos = int(self.trie.first[from_bos])
        return longest

    def bins(self, match: Match) -> Array:
        return self._bin(self.longest_context_count(match))

    @property
    def bin_count(self) -> int:
        return int(self._bin(np.zeros(1))[0]) + 1

    def _bin(self, count: Array) -> Array:
        """q = ceil(-log((1 + count) / T))."""
        return np.ceil(np.log(self.total[0] / (1.0 + count))).clip(0).astype(np.int64)
