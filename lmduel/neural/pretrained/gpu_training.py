"""Faster forms of two parts of a `transformers` model, for fine-tuning on a GPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from transformers.activations import NewGELUActivation


class UnmaskedAttention(TorchFunctionMode):
    """While a graph is recorded, `transformers` always gives attention a mask, which is slow.

    If it gave none in the ordinary calls before, the mask is only causal, and is dropped.
    """

    is_only_causal = True

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.scaled_dot_product_attention:
            if not torch.cuda.is_current_stream_capturing():
                is_causal = bool(kwargs.get("is_causal")) and kwargs.get("attn_mask") is None
                self.is_only_causal &= is_causal and len(args) == 3
            elif self.is_only_causal:
                kwargs = kwargs | {"attn_mask": None, "is_causal": True}
        return func(*args, **kwargs)


class _FusedGelu(NewGELUActivation):
    """GPT-2's activation, in one kernel where it had eight."""

    def forward(self, input: Tensor) -> Tensor:
        if input.is_cuda:
            return functional.gelu(input, approximate="tanh")
        return super().forward(input)


def fuse_gelu(body: nn.Module) -> None:
    for parent in list(body.modules()):
        for name, child in parent.named_children():
            if type(child) is NewGELUActivation:
                setattr(parent, name, _FusedGelu())
