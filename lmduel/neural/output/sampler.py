"""The candidates of a sampled softmax."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lmduel._util.arrays import Array


class Sample(NamedTuple):
    words: Tensor  # in rising order
    probs: Tensor  # each one's probability of being drawn


class Sampler:
    """Draws different words, each with a probability that follows count^0.75 until it reaches 1."""

    def __init__(self, counts: Array, size: int, device: torch.device | str = "cpu") -> None:
        weight = np.maximum(counts, 0.5) ** 0.75
        self.size = size = min(size, len(counts))
        self.takes_all = size == len(counts)
        ranked = np.sort(weight)[::-1]
        # If the commonest k words are certain, the others share size - k by their weights.
        factors = (size - np.arange(size)) / np.cumsum(ranked[::-1])[::-1][:size]
        self.probs = np.minimum(weight * factors.max(), 1)
        self.ends = np.cumsum(self.probs)
        self._probs_on_device = torch.from_numpy(self.probs).float().to(device)

    def sample(self, drawn: Tensor) -> Sample:
        return Sample(drawn, self._probs_on_device[drawn])

    def draw(self, rng: np.random.Generator, steps: int) -> Array:
        """(steps, size) words: one from each unit of the probabilities laid end to end."""
        points = np.arange(self.size) + rng.uniform(1e-6, 1 - 1e-6, (steps, 1))
        return np.searchsorted(self.ends, points)
