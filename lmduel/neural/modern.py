"""The NPLM with later ideas: tied vectors, dropout, GELU, residual blocks and a longer memory."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmduel.neural.body import Body, Dropout
from lmduel.neural.settings import NplmSettings

SUMMARISED_WORDS = 128


class ModernBody(Body):
    def __init__(self, settings: NplmSettings) -> None:
        super().__init__()
        h = settings.h
        self.reach = self.recent = settings.n - 1
        self.direct = settings.direct
        if settings.summaries:
            self.reach, self.run = SUMMARISED_WORDS, 32
        # Each summary fades three times as fast as the one before.
        self.spans = [48 / 3**k for k in range(settings.summaries)]
        inputs = (self.recent + settings.summaries) * settings.m
        joined = h + self.direct * inputs
        self.width = settings.m if settings.tied else joined
        self.activation = torch.tanh if settings.activation == "tanh" else functional.gelu
        self.drop = Dropout(settings.dropout)
        self.hidden = nn.Linear(inputs, h) if h else None
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(h), nn.Linear(h, 2 * h), nn.GLU(), nn.Linear(h, h))
            for _ in range(settings.blocks)
        )
        self.to_features = nn.Linear(joined, settings.m) if settings.tied else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        features = self.drop(features)
        length = features.shape[1] - self.reach + 1
        # Event t has its previous word at column reach - 1 + t.
        inputs = [features[:, self.reach - 1 - k :][:, :length] for k in range(self.recent)]
        if self.spans:
            summaries = self._fading(length, features) @ features  # (runs, spans x length, m)
            inputs += summaries.split(length, dim=1)
        top = x = torch.cat(inputs, dim=2).flatten(0, 1)
        if self.hidden is not None:
            top = self.drop(self.activation(self.hidden(x)))
            for block in self.blocks:
                top = top + self.drop(block(top))
            top = torch.cat([top, x], dim=1) if self.direct else top
        return self.to_features(top)

    def _fading(self, length: int, features: Tensor) -> Tensor:
        """The weight of each column in each event's summaries, scaled to keep the variance."""
        columns = torch.arange(features.shape[1], device=features.device)
        age = columns[:length, None] + self.reach - 1 - columns
        visible = (age >= 0) & (age < self.reach)
        fading = [visible * (-age.clamp(min=0) / span).exp() / span**0.5 for span in self.spans]
        return torch.cat(fading).to(features.dtype)
