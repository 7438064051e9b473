"""Skip n-grams: Kneser-Ney given chosen earlier words, backing off from the farthest."""

import numpy as np
from pydantic import Field, PositiveInt, field_validator

from lmduel._util.arrays import Floats, Ids
from lmduel._util.memory import require_memory
from lmduel._util.workspace import Workspace
from lmduel.baselines.kneser_ney import KneserNey
from lmduel.baselines.ngrams.assemble import assemble
from lmduel.baselines.ngrams.counts import Counts
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.model import HIGHEST_ORDER, Model, Settings, State, Training


class SkipSettings(Settings):
    words: tuple[PositiveInt, ...] = Field(
        default=(2,), min_length=1, max_length=5
    )  # how far back each is

    @field_validator("words")
    @classmethod
    def _distinct_and_near(cls, value: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(value)) < len(value) or max(value) >= HIGHEST_ORDER:
            raise ValueError(f"give different distances below {HIGHEST_ORDER}, such as 1/3")
        return tuple(sorted(value))

    def check(self, vocabulary: Vocabulary, train: Ids) -> None:
        needed = 60 * len(train) * (len(self.words) + 1) ** 2
        require_memory(needed, "this skip n-gram", "give fewer distances or use less text")


class _Table(KneserNey):
    adjusts_counts = False  # it is given continuation counts


class SkipNgram(Model):
    settings: SkipSettings

    def _histories(self, ids: Ids) -> Ids:
        """(events, distances), farthest first; `<s>` stands for what is before the sentence."""
        distances = np.array(self.settings.words[::-1])
        back = np.arange(len(ids))[:, None] - distances
        in_sentence = distances <= self.vocabulary.words_before(ids)[:, None]
        return np.where(in_sentence, ids[back.clip(0)], np.int32(self.vocabulary.bos))

    def fit(self, data: Training) -> None:
        rows = np.c_[self._histories(data.train), data.train]
        lower = [rows[:0, :length] for length in range(2, rows.shape[1])]
        trie, suffix, nodes = assemble(len(self.vocabulary), [*lower, rows])
        count = np.bincount(nodes[-1], minlength=len(trie)).astype(np.int32)
        for length in range(trie.order, 1, -1):  # below the top, continuation counts
            level = trie.level(length)
            np.add.at(count, suffix[level][count[level] > 0], np.int32(1))
        self.table = _Table(self.vocabulary)
        self.table.smooth(Counts(trie, count, suffix).levels(), Workspace())
        self.notes += self.table.notes

    def log_probs(self, ids: Ids) -> Floats:
        return self.table.score(self.table.trie.match_rows(self._histories(ids), ids))

    def distribution(self, history: Ids) -> Floats:
        recent = self._histories(np.append(history[-HIGHEST_ORDER:], np.int32(0)))[-1]
        return np.exp(self.table.score(self.table.trie.match_every_word(recent)))

    def state(self) -> State:
        return self.table.state()

    def restore(self, state: State) -> None:
        self.table = _Table(self.vocabulary)
        self.table.restore(state)

    def parameters(self) -> int:
        return self.table.parameters()

    def longest_context(self) -> int:
        return max(self.settings.words)

    def forgets_at_sentence_end(self) -> bool:
        return True
