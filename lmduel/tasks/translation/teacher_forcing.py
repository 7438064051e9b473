"""How an encoder-decoder trains: on each target word, given the right words before it."""

import math

import numpy as np
from torch import Tensor

from lmduel._util.arrays import Array
from lmduel.corpora.tokens import EOS
from lmduel.corpora.word_counts import count_words
from lmduel.neural.devices import upload
from lmduel.neural.examples import Objective
from lmduel.neural.output.sampler import Sampler
from lmduel.tasks.translation.encoder_decoder import EncoderDecoder
from lmduel.tasks.translation.network_search import log_probs
from lmduel.tasks.translation.sentences import Pairs, batches_by_length


def forced(network: EncoderDecoder, pairs: Pairs, numbers: Array) -> tuple[Tensor, Tensor]:
    """For each target word and `</s>` of these pairs, the output layer's input and the word."""
    source, target = pairs.source.padded(numbers, EOS), pairs.target.padded(numbers, EOS)
    bos, device = network.output.words, network.device
    previous = np.insert(target, 0, bos, axis=1)
    wanted = np.insert(target, target.shape[1], EOS, axis=1)
    inside = np.flatnonzero(np.arange(wanted.shape[1]) <= pairs.target.lengths[numbers, None])
    hidden, _ = network.decode(upload(previous, device), network.encode(upload(source, device)))
    hidden = hidden.flatten(0, 1).index_select(0, upload(inside, device))
    return hidden, upload(wanted.ravel()[inside], device)


class Likelihood(Objective):
    def __init__(self, network: EncoderDecoder, train: Pairs, valid: Pairs) -> None:
        self.network, self.train, self.valid = network, train, valid
        words = network.output.words
        self.events, self.worst_loss = len(train.target.ids) + len(train), 6 * math.log(words) + 6
        self.counts = count_words(train.target.events(), words)
        self.sampler = Sampler(self.counts, network.settings.negatives, network.device)

    def batches(self, size: int, rng: np.random.Generator) -> list[Array]:
        events = self.train.target.lengths + 1
        # Targets of like length go together, to waste little on padding, but not the same ones.
        order = np.argsort(events * rng.uniform(0.9, 1.1, len(events)))
        batches = batches_by_length(self.train.source, events, size, order)
        return [batches[at] for at in rng.permutation(len(batches))]

    def loss(self, examples: Array, rng: np.random.Generator) -> Tensor:
        output = self.network.output
        hidden, targets = forced(self.network, self.train, examples)
        drawn = upload(self.sampler.draw(rng, 1)[0], hidden.device)
        loss = output.loss(hidden, targets, self.sampler.sample(drawn), None)
        # Label smoothing moves a share of each target to the drawn words. Their mean logit is
        # the logit of their mean vector, so this costs next to nothing.
        mean_logit = hidden @ output.vectors(drawn).mean(dim=0) + output.bias(drawn).mean()
        margins = output.target_logits(hidden, targets) - mean_logit
        return loss + self.network.settings.smoothing * margins.sum()

    def valid_loss(self) -> float:
        events = (self.valid.target.lengths + 1)[self.valid.source.lengths > 0]
        scores = log_probs(
            self.network, self.valid.source, self.valid.target, np.arange(len(self.valid))
        )
        return float(-scores.sum() / events.sum())
