"""An LSTM, whose state runs on across sentences to the end of the text."""

import torch
from torch import Tensor, nn

from lmduel.neural.body import Body, Dropout
from lmduel.neural.settings import LstmSettings


class LstmBody(Body):
    reach, run, recurrent = 1, 32, True

    def __init__(self, settings: LstmSettings) -> None:
        super().__init__()
        m, h = settings.m, settings.h
        self.width = m if settings.tied else h
        self.layers = nn.ModuleList(
            nn.LSTM(h if depth else m, h, batch_first=True) for depth in range(settings.layers)
        )
        self.drop = Dropout(settings.dropout)
        self.to_features = nn.Linear(h, m) if settings.tied else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        values, states = features, []
        for depth, layer in enumerate(self.layers):
            state = None if self.carried is None else tuple(self.carried[depth])
            values, state = layer(self.drop(values), state)
            states.append(torch.stack(state))
        self.carried = torch.stack(states).detach()  # (layers, 2, 1, runs, h)
        return self.to_features(self.drop(values)).flatten(0, 1)
