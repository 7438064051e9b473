"""The correction for words that are in the vocabulary but not in the training text.

The model underneath does not know them: to it they are `<unk>`. They divide among themselves the
share of its `<unk>` that they have in the validation text.
"""

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.corpora.tokens import UNK
from lmduel.corpora.vocabulary import Vocabulary, count_words
from lmduel.model import Model, Settings, State, Training


def seen_only(vocabulary: Vocabulary, train: Ids) -> tuple[Vocabulary, Ids]:
    """The words of the training text, and each word's id among them."""
    seen = np.flatnonzero(count_words(train, len(vocabulary)))
    reduced = Vocabulary.of((vocabulary.words[word] for word in seen), vocabulary.tokenizer)
    return reduced, reduced.lookup(vocabulary.words)


class NeverSeenShare(Model):
    settings: Settings
    needs_valid = True

    def fit(self, data: Training) -> None:
        self.parts = list(data.parts)
        self.reduced = self.parts[0].vocabulary.lookup(self.vocabulary.words)
        never_seen = self.reduced == UNK
        unknown = np.count_nonzero(never_seen[data.valid])
        never_seen[UNK] = False
        share = float(np.count_nonzero(never_seen[data.valid]) + 0.5) / float(unknown + 1)
        self.share = np.where(never_seen, share / np.count_nonzero(never_seen), 1)
        self.share[UNK] = 1 - share
        self.details["share"] = share

    def log_probs(self, ids: Ids) -> Floats:
        return self.parts[0].scored(self.reduced[ids]) + np.log(self.share)[ids]

    def score_each_line(self, ids: Ids, starts: Array) -> Floats:
        return self.parts[0].log_probs_alone(self.reduced[ids], starts) + np.log(self.share)[ids]

    def distribution(self, history: Ids) -> Floats:
        return self.parts[0].distribution(self.reduced[history])[self.reduced] * self.share

    def state(self) -> State:
        return {"reduced": self.reduced, "share": self.share}

    def restore(self, state: State) -> None:
        self.reduced, self.share = state["reduced"], state["share"]

    def forgets_at_sentence_end(self) -> bool:
        return self.parts[0].forgets_at_sentence_end()
