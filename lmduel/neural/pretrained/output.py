"""A pretrained model's head, as an output layer over a row's words."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from lmduel._util.arrays import Floats
from lmduel.corpora.tokens import UNK
from lmduel.neural.output.layer import OutputLayer
from lmduel.neural.pretrained.integers import IntegerScorer
from lmduel.neural.pretrained.tokens import TokenMap

# How far under the highest logit a word without an id lies: never zero, and never enough to count.
_NO_ID_GAP = 35


class PretrainedOutput(OutputLayer):
    ids: Tensor
    others: Tensor
    without_id: Tensor
    integers: IntegerScorer | None = None  # only while a long text is scored

    def __init__(self, head: nn.Module, tokens: TokenMap) -> None:
        super().__init__()
        self.head, self.words = head, len(tokens.ids)
        ids = torch.from_numpy(tokens.ids)
        self.register_buffer("ids", ids.clamp(min=0))
        self.register_buffer("without_id", (ids < 0).nonzero()[:, 0])
        self.register_buffer("others", torch.from_numpy(tokens.others))

    def logits(self, hidden: Tensor) -> Tensor:
        theirs = self.head(hidden)
        floor = theirs.detach().amax(dim=1, keepdim=True) - _NO_ID_GAP
        logits = theirs.index_select(1, self.ids)
        logits[:, self.without_id] = floor
        logits[:, UNK] = torch.cat([theirs[:, self.others], floor], dim=1).logsumexp(dim=1)
        return logits

    def scorer(self, events: int) -> Callable[[Tensor, Tensor], Floats]:
        if (integers := self.integers) is None:
            return self.log_probs

        def score(hidden: Tensor, targets: Tensor) -> Floats:
            scores = integers.log_probs(hidden, self.ids[targets])
            again = np.flatnonzero(np.isnan(scores) | np.isin(targets, self.without_id))
            scores[again] = self.log_probs(hidden[again], targets[again])
            return scores

        return score
