"""A row's scores as the length of a code for the text: its tokens, and its unknown words' bytes.

A model that met few unknown words in training gives `<unk>` too little, and would lose to one with
a smaller vocabulary for that alone. So every row's code also escapes straight to spelling, with a
probability that is tuned on validation.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from lmduel._util.arrays import Array, Floats
from lmduel.baselines.escape import tune_escape, with_escape
from lmduel.baselines.speller import Speller
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.view import View
from lmduel.evaluation import bits_per_byte


@dataclass(frozen=True)
class _Spelled:
    places: Array  # of the events that are spelled
    choices: Floats  # for each event: what follows `<unk>`, a written one or spelling
    letters: Floats  # for each event


class Code:
    """For all the rows of one view. A row's `scores` are its log-probabilities, by split."""

    def __init__(self, view: View, corpus: Corpus) -> None:
        self.view, self.corpus, self.texts = view, corpus, corpus.texts
        self._spelled = cache(self._spell)

    @cached_property
    def speller(self) -> Speller:
        return Speller(self.view.spelling)

    def escape(self, valid_scores: Floats) -> float:
        spelled = self._spelled("valid")
        return tune_escape(valid_scores + spelled.choices, spelled.places)

    def log_probs(self, split: str, scores: dict[str, Floats]) -> Floats:
        """Each event's log-probability, with that of its spelling."""
        spelled, escape = self._spelled(split), self.escape(scores["valid"])
        chosen = with_escape(scores[split] + spelled.choices, spelled.places, escape)
        return chosen + spelled.letters

    def bits_per_byte(self, split: str, scores: dict[str, Floats]) -> float:
        return bits_per_byte(self.log_probs(split, scores), self.texts[split].measure.size)

    def word_bits(self, scores: dict[str, Floats]) -> Floats:
        """The surprisal of each word of the test text. They pair up whatever the tokens."""
        bits = -self.log_probs("test", scores) / math.log(2)
        return np.bincount(self._word_of_event, bits, len(self.corpus.test_words.spellings)).astype(
            float
        )

    @cached_property
    def _word_of_event(self) -> Array:
        return self.corpus.test_words.of_events(self.view.texts["test"])

    def _spell(self, split: str) -> _Spelled:
        choices, letters = np.zeros((2, len(self.view.events[split])))
        places, words = self.view.unknown_words(split)
        if words:
            written, spelled = self.speller.written, self.speller.spelled
            choices[places] = [math.log(written.get(word, spelled)) for word in words]
            places = places[[word not in written for word in words]]
            letters[places] = self.speller.log_probs([w for w in words if w not in written])
        firsts, borrowed = self.view.borrowed_words(split)
        if borrowed:
            letters[firsts] = self.speller.log_probs(borrowed)
        return _Spelled(places, choices, letters)
