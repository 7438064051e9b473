"""The NPLM with later ideas: tied vectors, dropout, GELU, residual blocks and a longer memory."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmduel.corpora.vocabulary import Vocabulary
from lmduel.neural.dropout import Dropout
from lmduel.neural.embedding import input_embedding
from lmduel.neural.network import Network
from lmduel.neural.nplm_settings import NplmSettings
from lmduel.neural.output.choice import output_layer

SUMMARISED_WORDS = 128


class ModernNetwork(Network):
    def __init__(self, vocabulary: Vocabulary, settings: NplmSettings) -> None:
        super().__init__(vocabulary)
        h = settings.h
        self.context_length = self.recent = settings.n - 1
        self.direct = settings.direct
        if settings.summaries:
            self.context_length, self.sequence_length = SUMMARISED_WORDS, 32
        # Each summary decays three times as fast as the one before.
        self.spans = [48 / 3**k for k in range(settings.summaries)]
        inputs = (self.recent + settings.summaries) * settings.m
        joined = h + self.direct * inputs
        self.embedding = input_embedding(len(vocabulary), settings.m)
        self.activation = torch.tanh if settings.activation == "tanh" else functional.gelu
        self.drop = Dropout(settings.dropout)
        self.hidden = nn.Linear(inputs, h) if h else None
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(h), nn.Linear(h, 2 * h), nn.GLU(), nn.Linear(h, h))
            for _ in range(settings.blocks)
        )
        self.projection = nn.Linear(joined, settings.m) if settings.tied else nn.Identity()
        self.output = output_layer(self.embedding, joined, settings)

    def forward(self, ids: Tensor) -> Tensor:
        embedded = self.drop(self.embedding(ids))
        length = embedded.shape[1] - self.context_length + 1
        # Event t has its previous word at column context_length - 1 + t.
        previous = self.context_length - 1
        inputs = [embedded[:, previous - k :][:, :length] for k in range(self.recent)]
        if self.spans:
            weights = self._summary_weights(length, embedded)
            summaries = weights @ embedded  # (sequences, spans x length, m)
            inputs += summaries.split(length, dim=1)
        hidden = x = torch.cat(inputs, dim=2).flatten(0, 1)
        if self.hidden is not None:
            hidden = self.drop(self.activation(self.hidden(x)))
            for block in self.blocks:
                hidden = hidden + self.drop(block(hidden))
            hidden = torch.cat([hidden, x], dim=1) if self.direct else hidden
        return self.projection(hidden)

    def _summary_weights(self, length: int, embedded: Tensor) -> Tensor:
        """The weight of each column in each event's summaries, scaled to keep the variance."""
        columns = torch.arange(embedded.shape[1], device=embedded.device)
        age = columns[:length, None] + self.context_length - 1 - columns
        visible = (age >= 0) & (age < self.context_length)
        weights = [visible * (-age.clamp(min=0) / span).exp() / span**0.5 for span in self.spans]
        return torch.cat(weights).to(embedded.dtype)
