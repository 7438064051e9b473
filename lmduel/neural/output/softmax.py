"""The softmax output layer. However it was trained, it scores over the whole vocabulary."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from lmduel._util.arrays import Floats
from lmduel._util.threads import spans
from lmduel.neural.output import fused
from lmduel.neural.output.loss import BlockedLoss, Prior, block_rows
from lmduel.neural.table import OUTPUT_EPSILON, Table


class Softmax(nn.Module):
    def __init__(self, words: int, vectors: Table) -> None:
        super().__init__()
        self.words, self.vectors = words, vectors
        self.bias = Table(words, 1, decays=False, epsilon=OUTPUT_EPSILON)

    def loss(
        self, top: Tensor, targets: Tensor, words: Tensor, chances: Tensor, prior: Prior | None
    ) -> Tensor:
        """The summed -log p. `words`, in rising order, are the candidates."""
        own, bias = self.own(top, targets), self.bias(words)[:, 0] - chances.log()
        return BlockedLoss.apply(top, own, self.vectors(words), bias, targets, words, prior)

    def own(self, top: Tensor, targets: Tensor) -> Tensor:
        """The targets' logits."""
        return (top * self.vectors(targets)).sum(dim=1) + self.bias(targets)[:, 0]

    def logits(self, top: Tensor) -> Tensor:
        return torch.addmm(self.bias.weight[:, 0], top, self.vectors.weight[: self.words].T)

    def distributions(self, top: Tensor, prior: Prior | None = None) -> Tensor:
        return self._with_prior(self.logits(top), 0, prior).cpu().double().softmax(dim=1)

    def likeliest(self, top: Tensor, prior: Prior | None) -> Tensor:
        return self._with_prior(self.logits(top), 0, prior).cpu().argmax(dim=1)

    def scorer(self, events: int) -> Callable[[Tensor, Tensor], Floats]:
        """(top, targets) -> exact log-probabilities, while the weights stay as they are."""
        weight = self.vectors.weight[: self.words]
        if not (weight.is_cpu and fused.pays_off(*weight.shape) and events >= fused.BLOCK):
            return self.log_probs
        rounded = fused.round_words(weight.numpy(), self.bias.weight[:, 0].numpy())

        def score(top: Tensor, targets: Tensor) -> Floats:
            own = self.own(top, targets).numpy()
            scores = fused.log_probs(top.numpy(), own, targets.numpy(), rounded)
            again = np.flatnonzero(np.isnan(scores))
            scores[again] = self.log_probs(top[again], targets[again])
            return scores

        return score

    def log_probs(self, top: Tensor, targets: Tensor, prior: Prior | None = None) -> Floats:
        scores = top.new_empty(len(top))
        for low, high in spans(0, len(top), block_rows(self.words, top.device)):
            logits = self._with_prior(self.logits(top[low:high]), low, prior)
            logits -= logits.amax(dim=1, keepdim=True)
            own = logits.gather(1, targets[low:high, None])[:, 0]
            scores[low:high] = own - logits.exp_().sum(dim=1).log()
        return scores.cpu().double().numpy()

    def _with_prior(self, logits: Tensor, low: int, prior: Prior | None) -> Tensor:
        if prior:
            logits += prior(low, low + len(logits), torch.arange(self.words)).to(logits).log_()
        return logits
