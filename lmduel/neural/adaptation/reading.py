"""One pass over a text by a network that adapts to it. A segment is scored before it is learned."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from lmduel._util import progress
from lmduel._util.arrays import Floats, Ids
from lmduel.neural.adaptation import dynamic
from lmduel.neural.adaptation.neural_cache import NeuralCache
from lmduel.neural.devices import tf32
from lmduel.neural.family import NeuralModel
from lmduel.neural.prior import Prior

_STATIC_SEGMENT = 256  # events at once, where only the cache adapts


@dataclass(frozen=True)
class Learning:
    rate: float
    step_sizes: list[Tensor]


@dataclass(frozen=True)
class Segment:
    hidden: Tensor
    targets: Tensor
    log_probs: Tensor  # the network's own
    grads: list[Tensor]


class Reading:
    def __init__(
        self, model: NeuralModel, learning: Learning | None, cache: NeuralCache | None = None
    ) -> None:
        self.model, self.learning, self.cache = model, learning, cache
        self.network, self.weights = model.network, list[Tensor]()
        self.trained: list[Tensor] = list(self.network.parameters())
        if learning:
            self.network = copy.deepcopy(self.network, {id(model.vocabulary): model.vocabulary})
            self.weights = [weight.requires_grad_() for weight in self.network.parameters()]
            for layer in self.network.modules():
                if isinstance(layer, nn.RNNBase):  # cuDNN has gradients only in training mode
                    layer.train().dropout = 0
                    layer.flatten_parameters()  # the copy's are scattered
        self.hidden_state: list[Tensor] = []
        self.taken_in: Ids = np.empty(0, np.int32)
        self._scorer: Callable[[Tensor, Tensor], Floats] | None = None

    def can_continue_to(self, history: Ids) -> bool:
        return np.array_equal(self.taken_in, history[: len(self.taken_in)])

    def log_probs(self, ids: Ids) -> Floats:
        scores = [np.empty(0)]
        for segment in self.segments(ids, self._spans(len(ids))):
            scores.append(self._final_log_probs(segment).cpu().double().numpy())
        return np.concatenate(scores)

    def distribution(self, history: Ids) -> Floats:
        """Whole segments are taken in, and so need not be read again for a longer history."""
        ids = np.append(history, np.int32(0))
        *whole, (low, high) = self._spans(len(ids))
        for segment in self.segments(ids, whole):
            self._final_log_probs(segment)
        with torch.no_grad(), tf32(allowed=False):
            self.network.hidden_state = self.hidden_state
            hidden = self.network.read(ids, low, high)
            priors = self.model.priors(history)
            prior = priors and priors(np.array([len(history)]))
            probs = self.network.output.distributions(hidden[-1:], prior)[0]
            if self.cache:
                probs = self.cache.distribution(hidden, self._targets(ids, low, high), probs)
        return probs.numpy()

    def segments(self, ids: Ids, spans: list[tuple[int, int]] | None = None) -> Iterator[Segment]:
        priors = self.model.priors(ids)
        for low, high in self._spans(len(ids)) if spans is None else spans:
            progress.report("scoring", low / len(ids))
            segment = self._score(ids, low, high, priors and priors(np.arange(low, high)))
            if self.learning and self.learning.rate:
                sizes, rate = self.learning.step_sizes, self.learning.rate
                loss = -float(segment.log_probs.sum())
                dynamic.update(self.weights, segment.grads, self.trained, sizes, rate, loss)
            self.taken_in = ids[:high]
            yield segment

    def _spans(self, events: int) -> list[tuple[int, int]]:
        size = dynamic.SEGMENT if self.learning else _STATIC_SEGMENT
        return self.network.segments(len(self.taken_in), events, size)

    @tf32(allowed=False)
    def _score(self, ids: Ids, low: int, high: int, prior: Prior | None) -> Segment:
        targets, grads = self._targets(ids, low, high), []
        self.network.hidden_state = self.hidden_state
        with torch.set_grad_enabled(self.learning is not None):
            hidden = self.network.read(ids, low, high)
            if self.learning or prior:
                log_probs = self.network.output.exact_log_probs(hidden, targets, prior)
            else:
                if not self._scorer:
                    self._scorer = self.network.output.scorer(min(len(ids), _STATIC_SEGMENT))
                log_probs = torch.from_numpy(self._scorer(hidden, targets)).to(hidden.device)
            if self.learning:
                loss = -log_probs.sum()
                grads = list(torch.autograd.grad(loss, self.weights, materialize_grads=True))
        self.hidden_state = self.network.hidden_state
        return Segment(hidden.detach(), targets, log_probs.detach(), grads)

    def _final_log_probs(self, segment: Segment) -> Tensor:
        if not self.cache:
            return segment.log_probs
        return self.cache.log_probs(segment.hidden, segment.targets, segment.log_probs)

    def _targets(self, ids: Ids, low: int, high: int) -> Tensor:
        return torch.from_numpy(ids[low:high].astype(np.int64)).to(self.network.device)
