"""Muon (Jordan et al., 2024): a matrix moves by its momentum with all singular values set to 1.

`torch.optim.Muon` always multiplies in bfloat16, which is many times slower on a processor that
has to imitate it.
"""

import torch
from torch import Tensor

MOMENTUM = 0.95
_ADAM_RMS = 0.2  # about that of Adam's updates, so that both can take one learning rate
_QUINTIC, _ITERATIONS = (3.4445, -4.7750, 2.0315), 4


def muon_update(grad: Tensor, momentum: Tensor) -> Tensor:
    """Advances `momentum`, and returns the step for a learning rate of 1. Of a stack too."""
    momentum.lerp_(grad, 1 - MOMENTUM)
    size = _ADAM_RMS * max(grad.shape[-2:]) ** 0.5
    return orthogonalised(grad.lerp(momentum, MOMENTUM)) * size


def orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz iterations X = (a + b XXᵀ + c (XXᵀ)²) X, which bring singular values near 1.

    They are carried out on the small square XXᵀ, and their product is applied to X once.
    """
    if matrix.shape[-2] > matrix.shape[-1]:
        return orthogonalised(matrix.mT).mT
    a, b, c = _QUINTIC
    addmm = torch.addmm if matrix.dim() == 2 else torch.baddbmm
    gram = matrix @ matrix.mT
    size = torch.linalg.matrix_norm(gram, keepdim=True).clamp(min=1e-30)  # no eigenvalue is larger
    gram /= size
    product = None
    for iteration in range(_ITERATIONS):
        factor = addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=-2, dim2=-1).add_(a)
        product = factor if product is None else factor @ product
        if iteration < _ITERATIONS - 1:
            gram = factor @ gram @ factor
    return (product / size.sqrt()) @ matrix
