"""A network that sees only a window of the text, as most causal modules do.

It trains on windows that do not overlap. When it scores, the first window takes all its events and
each later one starts `stride` further on, and takes those that are new: so each is scored once.
"""

from itertools import groupby

import numpy as np
from torch import Tensor

from lmduel._util.arrays import Array, Ids
from lmduel._util.threads import spans
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.neural.network import Blocks, Network


class WindowedNetwork(Network):
    """`forward` maps ids (sequences, length) to (sequences x length, width)."""

    def __init__(self, vocabulary: Vocabulary, context: int, stride: int) -> None:
        super().__init__(vocabulary)
        self.sequence_length = self.short_line = context
        self.stride = stride
        self.start_word = max(vocabulary.eos, 0)  # it has no <s>; a stream starts after <unk>

    def after_training(self, counts: Array) -> None:
        pass

    def segments(self, start: int, stop: int, size: int) -> list[tuple[int, int]]:
        """The new events of each window."""
        first_end = min(self._window_start(start) + self.sequence_length, stop)
        return [(start, first_end), *spans(first_end, stop, self.stride)] if start < stop else []

    def read(self, ids: Ids, low: int, high: int) -> Tensor:
        first = self._window_start(low)
        return self(self.windows(ids, np.array([first]), high - first))[low - first :]

    def batched_blocks(self, ids: Ids, start: int, tokens: int) -> Blocks:
        """`hidden_blocks`, with like windows read side by side, about `tokens` at once."""

        def shape(segment: tuple[int, int]) -> tuple[int, int]:
            low, high = segment
            return high - self._window_start(low), high - low

        for (length, new), alike in groupby(self.segments(start, len(ids), tokens), shape):
            ends = np.array([high for _, high in alike])
            for low, high in spans(0, len(ends), max(tokens // length, 1)):
                hidden = self(self.windows(ids, ends[low:high] - length, length))
                at = np.arange(ends[low] - new, ends[high - 1])
                yield at, hidden.unflatten(0, (-1, length))[:, -new:].flatten(0, 1)

    def _window_start(self, event: int) -> int:
        return max(0, (event - self.sequence_length) // self.stride + 1) * self.stride
