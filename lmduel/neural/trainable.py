"""What the training loop and the optimisers need of any module."""

import numpy as np
import torch
from torch import Tensor, nn

from lmduel.neural.dropout import Dropout
from lmduel.neural.embedding import Embedding


class Trainable(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden_state: list[Tensor] = []  # what one step leaves to the next

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def device_name(self) -> str:
        is_cuda = self.device.type == "cuda"
        return torch.cuda.get_device_name(self.device) if is_cuda else self.device.type

    def embeddings(self) -> list[Embedding]:
        return [module for module in self.modules() if isinstance(module, Embedding)]

    def dense_weights(self) -> list[nn.Parameter]:
        """Those that train, apart from our embeddings."""
        return [weight for weight in self.parameters() if weight.requires_grad and weight.numel()]

    def hidden_matrices(self) -> list[nn.Parameter]:
        """Those that Muon is for: not the tables that have a row for each word or position."""
        tables = {one.weight for one in self.modules() if isinstance(one, nn.Embedding)}
        return [one for one in self.dense_weights() if one.dim() == 2 and one not in tables]

    def weight_groups(self, recipe: str) -> tuple[list[nn.Parameter], list[nn.Parameter]]:
        """The dense weights that Muon updates, and the rest."""
        matrices = self.hidden_matrices() if recipe == "muon" else []
        taken = set(matrices)
        return matrices, [weight for weight in self.dense_weights() if weight not in taken]

    def draw_masks_from(self, rng: np.random.Generator) -> None:
        for module in self.modules():
            if isinstance(module, Dropout):
                module.rng = rng

    def weights(self) -> dict[str, Tensor]:
        """Like `state_dict`, with a tied embedding once."""
        return {name: t.detach() for name, t in (*self.named_parameters(), *self.named_buffers())}

    def parameter_count(self) -> int:
        return sum(weight.numel() for weight in self.parameters())
