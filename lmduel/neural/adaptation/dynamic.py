"""Dynamic evaluation (Krause et al., 2018): once a segment is scored, the network learns from it.

    weight += -rate gradient / (rms + mean rms) + DECAY (trained weight - weight)

where rms is that of the weight's gradients on the training text, and the mean is over its tensor.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

SEGMENT = 32  # events between updates, where the network has no windows of its own
_DECAY = 5e-3


def step_sizes(gradients: Iterable[list[Tensor]]) -> list[Tensor]:
    """1 / (rms + mean rms) for each weight, from the gradients of some segments."""
    squares: list[Tensor] = []
    count = 0
    for grads in gradients:
        squares = squares or [torch.zeros_like(grad) for grad in grads]
        for square, grad in zip(squares, grads, strict=True):
            square.addcmul_(grad, grad)
        count += 1
    roots = [(square / count).sqrt() for square in squares]
    return [1 / (rms + rms.mean() + 1e-12) for rms in roots]


@torch.no_grad()
def update(
    weights: list[Tensor],
    grads: list[Tensor],
    trained: list[Tensor],
    sizes: list[Tensor],
    learning_rate: float,
    loss: float,
) -> None:
    steps = [grad * size for grad, size in zip(grads, sizes, strict=True)]
    slope = sum(step.flatten() @ grad.flatten() for step, grad in zip(steps, grads, strict=True))
    # A step that promises to gain more than the whole loss overshoots, and may diverge.
    learning_rate = min(learning_rate, loss / (float(slope) + 1e-12))
    for weight, step, start in zip(weights, steps, trained, strict=True):
        weight.sub_(step, alpha=learning_rate).lerp_(start, _DECAY)
