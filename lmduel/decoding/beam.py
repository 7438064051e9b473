"""Beam search for the likeliest continuations of a text."""

import numpy as np

from lmduel._util.arrays import Ids, highest
from lmduel.decoding.sampling import known_word_probs
from lmduel.model import Model


def beam_search(model: Model, history: Ids, length: int, width: int) -> list[Ids]:
    """The likeliest continuations found, best first. One that has ended keeps its place."""
    beam = [(0.0, history)]
    for _ in range(length):
        longer = []
        for total, words in beam:
            if len(words) > len(history) and words[-1] == model.vocabulary.eos:
                longer.append((total, words))
                continue
            probs = known_word_probs(model, words)
            for word in highest(probs, width):
                if probs[word]:
                    longer.append((total + np.log(probs[word]), np.append(words, np.int32(word))))
        beam = sorted(longer, key=lambda entry: -entry[0])[:width]
    return [words for _, words in beam]
