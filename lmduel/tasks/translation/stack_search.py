"""The phrase-based decoder's search (Koehn, 2004), which leaves a graph of its hypotheses.

A hypothesis has translated some of the source, and belongs to the stack for that many words.
Each stack has a queue of (hypothesis, option), ordered by an estimate of the finished score, and
takes only the best of them. Hypotheses that nothing later can tell apart become one node.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np

from lmduel._util.arrays import Array, Floats
from lmduel._util.compiled import bare_kernel, kernel
from lmduel.baselines.ngrams.stepping import step
from lmduel.corpora.tokens import EOS, UNK
from lmduel.tasks.translation.extraction import DISCONTINUOUS, MONOTONE, SWAPPED

ARCS_PER_HYPOTHESIS = 5  # a stack takes this many from its queue for each that it may keep
# The columns of a node: its first untranslated word, a bit for each word from there on that is
# translated, the n-gram's state, its last option, and the latest arc into it.
GAP, COVERED, STATE, OPTION, LAST_ARC = range(5)
# And those of an arc. It has the option of the node that it leads to, and -1 after the last.
PARENT, ARC_OPTION, ORIENTATION, JUMP, EARLIER_ARC = range(5)
SCORE, LOG_PROB = range(2)  # of the arc alone; the second is the n-gram's


class Choices(NamedTuple):
    """A sentence's options under some weights, with the best of each span first."""

    begin: Array
    end: Array
    words: Array
    word_begin: Array
    word_end: Array
    score: Floats  # of the features that need no context
    estimate: Floats  # with the n-gram's score of its words alone
    orientation_scores: Floats
    best_of_span: Array  # (begin, length - 1) -> an option, or -1


class Graph(NamedTuple):
    nodes: Array  # the first is the start, and the last the end
    best: Floats  # each node's best score
    arcs: Array
    arc_scores: Floats


@kernel
def log_probs_alone(ngram: Any, words: Array, first_word: Array) -> Floats:
    totals = np.zeros(len(first_word) - 1)
    for option in range(len(totals)):
        totals[option] = _read(ngram, 0, words, first_word[option], first_word[option + 1])[0]
    return totals


@kernel
def search(
    choices: Choices,
    ngram: Any,
    start_state: int,
    ngram_weight: float,
    jump_weight: float,
    longest_jump: int,
    beam: int,
) -> Graph:
    length, longest = choices.best_of_span.shape
    most = length * beam * ARCS_PER_HYPOTHESIS
    nodes, best = np.empty((most + 2, 5), np.int64), np.empty(most + 2)
    arcs, arc_scores = np.empty((2 * most + 1, 5), np.int64), np.empty((2 * most + 1, 2))
    nodes[0, GAP], nodes[0, COVERED], nodes[0, STATE] = 0, 0, start_state
    nodes[0, OPTION], nodes[0, LAST_ARC], best[0] = -1, -1, 0
    future = _future_scores(choices)
    queues = [[(0.0, 0, 0) for _ in range(0)] for _ in range(length + 1)]  # -estimate, node, option
    node_count, arc_count, first_of_stack = 1, 0, 0
    for done in range(length + 1):
        queue, known = queues[done], {(at, 0, 0, 0): 0 for at in range(0)}
        heapq.heapify(queue)
        for _ in range(beam * ARCS_PER_HYPOTHESIS):
            if not queue:
                break
            behind, parent, option = heapq.heappop(queue)
            begin, end = choices.begin[option], choices.end[option]
            other = option + 1
            if (
                other < len(choices.end)
                and choices.begin[other] == begin
                and choices.end[other] == end
            ):
                behind += choices.estimate[option] - choices.estimate[other]
                heapq.heappush(queue, (behind, parent, other))
            last = nodes[parent, OPTION]
            orientation, jump = _placement(choices, last, begin, end)
            low, high = choices.word_begin[option], choices.word_end[option]
            log_prob, state = _read(ngram, nodes[parent, STATE], choices.words, low, high)
            score = choices.score[option] + ngram_weight * log_prob + jump_weight * jump
            score += choices.orientation_scores[option, orientation]
            score += _score_after(choices, last, orientation)
            gap, covered = _covering(nodes[parent, GAP], nodes[parent, COVERED], begin, end)
            key = gap, covered, state, option
            if key not in known:
                node = known[key] = node_count
                nodes[node, GAP], nodes[node, COVERED], nodes[node, STATE] = gap, covered, state
                nodes[node, OPTION], nodes[node, LAST_ARC], best[node] = option, -1, -np.inf
                node_count += 1
            graph = Graph(nodes, best, arcs, arc_scores)
            _add_arc(graph, arc_count, parent, known[key], orientation, jump, score, log_prob)
            arc_count += 1
        queue.clear()
        if done == length:
            break
        ranking = [
            (-best[node] - _rest(future, nodes[node, GAP], nodes[node, COVERED]), node)
            for node in range(first_of_stack, node_count)
        ]
        heapq.heapify(ranking)
        first_of_stack = node_count
        for _ in range(min(beam, len(ranking))):
            node = heapq.heappop(ranking)[1]
            gap, covered, last = nodes[node, GAP], nodes[node, COVERED], nodes[node, OPTION]
            for begin in range(gap, min(gap + longest_jump + 1, length)):
                for end in range(begin + 1, min(begin + longest, length) + 1):
                    # A phrase may pass over words only if it can then jump back to the first.
                    if covered >> (end - 1 - gap) & 1 or (begin > gap and end - gap > longest_jump):
                        break
                    option = choices.best_of_span[begin, end - begin - 1]
                    orientation, jump = _placement(choices, last, begin, end)
                    if option >= 0 and jump <= longest_jump:
                        estimate = best[node] + choices.estimate[option] + jump_weight * jump
                        estimate += _score_after(choices, last, orientation)
                        next_gap, next_covered = _covering(gap, covered, begin, end)
                        estimate += _rest(future, next_gap, next_covered)
                        queues[done + end - begin].append((-estimate, node, option))
    final = node_count
    nodes[final, OPTION], nodes[final, LAST_ARC], best[final] = -1, -1, -np.inf
    graph = Graph(nodes[: final + 1], best, arcs, arc_scores)
    for node in range(first_of_stack, final):
        log_prob = step(*ngram, nodes[node, STATE], EOS)[0]
        orientation = _placement(choices, nodes[node, OPTION], length, length + 1)[0]
        score = ngram_weight * log_prob + _score_after(choices, nodes[node, OPTION], orientation)
        _add_arc(
            graph, arc_count + node - first_of_stack, node, final, orientation, 0, score, log_prob
        )
    return graph


@bare_kernel
def _add_arc(
    graph: Graph,
    arc: int,
    parent: int,
    node: int,
    orientation: int,
    jump: int,
    score: float,
    log_prob: float,
) -> None:
    nodes, best, arcs, arc_scores = graph
    arcs[arc, PARENT], arcs[arc, ARC_OPTION] = parent, nodes[node, OPTION]
    arcs[arc, ORIENTATION], arcs[arc, JUMP] = orientation, jump
    arcs[arc, EARLIER_ARC], nodes[node, LAST_ARC] = nodes[node, LAST_ARC], arc
    arc_scores[arc, SCORE], arc_scores[arc, LOG_PROB] = score, log_prob
    best[node] = max(best[node], best[parent] + score)


@bare_kernel
def _read(ngram: Any, state: int, words: Array, begin: int, end: int) -> tuple[float, int]:
    total = 0.0
    for at in range(begin, end):
        log_prob, state = step(*ngram, np.int64(state), np.int64(max(words[at], UNK)))
        total += log_prob
    return total, state


@bare_kernel
def _placement(choices: Choices, last: int, begin: int, end: int) -> tuple[int, int]:
    """The orientation of a span that follows the option `last`, and the jump to it."""
    last_begin, last_end = (choices.begin[last], choices.end[last]) if last >= 0 else (-1, 0)
    orientation = MONOTONE if begin == last_end else SWAPPED if end == last_begin else DISCONTINUOUS
    return orientation, abs(begin - last_end)


@bare_kernel
def _score_after(choices: Choices, option: int, orientation: int) -> float:
    return choices.orientation_scores[option, 3 + orientation] if option >= 0 else 0.0


@bare_kernel
def _covering(gap: int, covered: int, begin: int, end: int) -> tuple[int, int]:
    covered |= ((1 << (end - begin)) - 1) << (begin - gap)
    while covered & 1:
        gap, covered = gap + 1, covered >> 1
    return gap, covered


@bare_kernel
def _rest(future: Floats, gap: int, covered: int) -> float:
    """The estimate for all that is not translated yet."""
    total, begin, at = 0.0, gap, gap
    while covered:
        if covered & 1:
            total, begin = total + future[begin, at], at + 1
        at, covered = at + 1, covered >> 1
    return total + future[begin, -1]


@kernel
def _future_scores(choices: Choices) -> Floats:
    """(begin, end): the best estimate of translating those words in order."""
    length, longest = choices.best_of_span.shape
    future = np.zeros((length + 1, length + 1))
    for begin in range(length - 1, -1, -1):
        for end in range(begin + 1, length + 1):
            future[begin, end] = -np.inf
            for size in range(1, min(longest, end - begin) + 1):
                option = choices.best_of_span[begin, size - 1]
                if option >= 0:
                    estimate = choices.estimate[option] + future[begin + size, end]
                    future[begin, end] = max(future[begin, end], estimate)
    return future
