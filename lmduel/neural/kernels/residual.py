"""The loops over an n-gram trie that a residual network needs."""

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.compiled import fast_math_kernel, kernel

_MOST_CANCELLATION = 3  # by how much the corrections may magnify the plain sum's rounding


@kernel
def fill_priors(
    last_word: Ids,
    first: Ids,
    log_prob: Array,
    log_backoff: Array,
    trust: np.float32,
    contexts: Ids,
    rows: Array,
    words: Array,
    probs: Array,
) -> None:
    """Start from the unigrams; each longer context overwrites the words that it lists."""
    column = np.full(first[1], -1, np.int32)
    unigram = np.empty(len(words), np.float32)
    for at in range(len(words)):
        column[words[at]], unigram[at] = at, np.exp(trust * log_prob[words[at] + 1])
    for event in range(len(rows)):
        row, log_factor = probs[rows[event]], np.float32(0)
        for context in contexts[event, 1:]:
            log_factor += log_backoff[max(context, 0)]
        factor = np.exp(trust * log_factor)
        for at in range(len(row)):
            row[at] = unigram[at] * factor
        for context in contexts[event, 1:]:
            if context >= 0:
                log_factor -= log_backoff[context]
                for node in range(first[context], first[context + 1]):
                    place = column[last_word[node]]
                    if place >= 0:
                        row[place] = np.exp(trust * (log_prob[node] + log_factor))


@fast_math_kernel
def partition_ratios(
    last_word: Ids,
    first: Ids,
    log_prob: Array,
    log_backoff: Array,
    trust: float,
    weight: Array,
    bias: Array,
    contexts: Ids,
    hidden: Array,
    log_sums: Floats,
) -> Floats:
    """Each longer context scales the sum, and replaces the terms of the words that it lists."""
    ratios = np.empty(len(hidden))
    logits, terms = np.empty(len(bias)), np.empty(len(bias))
    for event in range(len(hidden)):
        total = magnified = 1.0
        for length in range(1, contexts.shape[1]):
            context = contexts[event, length]
            if context < 0:
                break
            listed = 0.0
            for node in range(first[context], first[context + 1]):
                word = np.uint32(last_word[node])
                if length == 1:  # a longer context lists only words that this one does
                    dot = bias[word, 0]
                    for column in range(hidden.shape[1]):
                        dot += hidden[event, column] * weight[word, column]
                    logits[word] = dot - log_sums[event]
                    terms[word] = np.exp(logits[word] + trust * log_prob[word + 1])
                total -= terms[word]
                terms[word] = np.exp(logits[word] + trust * log_prob[node])
                listed += terms[word]
            backoff = np.exp(trust * log_backoff[context])
            total, magnified = total * backoff + listed, magnified * backoff
        ratios[event] = total if magnified < _MOST_CANCELLATION * total else np.nan
    return ratios
