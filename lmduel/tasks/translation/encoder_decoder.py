"""One LSTM reads the source, and another writes the target (Sutskever, Vinyals and Le, 2014):

    H, state = encoder(source, perhaps reversed)
    h_t = decoder(y_t-1, starting from state)
    p(y_t | y_<t, source) = softmax(b + C W h_t)

C is the target's embedding. With attention, the encoder reads both ways, and in place of W h_t the
output layer gets what `Attention` makes of h_t and H.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmduel.neural.dropout import Dropout
from lmduel.neural.embedding import input_embedding
from lmduel.neural.output.softmax import Softmax
from lmduel.neural.trainable import Trainable
from lmduel.tasks.translation.seq2seq_settings import Seq2SeqSettings

Memory = list[Tensor]
"""The hidden and the cell state, each (sentences, layers, h), and then what attention looks at."""


def _normalised(values: Tensor) -> Tensor:
    return functional.layer_norm(values, values.shape[-1:])


class Attention(nn.Module):
    """Looks at the source twice (after Luong et al., 2015), and ends in a feed-forward layer."""

    def __init__(self, m: int, h: int, heads: int, drop: Dropout) -> None:
        super().__init__()
        self.heads, self.drop = heads, drop
        self.lexical = nn.Linear(m, h)
        self.first_query, self.first_output = nn.Linear(h, h), nn.Linear(2 * h, m)
        self.second_query, self.second_output = nn.Linear(m, h), nn.Linear(h, m)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(m), nn.Linear(m, 2 * m), nn.GELU(), drop, nn.Linear(2 * m, m)
        )

    def source(self, encoded: Tensor, words: Tensor) -> Tensor:
        """With each word's own embedding, which the encoder need then not carry."""
        return self.drop(_normalised(encoded + self.lexical(self.drop(words))))

    def forward(self, hidden: Tensor, source: Tensor) -> Tensor:
        hidden = _normalised(hidden)
        context = self._attend(self.first_query(hidden), source)
        x = self.first_output(self.drop(torch.cat([hidden, context], dim=2)))
        context = self._attend(self.second_query(_normalised(x)), source)
        x = x + self.drop(self.second_output(context))
        return x + self.drop(self.feed_forward(x))

    def _attend(self, query: Tensor, source: Tensor) -> Tensor:
        # Each becomes (sentences, heads, length, h / heads).
        query, source = (
            one.unflatten(2, (self.heads, -1)).transpose(1, 2) for one in (query, source)
        )
        weights = (query @ source.mT / source.shape[-1] ** 0.5).softmax(dim=-1)
        return (weights @ source).transpose(1, 2).flatten(2)


class EncoderDecoder(Trainable):
    def __init__(self, source_words: int, target_words: int, settings: Seq2SeqSettings) -> None:
        super().__init__()
        m, h, attends, self.settings = settings.m, settings.h, settings.attention, settings
        self.source_embedding = input_embedding(source_words, m)
        self.target_embedding = input_embedding(target_words, m)
        inputs = [m] + [h] * (settings.layers - 1)
        self.encoder = nn.ModuleList(
            nn.LSTM(width, h // 2 if attends else h, batch_first=True, bidirectional=attends)
            for width in inputs
        )
        self.decoder = nn.ModuleList(nn.LSTM(width, h, batch_first=True) for width in inputs)
        self.drop = Dropout(settings.dropout)
        self.top = Attention(m, h, settings.heads, self.drop) if attends else nn.Linear(h, m)
        self.output = Softmax(target_words, self.target_embedding, settings.negatives)

    def encode(self, source: Tensor) -> Memory:
        """`source` is (sentences, length), with no padding."""
        words = _normalised(
            self.source_embedding(source.flip(1) if self.settings.reverse else source)
        )
        x, states = words, []
        for layer in self.encoder:
            x, hidden_and_cell = layer(self.drop(x))
            states.append([torch.cat(list(directions), dim=1) for directions in hidden_and_cell])
        memory = [torch.stack(by_layer, dim=1) for by_layer in zip(*states, strict=True)]
        if isinstance(self.top, Attention):
            memory.append(self.top.source(x, words))
        return memory

    def decode(self, previous: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        """(sentences, length) words -> (sentences, length, m) for the output layer."""
        x, states = _normalised(self.target_embedding(previous)), []
        for depth, layer in enumerate(self.decoder):
            start = tuple(state[None, :, depth].contiguous() for state in memory[:2])
            x, (hidden, cell) = layer(self.drop(x), start)
            states.append([hidden[0], cell[0]])
        x = self.top(x, memory[2]) if self.settings.attention else self.top(self.drop(x))
        after = [torch.stack(by_layer, dim=1) for by_layer in zip(*states, strict=True)]
        return x, after + memory[2:]
