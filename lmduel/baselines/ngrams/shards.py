"""Count n-grams on disk, by the same sort as in memory: once for each order, by the word before.

Each occurrence is a record that carries the words around it, so a shard needs no other text and
can be counted anywhere. A shard holds the records of a range of first words. They arrive sorted by
the rest of the n-gram, so a word too common for one shard is sorted already, and is cut into many.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import kernel
from lmduel._util.scratch import DiskArray, Pages
from lmduel._util.threads import in_threads, most_waiting, spans, thread_count
from lmduel._util.workspace import BLOCK, Column, Readable, Workspace
from lmduel.baselines.ngrams.levels import Level
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.corpora.word_counts import count_words

# A record: the n-gram's suffix, its last word, the word after it, its first word, and those before.
_SUFFIX, _LAST, _NEXT, _FIRST = range(4)
_NONE = -1
_BYTES_PER_NGRAM = 16  # of a counted shard
_LARGEST_SHARD = 1 << 21  # records; a larger one only sorts more slowly
_SHARDS_SHARE = 0.7  # of the memory


class _Shard(NamedTuple):
    records: Ids
    low: int  # its first words are from `low` up to `high`
    high: int
    edges: Array  # of all the ranges of first words
    continues: bool  # whether the shard before it had the same word


class _Routed(NamedTuple):
    """Records for the next order, range by range."""

    records: Ids
    limits: Array


class _Counted(NamedTuple):
    ngrams: Ids  # (4, n-grams): suffix, last word, count, and how many different words follow
    continues: bool
    after_first: Ids  # the words that follow its first n-gram
    after_last: Ids
    routed: _Routed


def count_on_disk(
    ids: Readable, vocabulary: Vocabulary, order: int, space: Workspace, workers: Executor | None
) -> Iterator[Level]:
    size = len(vocabulary) + 1
    frequencies = count_words(ids, size)
    yield (unigrams := Level.of_unigrams(frequencies))
    if order == 1:
        return
    frequencies[vocabulary.bos] = 1 + (frequencies[vocabulary.eos] if vocabulary.eos >= 0 else 0)
    counter = _Counter(frequencies, order, space, workers)
    del frequencies
    followers = np.zeros(len(unigrams), np.int32)
    followers[vocabulary.bos] = counter.read_text(ids, vocabulary.eos)
    _, seen, _, seen_followers = counter.count_next_order()
    followers[seen[:]] = seen_followers[:]
    first = _running_totals(followers, space)
    for length in range(2, order + 1):
        suffix, words, count, next_followers = counter.count_next_order()
        level = Level(length, words, count, words if length == 2 else suffix, first)
        if length < order:
            first = _running_totals(next_followers, space)
        del suffix, next_followers
        yield level


class _Counter:
    def __init__(
        self, frequencies: Array, order: int, space: Workspace, workers: Executor | None
    ) -> None:
        assert space.memory and space.pages
        self.pages: Pages = space.pages
        self.order, self.length, self.workers = order, 0, workers
        record = 4 * (_FIRST + order)
        in_flight = most_waiting() * (record + _BYTES_PER_NGRAM) + thread_count() * record
        self.capacity = min(int(_SHARDS_SHARE * space.memory) // in_flight, _LARGEST_SHARD)
        self.edges = _edges(frequencies, self.capacity)
        self.waiting = self._new_ranges()

    def _new_ranges(self) -> deque[DiskArray]:
        width = _FIRST + self.order - self.length
        return deque(DiskArray(self.pages, np.int32, width=width) for _ in self.edges[1:])

    def _store(self, routed: _Routed) -> None:
        for waiting, (low, high) in zip(self.waiting, pairwise(routed.limits), strict=True):
            if low < high:
                waiting.append(routed.records[low:high])

    def read_text(self, ids: Readable, eos: int) -> int:
        """Make a record of each event. Returns how many different words begin a sentence."""
        bos = int(self.edges[-1]) - 1
        begins = np.zeros(bos, bool)

        def work(span: tuple[int, int]) -> _Routed:
            low, high = span
            lead = min(low, self.order)
            records = np.empty((high - low, _FIRST + 1 + self.order), np.int32)
            text = np.ascontiguousarray(ids[low - lead : high + 1], np.int32)
            _make_records(text, lead, eos, bos, records, begins)
            return _route(records, np.empty(records.size, np.int32), self.edges)

        for done, routed in enumerate(in_threads(work, spans(0, len(ids), self.capacity))):
            progress.report("sharding", done * self.capacity / len(ids))
            self._store(routed)
        return int(np.count_nonzero(begins))

    def count_next_order(self) -> list[DiskArray]:
        """The columns of `_Counted.ngrams`."""
        self.length += 1
        shards, total = self._shards(self.waiting), sum(map(len, self.waiting))
        self.waiting = self._new_ranges()
        columns = suffix, _, count, followers = [DiskArray(self.pages, np.int32) for _ in range(4)]
        done, after_last = 0, np.empty(0, np.int32)
        for counted in in_threads(_count_shard, shards, self.workers):
            is_split = int(counted.continues and counted.ngrams[0, 0] == suffix[-1:][0])
            if is_split:  # one n-gram's occurrences lie in two shards
                after_last = np.union1d(after_last, counted.after_first)
                count[-1:] += counted.ngrams[2, :1]
                followers[-1:] = np.array([len(after_last)])
            if counted.ngrams.shape[1] > is_split:
                after_last = counted.after_last
            first_place = np.int32(len(suffix) - is_split)
            for column, values in zip(columns, counted.ngrams, strict=True):
                column.append(values[is_split:])
            self._store(counted.routed._replace(records=_shifted(counted.routed, first_place)))
            done += int(counted.ngrams[2].sum())
            progress.report(f"counting {self.length}-grams", done / total)
        return columns

    def _shards(self, ranges: deque[DiskArray]) -> Iterator[_Shard]:
        for low, high in pairwise(self.edges.tolist()):
            records = ranges.popleft()  # so that its pages are free for the next order
            for start, stop in spans(0, len(records), self.capacity):
                yield _Shard(records[start:stop], low, high, self.edges, continues=start > 0)


def _shifted(routed: _Routed, first_place: np.int32) -> Ids:
    """A shard numbers its n-grams from 0, and only here is it known how many came before."""
    records = np.require(routed.records, requirements="W")
    records[:, _SUFFIX] += first_place
    return records


def _edges(frequencies: Array, capacity: int) -> Array:
    """Ranges of words that occur at most `capacity` times together, or of one commoner word."""
    before, edges = np.r_[0, np.cumsum(frequencies)], [0]
    while (low := edges[-1]) < len(frequencies):
        edges.append(max(low + 1, int(before.searchsorted(before[low] + capacity, "right")) - 1))
    return np.array(edges)


def _running_totals(values: Readable, space: Workspace) -> Column:
    """From 0, and so one longer."""
    totals, total = space.empty(len(values) + 1, np.int32), 0
    totals[:1] = np.zeros(1, np.int32)
    for low, high in spans(0, len(values), BLOCK):
        totals[low + 1 : high + 1] = sums = np.cumsum(values[low:high], dtype=np.int32) + total
        total = int(sums[-1])
    return totals


def _count_shard(shard: _Shard) -> _Counted:
    spare = np.require(shard.records, requirements="W")
    records = np.empty_like(spare)
    _sort_by_first_word(spare, shard.low, shard.high, records)
    ngrams = np.empty((4, len(records)), np.int32)
    ngrams = ngrams[:, : _group(records, shard.edges[-1], ngrams)]
    after_first = after_last = np.empty(0, np.int32)
    if shard.high - shard.low == 1:
        after_first = _different(records[: ngrams[2, 0], _NEXT])
        after_last = _different(records[-ngrams[2, -1] :, _NEXT])
    routed = _route(records, spare.reshape(-1), shard.edges)
    return _Counted(ngrams, shard.continues, after_first, after_last, routed)


def _different(words: Ids) -> Ids:
    return np.flatnonzero(np.bincount(words - _NONE)[1:]).astype(np.int32)


def _route(records: Ids, room: Ids, edges: Array) -> _Routed:
    """Without their first word, by the range of the word before it."""
    width = records.shape[1] - 1
    routed = room[: len(records) * width].reshape(-1, width)
    limits = np.zeros(len(edges), np.int64)
    if width > _FIRST:
        range_of = np.repeat(np.arange(len(edges) - 1, dtype=np.int32), np.diff(edges))
        _pass_on(records, range_of, limits, routed)
    return _Routed(routed[: limits[-1]], limits)


@kernel
def _make_records(text: Ids, lead: int, eos: int, bos: int, records: Ids, begins: Array) -> None:
    """Of the empty n-gram after each event. It has no first word, and 0 stands there."""
    for row in range(len(records)):
        at = lead + row
        word = text[at]
        records[row, _SUFFIX] = records[row, _FIRST] = 0
        records[row, _LAST] = records[row, _FIRST + 1] = word
        records[row, _NEXT] = text[at + 1] if word != eos and at + 1 < len(text) else _NONE
        for back in range(1, records.shape[1] - _FIRST - 1):
            is_start = back > at or text[at - back] == eos
            records[row, _FIRST + 1 + back] = bos if is_start else text[at - back]
        if records[row, _FIRST + 2] == bos:
            begins[word] = True


@kernel
def _sort_by_first_word(records: Ids, low: int, high: int, out: Ids) -> None:
    free = np.zeros(high - low + 1, np.int64)
    for row in range(len(records)):
        free[np.uint32(records[row, _FIRST] - low + 1)] += 1
    free = np.cumsum(free)
    for row in range(len(records)):
        word = np.uint32(records[row, _FIRST] - low)
        place = np.uint64(free[word])
        free[word] += 1
        for column in range(records.shape[1]):
            out[place, column] = records[row, column]


@kernel
def _group(records: Ids, size: int, ngrams: Ids) -> int:
    """Runs with one first word and one suffix become n-grams, whose places replace the suffixes."""
    last_followed = np.zeros(size + 1, np.int32)  # for each word, the n-gram that it last followed
    found = count = followers = 0
    word = suffix = _NONE
    for row in range(len(records)):
        same = (records[row, _FIRST] == word) & (records[row, _SUFFIX] == suffix)
        word, suffix = records[row, _FIRST], records[row, _SUFFIX]
        after = np.uint32(records[row, _NEXT] - _NONE)
        found += not same
        count = count * same + 1
        followers = followers * same + ((last_followed[after] != found) & (after > 0))
        last_followed[after], place = found, np.uint64(found - 1)
        ngrams[0, place], ngrams[1, place] = suffix, records[row, _LAST]
        ngrams[2, place], ngrams[3, place] = count, followers
        records[row, _SUFFIX] = place
    return found


@kernel
def _pass_on(records: Ids, range_of: Ids, limits: Array, out: Ids) -> None:
    bos = len(range_of) - 1  # nothing comes before it
    for row in range(len(records)):
        if records[row, _FIRST] != bos:
            limits[range_of[np.uint32(records[row, _FIRST + 1])] + 1] += 1
    limits[:] = np.cumsum(limits)
    free = limits.copy()
    for row in range(len(records)):
        if records[row, _FIRST] != bos:
            target = np.uint32(range_of[np.uint32(records[row, _FIRST + 1])])
            place = np.uint64(free[target])
            free[target] += 1
            for column in range(out.shape[1]):
                out[place, column] = records[row, column + (column >= _FIRST)]
