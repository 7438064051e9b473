"""The neural probabilistic language model of Bengio, Ducharme, Vincent and Jauvin (2003):

    x = (C(w_t-1), ..., C(w_t-n+1))
    y = b + W x + U tanh(d + H x)
    p(w_t | history) = softmax(y)

C is the embedding. The output layer holds b, and U beside W as one matrix.
"""

import torch
from torch import Tensor, nn

from lmduel.corpora.vocabulary import Vocabulary
from lmduel.neural.embedding import input_embedding
from lmduel.neural.network import Network
from lmduel.neural.nplm_settings import NplmSettings
from lmduel.neural.output.choice import output_layer


class PaperNetwork(Network):
    def __init__(self, vocabulary: Vocabulary, settings: NplmSettings) -> None:
        super().__init__(vocabulary)
        self.context_length, self.direct = settings.n - 1, settings.direct
        inputs = self.context_length * settings.m
        self.embedding = input_embedding(len(vocabulary), settings.m)
        self.H = nn.Parameter(torch.empty(settings.h, inputs).uniform_(-1, 1) / inputs**0.5)
        self.d = nn.Parameter(torch.zeros(settings.h))
        self.output = output_layer(self.embedding, settings.h + self.direct * inputs, settings)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.embedding(ids).flatten(1)  # (events, (n - 1) m)
        hidden = torch.tanh(self.d + x @ self.H.T)  # (events, h)
        return torch.cat([hidden, x], dim=1) if self.direct else hidden
