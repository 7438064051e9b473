"""Continue a text, by chance or by beam search. Neither ever writes `<unk>`."""

import numpy as np

from lmduel.arrays import Floats, Ids, highest
from lmduel.corpora.tokens import UNK
from lmduel.model import Model


def _next_probs(model: Model, history: Ids) -> Floats:
    probs = np.array(model.distribution(history), float)
    probs[UNK] = 0
    return probs


def draw(
    model: Model,
    history: Ids,
    length: int,
    temperature: float,
    top_k: int | None,
    chance: np.random.RandomState,
) -> Ids:
    for _ in range(length):
        probs = _next_probs(model, history)
        word = int(probs.argmax())
        if temperature:
            words = highest(probs, top_k) if top_k else np.arange(len(probs))
            ends = np.cumsum((probs[words] / probs[word]) ** (1 / temperature))
            word = words[ends.searchsorted(chance.random_sample() * ends[-1], "right")]
        history = np.append(history, np.int32(word))
        if word == model.vocabulary.eos:
            break
    return history


def beam_search(model: Model, history: Ids, length: int, width: int) -> list[Ids]:
    """The likeliest continuations found, best first. One that has ended keeps its place."""
    beam = [(0.0, history)]
    for _ in range(length):
        longer = []
        for total, words in beam:
            if len(words) > len(history) and words[-1] == model.vocabulary.eos:
                longer.append((total, words))
                continue
            probs = _next_probs(model, words)
            for word in highest(probs, width):
                if probs[word]:
                    longer.append((total + np.log(probs[word]), np.append(words, np.int32(word))))
        beam = sorted(longer, key=lambda entry: -entry[0])[:width]
    return [words for _, words in beam]
