"""What a row with a closed vocabulary must spell, and what its speller may learn from."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from lmduel._util.arrays import Ids
from lmduel.corpora.lossless import KEPT
from lmduel.corpora.names import SPACE
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.tokens import EOS, MARKERS, UNK, WRITTEN_UNKNOWNS, Tokens
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.corpora.word_counts import count_words

LETTERS = Vocabulary([*MARKERS[: EOS + 1], *map(str, range(256))], Tokenizer())
"""Bytes, and `</s>` for the end of a word."""


@dataclass(frozen=True)
class Spelling:
    words: list[str]  # the different words of the training text
    written: Counter[str]  # how often it wrote `<unk>` or `<UNK>` itself
    others: int  # how many other unknown words a text of its size can be expected to have

    @staticmethod
    def of(train: Tokens, vocabulary: Vocabulary) -> "Spelling":
        counts = count_words(train.ids, len(train.words))
        written: Counter[str] = Counter()
        for word in set(WRITTEN_UNKNOWNS) & set(train.words):
            written[word] = int(counts[train.words.index(word)])
            counts[train.words.index(word)] = 0
        counts[: len(MARKERS)] = 0
        is_unknown = vocabulary.lookup(train.words) == UNK
        others = max(int(counts[is_unknown].sum()), int(np.count_nonzero(counts == 1)), 1)
        words = [train.words[number] for number in np.flatnonzero(counts).tolist()]
        return Spelling(words, +written, others)

    @staticmethod
    def pooled(spellings: list["Spelling"]) -> "Spelling":
        words = dict.fromkeys(word for one in spellings for word in one.words)
        written = sum((one.written for one in spellings), Counter[str]())
        return Spelling(list(words), written, sum(one.others for one in spellings))


def letters_of(words: list[str]) -> Ids:
    """The words' bytes as ids in LETTERS, with `</s>` after each word."""
    # No name holds a space or a newline, and no UTF-8 the byte 255, so nothing is lost here.
    data = "".join(f"{word}\n" for word in words).replace(SPACE, " ").encode()
    codes = np.frombuffer(data.replace(KEPT.encode(), b"\xff"), np.uint8)
    return np.where(codes == ord("\n"), EOS, codes.astype(np.int32) + EOS + 1).astype(np.int32)
