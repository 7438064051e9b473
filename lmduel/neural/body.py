"""What lies between the feature vectors and the output layer."""

import numpy as np
import torch
from torch import Tensor, nn


class Body(nn.Module):
    """Maps (runs, reach - 1 + length, m) features to one (runs x length, width) row per event."""

    width: int
    reach: int  # how many earlier words an event is shown
    run = 1  # consecutive events that train together; 1 also stops the window at a sentence's start
    recurrent = False  # whether `carried` passes from one call to the next
    carried: Tensor | None = None


class Dropout(nn.Module):
    """Cuts its masks from one stored sequence: drawing fresh ones would slow a CPU by a third."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share
        self.chance = np.random.default_rng(0)
        self.masks = torch.empty(0)

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.share):
            return values
        size, slack = values.numel(), 1 << 20
        if len(self.masks) < size + slack:
            kept = np.random.default_rng(0).random(size + slack, np.float32) >= self.share
            self.masks = torch.from_numpy(kept).to(values) / (1 - self.share)
        start = int(self.chance.integers(slack))
        return values * self.masks[start : start + size].view(values.shape)
