"""The spelling of an unknown word: Kneser-Ney over the bytes of the training text's words.

Each different word counts once, since new words resemble rare ones more than common ones.
"""

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Floats
from lmduel.baselines.kneser_ney import KneserNey
from lmduel.baselines.ngrams.smoother import SmootherSettings
from lmduel.corpora.spelling import LETTERS, Spelling, letters_of
from lmduel.model import Training

ORDER = 6


class Speller:
    """p(word | <unk>). First it chooses between a `<unk>` that the text wrote and spelling."""

    def __init__(self, spelling: Spelling) -> None:
        total = spelling.written.total() + spelling.others
        self.written = {word: count / total for word, count in spelling.written.items()}
        self.spelled = spelling.others / total
        self.letters = KneserNey(LETTERS, SmootherSettings(n=ORDER))
        train = letters_of(spelling.words)
        with progress.silenced():
            self.letters.fit(Training(train, train[:0]))

    def log_probs(self, words: list[str]) -> Floats:
        """Of the words' letters, once spelling has been chosen."""
        if not words:
            return np.empty(0)
        distinct = list(dict.fromkeys(words))
        letters = letters_of(distinct)
        totals = np.add.reduceat(self.letters.log_probs(letters), LETTERS.sentence_starts(letters))
        found = dict(zip(distinct, totals.tolist(), strict=True))
        return np.array([found[word] for word in words])
