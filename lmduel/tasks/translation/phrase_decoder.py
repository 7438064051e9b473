"""A source sentence's best translations under a weighted sum of features."""

import heapq
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.compiled import kernel
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.tasks.translation.phrase_table import (
    ORIENTATION_FEATURES,
    PAIR_FEATURES,
    Options,
    PhraseTable,
)
from lmduel.tasks.translation.sentences import Sentences
from lmduel.tasks.translation.stack_search import (
    ARC_OPTION,
    EARLIER_ARC,
    JUMP,
    LAST_ARC,
    LOG_PROB,
    OPTION,
    ORIENTATION,
    PARENT,
    SCORE,
    Choices,
    Graph,
    log_probs_alone,
    search,
)

FEATURES = (*PAIR_FEATURES, *ORIENTATION_FEATURES, "n-gram", "jumps")
_BEFORE, _NGRAM, _JUMPS = len(PAIR_FEATURES), len(FEATURES) - 2, len(FEATURES) - 1
_AFTER, _FEATURE_COUNT = _BEFORE + 3, len(FEATURES)
_PATHS_PER_TRANSLATION = 50  # many paths differ only in where their phrases part
_MULTIPLIER = 0x2545F4914F6CDD1D


class Nbest(NamedTuple):
    """Different translations of one sentence, best first."""

    translations: Sentences
    features: Floats  # (translations, features)


@dataclass(frozen=True)
class PhraseDecoder:
    table: PhraseTable
    ngram: BackoffModel
    longest_jump: int
    beam: int

    def nbest(self, source: Ids, weights: Floats, count: int) -> Nbest:
        options = self.table.options(source, len(self.ngram.vocabulary))
        choices, order = self._ranked(options, len(source), weights)
        ngram = self.ngram.stepping_tables, self.ngram.decoder_start(), weights[_NGRAM]
        graph = search(choices, *ngram, weights[_JUMPS], self.longest_jump, self.beam)
        features = options.features[order], options.orientations[order]
        words, starts, totals = _best_paths(graph, choices, *features, count)
        return Nbest(Sentences(np.array(words, np.int32), np.array(starts)), totals)

    def _ranked(self, options: Options, length: int, weights: Floats) -> tuple[Choices, Array]:
        score = options.features @ weights[:_BEFORE]
        alone = log_probs_alone(self.ngram.stepping_tables, options.words, options.first_word)
        estimate = score + weights[_NGRAM] * alone
        order = np.lexsort((-estimate, options.end, options.begin))
        begin, end = options.begin[order], options.end[order]
        best_of_span = np.full((length, (end - begin).max(initial=1)), -1)
        firsts = np.flatnonzero(np.diff(begin, prepend=-1) | np.diff(end, prepend=-1))
        best_of_span[begin[firsts], (end - begin - 1)[firsts]] = firsts
        words = options.words, options.first_word[order], options.first_word[order + 1]
        orientation_scores = options.orientations[order] * weights[_BEFORE:_NGRAM]
        scores = score[order], estimate[order], orientation_scores
        return Choices(begin, end, *words, *scores, best_of_span), order


@kernel
def _best_paths(
    graph: Graph, choices: Choices, features: Floats, orientations: Floats, count: int
) -> tuple[list[int], list[int], Floats]:
    """The words of the best different paths, where each path starts, and its features.

    A* from the end. A node's best score is exact, so whole paths come out in order.
    """
    nodes, best, arcs, arc_scores = graph
    words, starts = [0 for _ in range(0)], [0]  # numba must see what an empty list is of
    totals, hashes = np.zeros((count, _FEATURE_COUNT)), set(words)
    tails = [(-1, -1, 0.0)]  # ends of paths: the first arc, the tail after it, and their score
    queue, paths = [(0.0, 0)], 0
    while queue and len(hashes) < count and paths < count * _PATHS_PER_TRANSLATION:
        tail = heapq.heappop(queue)[1]
        first, _, score = tails[tail]
        node = arcs[first, PARENT] if tail else len(nodes) - 1
        arc = nodes[node, LAST_ARC]
        while arc >= 0:
            tails.append((arc, tail, score + arc_scores[arc, SCORE]))
            heapq.heappush(queue, (-tails[-1][2] - best[arcs[arc, PARENT]], len(tails) - 1))
            arc = arcs[arc, EARLIER_ARC]
        if node:
            continue
        paths += 1
        total, hashed = np.zeros(_FEATURE_COUNT), 0
        while tail:
            arc, tail, _ = tails[tail]
            option, last = arcs[arc, ARC_OPTION], nodes[arcs[arc, PARENT], OPTION]
            orientation = arcs[arc, ORIENTATION]
            total[_NGRAM] += arc_scores[arc, LOG_PROB]
            total[_JUMPS] += arcs[arc, JUMP]
            if last >= 0:
                total[_AFTER + orientation] += orientations[last, 3 + orientation]
            if option >= 0:
                total[_BEFORE + orientation] += orientations[option, orientation]
                for feature in range(_BEFORE):
                    total[feature] += features[option, feature]
                for at in range(choices.word_begin[option], choices.word_end[option]):
                    words.append(choices.words[at])
                    hashed = (hashed + 2 * choices.words[at] + 1) * _MULTIPLIER
                    hashed ^= hashed >> 31
        if hashed in hashes:
            while len(words) > starts[-1]:
                words.pop()
        else:
            for feature in range(_FEATURE_COUNT):
                totals[len(hashes), feature] = total[feature]
            hashes.add(hashed)
            starts.append(len(words))
    return words, starts, totals[: len(hashes)]
