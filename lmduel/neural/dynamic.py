"""Dynamic evaluation (Krause et al., 2018): once a segment is scored, the network learns from it.

    weight += -rate gradient / (rms + floor) + PULL (trained weight - weight)

where rms is that of the weight's gradients on the training text.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

SEGMENT = 32  # events between updates, where the network has no windows of its own
_PULL = 2e-3
_FLOOR = 1.0  # times the mean rms, or a weight that training seldom moved would leap


def step_sizes(gradients: Iterable[list[Tensor]]) -> list[Tensor]:
    """1 / (rms + floor) for each weight, from the gradients of some segments."""
    squares: list[Tensor] = []
    count = 0
    for grads in gradients:
        squares = squares or [torch.zeros_like(grad) for grad in grads]
        for square, grad in zip(squares, grads, strict=True):
            square.addcmul_(grad, grad)
        count += 1
    roots = [(square / count).sqrt() for square in squares]
    return [1 / (rms + _FLOOR * rms.mean() + 1e-12) for rms in roots]


@torch.no_grad()
def update(
    weights: list[Tensor],
    grads: list[Tensor],
    trained: list[Tensor],
    sizes: list[Tensor],
    learning_rate: float,
) -> None:
    for weight, grad, start, size in zip(weights, grads, trained, sizes, strict=True):
        weight.addcmul_(grad, size, value=-learning_rate).lerp_(start, _PULL)
