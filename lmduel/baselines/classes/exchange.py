"""Exchange clustering (Kneser and Ney, 1993), annealed.

With f(n) = n log n, the class-bigram log-likelihood is, up to a constant,
Σ f(count(c c')) - 2 Σ f(count(c)). Each word in turn leaves its class and joins the one where that
sum gains most. Early sweeps choose at random, which gets past poor local optima.
"""

import math

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.compiled import inlined, kernel
from lmduel.baselines.ngrams.counts import count_ngrams
from lmduel.corpora.vocabulary import Vocabulary

CACHED_GAINS = 3  # f(n + k) - f(n) is kept for every cell, for k up to this
_TEMPERATURE = 1.5
_WORK = 3e9  # bigrams x classes that the sweeps may visit, which takes a few seconds


class Exchange:
    """The word bigrams of a text, and the moves that improve an assignment of words to classes.

    An assignment gives the sentence boundary, and words not in the text, the class after the last.
    """

    def __init__(self, ids: Ids, vocabulary: Vocabulary) -> None:
        counts = count_ngrams(ids, vocabulary, 2)
        trie = counts.trie
        self.left, self.right = trie.parents(2) - 1, trie.words[trie.level(2)]
        self.times = counts.count[trie.level(2)]
        self.frequency = counts.count[trie.level(1)].astype(np.int64)
        seen = np.flatnonzero(self.frequency)
        seen = seen[seen != vocabulary.eos]
        self.words = seen[np.argsort(-self.frequency[seen], kind="stable")]
        # Neighbour lists: word w has the words after it at 2w, and those before it at 2w + 1.
        owner = np.r_[2 * self.left, 2 * self.right + 1]
        order = np.argsort(owner, kind="stable")
        starts = np.r_[0, np.cumsum(np.bincount(owner, minlength=2 * len(self.frequency)))]
        self.graph = starts, np.r_[self.right, self.left][order], np.tile(self.times, 2)[order]
        n = np.arange(min(len(ids), 1 << 20) + 2 * CACHED_GAINS + 1, dtype=np.float64)
        self.table = n * np.log(np.maximum(n, 1))

    def _tallies(self, classes: Ids) -> tuple[Ids, Ids, Array]:
        """Every word's class; class bigram counts as [after, before] and transposed; totals."""
        size = int(classes.max()) + 2
        class_of = np.full(len(self.frequency), size - 1, np.int32)
        class_of[self.words] = classes
        cells = class_of[self.left].astype(np.int64) * size + class_of[self.right]
        pairs = np.bincount(cells, self.times, size * size).astype(np.int32).reshape(size, size)
        totals = np.bincount(class_of, self.frequency, size).astype(np.int64)
        return class_of, np.array([pairs.T, pairs], order="C"), totals

    def sweep(self, classes: Ids, temperatures: list[float], rng: np.random.RandomState) -> Ids:
        if not temperatures:
            return classes
        class_of, pairs, totals = self._tallies(classes)
        gains = np.empty((2, len(totals), CACHED_GAINS, len(totals)), np.float32)
        _refresh_all(pairs, gains, self.table)
        for scale in temperatures:
            progress.report("clustering", self.sweeps_done / self.sweeps)
            self.sweeps_done += 1
            temperature = scale * np.sqrt(self.frequency[self.words])
            draws = rng.random_sample(len(self.words))
            state = self.frequency, class_of, pairs, totals, gains, self.table
            _sweep(self.words, temperature, draws, *self.graph, *state)
        return class_of[self.words]

    def merge(self, classes: Ids, target: int) -> Ids:
        """Join the pairs of classes that lose least by it, until `target` are left."""
        _, pairs, totals = self._tallies(classes)
        losses = np.zeros((len(totals), len(totals)))
        _merge_losses(pairs, totals, self.table, losses)
        size = len(totals) - 1
        losses = np.where(np.triu(np.ones((size, size), bool), 1), losses[:size, :size], np.inf)
        into, surplus = np.arange(size), size - target
        taken = np.zeros(size, bool)
        for cell in np.argsort(losses, axis=None, kind="stable"):
            one, other = divmod(int(cell), size)
            if not surplus:
                break
            if not (taken[one] or taken[other]):
                into[other], taken[[one, other]], surplus = one, True, surplus - 1
        return np.unique(into[classes], return_inverse=True)[1].astype(np.int32)

    def split(self, classes: Ids, extra: int, rng: np.random.RandomState) -> Ids:
        """Halve up to `extra` classes, more likely those with much text."""
        size = int(classes.max()) + 1
        mass = np.bincount(classes, self.frequency[self.words])
        mass[np.bincount(classes) < 2] = 0
        extra = min(extra, int(np.count_nonzero(mass)), size)
        classes = classes.copy()
        for new, old in enumerate(rng.choice(size, extra, False, mass / mass.sum()), size):
            classes[np.flatnonzero(classes == old)[1::2]] = new
        return classes

    def cluster(self, target: int, sweeps: int | None) -> Ids:
        """A class for each of `words`. Splitting and merging moves what single words cannot."""
        if target >= len(self.words):
            return np.arange(len(self.words), dtype=np.int32)
        affordable = _WORK / len(self.times) / (target + 40)
        self.sweeps, self.sweeps_done = sweeps or int(np.clip(affordable, 6, 56)), 0
        rounds = max(0, self.sweeps - 12) // 4 if target > 1 else 0
        cooling = np.linspace(1.2, 0.12, max(self.sweeps - 2 * rounds - 4, 0)).tolist()
        rng = np.random.RandomState(0)
        classes = (np.arange(len(self.words)) % target).astype(np.int32)
        temperatures = [0.3 * _TEMPERATURE] * 2
        for share in np.geomspace(0.5, 0.2, rounds):
            classes = self.split(
                self.sweep(classes, temperatures, rng), int(share * target) + 1, rng
            )
            classes, temperatures = (
                self.merge(self.sweep(classes, [_TEMPERATURE * share] * 2, rng), target),
                [],
            )
        return self.sweep(classes, [*temperatures, *cooling, 0.0, 0.0][-self.sweeps :], rng)


@kernel
def _merge_losses(pairs: Ids, totals: Array, table: Floats, losses: Floats) -> None:
    """The upper triangle. Only cells where both classes have counts add to a loss."""
    size = len(totals)
    filled = np.zeros(size, np.int64)
    for side in range(2):
        for row in range(size):
            cells, found = pairs[side, row], 0
            for c in range(size):
                filled[found] = c
                found += cells[c] > 0 and c != row
            for i in range(found):
                a = filled[i]
                alone = _f(cells[a], table)
                for j in range(i + 1, found):
                    b = filled[j]
                    losses[a, b] += alone + _f(cells[b], table) - _f(cells[a] + cells[b], table)
    for a in range(size):
        for b in range(a + 1, size):
            joined = 0
            for n in (pairs[0, a, a], pairs[0, a, b], pairs[1, a, b], pairs[0, b, b]):
                losses[a, b] += _f(n, table)
                joined += n
            losses[a, b] += 2 * (_f(totals[a] + totals[b], table) - _f(totals[a], table))
            losses[a, b] -= 2 * _f(totals[b], table) + _f(joined, table)


@inlined
def _f(n: int, table: Floats) -> float:
    return table[np.uint64(n)] if n < len(table) else n * math.log(n)


@kernel
def _refresh(pairs: Ids, gains: Array, table: Floats, side: int, row: int, column: int) -> None:
    n = pairs[side, row, column]
    for k in range(CACHED_GAINS):
        gain = _f(n + k + 1, table) - _f(n, table)
        gains[side, row, k, column] = gains[1 - side, column, k, row] = gain


@kernel
def _refresh_all(pairs: Ids, gains: Array, table: Floats) -> None:
    for row in range(pairs.shape[1]):
        for column in range(pairs.shape[1]):
            _refresh(pairs, gains, table, np.int64(0), row, column)


@kernel
def _shift(pairs: Ids, links: Ids, linked: Ids, sizes: Array, target: int, sign: int) -> None:
    """Add a word's links to class `target`, or take them away."""
    for side in range(2):
        for at in range(sizes[side]):
            other = linked[side, at]
            pairs[side, other, target] += sign * links[side, other]
            pairs[1 - side, target, other] += sign * links[side, other]


@kernel
def _sweep(
    words: Array,
    temperature: Floats,
    draws: Floats,
    starts: Array,
    neighbours: Ids,
    times: Ids,
    frequency: Array,
    class_of: Ids,
    pairs: Ids,
    totals: Array,
    gains: Array,
    table: Floats,
) -> None:
    classes = len(totals) - 1
    links = np.zeros((2, classes + 1), np.int32)  # the word's bigram counts with each class
    linked, sizes = np.zeros((2, classes + 2), np.int32), np.zeros(2, np.int64)
    quick, score = np.zeros(classes, np.float32), np.zeros(classes)
    for turn in range(len(words)):
        word = words[turn]
        home, count, loops = class_of[word] + 0, frequency[word], 0
        if totals[home] == count:
            continue  # a class is never left empty
        for side in range(2):
            found = 0
            for at in range(starts[2 * word + side], starts[2 * word + side + 1]):
                if neighbours[at] == word:
                    loops = times[at]
                    continue
                other = class_of[neighbours[at]]
                linked[side, found] = other
                found += links[side, other] == 0
                links[side, other] += times[at]
            sizes[side] = found
        _shift(pairs, links, linked, sizes, home, np.int64(-1))
        for side in range(2):
            pairs[side, home, home] -= loops
        totals[home] -= count

        for c in range(classes):
            quick[c] = 0
            score[c] = 2 * (_f(totals[c], table) - _f(totals[c] + count, table))
        at_home = score[home]  # the cached gains in this row and column still count the word
        for side in range(2):
            for at in range(sizes[side]):
                other = linked[side, at]
                k, cells = links[side, other], pairs[side, other]
                at_home += _f(cells[home] + k, table) - _f(cells[home], table)
                if k <= CACHED_GAINS and other != home:
                    cached = gains[side, other, k - 1]
                    for c in range(classes):
                        quick[c] += cached[c]
                else:
                    for c in range(classes):
                        score[c] += _f(cells[c] + k, table) - _f(cells[c], table)
        quick[home], score[home] = 0, at_home
        best = home
        for c in range(classes):
            score[c] += quick[c]
            after, before = links[0, c], links[1, c]
            if loops or (after and before):  # all of these land in the one cell (c, c)
                n = pairs[0, c, c]
                score[c] += _f(n + after + before + loops, table) + _f(n, table)
                score[c] -= _f(n + after, table) + _f(n + before, table)
        for c in range(classes):
            if score[c] > score[best] + 1e-4:
                best = c
        if temperature[turn]:
            best = _draw(score, score[best], temperature[turn], draws[turn])

        class_of[word] = best
        totals[best] += count
        _shift(pairs, links, linked, sizes, best, np.int64(1))
        for side in range(2):
            pairs[side, best, best] += loops
        for side in range(2):
            for changed in (home, best):
                if best != home:
                    _refresh(pairs, gains, table, side, changed, changed)
                    for at in range(sizes[side]):
                        _refresh(pairs, gains, table, side, np.int64(linked[side, at]), changed)
            for at in range(sizes[side]):
                links[side, linked[side, at]] = 0


@kernel
def _draw(score: Floats, highest: float, temperature: float, draw: float) -> int:
    """A class, with probability in proportion to exp(score / temperature)."""
    total, floor = 0.0, highest - 6 * temperature
    for c in range(len(score)):
        total += math.exp((score[c] - highest) / temperature) if score[c] >= floor else 0.0
        score[c] = total
    c = 0
    while c + 1 < len(score) and score[c] <= draw * total:
        c += 1
    return c
