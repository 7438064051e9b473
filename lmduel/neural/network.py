"""What every network is: a module that ends in an output layer, and how text passes through it."""

import math
import os
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.threads import spans
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.neural.devices import tf32, upload
from lmduel.neural.embedding import Embedding
from lmduel.neural.output.layer import OutputLayer
from lmduel.neural.prior import Prior, Priors
from lmduel.neural.trainable import Trainable

Blocks = Iterator[tuple[Array, Tensor]]
"""The positions of some events, and what the output layer is given for them."""

if hasattr(os, "register_at_fork"):
    # OpenMP's threads do not survive a fork, and a child would wait for them for ever.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


class Network(Trainable):
    """`forward` maps (sequences, context_length - 1 + length) to (sequences x length, width)."""

    embedding: Embedding
    output: OutputLayer
    context_length = 1  # how many earlier words an event is shown
    # Consecutive events that train together; 1 also stops the window at a sentence's start.
    sequence_length = 1
    recurrent = False  # whether `hidden_state` passes from one call to the next
    short_line = 256  # lines up to this long are scored side by side
    replayable = True  # whether each training step asks the same of a GPU

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.start_word = vocabulary.bos  # what stands just before a text
        self._last: tuple[Ids, list[Tensor]] = np.empty(0, np.int32), []

    @property
    def block_size(self) -> int:
        """How many events are scored at once."""
        widest = max(weight.shape[-1] for weight in self.parameters())
        return max(256, min(8192, 2**22 // widest))

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [one for one in super().hidden_matrices() if len(one) != len(self.vocabulary)]

    def after_training(self, counts: Array) -> None:
        """A network that reads across sentences has met `<s>` only once in training.

        So a text follows `</s>`, with the average word before that.
        """
        if self.sequence_length == 1:
            return
        weight = self.embedding.weight
        weight[-1] = torch.from_numpy(counts / counts.sum()).to(weight) @ weight[:-1]
        if self.vocabulary.eos >= 0:
            self.start_word = self.vocabulary.eos

    def windows(self, ids: Ids, starts: Array, length: int, floors: Array | None = None) -> Tensor:
        """The words that `length` events from each start are shown; `<s>` where there are none."""
        at = starts[..., None] + np.arange(-self.context_length, length - 1)
        words = ids[at % len(ids)].astype(np.int64)  # training reads the text as a ring
        floor = 0 if floors is None else floors[:, None]
        masked = at < floor
        if self.sequence_length == 1:
            masked |= words == self.vocabulary.eos
            for column in range(self.context_length - 2, -1, -1):
                masked[..., column] |= masked[..., column + 1]
        words[masked] = self.vocabulary.bos
        if self.start_word != self.vocabulary.bos:
            words[at == floor - 1] = self.start_word
        return upload(words, self.device)

    def segments(self, start: int, stop: int, size: int) -> list[tuple[int, int]]:
        """Runs of about `size` events that `read` can take. Where they end, others can start."""
        return spans(start, stop, size)

    def read(self, ids: Ids, low: int, high: int) -> Tensor:
        """`forward` for one segment. A recurrent network must be given them in order."""
        length = high - low if self.recurrent else min(high - low, self.sequence_length)
        return self(self.windows(ids, np.arange(low, high, length), length))[: high - low]

    def hidden_blocks(self, ids: Ids, start: int = 0) -> Blocks:
        """For the events from `start` on, in order."""
        for low, high in self.segments(start, len(ids), self.block_size):
            yield np.arange(low, high), self.read(ids, low, high)

    @torch.no_grad()
    @tf32(allowed=False)
    def log_probs(self, ids: Ids, starts: Array | None = None) -> Floats:
        """With `starts`, each line from one of them to the next begins from nothing."""
        if starts is not None:
            blocks = self._hidden_by_line(ids, starts)
        elif self.sequence_length == 1:
            blocks = self._hidden_by_context(ids)
        else:
            blocks = self.hidden_blocks(ids)
        scores, score = np.empty(len(ids)), self.output.scorer(len(ids))
        for at, hidden, targets in self.with_targets(ids, blocks):
            scores[at] = score(hidden, targets)
        return scores

    def with_targets(self, ids: Ids, blocks: Blocks) -> Iterator[tuple[Array, Tensor, Tensor]]:
        """One pass over a text, which reports its progress."""
        self.hidden_state, done = [], 0
        for at, hidden in blocks:
            yield at, hidden, torch.from_numpy(ids[at]).to(self.device, torch.int64)
            if (done := done + len(at)) < len(ids):
                progress.report("scoring", done / len(ids))

    def _hidden_by_line(self, ids: Ids, starts: Array) -> Blocks:
        """Short lines of like length advance side by side; a long one fills blocks by itself."""
        lengths, sequence_length = np.diff(starts), self.sequence_length
        for line in np.flatnonzero(lengths > self.short_line):
            self.hidden_state, (low, high) = [], starts[line : line + 2]
            yield from ((low + at, hidden) for at, hidden in self.hidden_blocks(ids[low:high]))
        short = np.flatnonzero((lengths > 0) & (lengths <= self.short_line))
        short = short[np.argsort(lengths[short])]
        for low, high in _batches(lengths[short].clip(max=sequence_length), self.block_size):
            firsts, sizes = starts[short[low:high]], lengths[short[low:high]]
            self.hidden_state = []
            for begin, end in spans(0, sizes[-1], sequence_length):
                windows = self.windows(ids, firsts + begin, end - begin, firsts)
                hidden = self(windows)
                inside = np.arange(begin, end) < sizes[:, None]
                at = firsts[:, None] + np.arange(begin, end)
                yield at[inside], hidden[np.flatnonzero(inside)]

    def _hidden_by_context(self, ids: Ids) -> Blocks:
        """Events with one context come together, so that they can share a normaliser."""
        for low, high in spans(0, len(ids), 1 << 18):
            windows = self.windows(ids, np.arange(low, high), 1)
            mixed = windows.cpu().numpy() @ 1_000_003 ** np.arange(self.context_length)
            for at in np.array_split(np.argsort(mixed), math.ceil((high - low) / self.block_size)):
                yield low + at, self(windows[at])

    def distribution(self, history: Ids, priors: Priors | None = None) -> Floats:
        start, state = len(history), list[Tensor]()
        if self.recurrent:  # carry on from the last call where this history continues it
            read, last = self._last
            continues = len(read) < len(history) and np.array_equal(read, history[: len(read)])
            start, state = (len(read) + 1, last) if last and continues else (0, [])
        hidden = self.hidden_after(history, start, state)
        self._last = history.copy(), self.hidden_state
        return self.distribution_after(hidden, priors and priors(np.array([len(history)])))

    @torch.no_grad()
    @tf32(allowed=False)
    def hidden_after(self, history: Ids, start: int, hidden_state: list[Tensor]) -> Tensor:
        """(1, width), for the next word. `hidden_state` is from the events before `start`."""
        self.hidden_state = [one.to(self.device) for one in hidden_state]
        for _, hidden in self.hidden_blocks(np.append(history, np.int32(0)), start):
            last = hidden[-1:].clone()
        return last

    @torch.no_grad()
    @tf32(allowed=False)
    def distribution_after(self, hidden: Tensor, prior: Prior | None = None) -> Floats:
        return self.output.distributions(hidden.to(self.device), prior)[0].numpy()

    @torch.no_grad()
    @tf32(allowed=False)
    def log_probs_after(self, hidden: list[Tensor], words: Ids) -> Floats:
        targets = torch.tensor(words, dtype=torch.int64, device=self.device)
        return self.output.log_probs(torch.cat(hidden).to(self.device), targets)

    @torch.no_grad()
    @tf32(allowed=False)
    def accuracy(self, ids: Ids, priors: Priors | None = None) -> float:
        """How often the likeliest word is the next one."""
        self.hidden_state, right = [], 0
        for at, hidden in self.hidden_blocks(ids):
            for low, high in spans(0, len(at), 64):
                words = self.output.likeliest(hidden[low:high], priors and priors(at[low:high]))
                right += int(np.sum(words.numpy() == ids[at[low:high]]))
        return float(right / len(ids))


def _batches(lengths: Array, events: int) -> Iterator[tuple[int, int]]:
    """Runs of rising lengths that have at most so many events, when padded to their last."""
    low = 0
    while low < len(lengths):
        some = lengths[low : low + events]
        count = max(1, int(np.count_nonzero(some * np.arange(1, len(some) + 1) <= events)))
        yield low, low + count
        low += count
