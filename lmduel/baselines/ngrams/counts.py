"""Count n-grams in memory, in time linear in the text.

The k-grams of the text are kept in sorted order. A stable counting sort by the word before each
gives the (k+1)-grams in sorted order, each still knowing the k-gram that is its suffix.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import kernel
from lmduel._util.threads import in_threads, thread_count
from lmduel.baselines.ngrams.levels import Level
from lmduel.baselines.ngrams.trie import Trie
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.corpora.word_counts import count_words


@dataclass(frozen=True)
class Counts:
    trie: Trie
    count: Ids  # how often each node's n-gram occurs; 0 for <s> alone
    suffix: Ids  # each node without its first word

    def levels(self) -> Iterator[Level]:
        trie = self.trie
        for length in range(1, trie.order + 1):
            nodes, (low, high) = trie.level(length), trie.span(length - 1)
            suffix, first = self.suffix[nodes] - low, trie.first[low : high + 1] - high
            yield Level(length, trie.words[nodes], self.count[nodes], suffix, first)


@dataclass(frozen=True)
class _Level:
    """The n-grams of one length. Links are positions in the level below."""

    words: Ids
    count: Ids
    suffix: Ids
    parent: Ids
    starts: Array  # where the n-grams that begin with each word start


def count_ngrams(ids: Ids, vocabulary: Vocabulary, order: int) -> Counts:
    root = np.zeros(1, np.int32)
    words, counts, suffixes, firsts = [root - 1], [root + len(ids)], [root], [root + 1]
    bounds = [0, 1]
    for level in count_in_memory(ids, vocabulary, order):
        words.append(level.words[:])
        counts.append(level.count[:])
        suffixes.append(level.suffix[:] + bounds[-2])
        firsts.append(level.first[1:] + bounds[-1])
        bounds.append(bounds[-1] + len(level))
    trie = Trie(_joined(words), _joined(firsts), np.array(bounds))
    return Counts(trie, _joined(counts), _joined(suffixes))


def count_in_memory(ids: Ids, vocabulary: Vocabulary, order: int) -> Iterator[Level]:
    contexts = 1
    for length, level in enumerate(
        _levels(np.ascontiguousarray(ids, np.int32), vocabulary, order), 1
    ):
        progress.report("counting", length / order)
        first = np.zeros(contexts + 1, np.int32)
        _child_ends(level.parent, first[1:])
        contexts = len(level.words)
        yield Level(length, level.words, level.count, level.suffix, first)


def _joined(parts: list[Ids]) -> Ids:
    whole = np.concatenate(parts)
    parts.clear()
    return whole


def _levels(ids: Ids, vocabulary: Vocabulary, order: int) -> Iterator[_Level]:
    size = len(vocabulary) + 1
    to_root = np.zeros(size, np.int32)
    frequencies = count_words(ids, size).astype(np.int32)
    level = _Level(np.arange(size, dtype=np.int32), frequencies, to_root, to_root, np.arange(size))
    yield level
    if order == 1:
        return
    # An occurrence is (where the n-gram begins, its place in the level). Sorting the empty
    # n-grams that begin after each event by the word before them gives the unigrams.
    occurrences, spare = np.zeros((2, len(ids), 2), np.int32)
    occurrences[:, 0] = np.arange(1, len(ids) + 1, dtype=np.int32)
    before = ids.copy()
    for length in range(1, order + 1):
        eos = vocabulary.eos if length > 1 else -1
        ends, types = _sort_by_word_before(ids, eos, size, occurrences, before, spare)
        occurrences, spare = spare[: len(occurrences)], occurrences
        if length == 1:
            occurrences[:, 1] = np.repeat(level.words, frequencies)
            continue
        level = _number(occurrences, ends, types, level)
        if length == order:
            break
        yield level
        occurrences = occurrences[: ends[-2]]  # nothing comes before <s>, which sorts last
    del occurrences, spare, before  # the longest n-grams are smoothed in their room
    yield level


def _shares(total: int) -> Array:
    return np.linspace(0, total, (thread_count() if total > 1 << 17 else 1) + 1).astype(np.int64)


def _sort_by_word_before(
    ids: Ids, eos: int, size: int, occurrences: Ids, before: Ids, out: Ids
) -> tuple[Array, Array]:
    """Where each word's occurrences end in `out`, and how many different n-grams they are."""
    cuts = _shares(len(occurrences))
    cuts[1:-1] = occurrences[:, 1].searchsorted(occurrences[cuts[1:-1], 1])  # keep n-grams whole
    pieces = [(occurrences[low:high], before[low:high]) for low, high in pairwise(cuts)]
    tallies = np.array(list(in_threads(lambda piece: _look_back(ids, eos, size, *piece), pieces)))
    tokens = tallies[:, :, 0]
    ends = np.cumsum(tokens.sum(axis=0))
    free = ends - np.cumsum(tokens[::-1], axis=0)[::-1]
    list(in_threads(lambda at: _scatter(*pieces[at], free[at], out), range(len(pieces))))
    return ends, tallies[:, :, 1].sum(axis=0)


def _number(occurrences: Ids, ends: Array, types: Array, below: _Level) -> _Level:
    starts = np.r_[0, np.cumsum(types)]
    words, count, suffix, parent = (np.empty(starts[-1], np.int32) for _ in range(4))
    limits = np.r_[0, ends]

    def work(span: tuple[int, int]) -> None:
        _group(occurrences, limits, starts, *span, count, suffix)
        _link(suffix, starts, *span, below.words, below.parent, words, parent)
        _find_parents(starts, *span, below.starts, below.suffix, parent)

    cuts = np.r_[limits.searchsorted(_shares(len(occurrences))[:-1]), len(ends)]
    list(in_threads(work, pairwise(cuts.tolist())))
    return _Level(words, count, suffix, parent, starts)


@kernel
def _look_back(ids: Ids, eos: int, size: int, occurrences: Ids, before: Ids) -> Ids:
    """Fill in the word before each occurrence. Per word: tokens, types, and the last n-gram."""
    for at in range(len(occurrences)):
        begin = occurrences[at, 0]
        word = ids[begin - 1]
        before[at] = size - 1 if (begin == 0) | (word == eos) else word
    tally = np.zeros((size, 3), np.int32)
    for at in range(len(occurrences)):
        row, ngram = np.uint32(before[at]), occurrences[at, 1] + 1
        tally[row, 0] += 1
        tally[row, 1] += tally[row, 2] != ngram
        tally[row, 2] = ngram
    return tally


@kernel
def _scatter(occurrences: Ids, before: Ids, free: Array, out: Ids) -> None:
    for at in range(len(occurrences)):
        word = np.uint32(before[at])
        place = np.uint64(free[word])
        free[word] += 1
        out[place, 0], out[place, 1] = occurrences[at, 0] - 1, occurrences[at, 1]


@kernel
def _group(
    occurrences: Ids, limits: Array, starts: Array, low: int, high: int, count: Ids, suffix: Ids
) -> None:
    """Runs with one first word and one suffix become n-grams."""
    for word in range(low, high):
        ngram, current, run = starts[word] - 1, -1, 0
        for at in range(limits[word], limits[word + 1]):
            same = occurrences[at, 1] == current
            current = occurrences[at, 1]
            ngram += not same
            run = run * same + 1
            count[ngram], suffix[ngram], occurrences[at, 1] = run, current, ngram


@kernel
def _link(
    suffix: Ids,
    starts: Array,
    low: int,
    high: int,
    words_below: Ids,
    parent_below: Ids,
    words: Ids,
    middle: Ids,
) -> None:
    """An n-gram ends as its suffix does, and its middle is its suffix's parent."""
    for ngram in range(starts[low], starts[high]):
        link = np.uint32(suffix[ngram])
        words[ngram], middle[ngram] = words_below[link], parent_below[link]


@kernel
def _find_parents(
    starts: Array, low: int, high: int, starts_below: Array, suffix_below: Ids, middle: Ids
) -> None:
    """Replace each middle by the parent: the n-gram with that suffix and the same first word."""
    for word in range(low, high):
        parent = starts_below[word]
        for ngram in range(starts[word], starts[word + 1]):
            parent += suffix_below[parent] != middle[ngram]
            while suffix_below[parent] != middle[ngram]:
                parent += 1
            middle[ngram] = parent


@kernel
def _child_ends(parent: Ids, ends: Ids) -> None:
    for child in range(len(parent)):
        ends[parent[child]] = child + 1
    end = 0
    for at in range(len(ends)):
        ends[at] = end = max(end, ends[at])
