"""An embedding, a body and an output layer, and how text passes through them."""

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
from lmduel.neural.body import Body
from lmduel.neural.devices import tf32, upload
from lmduel.neural.embedding import OUTPUT_EPSILON, Embedding
from lmduel.neural.lstm import LstmBody
from lmduel.neural.modern import ModernBody
from lmduel.neural.nplm import PaperBody
from lmduel.neural.output.softmax import Softmax
from lmduel.neural.output.tree import TreeSoftmax
from lmduel.neural.prior import Priors
from lmduel.neural.settings import LstmSettings, NeuralSettings, NplmSettings

Blocks = Iterator[tuple[Array, Tensor]]
"""The positions of some events, and the body's output for them."""

_SHORT_LINE = 256

if hasattr(os, "register_at_fork"):
    # OpenMP's threads do not survive a fork, and a child would wait for them for ever.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def _body(settings: NeuralSettings) -> Body:
    if isinstance(settings, LstmSettings):
        return LstmBody(settings)
    assert isinstance(settings, NplmSettings)
    return PaperBody(settings) if settings.as_in_the_paper else ModernBody(settings)


class Network(nn.Module):
    def __init__(self, vocabulary: Vocabulary, settings: NeuralSettings) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.embedding = Embedding(len(vocabulary) + 1, settings.m)  # the last row is <s>
        with torch.random.fork_rng(devices=[]):  # layers draw from the caller's generator
            self.body = _body(settings)
        vectors = self.embedding
        if not settings.tied:
            vectors = Embedding(len(vocabulary), self.body.width, epsilon=OUTPUT_EPSILON)
        layer = TreeSoftmax if settings.softmax == "tree" else Softmax
        self.output: Softmax | TreeSoftmax = layer(len(vocabulary), vectors)
        self._block = max(256, min(8192, 2**23 // (self.body.width + settings.m)))  # events at once
        self.start_word = vocabulary.bos  # what stands just before a text
        self.eval()
        self._last: tuple[Ids, Tensor | None] = np.empty(0, np.int32), None

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device

    def device_name(self) -> str:
        is_cuda = self.device.type == "cuda"
        return torch.cuda.get_device_name(self.device) if is_cuda else self.device.type

    def embeddings(self) -> list[Embedding]:
        return [module for module in self.modules() if isinstance(module, Embedding)]

    def weights(self) -> dict[str, Tensor]:
        """Like `state_dict`, with a tied embedding once."""
        return {name: t.detach() for name, t in (*self.named_parameters(), *self.named_buffers())}

    def initialise(self, counts: Array, seed: int) -> None:
        """Small random weights, under an output that starts as the unigram model."""
        rng = torch.Generator().manual_seed(seed)
        self.embedding.weight.normal_(0, 0.1, generator=rng)
        for name, weight in self.body.named_parameters():
            if weight.dim() == 2:
                bound = weight.shape[1] ** -0.5
                nn.init.uniform_(weight, -bound, bound, generator=rng)
            else:
                nn.init.constant_(weight, float(name.endswith("weight")))
        self.output.bias.weight[:, 0] = torch.from_numpy(np.log(counts / counts.sum()))

    def start_like_a_sentence(self, counts: Array) -> None:
        """For a network that reads across sentences, and so has met `<s>` only once in training.

        A text then follows `</s>`, with the average word before that.
        """
        weight = self.embedding.weight
        weight[-1] = torch.from_numpy(counts / counts.sum()).to(weight) @ weight[:-1]
        if self.vocabulary.eos >= 0:
            self.start_word = self.vocabulary.eos

    def windows(self, ids: Ids, starts: Array, length: int, floors: Array | None = None) -> Tensor:
        """The words that `length` events from each start are shown; `<s>` where there are none."""
        at = starts[..., None] + np.arange(-self.body.context_length, length - 1)
        words = ids[at.clip(0, len(ids) - 1)].astype(np.int64)
        floor = 0 if floors is None else floors[:, None]
        masked = at < floor
        if self.body.sequence_length == 1:
            masked |= words == self.vocabulary.eos
            for column in range(self.body.context_length - 2, -1, -1):
                masked[..., column] |= masked[..., column + 1]
        words[masked] = self.vocabulary.bos
        if self.start_word != self.vocabulary.bos:
            words[at == floor - 1] = self.start_word
        return upload(words, self.device)

    def hidden_blocks(self, ids: Ids, start: int = 0) -> Blocks:
        """For the events from `start` on, in order."""
        for low, high in spans(start, len(ids), self._block):
            length = high - low
            if not self.body.recurrent:
                length = min(length, self.body.sequence_length)
            windows = self.windows(ids, np.arange(low, high, length), length)
            yield np.arange(low, high), self.body(self.embedding(windows))[: high - low]

    @torch.no_grad()
    @tf32(allowed=False)
    def log_probs(self, ids: Ids, starts: Array | None = None) -> Floats:
        """With `starts`, each line from one of them to the next begins from nothing."""
        if starts is not None:
            blocks = self._hidden_by_line(ids, starts)
        elif self.body.sequence_length == 1:
            blocks = self._hidden_by_context(ids)
        else:
            blocks = self.hidden_blocks(ids)
        scores, score = np.empty(len(ids)), self.output.scorer(len(ids))
        for at, hidden, targets in self.with_targets(ids, blocks):
            scores[at] = score(hidden, targets)
        return scores

    def with_targets(self, ids: Ids, blocks: Blocks) -> Iterator[tuple[Array, Tensor, Tensor]]:
        """One pass over a text, which reports its progress."""
        self.body.hidden_state, done = None, 0
        for at, hidden in blocks:
            yield at, hidden, torch.from_numpy(ids[at]).to(self.device, torch.int64)
            if (done := done + len(at)) < len(ids):
                progress.report("scoring", done / len(ids))

    def _hidden_by_line(self, ids: Ids, starts: Array) -> Blocks:
        """Short lines of like length advance side by side; a long one fills blocks by itself."""
        lengths, sequence_length = np.diff(starts), self.body.sequence_length
        for line in np.flatnonzero(lengths > _SHORT_LINE):
            self.body.hidden_state, (low, high) = None, starts[line : line + 2]
            yield from ((low + at, hidden) for at, hidden in self.hidden_blocks(ids[low:high]))
        short = np.flatnonzero((lengths > 0) & (lengths <= _SHORT_LINE))
        short = short[np.argsort(lengths[short])]
        for low, high in spans(0, len(short), self._block // sequence_length):
            firsts, sizes = starts[short[low:high]], lengths[short[low:high]]
            self.body.hidden_state = None
            for begin, end in spans(0, sizes[-1], sequence_length):
                windows = self.windows(ids, firsts + begin, end - begin, firsts)
                hidden = self.body(self.embedding(windows))
                inside = np.arange(begin, end) < sizes[:, None]
                at = firsts[:, None] + np.arange(begin, end)
                yield at[inside], hidden[np.flatnonzero(inside)]

    def _hidden_by_context(self, ids: Ids) -> Blocks:
        """Events with one context come together, so that they can share a normaliser."""
        for low, high in spans(0, len(ids), 1 << 18):
            windows = self.windows(ids, np.arange(low, high), 1)
            mixed = windows.cpu().numpy() @ 1_000_003 ** np.arange(self.body.context_length)
            for at in np.array_split(np.argsort(mixed), math.ceil((high - low) / self._block)):
                yield low + at, self.body(self.embedding(windows[at]))

    @torch.no_grad()
    @tf32(allowed=False)
    def distribution(self, history: Ids, priors: Priors | None = None) -> Floats:
        ids, start = np.append(history, np.int32(0)), len(history)
        if self.body.recurrent:  # carry on from the last call where this history continues it
            read, state = self._last
            continues = len(read) < len(history) and np.array_equal(read, history[: len(read)])
            start, self.body.hidden_state = 0, None
            if state is not None and continues:
                start, self.body.hidden_state = len(read) + 1, state.to(self.device)
        for at, hidden in self.hidden_blocks(ids, start):
            last = hidden[-1:], priors and priors(at[-1:])
        self._last = ids[:-1], self.body.hidden_state
        return self.output.distributions(*last)[0].numpy()

    @torch.no_grad()
    @tf32(allowed=False)
    def accuracy(self, ids: Ids, priors: Priors | None = None) -> float:
        """How often the likeliest word is the next one."""
        self.body.hidden_state, right = None, 0
        for at, hidden in self.hidden_blocks(ids):
            for low, high in spans(0, len(at), 64):
                words = self.output.likeliest(hidden[low:high], priors and priors(at[low:high]))
                right += int(np.sum(words.numpy() == ids[at[low:high]]))
        return float(right / len(ids))
