"""What all models over a trie share: they score matches, whichever way those were found."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from pydantic import Field

from lmduel._util.arrays import Floats, Ids
from lmduel._util.threads import over_spans
from lmduel.baselines.ngrams.budget import require_room_to_count
from lmduel.baselines.ngrams.trie import Match, Trie
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.model import HIGHEST_ORDER, Model, Settings


class OrderSettings(Settings):
    n: int = Field(default=3, ge=1, le=HIGHEST_ORDER)

    bytes_per_ngram: ClassVar[int] = 60  # at the peak of fitting

    def check(self, vocabulary: Vocabulary, train: Ids) -> None:
        require_room_to_count(train, vocabulary.eos, self.n, self.bytes_per_ngram)


class NgramModel(Model):
    trie: Trie

    @abstractmethod
    def score(self, match: Match) -> Floats:
        """The log-probability of each matched query."""

    def log_probs(self, ids: Ids) -> Floats:
        scores = np.empty(len(ids))

        def work(low: int, high: int) -> None:
            scores[low:high] = self.score(self.trie.match_text(ids, low, high, self.vocabulary.eos))

        over_spans(work, 0, len(ids), 1 << 14)
        return scores

    def distribution(self, history: Ids) -> Floats:
        return np.exp(self.score(self.trie.match_every_word(self._from_start(history))))

    def _from_start(self, history: Ids) -> Ids:
        return np.array([self.vocabulary.bos, *self.relevant_history(history).tolist()], np.int32)

    def longest_context(self) -> int:
        return self.trie.order - 1

    def forgets_at_sentence_end(self) -> bool:
        return True
