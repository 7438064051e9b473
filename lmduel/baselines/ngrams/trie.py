"""N-grams as one sorted tree in flat arrays, and look-ups in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import kernel
from lmduel._util.instructions import WINDOW, matching_bits, prefetch, trailing_zeros
from lmduel._util.threads import over_spans
from lmduel.model import State

ABSENT = -1
_LANES = 512


class Match(NamedTuple):
    """For each query, row k holds the node of its last k history words, alone and with the word."""

    contexts: Ids  # (order, queries), or (order, 1) where all have one history
    ngrams: Ids  # (order, queries)


@dataclass(frozen=True)
class Trie:
    """Node 0 is the empty context. Node w + 1 is word w, and the last unigram is `<s>`.

    Nodes are sorted by length, then parent, then word. Every n-gram's prefix and suffix is a node.
    """

    words: Ids  # each node's last word
    first: Ids  # the children of a node are first[node] : first[node + 1]
    bounds: Array  # the n-grams of length k are bounds[k] : bounds[k + 1]

    @staticmethod
    def of_unigrams(size: int) -> "Trie":
        words = np.arange(-1, size + 1, dtype=np.int32)
        return Trie(words, np.array([1, size + 2], np.int32), np.array([0, 1, size + 2]))

    @staticmethod
    def from_state(state: State) -> "Trie":
        return Trie(state["words"], state["first"], state["bounds"])

    def state(self) -> State:
        return {"words": self.words, "first": self.first, "bounds": self.bounds}

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def order(self) -> int:
        return len(self.bounds) - 2

    @cached_property
    def bos(self) -> int:
        """The node of `<s>`."""
        return int(self.bounds[2]) - 1

    def span(self, length: int) -> tuple[int, int]:
        return int(self.bounds[length]), int(self.bounds[length + 1])

    def level(self, length: int) -> slice:
        return slice(*self.span(length))

    def parents(self, length: int) -> Ids:
        """The context of each n-gram of this length."""
        low, high = self.span(length - 1)
        return np.repeat(np.arange(low, high, dtype=np.int32), np.diff(self.first[low : high + 1]))

    def child_counts(self, nodes: Ids) -> Ids:
        return self.first[nodes + 1] - self.first[nodes]

    def children(self, parents: Ids, words: Ids) -> Ids:
        nodes = np.empty(len(words), np.int32)
        parents, words = np.ascontiguousarray(parents), np.ascontiguousarray(words)

        def search(low: int, high: int) -> None:
            search_children(
                self.words, self.first, parents[low:high], words[low:high], nodes[low:high]
            )

        over_spans(search, 0, len(words))
        return nodes

    def find(self, rows: Ids) -> Ids:
        """The node of each (queries, length) row of words."""
        nodes = rows[:, 0] + 1
        for column in range(1, rows.shape[1]):
            nodes = self.children(nodes, rows[:, column])
        return nodes

    def suffixes(self) -> Ids:
        """For each node, the node without its first word."""
        links = np.zeros(len(self), np.int32)
        for length in range(2, self.order + 1):
            level = self.level(length)
            links[level] = self.children(links[self.parents(length)], self.words[level])
        return links

    def rows(self, length: int, low: int, high: int) -> Ids:
        """The words of nodes `low` to `high`, which must all have this length."""
        rows = np.empty((high - low, length), np.int32)
        ancestors = [low]
        for _ in range(length - 1):
            ancestors.append(int(self.first.searchsorted(np.int32(ancestors[-1]), "right")) - 1)
        _spell(self.words, self.first, np.array(ancestors[::-1]), rows)
        return rows

    def subset(self, keep: Array) -> "Trie":
        """Only the marked nodes, among which must be all unigrams, prefixes and suffixes."""
        kept_before = np.zeros(len(self) + 1, np.int32)
        np.cumsum(keep, out=kept_before[1:])
        first = kept_before[self.first[np.append(keep[: len(self.first) - 1], True)]]
        bounds = kept_before[self.bounds].astype(np.int64)
        while len(bounds) > 3 and bounds[-1] == bounds[-2]:  # an order that has lost them all
            bounds = bounds[:-1]
        return Trie(self.words[keep], first[: bounds[-2] + 1], bounds)

    def match_text(self, ids: Ids, low: int, high: int, eos: int) -> Match:
        """Match the events `low` to `high` of a text."""
        lead = min(low, self.order - 1)
        text = np.array(ids[low - lead : high], np.int32)
        contexts, ngrams = np.empty((2, self.order, len(text)), np.int32)
        fill_matches(self.words, self.first, text, eos, self.bos, contexts, ngrams)
        return Match(contexts[:, lead:], ngrams[:, lead:])

    def match_rows(self, histories: Ids, words: Ids) -> Match:
        """Match words after (queries, length) histories, before which nothing is known."""
        contexts, ngrams = np.full((2, self.order, len(words)), ABSENT, np.int32)
        contexts[0], ngrams[0] = 0, words + 1
        for length in range(1, min(self.order - 1, histories.shape[1]) + 1):
            contexts[length] = self.find(histories[:, -length:])
            ngrams[length] = self.children(contexts[length], words)
        return Match(contexts, ngrams)

    def match_every_word(self, history: Ids) -> Match:
        """After one history: its contexts list their words, so none need be searched for."""
        found = self.match_rows(history[None], np.zeros(1, np.int32)).contexts
        ngrams = np.full((self.order, self.bos - 1), ABSENT, np.int32)
        ngrams[0] = np.arange(1, self.bos)
        for length, context in enumerate(found[1:, 0].tolist(), 1):
            if context != ABSENT:
                nodes = np.arange(*self.first[context : context + 2])
                nodes = nodes[self.words[nodes] < self.bos - 1]  # a file may list <s> as a follower
                ngrams[length, self.words[nodes]] = nodes
        return Match(found, ngrams)


@kernel
def search_children(words: Ids, first: Ids, parents: Ids, wanted: Ids, found: Ids) -> None:
    """Binary searches that advance in step, so that their cache misses overlap.

    Each stops at a window of words, which are then compared all at once.
    """
    if len(words) < WINDOW:
        padded = np.zeros(WINDOW, np.int32)
        for at in range(len(words)):
            padded[at] = words[at]
        words = padded
    lanes = np.empty((5, min(_LANES, len(wanted))), np.uint32)
    query, start, size, target, waiting = lanes[0], lanes[1], lanes[2], lanes[3], lanes[4]
    one, last_window = np.uint32(1), np.uint32(len(words) - WINDOW)
    for block in range(0, len(wanted), _LANES):
        asked = active = np.uint64(0)
        for at in range(block, min(block + _LANES, len(wanted))):
            found[np.uint64(at)], query[asked] = ABSENT, at
            asked += np.uint64(parents[np.uint64(at)] >= 0)
        for lane in range(asked):
            prefetch(first, parents[query[lane]])
        for lane in range(asked):
            parent, word = np.uint32(parents[query[lane]]), np.uint32(wanted[query[lane]])
            # Children are different and sorted, so word w is among the first w + 1.
            count = min(np.uint32(first[parent + one] - first[parent]), np.uint32(word + one))
            start[lane], size[lane], target[lane] = first[parent], count, word
            waiting[active] = lane
            active += np.uint64(count > WINDOW)
            prefetch(words, start[lane] + (count >> one))
        while active:
            searching, active = active, np.uint64(0)
            for turn in range(searching):
                which = waiting[turn]
                low, half = start[which], size[which] >> one
                low += half * np.uint32(words[low + half] <= np.int32(target[which]))
                left = size[which] - half
                start[which], size[which], waiting[active] = low, left, which
                active += np.uint64(left > WINDOW)
        for lane in range(asked):
            low = min(start[lane], last_window)
            equal = matching_bits(words, low, np.int32(target[lane])) >> (start[lane] - low)
            equal &= (1 << size[lane]) - 1
            found[query[lane]] = start[lane] + trailing_zeros(equal) if equal else ABSENT


@kernel
def fill_matches(
    words: Ids, first: Ids, text: Ids, eos: int, bos: int, contexts: Ids, ngrams: Ids
) -> None:
    worth_searching = np.empty(len(text), np.int32)
    for at in range(len(text)):
        contexts[0, at], ngrams[0, at] = 0, text[at] + 1
    for length in range(1, len(contexts)):
        for at in range(len(text)):
            if at and text[at - 1] != eos:
                contexts[length, at] = ngrams[length - 1, at - 1]
            else:
                contexts[length, at] = bos if length == 1 else ABSENT
            # An n-gram whose suffix is absent is absent too; the shift gives ABSENT or 0.
            worth_searching[at] = contexts[length, at] | (ngrams[length - 1, at] >> 31)
        search_children(words, first, worth_searching, text, ngrams[length])


@kernel
def _spell(words: Ids, first: Ids, path: Array, rows: Ids) -> None:
    last = len(path) - 1
    for row in range(len(rows)):
        rows[row, last] = words[path[last]]
        for depth in range(last - 1, -1, -1):
            while first[path[depth] + 1] <= path[depth + 1]:
                path[depth] += 1
            rows[row, depth] = words[path[depth]]
        path[last] += 1
