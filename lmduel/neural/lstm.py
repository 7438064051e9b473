"""An LSTM, whose hidden state passes across sentences to the end of the text:

    x_t = C(w_t-1)
    h_t, c_t = LSTM(x_t, h_t-1, c_t-1)    in each layer, whose h_t is the next one's x_t
    p(w_t | history) = softmax(b + U h_t)

C is the network's embedding, and its output layer holds b and U. Tied, U is C times a projection.
"""

import torch
from torch import Tensor, nn

from lmduel.neural.body import Body, Dropout
from lmduel.neural.settings import LstmSettings


class LstmBody(Body):
    context_length, sequence_length, recurrent = 1, 32, True

    def __init__(self, settings: LstmSettings) -> None:
        super().__init__()
        m, h = settings.m, settings.h
        self.width = m if settings.tied else h
        self.layers = nn.ModuleList(
            nn.LSTM(h if depth else m, h, batch_first=True) for depth in range(settings.layers)
        )
        self.drop = Dropout(settings.dropout)
        self.projection = nn.Linear(h, m) if settings.tied else nn.Identity()

    def forward(self, embedded: Tensor) -> Tensor:
        x, states = embedded, []  # (sequences, length, m)
        for depth, layer in enumerate(self.layers):
            state = None if self.hidden_state is None else tuple(self.hidden_state[depth])
            x, state = layer(self.drop(x), state)
            states.append(torch.stack(state))
        self.hidden_state = torch.stack(states).detach()  # (layers, 2, 1, sequences, h)
        return self.projection(self.drop(x)).flatten(0, 1)
