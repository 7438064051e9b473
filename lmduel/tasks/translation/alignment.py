"""Word alignment: IBM Model 1 (Brown et al., 1993), then an HMM (Vogel, Ney and Tillmann, 1996).

Each target word comes from one source word, with probability t(target | source), or from none.
In the HMM the next such source word depends on the jump from the last. The two directions are
trained together, each counting a link only as far as the other agrees (Liang et al., 2006).
"""

from dataclasses import dataclass

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats
from lmduel._util.compiled import fast_math_kernel
from lmduel._util.memory import require_memory
from lmduel._util.threads import over_spans
from lmduel.corpora.tokens import ranges
from lmduel.tasks.translation.sentences import Pairs

_ITERATIONS = 5  # of each model
_LONGEST_JUMP = 7  # longer ones count as this
_NULL = 0.15  # the probability that a word comes from none
_FLOOR = 1e-12
_BYTES_PER_CELL = 64
_PAIRS_AT_ONCE = 1024


@dataclass(frozen=True)
class Alignment:
    """A cell is a source word and a target word of one pair; each pair's go source by source."""

    is_linked: Array  # for each cell
    first_cell: Array  # for each pair, and after the last
    source_at: Array  # for each link, its words' places in the two texts
    target_at: Array


def align(pairs: Pairs, vocabulary_size: int) -> Alignment:
    source, target = pairs.source, pairs.target
    first_cell = np.r_[0, np.cumsum(source.lengths * target.lengths)]
    require_memory(_BYTES_PER_CELL * first_cell[-1], "aligning words", "use fewer sentences")
    widths = np.repeat(target.lengths, source.lengths)
    source_at = np.repeat(np.arange(len(source.ids), dtype=np.int32), widths)
    target_at = ranges(np.repeat(target.starts[:-1], source.lengths), widths).astype(np.int32)
    keys = source.ids[source_at].astype(np.int64) * vocabulary_size + target.ids[target_at]
    keys, word_pair = np.unique(keys, return_inverse=True)
    source_word, target_word = np.divmod(keys, vocabulary_size)
    forward = _Direction(pairs, source_word, vocabulary_size, is_swapped=False)
    backward = _Direction(pairs.swapped(), target_word, vocabulary_size, is_swapped=True)
    for iteration in range(2 * _ITERATIONS):
        progress.report("aligning words", iteration / (2 * _ITERATIONS))
        learns_jumps = iteration >= _ITERATIONS - 1  # with even jumps, the HMM is Model 1
        one, other = (
            d.posteriors(word_pair, first_cell, learns_jumps) for d in (forward, backward)
        )
        counts = np.bincount(word_pair, one * other, len(keys))
        forward.estimate(counts)
        backward.estimate(counts)
    is_linked = one + other > 1
    return Alignment(is_linked, first_cell, source_at[is_linked], target_at[is_linked])


class _Direction:
    def __init__(self, pairs: Pairs, given_word: Array, size: int, is_swapped: bool) -> None:
        self.pairs, self.given_word, self.is_swapped = pairs, given_word, is_swapped
        self.prob = np.full(len(given_word), 1 / size)  # for each pair of words that ever meet
        # Not learned, or the null word would take over the words that change their place.
        self.null_prob = np.bincount(pairs.target.ids) / len(pairs.target.ids)
        self.jump_prob = np.ones(2 * _LONGEST_JUMP + 1)

    def posteriors(self, word_pair: Array, first_cell: Array, learns_jumps: bool) -> Floats:
        """Of each cell's link. It also estimates the jumps."""
        source, target = self.pairs.source, self.pairs.target
        cells, nulls = self.prob[word_pair], self.null_prob[target.ids]

        def work(low: int, high: int) -> Floats:
            jumps = np.zeros_like(self.jump_prob)
            layout = first_cell[low:], source.lengths[low:high], target.starts[low:]
            _expect(cells, nulls, *layout, self.is_swapped, self.jump_prob, jumps)
            return jumps

        jumps = sum(over_spans(work, 0, len(source), _PAIRS_AT_ONCE), np.ones_like(self.jump_prob))
        if learns_jumps:
            self.jump_prob = jumps / jumps.sum()
        return cells

    def estimate(self, counts: Array) -> None:
        totals = np.bincount(self.given_word, counts + _FLOOR)
        self.prob = (counts + _FLOOR) / totals[self.given_word]


@fast_math_kernel
def _expect(
    cells: Floats,
    nulls: Floats,
    first_cell: Array,
    source_lengths: Array,
    target_starts: Array,
    is_swapped: bool,
    jump_prob: Floats,
    jump_counts: Floats,
) -> None:
    """Forward-backward. The probabilities in `cells` and `nulls` become posteriors.

    A state is the last source word that was used, counted from 1; 0 is the start.
    """
    for pair in range(len(source_lengths)):
        size, first, start = source_lengths[pair], first_cell[pair], target_starts[pair]
        length = target_starts[pair + 1] - start
        by_source, by_target = (1, size) if is_swapped else (length, 1)
        moves = _moves(size, jump_prob)
        alpha, scales = np.zeros((length + 1, size + 1)), np.zeros(length)
        alpha[0, 0] = 1
        for j in range(length):
            for state in range(size + 1):
                alpha[j + 1, state] += alpha[j, state] * _NULL * nulls[start + j]
                for i in range(size):
                    emitted = cells[first + i * by_source + j * by_target]
                    alpha[j + 1, i + 1] += alpha[j, state] * moves[state, i] * emitted
            for state in range(size + 1):
                scales[j] += alpha[j + 1, state]
            for state in range(size + 1):
                alpha[j + 1, state] /= scales[j]
        beta, ahead = np.ones(size + 1), np.zeros(size)
        for j in range(length - 1, -1, -1):
            for i in range(size):
                cell = first + i * by_source + j * by_target
                ahead[i], cells[cell] = cells[cell] * beta[i + 1] / scales[j], 0
            stays, nulls[start + j] = _NULL * nulls[start + j] / scales[j], 0
            for state in range(size + 1):
                beta[state] *= stays
                nulls[start + j] += alpha[j, state] * beta[state]
                for i in range(size):
                    onward = moves[state, i] * ahead[i]
                    beta[state] += onward
                    cells[first + i * by_source + j * by_target] += alpha[j, state] * onward
                    jump_counts[_jump_class(i + 1 - state)] += alpha[j, state] * onward


@fast_math_kernel
def _moves(size: int, jump_prob: Floats) -> Floats:
    """(state, source word): the probability of going there."""
    moves = np.zeros((size + 1, size))
    for state in range(size + 1):
        total = 0.0
        for i in range(size):
            moves[state, i] = jump_prob[_jump_class(i + 1 - state)]
            total += moves[state, i]
        for i in range(size):
            moves[state, i] *= (1 - _NULL) / total
    return moves


@fast_math_kernel
def _jump_class(jump: int) -> int:
    return min(max(jump, -_LONGEST_JUMP), _LONGEST_JUMP) + _LONGEST_JUMP
