"""A hierarchical softmax: a word's probability is the product of the choices on its path.

The tree is a Huffman code over word classes, and then over the words of each class.
"""

import heapq
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.compiled import kernel
from lmduel.neural.output.loss import Prior
from lmduel.neural.table import Table


class TreeSoftmax(nn.Module):
    """Nodes below `words` are leaves. Inner node `words + k` chooses by row k of the tables."""

    children_of: Tensor

    def __init__(self, words: int, vectors: Table) -> None:
        super().__init__()
        self.words, self.vectors = words, vectors
        self.bias = Table(words, 1, decays=False)
        self.register_buffer("children_of", torch.zeros(words - 1, 2, dtype=torch.int64))
        self._paths: tuple[Array, Array] | None = None

    def grow(self, counts: Array, classes: Ids) -> None:
        """Build the tree, with biases that make it the unigram model."""
        mass, joined = counts.tolist(), []

        def join(nodes: list[int]) -> int:
            heap = sorted((mass[node], node) for node in nodes)
            while len(heap) > 1:
                (light, one), (heavy, other) = heapq.heappop(heap), heapq.heappop(heap)
                joined.append((one, other))
                mass.append(light + heavy)
                heapq.heappush(heap, (light + heavy, len(mass) - 1))
            return heap[0][1]

        members = np.split(np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes)))
        join([join(words.tolist()) for words in members if len(words)])
        self.children_of.copy_(torch.tensor(joined))
        logs = torch.tensor(mass).log()[self.children_of]
        self.bias.weight[:-1, 0] = logs[:, 1] - logs[:, 0]

    def paths(self, words: Array) -> tuple[Tensor, Tensor, Tensor]:
        """For every choice on the way to each word: the word's place, the row, and the side."""
        if self._paths is None:
            choice = np.full(2 * self.words - 1, -1)  # 2 x row + side, for the way into each node
            choice[self.children_of.cpu().flatten()] = np.arange(2 * self.words - 2)
            self._paths = choice[: self.words], np.repeat(choice[self.words :], 2)
        places, choices = [np.arange(len(words))], [self._paths[0][words]]
        while len(places[-1]):
            above = self._paths[1][choices[-1]]
            places.append(places[-1][above >= 0])
            choices.append(above[above >= 0])
        place, made = (torch.from_numpy(np.concatenate(x)) for x in (places, choices))
        device = self.children_of.device
        return place.to(device), (made // 2).to(device), (made % 2 * 2 - 1).to(device)

    def _choices(self, top: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        place, row, side = self.paths(targets.cpu().numpy())
        products = functional.embedding(place, top) * self.vectors(row)
        logits = products.sum(1) + self.bias(row)[:, 0]
        return place, functional.logsigmoid(side * logits)

    def loss(
        self, top: Tensor, targets: Tensor, words: Tensor, chances: Tensor, prior: Prior | None
    ) -> Tensor:
        return -self._choices(top, targets)[1].sum()

    def scorer(self, events: int) -> Callable[[Tensor, Tensor], Floats]:
        def score(top: Tensor, targets: Tensor) -> Floats:
            place, logs = self._choices(top, targets)
            return np.bincount(place.cpu().numpy(), logs.cpu().numpy(), len(top)).astype(float)

        return score

    def likeliest(self, top: Tensor, prior: Prior | None) -> Tensor:
        return self.distributions(top).argmax(dim=1)

    def distributions(self, top: Tensor, prior: Prior | None = None) -> Tensor:
        logits = torch.addmm(self.bias.weight[:-1, 0], top, self.vectors.weight[:-1].T)
        odds = logits.clamp_(-80, 80).exp_().cpu().numpy()
        return torch.from_numpy(_pour(self.children_of.cpu().numpy(), odds))


@kernel
def _pour(children: Array, odds: Array) -> Floats:
    """From the root, which is last, each inner node divides its probability by its odds."""
    words = len(children) + 1
    probs, reached = np.empty((len(odds), words)), np.ones(2 * words - 1)
    for event in range(len(odds)):
        for row in range(words - 2, -1, -1):
            left = reached[words + row] / (1.0 + odds[event, row])
            reached[children[row, 0]], reached[children[row, 1]] = left, left * odds[event, row]
        for word in range(words):
            probs[event, word] = reached[word]
    return probs
