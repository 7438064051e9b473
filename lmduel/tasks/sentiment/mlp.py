"""p(class | record) = softmax(c + U tanh(b + W x)), with x the record's words."""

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
from lmduel.tasks.sentiment.denoising import times_words


class Mlp(Trainable):
    def __init__(self, words: int, units: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.01 * torch.randn(words, units))
        self.bias = nn.Parameter(torch.zeros(units))
        self.drop, self.output = Dropout(dropout), nn.Linear(units, classes)

    def forward(self, records: Records) -> Tensor:
        return self.output(self.drop((times_words(records, self.weight) + self.bias).tanh()))


class Labels(Objective):
    def __init__(self, network: Mlp, records: Records, classes: Array) -> None:
        self.network, self.records, self.classes = network, records, classes
        self.events = len(classes)

    def loss(self, examples: Array, rng: np.random.Generator) -> Tensor:
        wanted = upload(self.classes[examples], self.network.device)
        return functional.cross_entropy(
            self.network(self.records[examples]), wanted, reduction="sum"
        )
