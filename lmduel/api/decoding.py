"""Continue a text, by chance or by beam search. Neither ever writes `<unk>`."""

import numpy as np

from lmduel.arrays import Floats, Ids
from lmduel.corpora.tokens import UNK
from lmduel.model import Model


def _next_log_probs(model: Model, history: Ids) -> Floats:
    with np.errstate(divide="ignore"):
        scores = np.log(model.distribution(history))
    scores[UNK] = -np.inf
    return scores


def draw(
    model: Model,
    history: Ids,
    length: int,
    temperature: float,
    top_k: int | None,
    chance: np.random.RandomState,
) -> Ids:
    for _ in range(length):
        scores = _next_log_probs(model, history)
        if top_k:
            scores[np.argsort(-scores, kind="stable")[top_k:]] = -np.inf
        word = int(scores.argmax())
        if temperature:
            weights = np.exp((scores - scores[word]) / temperature)
            word = chance.choice(len(weights), p=weights / weights.sum())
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
            scores = _next_log_probs(model, words)
            best = np.argsort(-scores, kind="stable")[: min(width, len(scores) - 1)]
            longer += [(total + scores[word], np.append(words, np.int32(word))) for word in best]
        beam = sorted(longer, key=lambda entry: -entry[0])[:width]
    return [words for _, words in beam]
