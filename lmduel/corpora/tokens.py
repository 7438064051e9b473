"""Text as numbered tokens, before any vocabulary is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel._util.threads import spans

MARKERS = ["<unk>", "</s>", "<s>"]
UNK, EOS, BOS = range(3)
WRITTEN_UNKNOWNS = ("<unk>", "<UNK>")  # as a text may write it; KenLM takes both
NUMBER, NAME = "<num>", "<name>"  # what the news tokeniser makes of numbers and rare names
Scanned = tuple[Ids, Array]
"""A document's ids, and the line on which each of its sentences starts."""


@dataclass(frozen=True)
class Tokens:
    """`words[ids]` is the text. Every sentence ends in `</s>`, and `words` starts with MARKERS."""

    words: list[str]
    ids: Ids
    lines: Array  # the line on which each sentence starts, counted from 1
    documents: Array  # the document of each sentence, counted from 0

    @staticmethod
    def of_documents(words: list[str], parts: list[Scanned]) -> "Tokens":
        documents = np.repeat(np.arange(len(parts)), [len(lines) for _, lines in parts])
        if len(parts) == 1:
            return Tokens(words, *parts[0], documents)
        ids = np.concatenate([np.empty(0, np.int32), *(ids for ids, _ in parts)])
        lines = np.concatenate([np.empty(0, np.int64), *(lines for _, lines in parts)])
        return Tokens(words, ids, lines, documents)

    @staticmethod
    def pooled(texts: list["Tokens"]) -> "Tokens":
        """One text after another, each as one document."""
        words = dict.fromkeys(chain.from_iterable(text.words for text in texts))
        index = {word: number for number, word in enumerate(words)}
        numbers = [np.array([index[word] for word in text.words], np.int32) for text in texts]
        parts = [(new[text.ids], text.lines) for new, text in zip(numbers, texts, strict=True)]
        return Tokens.of_documents(list(words), parts)

    def __len__(self) -> int:
        return len(self.ids)

    def sentence_ends(self) -> Array:
        """The position just after each `</s>`."""
        return np.flatnonzero(self.ids == EOS) + 1

    def sentences(self, as_stream: bool = False) -> list[list[str]]:
        """The words of each sentence, or those of all as one."""
        ids = self.ids[self.ids != EOS] if as_stream else self.ids
        words = np.array(self.words, object)[ids].tolist()
        ends = np.flatnonzero(ids == EOS).tolist()
        if len(ids) and ids[-1] != EOS:
            ends.append(len(ids))
        return [words[before + 1 : end] for before, end in pairwise([-1, *ends])]

    def by_document(self) -> "Tokens":
        """With each document as one sentence."""
        is_last = np.diff(self.documents, append=-1) != 0
        ids = np.delete(self.ids, self.sentence_ends()[~is_last] - 1)
        return Tokens(self.words, ids, np.ones_like(self.lines[is_last]), self.documents[is_last])

    def without_last(self) -> "Tokens":
        """With the last sentence left open."""
        return replace(self, ids=self.ids[:-1])

    def respell(self, pieces: Sequence[Sequence[str]]) -> "Tokens":
        """Replace each word, markers apart, by its pieces. Work follows types, not tokens."""
        pieces = [*([marker] for marker in MARKERS), *pieces]
        flat = list(chain.from_iterable(pieces))
        index = {word: number for number, word in enumerate(dict.fromkeys(flat))}
        numbers = np.fromiter(map(index.__getitem__, flat), np.int32, len(flat))
        lengths = np.fromiter(map(len, pieces), np.int64, len(pieces))
        starts = np.cumsum(lengths) - lengths
        blocks = (self.ids[low:high] for low, high in spans(0, len(self), 1 << 18))
        ids = np.concatenate(
            [self.ids[:0], *(numbers[ranges(starts[b], lengths[b])] for b in blocks)]
        )
        return replace(self, words=list(index), ids=ids)

    def select(self, sentences: Array) -> "Tokens":
        """The given sentences, in the given order."""
        ends = self.sentence_ends()
        lengths = np.diff(ends, prepend=0)[sentences]
        ids = self.ids[ranges(ends[sentences] - lengths, lengths)]
        return Tokens(self.words, ids, self.lines[sentences], self.documents[sentences])

    def cut(self, position: int) -> tuple["Tokens", "Tokens"]:
        """Both sides of `position`. A sentence that is cut through becomes two."""
        head, tail = self.ids[:position], self.ids[position:]
        whole = int(np.count_nonzero(head == EOS))
        broken = bool(position and head[-1] != EOS)
        if broken:
            head = np.append(head, np.int32(EOS))
        before, after = slice(whole + broken), slice(whole, None)
        return (
            Tokens(self.words, head, self.lines[before], self.documents[before]),
            Tokens(self.words, tail, self.lines[after], self.documents[after]),
        )

    def as_stream(self, places: Array | slice) -> "Tokens":
        """Some of the tokens that are left without `</s>`."""
        ids = self.ids[self.ids != EOS][places]
        return Tokens(self.words, ids, self.lines[:0], self.documents[:0])


def ranges(starts: Array, lengths: Array) -> Array:
    """`range(start, start + length)` for each pair, joined."""
    positions = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    positions += np.arange(len(positions))
    return positions
