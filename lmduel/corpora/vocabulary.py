"""The words that a model predicts, and the way from text to their ids."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel._util.threads import spans
from lmduel.corpora.sources import Source, column_if_table, documents
from lmduel.corpora.tokenizer import SPACE, Tokenizer
from lmduel.corpora.tokens import EOS, MARKERS, NAME, UNK, Tokens
from lmduel.corpora.wordtable import WordTable
from lmduel.errors import InputError

LARGEST_VOCABULARY = 50_000_000


@dataclass(frozen=True)
class Vocabulary:
    """`<unk>` is word 0 and `</s>`, where there are sentences, word 1.

    `<s>` is never predicted, so it is not a word; as context it has the id `len(vocabulary)`.
    """

    words: list[str] = field(repr=False)
    tokenizer: Tokenizer = field(default_factory=Tokenizer)

    @staticmethod
    def of(words: Iterable[str], tokenizer: Tokenizer) -> "Vocabulary":
        """The markers that `tokenizer` calls for, then `words` without repeats."""
        reserved = _reserved(tokenizer)
        distinct = dict.fromkeys(words)
        for marker in (*MARKERS, *reserved):
            distinct.pop(marker, None)
        if len(distinct) > LARGEST_VOCABULARY:
            raise InputError(
                f"{len(distinct):,} words are more than the limit of {LARGEST_VOCABULARY:,}; "
                "set --max-vocab or --min-count"
            )
        return Vocabulary([*reserved, *distinct], tokenizer)

    @staticmethod
    def learn(
        tokens: Tokens, tokenizer: Tokenizer, min_count: int | None, max_size: int | None = None
    ) -> "Vocabulary":
        """The commonest words of a text; of two equally common, the earlier comes first."""
        counts = count_words(tokens.ids, len(tokens.words))
        unknown, counts[: len(MARKERS)] = counts[UNK], 0
        if min_count is None:
            # Where <unk> is already about as common as rare words, someone has made the cut.
            min_count = 1 if unknown >= max(1, np.count_nonzero(counts == 1)) else 2
        if tokenizer.name == "news":
            counts[[word != word.lower() and word != "I" for word in tokens.words]] = 0
        first_seen = np.full(len(counts), len(tokens))
        for low, high in spans(0, len(tokens), 1 << 20):
            np.minimum.at(first_seen, tokens.ids[low:high], np.arange(low, high))
        ranked = np.lexsort((first_seen, -counts))[: np.count_nonzero(counts >= min_count)]
        words = [tokens.words[number] for number in ranked.tolist()]
        if tokenizer.name == "news":
            words = [word.lower() for word in words]
        if max_size is not None:
            words = words[: max(0, max_size - len(_reserved(tokenizer)))]
        return Vocabulary.of(words, tokenizer)

    def __len__(self) -> int:
        return len(self.words)

    @property
    def eos(self) -> int:
        """The id of `</s>`, or -1 for text that is one stream."""
        return -1 if self.tokenizer.sentences == "none" else EOS

    @property
    def bos(self) -> int:
        return len(self.words)

    @cached_property
    def index(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words)), strict=True))

    @cached_property
    def _table(self) -> WordTable:
        return WordTable(self.words)

    def lookup(self, words: list[str]) -> Ids:
        """Each word's id, or that of `<unk>`."""
        if self.tokenizer.name == "news":
            name = self.index[NAME]
            found = (self.index.get(w.lower(), UNK if w == w.lower() else name) for w in words)
            return np.fromiter(found, np.int32, len(words))
        return self._table.find(words)

    def events(self, tokens: Tokens) -> Ids:
        ids = tokens.ids if self.eos == EOS else tokens.ids[tokens.ids != EOS]
        return self.lookup(tokens.words)[ids]

    def encode(self, source: Source, encoding: str = "utf-8", column: str | None = None) -> Ids:
        """The events of a file, a folder or a list of lines."""
        column = column_if_table(source, column)
        return self.events(self.tokenizer.read(documents(source, encoding, column))[0])

    def history(self, text: str) -> Ids:
        """The events of an unfinished sentence."""
        ids = self.events(replace(self.tokenizer, sentences="lines").read(documents([text]))[0])
        ids = ids if self.eos < 0 else ids[:-1]
        if self.tokenizer.name == "chars" and len(ids) and text[-1].isspace():
            ids = np.append(ids, self.lookup([SPACE]))
        return ids

    def sentence_starts(self, ids: Ids) -> Array:
        return np.r_[0, np.flatnonzero(ids[:-1] == self.eos) + 1]


def count_words(ids: Ids, size: int) -> Array:
    """`np.bincount` without its 64-bit copy of the whole text."""
    counts = np.zeros(size, np.int64)
    for low, high in spans(0, len(ids), max(size, 1 << 20)):
        counts += np.bincount(ids[low:high], minlength=size)
    return counts


def _reserved(tokenizer: Tokenizer) -> list[str]:
    markers = MARKERS[: EOS if tokenizer.sentences == "none" else EOS + 1]
    return [*markers, NAME] if tokenizer.name == "news" else markers
