"""Continue a text by sampling."""

from collections.abc import Hashable

import numpy as np

from lmduel._util.arrays import Floats, Ids, highest
from lmduel.corpora.tokens import UNK
from lmduel.errors import InputError
from lmduel.model import Model


def known_word_probs(model: Model, state: Hashable) -> Floats:
    """The next-word distribution without `<unk>`, which is never generated."""
    probs = np.array(model.distribution_at(state), float)
    probs[UNK] = 0
    if not 0 < probs.max() < np.inf:
        raise InputError("the model has no probabilities for known words to go on with")
    return probs


def draw(
    model: Model,
    state: Hashable,
    length: int,
    temperature: float,
    top_k: int | None,
    rng: np.random.RandomState,
) -> Ids:
    drawn: list[int] = []
    for _ in range(length):
        if drawn:
            state = model.state_following(state, drawn[-1])
        probs = known_word_probs(model, state)
        word = int(probs.argmax())
        if temperature:
            words = highest(probs, top_k) if top_k else np.arange(len(probs))
            ends = np.cumsum((probs[words] / probs[word]) ** (1 / temperature))
            word = words[ends.searchsorted(rng.random_sample() * ends[-1], "right")]
        drawn.append(int(word))
        if word == model.vocabulary.eos:
            break
    return np.array(drawn, np.int32)
