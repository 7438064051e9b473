"""What lies between the embedding and the output layer."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


class Body(nn.Module):
    """Maps (sequences, context_length - 1 + length, m) to (sequences x length, width)."""

    width: int
    context_length: int  # how many earlier words an event is shown
    # Consecutive events that train together; 1 also stops the window at a sentence's start.
    sequence_length = 1
    recurrent = False  # whether `hidden_state` passes from one call to the next
    hidden_state: Tensor | None = None


class Dropout(nn.Module):
    """A CPU cuts its masks from one stored sequence: fresh ones would slow it by a third."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p
        self.rng = np.random.default_rng(0)
        self.masks = torch.empty(0)

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.p):
            return values
        if values.is_cuda:
            return functional.dropout(values, self.p)
        size, slack = values.numel(), 1 << 20
        if len(self.masks) < size + slack:
            kept = np.random.default_rng(0).random(size + slack, np.float32) >= self.p
            self.masks = torch.from_numpy(kept).to(values) / (1 - self.p)
        start = int(self.rng.integers(slack))
        return values * self.masks[start : start + size].view(values.shape)
