"""A pretrained network's scores on x86, with its matrix products in 16-bit integers.

Rounding costs in proportion to the length of a layer's input, most of which comes from a few
features that are large for every token. So the inputs are centred and those features shrunk, and
the weights make up for both (as in SmoothQuant; Xiao et al., 2023).
"""

import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode
from transformers.activations import NewGELUActivation
from transformers.models.gpt2.modeling_gpt2 import GPT2MLP
from transformers.pytorch_utils import Conv1D

from lmduel._util.arrays import Floats
from lmduel.neural.kernels import fused_softmax, integer_linear
from lmduel.neural.kernels.integer_attention import causal_attention
from lmduel.neural.pretrained.rounding import rounds_well

_SHORTEST_ATTENTION = 64  # tokens


class Balance(NamedTuple):
    """x W + b = ((x - centre) shrink) (W / shrink) + (centre W + b)"""

    centre: Tensor
    shrink: Tensor

    @staticmethod
    def of(inputs: Tensor) -> "Balance":
        usual = inputs.reshape(-1, inputs.shape[-1])[1:]  # a text's first token is unlike the rest
        centre = usual.mean(dim=0)
        spread = (usual - centre).square().mean(dim=0).sqrt() + 1e-6
        return Balance(centre, (spread.median() / spread).clamp(max=1).sqrt())

    def applied_to(self, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor]:
        """`weight` is (outputs, inputs)."""
        offset = weight @ self.centre
        return weight / self.shrink, offset if bias is None else offset + bias


class IntegerLinear(nn.Module):
    def __init__(self, layer: Any, balance: Balance) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias  # some models look at them
        # GPT-2's Conv1D is a linear layer with its weight transposed.
        weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
        operands = *balance.applied_to(weight, layer.bias), *balance
        self.packed = integer_linear.pack(*(tensor.numpy() for tensor in operands))
        self.width, self.gelu = len(weight), False

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1]).contiguous()
        outputs = torch.empty(len(rows), self.width)
        if len(rows):
            integer_linear.linear(rows.numpy(), self.packed, outputs.numpy(), self.gelu)
        return outputs.view(*inputs.shape[:-1], self.width)


class IntegerAttention(TorchFunctionMode):
    """While it is entered, plain causal attention goes to our kernel, whatever the model."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is not scaled_dot_product_attention or not _is_plain_causal(args, kwargs):
            return func(*args, **kwargs)
        query, key, value = (tensor.contiguous().flatten(0, 1).numpy() for tensor in args)
        scaling = kwargs.get("scale") or query.shape[-1] ** -0.5
        return torch.from_numpy(causal_attention(query, key, value, scaling)).view(args[0].shape)


def _is_plain_causal(args: Any, kwargs: dict[str, Any]) -> bool:
    if len(args) != 3 or not kwargs.get("is_causal") or kwargs.get("attn_mask") is not None:
        return False
    query, key, value = (tensor.shape for tensor in args)
    is_alike = len(query) == 4 and key == value and (query[0], *query[2:]) == (key[0], *key[2:])
    return is_alike and query[2] >= _SHORTEST_ATTENTION


class IntegerScorer:
    """It is out of date once the weights change."""

    @torch.no_grad()
    def __init__(self, body: nn.Module, head: nn.Linear, sample: Tensor, trial: Tensor) -> None:
        """Features are balanced on the ids of `sample`, and the error is measured on `trial`."""
        shared = {id(tensor): tensor for tensor in (*body.parameters(), *body.buffers())}
        self._twin, self.head = copy.deepcopy(body, shared), head
        self.balance = Balance.of(_swap_layers(self._twin, sample))
        # What all output vectors share changes no probability, and would take up their digits.
        self.mean_vector = head.weight.mean(dim=0)
        weight, self.bias = self.balance.applied_to(head.weight - self.mean_vector, head.bias)
        self.words = fused_softmax.quantise_words(weight.numpy(), self.bias.numpy())
        self.rounds_body = rounds_well(self._rounded, body, head, trial)
        if not self.rounds_body:
            self._twin = body

    def hidden(self, ids: Tensor, **more: Tensor) -> Tensor:
        return self._rounded(ids, **more) if self.rounds_body else self._twin(ids, **more)

    def _rounded(self, ids: Tensor, **more: Tensor) -> Tensor:
        with IntegerAttention():
            return self._twin(ids, **more)

    def log_probs(self, hidden: Tensor, targets: Tensor) -> Floats:
        """Of the model's own ids. NaN stands where rounding would matter."""
        centred = hidden - self.balance.centre
        vectors = self.head.weight[targets] - self.mean_vector
        target_logit = (centred * vectors).sum(dim=1) + self.bias[targets]
        balanced = (centred * self.balance.shrink).numpy()
        return fused_softmax.log_probs(balanced, target_logit.numpy(), targets.numpy(), self.words)


def _swap_layers(body: nn.Module, sample: Tensor) -> Tensor:
    """Replace the linear layers that the sample passes through, and return the body's output."""
    balances: dict[nn.Module, Balance] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if inputs and inputs[0].numel() > 2 * inputs[0].shape[-1]:
            balances[layer] = Balance.of(inputs[0])

    # A subclass may compute something else.
    layers = [one for one in body.modules() if type(one) in (nn.Linear, Conv1D)]
    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    hidden = body(sample)
    for hook in hooks:
        hook.remove()
    for parent in list(body.modules()):
        for name, child in parent.named_children():
            if child in balances:
                setattr(parent, name, IntegerLinear(child, balances[child]))
        _fuse_gelu(parent)
    return hidden


def _fuse_gelu(block: Any) -> None:
    is_gpt2s = isinstance(block, GPT2MLP) and isinstance(block.act, NewGELUActivation)
    if is_gpt2s and isinstance(block.c_fc, IntegerLinear):
        block.c_fc.gelu, block.act = True, nn.Identity()
