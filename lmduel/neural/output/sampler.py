"""The candidates of a sampled softmax."""

import numpy as np

from lmduel._util.arrays import Array


class Sampler:
    """Draws different words, each with a probability that follows count^0.75 until it reaches 1."""

    def __init__(self, counts: Array, size: int) -> None:
        weight = np.maximum(counts, 0.5) ** 0.75
        self.size = size = min(size, len(counts))
        ranked = np.sort(weight)[::-1]
        # If the commonest k words are certain, the others share size - k by their weights.
        factors = (size - np.arange(size)) / np.cumsum(ranked[::-1])[::-1][:size]
        self.probs = np.minimum(weight * factors.max(), 1)
        self.ends = np.cumsum(self.probs)

    def draw(self, rng: np.random.Generator, steps: int) -> Array:
        """(steps, size) words: one from each unit of the probabilities laid end to end."""
        if self.size == len(self.probs):
            return np.tile(np.arange(self.size), (steps, 1))
        points = np.arange(self.size) + rng.uniform(1e-6, 1 - 1e-6, (steps, 1))
        return np.searchsorted(self.ends, points)
