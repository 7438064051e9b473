"""A causal Transformer that reads a text from start to end. Each layer is

    x = x + attention(blend(norm(x)))    over this position and the `context` before it
    x = x + W2 relu(W1 blend(norm(x)))²

where blend mixes each position with the one before it. Attention knows distance only as a penalty
on its scores (ALiBi; Press et al., 2022). So the keys and values of earlier tokens can be kept as
the hidden state, as in Transformer-XL: no token is read twice, and each has a whole context.
"""

from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from lmduel.corpora.vocabulary import Vocabulary
from lmduel.neural.dropout import Dropout
from lmduel.neural.embedding import input_embedding
from lmduel.neural.network import Network
from lmduel.neural.output.choice import output_layer
from lmduel.neural.recurrent import RecurrentModel
from lmduel.neural.settings import WIDEST, NeuralSettings


class TransformerSettings(NeuralSettings):
    m: int = Field(default=128, ge=1, le=WIDEST)
    h: int = Field(default=384, ge=1, le=WIDEST)  # the feed-forward layers' width
    layers: int = Field(default=3, ge=1, le=64)
    heads: int = Field(default=4, ge=1)
    context: int = Field(default=128, ge=1, le=WIDEST)
    tied: bool = True
    dropout: float = Field(default=0.1, ge=0, lt=1)

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.m % self.heads:
            raise ValueError(f"m={self.m} must be a multiple of heads={self.heads}")
        return self

    def batch_for(self, tokens: int) -> int:
        """At least a whole sequence, since Muon's work is the same for any batch."""
        return self.batch or max(super().batch_for(tokens), TransformerNetwork.sequence_length)

    def widths(self) -> tuple[int, int, int]:
        weights = self.layers * self.m * (4 * self.m + 2 * self.h)
        values = self.layers * (8 * self.m + 2 * self.h + self.context * self.m // 32)
        return weights, values, self.m


class Blend(nn.Module):
    def __init__(self, m: int) -> None:
        super().__init__()
        self.share = nn.Parameter(torch.linspace(0, 1, m))  # of the position before

    def forward(self, x: Tensor, last: Tensor) -> Tensor:
        before = torch.cat([last, x[:, :-1]], dim=1)
        return torch.lerp(x, before, self.share)


class Layer(nn.Module):
    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        m, h = settings.m, settings.h
        self.heads, self.context = settings.heads, settings.context
        self.attention_norm, self.attention_blend = nn.LayerNorm(m), Blend(m)
        self.to_qkv, self.from_heads = nn.Linear(m, 3 * m, False), nn.Linear(m, m, False)
        self.forward_norm, self.forward_blend = nn.LayerNorm(m), Blend(m)
        self.W1, self.W2 = nn.Linear(m, h, False), nn.Linear(h, m, False)
        self.drop = Dropout(settings.dropout)
        for weight in (self.from_heads.weight, self.W2.weight):
            nn.init.zeros_(weight)  # so that a layer starts as the identity

    def forward(self, x: Tensor, penalty: Tensor, state: list[Tensor]) -> list[Tensor]:
        """The new x (sequences, length, m), and then the state that the next call needs."""
        past_keys, past_values, last_attended, last_fed = state

        attended = self.attention_norm(x)
        qkv = self.to_qkv(self.attention_blend(attended, last_attended))
        q, k, v = qkv.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        keys = torch.cat([past_keys.to(k), k], dim=2)  # (sequences, heads, past + length, m/heads)
        values = torch.cat([past_values.to(v), v], dim=2)
        mixed = functional.scaled_dot_product_attention(q, keys, values, penalty.to(q))
        x = x + self.drop(self.from_heads(mixed.transpose(1, 2).flatten(2)))

        fed = self.forward_norm(x)
        hidden = self.W1(self.forward_blend(fed, last_fed)).relu()
        x = x + self.drop(self.W2(hidden * hidden))

        kept = slice(-self.context, None)
        return [x, keys[:, :, kept], values[:, :, kept], attended[:, -1:], fed[:, -1:]]


class TransformerNetwork(Network):
    sequence_length, recurrent = 64, True

    def __init__(self, vocabulary: Vocabulary, settings: TransformerSettings) -> None:
        super().__init__(vocabulary)
        self.heads, self.context = settings.heads, settings.context
        self.embedding = input_embedding(len(vocabulary), settings.m)
        self.drop = Dropout(settings.dropout)
        self.layers = nn.ModuleList(Layer(settings) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(settings.m)
        self.output = output_layer(self.embedding, settings.m, settings)

    @property
    def block_size(self) -> int:
        return 512  # attention's work grows with its square

    def forward(self, ids: Tensor) -> Tensor:
        x = self.drop(self.embedding(ids))  # (sequences, length, m)
        state, new_state = self.hidden_state or self._empty_state(x), []
        penalty = self._distance_penalty(state[0].shape[2], ids.shape[1])
        for depth, layer in enumerate(self.layers):
            x, *layer_state = layer(x, penalty, state[4 * depth : 4 * depth + 4])
            new_state += layer_state
        self.hidden_state = [one.detach().float() for one in new_state]
        return self.drop(self.norm(x)).flatten(0, 1)

    def _empty_state(self, x: Tensor) -> list[Tensor]:
        sequences, _, m = x.shape
        no_past = x.new_zeros(sequences, self.heads, 0, m // self.heads)
        no_last = x.new_zeros(sequences, 1, m)
        return [no_past, no_past, no_last, no_last] * len(self.layers)

    def _distance_penalty(self, past: int, length: int) -> Tensor:
        """(1, heads, length, past + length). The first head looks nearest, the last farthest."""
        places = torch.arange(past + length, device=self.device)
        distance = places[past:, None] - places
        slopes = torch.logspace(-1, -8, self.heads, base=2, device=self.device)
        penalty = -slopes[None, :, None, None] * distance
        return penalty.masked_fill((distance < 0) | (distance > self.context), -torch.inf)


class Transformer(RecurrentModel):
    settings: TransformerSettings

    def new_network(self) -> Network:
        return TransformerNetwork(self.vocabulary, self.settings)
