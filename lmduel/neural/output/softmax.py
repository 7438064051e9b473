"""The softmax output layer. However it was trained, it scores over the whole vocabulary."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from lmduel._util.arrays import Array, Floats
from lmduel.model import Model
from lmduel.neural.embedding import OUTPUT_EPSILON, Embedding
from lmduel.neural.kernels import fused_softmax, integer_loss
from lmduel.neural.kernels.blocked_loss import BlockedLoss
from lmduel.neural.output.cross_entropy import sampled_cross_entropy
from lmduel.neural.output.layer import OutputLayer
from lmduel.neural.output.sampler import Sample
from lmduel.neural.prior import Prior

_FEW_LOGITS = 1 << 21  # up to here a GPU takes the plain loss, which launches fewer kernels


class Softmax(OutputLayer):
    def __init__(self, words: int, vectors: Embedding, negatives: int | None = None) -> None:
        super().__init__()
        self.words, self.vectors, self.negatives = words, vectors, negatives
        self.bias = Embedding(words, 1, decays=False, epsilon=OUTPUT_EPSILON)

    def start_as_unigram(self, counts: Array, parts: Sequence[Model]) -> None:
        self.bias.weight[:, 0] = torch.from_numpy(np.log(counts / counts.sum()))

    def loss(
        self, hidden: Tensor, targets: Tensor, sample: Sample | None, prior: Prior | None
    ) -> Tensor:
        """The summed -log p, with the partition sum over a sample, or else over every word."""
        if sample is None and prior is None and self.kernels == "triton":
            from lmduel.neural.kernels import gpu_loss

            if hidden.shape[1] <= gpu_loss.WIDEST:
                return gpu_loss.FusedCrossEntropy.apply(hidden, self.vectors, self.bias, targets)
        sizes = len(hidden), len(sample.words) if sample else self.words, hidden.shape[1]
        if (
            self.kernels == "fused"
            and hidden.is_cpu
            and not prior
            and integer_loss.pays_off(*sizes)
        ):
            return integer_loss.IntegerLoss.apply(hidden, self.vectors, self.bias, targets, sample)
        words = sample.words if sample else torch.arange(self.words, device=hidden.device)
        target_logit, bias = self.target_logits(hidden, targets), self.bias(words)[:, 0]
        if sample:
            bias = bias - sample.probs.log()
        operands = hidden, target_logit, self.vectors(words), bias, targets, words, prior
        if self.kernels == "plain" or (hidden.is_cuda and len(hidden) * len(words) <= _FEW_LOGITS):
            return sampled_cross_entropy(*operands)
        return BlockedLoss.apply(*operands)

    def target_logits(self, hidden: Tensor, targets: Tensor) -> Tensor:
        return (hidden * self.vectors(targets)).sum(dim=1) + self.bias(targets)[:, 0]

    def logits(self, hidden: Tensor) -> Tensor:
        return torch.addmm(self.bias.weight[:, 0], hidden, self.vectors.weight[: self.words].T)

    def scorer(self, events: int) -> Callable[[Tensor, Tensor], Floats]:
        weight = self.vectors.weight[: self.words]
        is_large = fused_softmax.pays_off(*weight.shape) and events >= fused_softmax.BLOCK
        if not (weight.is_cpu and is_large):
            return self.log_probs
        rounded = fused_softmax.quantise_words(weight.numpy(), self.bias.weight[:, 0].numpy())

        def score(hidden: Tensor, targets: Tensor) -> Floats:
            target_logit = self.target_logits(hidden, targets).numpy()
            scores = fused_softmax.log_probs(hidden.numpy(), target_logit, targets.numpy(), rounded)
            again = np.flatnonzero(np.isnan(scores))
            scores[again] = self.log_probs(hidden[again], targets[again])
            return scores

        return score
