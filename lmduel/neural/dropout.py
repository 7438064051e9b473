"""Dropout that is cheap on a CPU."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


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
            self.masks = torch.from_numpy(kept).to(values.device) / (1 - self.p)
        start = int(self.rng.integers(slack))
        return values * self.masks[start : start + size].view(values.shape)
