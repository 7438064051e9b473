"""How often a text has each word: all that choosing a vocabulary needs to know of it."""

from dataclasses import dataclass

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import kernel
from lmduel._util.threads import spans
from lmduel._util.workspace import Readable

_BLOCK = 1 << 20


@dataclass(frozen=True)
class WordCounts:
    words: list[str]  # MARKERS come first
    counts: Array
    first_seen: Array  # each word's first place in the text

    @staticmethod
    def of(words: list[str], ids: Readable) -> "WordCounts":
        counts, first_seen = np.zeros(len(words), np.int64), np.full(len(words), len(ids))
        for low, high in spans(0, len(ids), _BLOCK):
            _note_words(np.ascontiguousarray(ids[low:high], np.int32), low, counts, first_seen)
        return WordCounts(words, counts, first_seen)


def count_words(ids: Readable, size: int) -> Array:
    """`np.bincount` without its 64-bit copy of the whole text."""
    counts = np.zeros(size, np.int64)
    for low, high in spans(0, len(ids), max(size, _BLOCK)):
        counts += np.bincount(ids[low:high], minlength=size)
    return counts


@kernel
def _note_words(ids: Ids, start: int, counts: Array, first_seen: Array) -> None:
    for place, word in enumerate(ids):
        if not counts[word]:
            first_seen[word] = start + place
        counts[word] += 1
