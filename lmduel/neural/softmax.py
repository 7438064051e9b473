"""The softmax output layer: exact to score, exact or importance-sampled to train.

Both kinds of training estimate Z / exp(y_target) = 1 + Σ exp(y_v - y_target) / π_v over the other
candidates v, where π_v is v's chance of being one. In exact training every word is, with π = 1.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lmduel.arrays import Array, Floats
from lmduel.compiled import processor_has, spans
from lmduel.neural import fused, fused_gradients
from lmduel.neural.table import OUTPUT_EPSILON, Table

Prior = Callable[[int, int, Tensor], Tensor]
"""(low, high, words) -> what multiplies exp(y) of those words for those events."""


def block_rows(words: int, device: torch.device) -> int:
    """Events whose logits fit a processor's cache together, or keep a GPU busy."""
    return max(16, (4_800_000 if device.type == "cpu" else 64_000_000) // words // 16 * 16)


def product_type(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and processor_has("avx512bf16")
    return torch.bfloat16 if native else torch.float32


class Sampler:
    """Draws different words, each with a chance that follows count^0.75 until it reaches 1."""

    def __init__(self, counts: Array, size: int) -> None:
        weight = np.maximum(counts, 0.5) ** 0.75
        self.size = size = min(size, len(counts))
        ranked = np.sort(weight)[::-1]
        # If the commonest k words are certain, the others share size - k by their weights.
        factors = (size - np.arange(size)) / np.cumsum(ranked[::-1])[::-1][:size]
        self.chances = np.minimum(weight * factors.max(), 1)
        self.ends = np.cumsum(self.chances)

    def draw(self, chance: np.random.Generator, steps: int) -> Array:
        """(steps, size) words: one from each unit of the chances laid end to end."""
        if self.size == len(self.chances):
            return np.tile(np.arange(self.size), (steps, 1))
        points = np.arange(self.size) + chance.uniform(1e-6, 1 - 1e-6, (steps, 1))
        return np.searchsorted(self.ends, points)


class Softmax(nn.Module):
    def __init__(self, words: int, vectors: Table) -> None:
        super().__init__()
        self.words, self.vectors = words, vectors
        self.bias = Table(words, 1, decays=False, epsilon=OUTPUT_EPSILON)

    def loss(
        self, top: Tensor, targets: Tensor, words: Tensor, chances: Tensor, prior: Prior | None
    ) -> Tensor:
        """The summed -log p. `words`, in rising order, are the candidates."""
        own, bias = self._own(top, targets), self.bias(words)[:, 0] - chances.log()
        return BlockedLoss.apply(top, own, self.vectors(words), bias, targets, words, prior)

    def _own(self, top: Tensor, targets: Tensor) -> Tensor:
        return (top * self.vectors(targets)).sum(dim=1) + self.bias(targets)[:, 0]

    def logits(self, top: Tensor) -> Tensor:
        return torch.addmm(self.bias.weight[:, 0], top, self.vectors.weight[: self.words].T)

    def distributions(self, top: Tensor, prior: Prior | None = None) -> Tensor:
        return self._with_prior(self.logits(top), 0, prior).cpu().double().softmax(dim=1)

    def likeliest(self, top: Tensor, prior: Prior | None) -> Tensor:
        return self._with_prior(self.logits(top), 0, prior).cpu().argmax(dim=1)

    def scorer(self) -> Callable[[Tensor, Tensor, Prior | None], Floats]:
        """(top, targets, prior) -> exact log-probabilities, while the weights stay as they are."""
        weight = self.vectors.weight[: self.words]
        if not (weight.is_cpu and fused.pays_off(*weight.shape)):
            return self.log_probs
        rounded = fused.round_words(weight.numpy(), self.bias.weight[:, 0].numpy())

        def score(top: Tensor, targets: Tensor, prior: Prior | None) -> Floats:
            if prior:
                return self.log_probs(top, targets, prior)
            own = self._own(top, targets).numpy()
            scores = fused.log_probs(top.numpy(), own, targets.numpy(), rounded)
            again = np.flatnonzero(np.isnan(scores))
            scores[again] = self.log_probs(top[again], targets[again], None)
            return scores

        return score

    def log_probs(self, top: Tensor, targets: Tensor, prior: Prior | None) -> Floats:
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


class BlockedLoss(torch.autograd.Function):
    """The loss and all its gradients, in one pass over blocks of events."""

    @staticmethod
    def forward(
        context: Any,
        top: Tensor,  # (events, width)
        own: Tensor,  # (events,) the targets' logits
        vectors: Tensor,  # (candidates, width)
        bias: Tensor,
        targets: Tensor,
        words: Tensor,
        prior: Prior | None,
    ) -> Tensor:
        place = torch.searchsorted(words, targets).clamp_(max=len(words) - 1)
        operands = top, own, vectors, bias, torch.where(words[place] == targets, place, -1)
        in_floats = top.is_cpu and product_type(top.device) == torch.float32
        if in_floats and not prior and fused.pays_off(*vectors.shape):
            found = fused_gradients.products(*(tensor.detach().numpy() for tensor in operands))
            others, pulls, to_vectors, to_bias = map(torch.from_numpy, found)
        else:
            others, pulls, to_vectors, to_bias = products(*operands, words, prior)
        share = 1 / (1 + others)
        context.gradients = pulls * share[:, None], -others * share, to_vectors, to_bias
        return (others.log1p() + 0 * own).sum()  # the fused loops would hide a NaN

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * outer[0] for gradient in context.gradients), None, None, None


def products(
    top: Tensor,
    own: Tensor,
    vectors: Tensor,
    bias: Tensor,
    skipped: Tensor,
    words: Tensor,
    prior: Prior | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """With odds = exp(logits - own), 0 where skipped, and p = odds / (1 + Σ odds):

    Σ odds and odds @ vectors for each event, and p.T @ top and Σ p for each word. Two extra columns
    make the three matrix products add the bias, subtract `own` and take both sums.
    """
    dtype, width = product_type(top.device), top.shape[1]
    left = _widened(top, torch.ones_like(own), -own)
    right = _widened(vectors, bias, torch.ones_like(bias)).to(dtype)
    rows = min(block_rows(len(right), left.device), len(left))
    place, keep = skipped.clamp(min=0)[:, None], (skipped < 0)[:, None]
    in_bits = (left * math.log2(math.e)).to(dtype)  # exp2 is the faster exponential
    block = right.new_empty(rows, len(right))
    if len(right) > rows:  # BLAS is faster when the shorter side is the contiguous one
        block = block.view(len(right), rows).T
    pulls, pushes = torch.empty_like(left), torch.zeros_like(right, dtype=left.dtype)
    for low, high in spans(0, len(left), rows):
        odds = torch.mm(in_bits[low:high], right.T, out=block[: high - low]).exp2_()
        if prior:
            odds *= prior(low, high, words).to(odds)
        odds.scatter_(1, place[low:high], odds.gather(1, place[low:high]) * keep[low:high])
        pulls[low:high] = odds @ right
        shares = left[low:high] * (1 / (1 + pulls[low:high, width + 1, None]))
        pushes += odds.T @ shares.to(dtype)
    return pulls[:, width + 1], pulls[:, :width], pushes[:, :width], pushes[:, width]


def _widened(matrix: Tensor, one: Tensor, other: Tensor) -> Tensor:
    padding = matrix.new_zeros(len(matrix), -(matrix.shape[1] + 2) % 8)  # whole vector registers
    return torch.cat([matrix, one[:, None], other[:, None], padding], dim=1)
