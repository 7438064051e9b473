"""A back-off model read word by word. A state is the node of the longest context that matters."""

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.compiled import bare_kernel, inlined, kernel
from lmduel._util.instructions import prefetch
from lmduel.baselines.ngrams.trie import ABSENT, search_children

_BLOCK = 1024


@inlined
def _state_after(
    first: Ids, suffix: Ids, log_backoff: Array, eos: int, bos: int, word: int, ngram: int
) -> int:
    """Without the words that can change nothing, so that a decoder can merge more hypotheses."""
    node = bos if word == eos else ngram
    while node and (
        node >= len(log_backoff) or (first[node] == first[node + 1] and not log_backoff[node])
    ):
        node = suffix[node]
    return node


@bare_kernel
def step(
    words: Ids,
    first: Ids,
    suffix: Ids,
    log_prob: Array,
    log_backoff: Array,
    eos: int,
    bos: int,
    state: int,
    word: int,
) -> tuple[float, int]:
    total, ngram = 0.0, word + 1
    while state:
        prefetch(suffix, state)
        prefetch(log_backoff, state)
        low, high = first[state], first[state + 1]
        size = min(high - low, word + 1)
        prefetch(log_prob, low)
        while size > 1:
            half = size >> 1
            prefetch(words, low + (half >> 1))
            prefetch(words, low + half + (half >> 1))
            low += half * (words[np.uint64(low + half)] <= word)
            size -= half
        if size and words[low] == word:
            ngram = low
            break
        total += log_backoff[state]
        state = suffix[state]
    return total + log_prob[ngram], _state_after(first, suffix, log_backoff, eos, bos, word, ngram)


@bare_kernel
def step_through(
    words: Ids,
    first: Ids,
    suffix: Ids,
    log_prob: Array,
    log_backoff: Array,
    eos: int,
    bos: int,
    state: int,
    ids: Ids,
) -> int:
    for word in ids:
        _, state = step(words, first, suffix, log_prob, log_backoff, eos, bos, state, int(word))
    return state


@kernel
def step_together(
    words: Ids,
    first: Ids,
    suffix: Ids,
    log_prob: Array,
    log_backoff: Array,
    eos: int,
    bos: int,
    states: Ids,
    wanted: Ids,
    scores: Floats,
    new_states: Ids,
) -> bool:
    """Many searches at once, so that their cache misses overlap. False if any is out of bounds."""
    for at in range(len(wanted)):
        if not (0 <= states[at] < len(log_backoff) and 0 <= wanted[at] < bos - 1):
            return False
    lanes = np.empty((4, _BLOCK), np.int32)
    query, context, word, found = lanes[0], lanes[1], lanes[2], lanes[3]
    for low in range(0, len(wanted), _BLOCK):
        high, searching = min(low + _BLOCK, len(wanted)), 0
        for at in range(low, high):
            scores[at], new_states[at] = 0, wanted[at] + 1
            query[searching], context[searching], word[searching] = at, states[at], wanted[at]
            searching += states[at] > 0
        while searching:
            asked, searching = searching, 0
            search_children(words, first, context[:asked], word[:asked], found)
            for lane in range(asked):
                prefetch(log_prob, found[lane])
                prefetch(suffix, context[lane])
                prefetch(log_backoff, context[lane])
            for lane in range(asked):
                place, node = np.uint32(query[lane]), np.uint32(context[lane])
                is_absent, shorter = found[lane] == ABSENT, suffix[node]
                new_states[place] = max(new_states[place], found[lane])
                scores[place] += log_backoff[node * is_absent]  # node 0 weighs 1
                query[searching], context[searching], word[searching] = place, shorter, word[lane]
                searching += is_absent & (shorter > 0)
        for at in range(low, high):
            scores[at] += log_prob[np.uint32(new_states[at])]
            prefetch(first if new_states[at] < len(log_backoff) else suffix, new_states[at])
        for at in range(low, high):
            ngram = new_states[at]
            new_states[at] = _state_after(first, suffix, log_backoff, eos, bos, wanted[at], ngram)
    return True
