"""The integer kernels as one step of autograd, which reads the output layer's rows in place."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmduel.neural.embedding import Embedding
from lmduel.neural.kernels.fused_gradients import Events, OutputWeights, gradients
from lmduel.neural.kernels.fused_softmax import BLOCK, GROUP, quantise_words
from lmduel.neural.kernels.quantisation import suits_integers


def pays_off(events: int, candidates: int, width: int) -> bool:
    """Even where bfloat16 is native, since these logits never leave the cache."""
    return events >= BLOCK and candidates >= 4 * GROUP and suits_integers(width)


class IntegerLoss(torch.autograd.Function):
    """What `Softmax.loss` computes. The embeddings are handed their gradients directly."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,  # (events, width)
        vectors: Embedding,
        biases: Embedding,
        targets: Tensor,
        sample: tuple[Tensor, Tensor] | None,  # words, and their probabilities of being drawn
    ) -> Tensor:
        bias = biases.weight.numpy()[:, 0]
        output = OutputWeights(vectors.weight.numpy(), np.float32(vectors.scale), bias)
        if sample:
            words, draw_probs = (one.numpy() for one in sample)
            candidates = quantise_words(output.weight[words], bias[words] - np.log(draw_probs))
        else:
            words, candidates = (
                np.arange(len(bias)),
                quantise_words(output.weight[: len(bias)], bias),
            )
        candidates.units[:] *= output.scale
        inputs, wanted = hidden.detach().contiguous().numpy(), targets.contiguous().numpy()
        loss, grad_target_bias = np.empty((2, len(inputs)), np.float32)
        grad_hidden, grad_target_weight = np.empty_like(inputs), np.empty_like(inputs)
        filled = loss, grad_hidden, grad_target_weight, grad_target_bias
        grad_weight, grad_bias = gradients(
            Events(inputs, wanted, *filled), output, words, candidates
        )
        ctx.grad_hidden = grad_hidden
        ctx.row_gradients = [
            (vectors, wanted, grad_target_weight),
            (vectors, words, grad_weight[: len(words)]),
            (biases, wanted, grad_target_bias[:, None]),
            (biases, words, grad_bias[: len(words), None]),
        ]
        return torch.tensor(loss.sum())

    @staticmethod
    def backward(ctx: Any, *grad_loss: Tensor) -> tuple[Tensor | None, ...]:
        factor = grad_loss[0].item()

        def scaled(gradient: Any) -> Tensor:
            return torch.from_numpy(gradient if factor == 1 else gradient * factor)

        for embedding, ids, gradient in ctx.row_gradients:
            embedding.add_gradient(torch.from_numpy(ids), scaled(gradient))
        return scaled(ctx.grad_hidden), None, None, None, None
