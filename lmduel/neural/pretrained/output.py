"""A pretrained model's head, as an output layer over a row's words."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from lmduel._util.arrays import Array, Floats
from lmduel.corpora.tokens import UNK
from lmduel.model import Model
from lmduel.neural.output.layer import OutputLayer
from lmduel.neural.output.sampler import Sample
from lmduel.neural.pretrained.integers import IntegerScorer
from lmduel.neural.pretrained.tokens import TokenMap
from lmduel.neural.prior import Prior

if TYPE_CHECKING:
    from lmduel.neural.pretrained.halves import HalfScorer

# How far under the highest logit a word without an id lies: never zero, and never enough to count.
_NO_ID_GAP = 35


class PretrainedOutput(OutputLayer):
    ids: Tensor
    others: Tensor
    without_id: Tensor
    fast: "IntegerScorer | HalfScorer | None" = None  # only while a long text is scored
    targets_have_ids = False  # in the training text

    def __init__(self, head: nn.Module, tokens: TokenMap) -> None:
        super().__init__()
        self.head, self.words = head, len(tokens.ids)
        ids = torch.from_numpy(tokens.ids)
        self.register_buffer("ids", ids.clamp(min=0))
        self.register_buffer("without_id", (ids < 0).nonzero()[:, 0])
        self.register_buffer("others", torch.from_numpy(tokens.others))

    def plain_head(self) -> nn.Linear | None:
        """The head, if it is the bare matrix that the GPU's kernels take."""
        return self.head if isinstance(self.head, nn.Linear) and self.head.bias is None else None

    def start_as_unigram(self, counts: Array, parts: Sequence[Model]) -> None:
        self.targets_have_ids = bool((counts[self.without_id.cpu().numpy()] < 1).all())

    def loss(
        self, hidden: Tensor, targets: Tensor, sample: Sample | None, prior: Prior | None
    ) -> Tensor:
        if self.kernels == "triton" and self.targets_have_ids and (head := self.plain_head()):
            from lmduel.neural.kernels.gpu_head import HeadCrossEntropy

            return HeadCrossEntropy.apply(hidden, head.weight, self.ids[targets])
        return super().loss(hidden, targets, sample, prior)

    def logits(self, hidden: Tensor) -> Tensor:
        theirs = self.head(hidden)
        floor = theirs.detach().amax(dim=1, keepdim=True) - _NO_ID_GAP
        logits = theirs.index_select(1, self.ids)
        logits[:, self.without_id] = floor
        logits[:, UNK] = torch.cat([theirs[:, self.others], floor], dim=1).logsumexp(dim=1)
        return logits

    def scorer(self, events: int) -> Callable[[Tensor, Tensor], Floats]:
        if (fast := self.fast) is None:
            return self.log_probs

        def score(hidden: Tensor, targets: Tensor) -> Floats:
            scores = fast.log_probs(hidden, self.ids[targets])
            lacks_id = np.isin(targets.cpu(), self.without_id.cpu())
            again = np.flatnonzero(np.isnan(scores) | lacks_id)
            scores[again] = self.log_probs(hidden[again].float(), targets[again])
            return scores

        return score
