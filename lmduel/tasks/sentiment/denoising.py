"""One layer of a denoising autoencoder (Vincent et al., 2008; Glorot, Bordes and Bengio, 2011):

    h = relu(b + W corrupt(x))
    x ~ c(domain) + Wᵀ h

The first layer's x are a record's words. Most are masked, and the loss is the cross-entropy of the
words that it was not shown, each over its frequency so that common words do not drown the rest.
A higher layer's x get Gaussian noise, and the loss is the squared error of a softplus.
Each domain has its own c, so that h need not spend units on the domain.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lmduel._util.arrays import Array
from lmduel.neural.devices import upload
from lmduel.neural.dropout import Dropout
from lmduel.neural.examples import Objective
from lmduel.neural.trainable import Trainable
from lmduel.tasks.sentiment.classifier import Records


def times_words(records: Records, weight: Tensor) -> Tensor:
    """records @ weight, at the cost of the words that are there."""
    words, starts = (
        upload(one.astype(np.int64), weight.device) for one in (records.indices, records.indptr)
    )
    return functional.embedding_bag(words, weight, starts, mode="sum", include_last_offset=True)


class DenoisingLayer(Trainable):
    def __init__(self, inputs: int, units: int, domains: int, dropout: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.01 * torch.randn(inputs, units))
        self.bias = nn.Parameter(torch.zeros(units))
        self.domain_bias = nn.Parameter(torch.zeros(domains, inputs))
        self.drop = Dropout(dropout)

    def encode(self, inputs: Any, scale: float = 1) -> Tensor:
        is_dense = isinstance(inputs, Tensor)
        product = inputs @ self.weight if is_dense else times_words(inputs, self.weight)
        return (scale * product + self.bias).relu()

    def decode(self, hidden: Tensor, domains: Array) -> Tensor:
        bias = self.domain_bias.index_select(0, upload(domains, self.device))
        return torch.addmm(bias, self.drop(hidden), self.weight.T)


class _Reconstruction(Objective):
    def __init__(self, layer: DenoisingLayer, inputs: Any, domains: Array, noise: float) -> None:
        self.layer, self.inputs, self.domains, self.noise = layer, inputs, domains, noise
        self.events = len(domains)


class MaskedWords(_Reconstruction):
    def __init__(
        self, layer: DenoisingLayer, inputs: Records, domains: Array, noise: float
    ) -> None:
        super().__init__(layer, inputs, domains, noise)
        membership = np.eye(len(layer.domain_bias))[domains]
        shares = (inputs.T @ membership + 0.5) / (membership.sum(axis=0) + 1)
        layer.domain_bias.data.copy_(torch.from_numpy(shares.T).logit())
        rarity = 1 / shares.mean(axis=1)
        self.word_weights = torch.from_numpy(rarity / rarity.mean()).to(layer.bias)

    def loss(self, examples: Array, rng: np.random.Generator) -> Tensor:
        records = self.inputs[examples]
        shown = records.copy()
        shown.data *= rng.random(shown.nnz) >= self.noise
        shown.eliminate_zeros()
        logits = self.layer.decode(self.layer.encode(shown), self.domains[examples])
        wanted, is_shown = (upload(one.toarray(), logits.device) for one in (records, shown))
        weights = (1 - is_shown) * self.word_weights
        return functional.binary_cross_entropy_with_logits(logits, wanted, weights, reduction="sum")


class NoisyFeatures(_Reconstruction):
    def loss(self, examples: Array, rng: np.random.Generator) -> Tensor:
        wanted = upload(self.inputs[examples], self.layer.device)
        hidden = self.layer.encode(wanted + self.noise * torch.randn_like(wanted))
        found = functional.softplus(self.layer.decode(hidden, self.domains[examples]))
        return (found - wanted).square().sum()
