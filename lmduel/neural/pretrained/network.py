"""A pretrained model as a network over a row's words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.threads import spans
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.neural.devices import has_gpu_kernels, tf32
from lmduel.neural.kernels import fused_softmax
from lmduel.neural.network import Blocks
from lmduel.neural.pretrained.branches import reads_trees, trees_of
from lmduel.neural.pretrained.files import PretrainedFiles
from lmduel.neural.pretrained.gpu_training import UnmaskedAttention, fuse_gelu
from lmduel.neural.pretrained.integers import IntegerScorer
from lmduel.neural.pretrained.kv_cache import KVCache
from lmduel.neural.pretrained.loading import body_and_head, load
from lmduel.neural.pretrained.output import PretrainedOutput
from lmduel.neural.pretrained.tokens import TokenMap
from lmduel.neural.windowed import WindowedNetwork

if TYPE_CHECKING:
    from lmduel.neural.pretrained.halves import HalfScorer

FEWEST_TO_ROUND = 2048  # events; for fewer, rounding the weights costs more than it saves
_TRIAL_TOKENS = 12
_TREE_EVENTS, _WORTH_A_TREE = 384, 0.8  # the second is the share of events that is left to read
_WATCHED = 4099  # one weight in so many shows whether they have changed
_DISTRIBUTIONS_AT_ONCE = 64
_GPU_VALUES = 2**25  # in the hidden states of a batch of windows


@dataclass
class _Derived:
    """What is made from the weights on first use, and holds for as long as they stay the same."""

    watched: Tensor  # a sample of them
    kv_cache: KVCache | None = None
    integers: IntegerScorer | None = None
    halves: "HalfScorer | None" = None
    reads_trees: bool | None = None


class PretrainedNetwork(WindowedNetwork):
    output: PretrainedOutput
    inputs: Tensor

    def __init__(
        self, vocabulary: Vocabulary, files: PretrainedFiles, context: int, stride: int
    ) -> None:
        super().__init__(vocabulary, context, stride)
        model = load(files)
        outputs = model.get_output_embeddings() or model.get_input_embeddings()
        self.tokens = TokenMap(vocabulary, files.config, len(outputs.weight))
        self.start_word = vocabulary.bos
        self.register_buffer("inputs", torch.from_numpy(self.tokens.inputs))
        self.body, head = body_and_head(model, files.name, self._samples(_TRIAL_TOKENS)[0])
        self.output = PretrainedOutput(head, self.tokens)
        fuse_gelu(self.body)
        self._attention = UnmaskedAttention()
        self._derived: _Derived | None = None
        self._is_scoring = False
        self.eval()

    @property
    def block_size(self) -> int:
        return 1024

    def weights(self) -> dict[str, Tensor]:
        """Its buffers follow from its files."""
        return {name: weight.detach() for name, weight in self.named_parameters()}

    def forward(self, ids: Tensor) -> Tensor:
        if self.training and self.output.kernels == "triton":
            with self._attention:
                return self.body(self.inputs[ids])
        read = self.output.fast.hidden if self.output.fast else self.body
        return read(self.inputs[ids])

    def windows(self, ids: Ids, starts: Array, length: int, floors: Array | None = None) -> Tensor:
        windows = super().windows(ids, starts, length, floors)
        # Some models fail without it. Where windows overlap, the token that it replaces is spare.
        if self.tokens.always_starts and self.stride < self.sequence_length:
            windows[..., 0] = self.start_word
        return windows

    def read(self, ids: Ids, low: int, high: int) -> Tensor:
        if self._is_scoring or torch.is_grad_enabled():
            return super().read(ids, low, high)
        derived, first = self._current(), self._window_start(low)
        derived.kv_cache = derived.kv_cache or KVCache(self.body, self._samples(_TRIAL_TOKENS)[0])
        window = self.windows(ids, np.array([first]), high - first)
        return derived.kv_cache.read(self.inputs[window])[low - first :]

    def hidden_blocks(self, ids: Ids, start: int = 0) -> Blocks:
        if not (self.output.fast and self.device.type == "cuda"):
            return super().hidden_blocks(ids, start)
        return self.batched_blocks(ids, start, _GPU_VALUES // self.output.fast.head.in_features)

    @torch.no_grad()
    @tf32(allowed=False)
    def log_probs(self, ids: Ids, starts: Array | None = None) -> Floats:
        try:
            self._is_scoring = True
            self.output.fast = self.half_scorer(len(ids)) or self.integer_scorer(len(ids))
            shared = None if starts is None else self._log_probs_as_trees(ids, starts)
            return super().log_probs(ids, starts) if shared is None else shared
        finally:
            self._is_scoring, self.output.fast = False, None

    def _log_probs_as_trees(self, ids: Ids, starts: Array) -> Floats | None:
        """None where the lines share too little, or the model cannot read them so."""
        most = min(_TREE_EVENTS, self.sequence_length)
        if self.device.type != "cpu" or len(ids) < FEWEST_TO_ROUND or np.diff(starts).max() > most:
            return None
        trees, stand_ins = trees_of(ids, starts, most)
        if sum(len(tree.events) for tree in trees) > _WORTH_A_TREE * len(ids):
            return None
        derived = self._current()
        if derived.reads_trees is None:
            derived.reads_trees = reads_trees(self.body, self._samples()[0], most)
        if not derived.reads_trees:
            return None
        before = np.roll(ids, 1)
        before[starts[:-1]] = self.start_word
        inputs, read = (
            self.inputs[before],
            derived.integers.hidden if self.output.fast and derived.integers else self.body,
        )
        scores, score = np.empty(len(ids)), self.output.scorer(len(ids))
        for done, tree in enumerate(trees):
            progress.report("scoring", done / len(trees))
            scores[tree.events] = score(
                tree.hidden(read, inputs), torch.from_numpy(ids[tree.events]).long()
            )
        return scores[stand_ins]

    def half_scorer(self, events: int) -> "HalfScorer | None":
        """None where plain torch is to score them."""
        head = self.output.plain_head()
        if head is None or events < FEWEST_TO_ROUND or not has_gpu_kernels(self.device):
            return None
        from lmduel.neural.pretrained.halves import HalfScorer

        derived = self._current()
        derived.halves = derived.halves or HalfScorer(self.body, head, self._samples()[1])
        return derived.halves

    def integer_scorer(self, events: int) -> IntegerScorer | None:
        """None where plain torch is to score them."""
        head = self.output.head
        if not (isinstance(head, nn.Linear) and head.weight.is_cpu):
            return None
        if events < FEWEST_TO_ROUND or not fused_softmax.pays_off(*head.weight.shape):
            return None
        derived = self._current()
        derived.integers = derived.integers or IntegerScorer(self.body, head, *self._samples())
        return derived.integers

    @torch.no_grad()
    def distributions(self, ids: Ids, places: Array) -> Iterator[Floats]:
        """After `ids[:place]` for each of the rising places."""
        padded = np.append(ids[: places.max(initial=0)], np.int32(0))
        for low, high in self.segments(0, len(padded), self.block_size):
            inside = places[(low <= places) & (places < high)] - low
            with tf32(allowed=False):
                hidden = super().read(padded, low, high)[inside]
            for first, end in spans(0, len(hidden), _DISTRIBUTIONS_AT_ONCE):
                yield from self.output.distributions(hidden[first:end]).numpy()

    def _samples(self, length: int | None = None) -> list[Tensor]:
        """Two short texts in the model's ids, each (1, length)."""
        length = min(length or self.sequence_length, self.sequence_length)
        return [self.inputs.new_tensor([ids[:length]]) for ids in self.tokens.samples()]

    def _current(self) -> _Derived:
        """Training and dynamic evaluation change the weights in place, and tell no one."""
        some = torch.cat([weight.detach().flatten()[::_WATCHED] for weight in self.parameters()])
        derived = self._derived
        if not (derived and derived.watched.device == some.device and derived.watched.equal(some)):
            derived = self._derived = _Derived(some)
        return derived
