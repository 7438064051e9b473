"""The neural probabilistic language model of Bengio, Ducharme, Vincent and Jauvin (2003):

    x = (C(w_t-1), ..., C(w_t-n+1))
    y = b + W x + U tanh(d + H x)
    p(w_t | history) = softmax(y)

C is the network's embedding. Its output layer holds b, and U beside W as one matrix.
"""

import torch
from torch import Tensor, nn

from lmduel.neural.body import Body
from lmduel.neural.settings import NplmSettings


class PaperBody(Body):
    def __init__(self, settings: NplmSettings) -> None:
        super().__init__()
        self.context_length, self.direct = settings.n - 1, settings.direct
        inputs = self.context_length * settings.m
        self.width = settings.h + self.direct * inputs
        self.H = nn.Parameter(torch.empty(settings.h, inputs))
        self.d = nn.Parameter(torch.empty(settings.h))

    def forward(self, embedded: Tensor) -> Tensor:
        x = embedded.flatten(1)  # (events, (n - 1) m)
        hidden = torch.tanh(self.d + x @ self.H.T)  # (events, h)
        return torch.cat([hidden, x], dim=1) if self.direct else hidden
