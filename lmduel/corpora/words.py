"""A text's words, and the word that each of a row's tokens belongs to.

Words stand between spaces, and each line's end is one more. Bytes other than spaces are counted on
both sides, since tokenisers differ in what they make of a space.
"""

from typing import NamedTuple

import numpy as np

from lmduel._util.arrays import Array
from lmduel.corpora.text import Text
from lmduel.corpora.tokens import EOS, MARKERS

LINE_END = MARKERS[EOS]


class Words(NamedTuple):
    spellings: list[str]
    documents: Array  # counted from 1, as are the lines of each
    lines: Array
    ends: Array  # how many bytes, spaces apart, each word and those before it have
    line_ends: Array  # the same for each line

    @staticmethod
    def of(text: Text) -> "Words":
        is_stream = text.tokenizer.sentences == "none"
        spellings, sizes, counts = list[str](), list[int](), list[int]()
        for line in text.lines():
            words = line.encode().split()
            spellings += [word.decode() for word in words] + ([] if is_stream else [LINE_END])
            sizes += [len(word) for word in words] + ([] if is_stream else [1])
            counts.append(len(words) + (not is_stream))
        documents, lines = ([0], [1]) if is_stream else (text.tokens.documents, text.tokens.lines)
        ends = np.cumsum(sizes)
        places = np.repeat(documents, counts) + 1, np.repeat(lines, counts)
        return Words(spellings, *places, ends, ends[np.cumsum(counts) - 1])

    def of_events(self, text: Text) -> Array:
        """For each event of the same text in a row's tokens, the word that holds its last byte.

        A token of nothing but spaces goes with the word after it.
        """
        tokenizer, ids = text.tokenizer, text.tokens.ids
        sizes = np.array([len(b"".join(tokenizer.bytes_of(w).split())) for w in text.tokens.words])
        sizes[EOS] = 1
        if tokenizer.sentences == "none":
            ids = ids[ids != EOS]
        ends = np.cumsum(sizes[ids])
        line_ends = np.r_[ends[:-1][ids[:-1] == EOS], ends[-1]]
        # Where a tokeniser's decoder rewrites text, the difference is spread over that line.
        ends = np.rint(np.interp(ends, np.r_[0, line_ends], np.r_[0, self.line_ends]))
        return self.ends.searchsorted(ends + (sizes[ids] == 0)).clip(max=len(self.ends) - 1)
