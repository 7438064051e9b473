"""One LSTM reads the source, and another writes the target (Sutskever, Vinyals and Le, 2014):

    H, state = encoder(source, perhaps reversed)
    h_t = decoder(y_t-1, starting from state)
    p(y_t | y_<t, source) = softmax(b + C W h_t)

C is the target's embedding. With attention (Luong, Pham and Manning, 2015) the encoder reads both
ways, and each layer of the decoder passes on h_t with c_t = Σ_s softmax(h_t A H_s) H_s beside it.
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
"""h and c of each layer, and then what attention looks at. Each has a row for each sentence."""


class EncoderDecoder(Trainable):
    def __init__(self, source_words: int, target_words: int, settings: Seq2SeqSettings) -> None:
        super().__init__()
        m, h, self.settings = settings.m, settings.h, settings
        self.source_embedding = input_embedding(source_words, m)
        self.target_embedding = input_embedding(target_words, m)
        attends = settings.attention
        self.encoder = nn.ModuleList(
            nn.LSTM(
                h if depth else m, h // 2 if attends else h, bidirectional=attends, batch_first=True
            )
            for depth in range(settings.layers)
        )
        layers = settings.layers + ("d" in settings.x)
        passed_on = 2 * h if attends else h
        self.decoder = nn.ModuleList(
            nn.LSTM(passed_on if depth else m, h, batch_first=True) for depth in range(layers)
        )
        self.queries = nn.ModuleList(nn.Linear(h, h) for _ in range(layers if attends else 0))
        self.lexical = nn.Linear(m, h) if attends else None
        self.drop = Dropout(settings.dropout)
        self.projection = nn.Linear(passed_on, m)
        if "f" in settings.x:
            self.ff = nn.Sequential(
                nn.LayerNorm(m), nn.Linear(m, 2 * m), nn.GELU(), self.drop, nn.Linear(2 * m, m)
            )
        if "a" in settings.x:
            self.q2, self.o2 = nn.Linear(m, h), nn.Linear(h, m)
        self.output = Softmax(target_words, self.target_embedding, settings.negatives)

    def norm(self, x):
        return functional.layer_norm(x, x.shape[-1:]) if "n" in self.settings.x else x

    def encode(self, source: Tensor) -> Memory:
        """`source` is (sentences, length), with no padding."""
        words = self.norm(
            self.source_embedding(source.flip(1) if self.settings.reverse else source)
        )
        x, memory = words, []
        for layer in self.encoder:
            x, h_and_c = layer(self.drop(x))
            memory += [state.transpose(0, 1).flatten(1) for state in h_and_c]
        if "d" in self.settings.x:
            memory += memory[-2:]
        if self.lexical is not None:
            if "l" in self.settings.x:
                x = x + self.lexical(self.drop(words))
            memory.append(self.drop(self.norm(x)))
        return memory

    def attend(self, q, source):
        heads = self.settings.heads
        split = lambda t: t.unflatten(-1, (heads, -1)).transpose(1, 2)
        s = split(source)
        w = (split(q) @ s.mT * (s.shape[-1] ** -0.5 if "n" in self.settings.x else 1)).softmax(-1)
        return (w @ s).transpose(1, 2).flatten(2)

    def decode(self, previous: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        """(sentences, length) words -> (sentences, length, m) for the output layer."""
        x, memory = self.norm(self.target_embedding(previous)), list(memory)
        for depth, layer in enumerate(self.decoder):
            own = slice(2 * depth, 2 * depth + 2)
            x, h_and_c = layer(
                self.drop(x), tuple(state[None].contiguous() for state in memory[own])
            )
            memory[own] = [state[0] for state in h_and_c]
            if self.queries:
                x = self.norm(x)
                x = torch.cat([x, self.attend(self.queries[depth](x), memory[-1])], dim=2)
        x = self.projection(self.drop(x))
        if "a" in self.settings.x:
            x = x + self.drop(self.o2(self.attend(self.q2(self.norm(x)), memory[-1])))
        if "f" in self.settings.x:
            x = x + self.drop(self.ff(x))
        if "t" in self.settings.x:
            x = x.tanh()
        if "o" in self.settings.x:
            x = functional.layer_norm(x, x.shape[-1:]) * 0.5
        return x, memory
