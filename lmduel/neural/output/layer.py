"""What every output layer does, in plain torch, given its logits."""

from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from lmduel._util.arrays import Array, Floats
from lmduel._util.threads import spans
from lmduel.model import Model
from lmduel.neural.kernels.blocked_loss import block_rows
from lmduel.neural.output.sampler import Sample
from lmduel.neural.prior import Prior

Kernels = Literal["plain", "fused", "triton"]


class OutputLayer(nn.Module):
    words: int
    negatives: int | None = None  # how many words a training step draws; None for every word
    kernels: Kernels = "plain"  # what the training loss may use

    def logits(self, hidden: Tensor) -> Tensor:
        """(events, words), which the caller may overwrite."""
        raise NotImplementedError

    def start_as_unigram(self, counts: Array, parts: Sequence[Model]) -> None:
        """Set the biases before training, if it has any."""

    def loss(
        self, hidden: Tensor, targets: Tensor, sample: Sample | None, prior: Prior | None
    ) -> Tensor:
        """The summed -log p."""
        return -self.exact_log_probs(hidden, targets, prior).sum()

    def exact_log_probs(self, hidden: Tensor, targets: Tensor, prior: Prior | None) -> Tensor:
        """Of the targets, with a gradient."""
        logits = self._with_prior(self.logits(hidden), 0, prior)
        return -nn.functional.cross_entropy(logits, targets, reduction="none")

    def distributions(self, hidden: Tensor, prior: Prior | None = None) -> Tensor:
        return self._with_prior(self.logits(hidden), 0, prior).cpu().double().softmax(dim=1)

    def likeliest(self, hidden: Tensor, prior: Prior | None) -> Tensor:
        return self._with_prior(self.logits(hidden), 0, prior).argmax(dim=1).cpu()

    def scorer(self, events: int) -> Callable[[Tensor, Tensor], Floats]:
        """(hidden, targets) -> exact log-probabilities, while the weights stay as they are."""
        return self.log_probs

    def log_probs(self, hidden: Tensor, targets: Tensor, prior: Prior | None = None) -> Floats:
        scores = hidden.new_empty(len(hidden))
        for low, high in spans(0, len(hidden), block_rows(self.words, hidden.device)):
            logits = self._with_prior(self.logits(hidden[low:high]), low, prior)
            logits -= logits.amax(dim=1, keepdim=True)
            target_logit = logits.gather(1, targets[low:high, None])[:, 0]
            scores[low:high] = target_logit - logits.exp_().sum(dim=1).log()
        return scores.cpu().double().numpy()

    def _with_prior(self, logits: Tensor, low: int, prior: Prior | None) -> Tensor:
        if prior:
            logits += prior(low, low + len(logits), torch.arange(self.words)).to(logits).log_()
        return logits
