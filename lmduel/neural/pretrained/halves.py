"""A pretrained network's scores on a GPU, in float16: as fast as bfloat16, with three more bits."""

import copy
from contextlib import suppress

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.models.gpt2.modeling_gpt2 import GPT2MLP
from transformers.pytorch_utils import Conv1D

from lmduel._util.arrays import Floats
from lmduel.neural.devices import tf32
from lmduel.neural.kernels.gpu_head import centred, target_log_probs
from lmduel.neural.pretrained.rounding import Read, rounds_well


class HalfScorer:
    """It is out of date once the weights change."""

    @torch.no_grad()
    def __init__(self, body: nn.Module, head: nn.Linear, trial: Tensor) -> None:
        """The error is measured on the ids of `trial`."""
        self.body, self.head = body, head
        self.vectors = centred(head.weight, torch.float16)
        self._read = self._fastest_read(trial)

    def _fastest_read(self, trial: Tensor) -> Read:
        """TF32 rounds only what goes into a product, where float16 rounds every value."""
        for read in (_halved(self.body), self._in_tf32):
            # A model may mix its weights with float32 values of its own, which torch refuses.
            with suppress(RuntimeError):
                if rounds_well(read, self.body, self.head, trial):
                    return read
        return self.body

    @tf32(allowed=True)
    def _in_tf32(self, ids: Tensor) -> Tensor:
        return self.body(ids)

    def hidden(self, ids: Tensor) -> Tensor:
        hidden = self._read(ids)
        overflowed = not hidden.sum(dtype=torch.float32).isfinite()  # float16 ends at 65,504
        return self.body(ids) if overflowed else hidden

    def log_probs(self, hidden: Tensor, targets: Tensor) -> Floats:
        """Of the model's own ids. NaN stands where float16 overflows."""
        scores = target_log_probs(hidden.half(), self.vectors, targets, len(self.head.weight))
        return scores.where(scores.isfinite(), torch.nan).cpu().double().numpy()


class _LinearGelu(nn.Module):
    """cuBLAS applies GPT-2's activation as it writes the product."""

    def __init__(self, layer: Conv1D) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        rows = torch._addmm_activation(self.bias, inputs.flatten(0, -2), self.weight, use_gelu=True)
        return rows.unflatten(0, inputs.shape[:-1])


def _halved(body: nn.Module) -> nn.Module:
    """Buffers keep their digits, which the frequencies of rotary positions need."""
    halves = {id(weight): nn.Parameter(weight.half(), False) for weight in body.parameters()}
    twin = copy.deepcopy(body, halves)
    for block in twin.modules():
        if isinstance(block, GPT2MLP) and isinstance(block.act, NewGELUActivation):
            block.add_module("c_fc", _LinearGelu(block.c_fc))
            block.add_module("act", nn.Identity())
    return twin
