"""A row's scores as the length of a code for the text: its tokens, and its unknown words' bytes."""

from functools import cached_property

import numpy as np

from lmduel._util.arrays import Floats
from lmduel.baselines.speller import Speller
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.view import View
from lmduel.evaluation import bits_per_byte, by_position


class Code:
    """For all the rows of one view."""

    def __init__(self, view: View, corpus: Corpus) -> None:
        self.view, self.texts = view, corpus.texts
        self._spelled: dict[str, Floats] = {}

    @cached_property
    def speller(self) -> Speller:
        return Speller(self.view.spelling)

    def log_probs(self, split: str, scores: Floats) -> Floats:
        """Each event's log-probability, with that of its spelling."""
        if split not in self._spelled:
            spelled = np.zeros(len(scores))
            places, words = self.view.unknown_words(split)
            if words:
                spelled[places] = self.speller.log_probs(words)
            self._spelled[split] = spelled
        return scores + self._spelled[split]

    def bits_per_byte(self, split: str, scores: Floats) -> float:
        return bits_per_byte(self.log_probs(split, scores), self.texts[split].measure.size)

    def by_position(self, split: str, scores: Floats) -> Floats:
        """Over as many equal spans as the text has words, which pair up whatever the tokens."""
        measure = self.texts[split].measure
        ends = self.view.texts[split].token_ends(measure.line_sizes)
        return by_position(self.log_probs(split, scores), ends, max(measure.words, 1))
