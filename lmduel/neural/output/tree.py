"""A hierarchical softmax: a word's probability is the product of the choices on its path.

The tree is a Huffman code over word classes, and then over the words of each class.
"""

import heapq
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lmduel._util.arrays import Array, Floats
from lmduel.baselines.classes.model import Clusters
from lmduel.model import Model
from lmduel.neural.embedding import Embedding
from lmduel.neural.kernels.tree import leaf_probs
from lmduel.neural.output.layer import OutputLayer
from lmduel.neural.prior import Prior


class TreeSoftmax(OutputLayer):
    """Nodes below `words` are leaves. Inner node `words + k` chooses by row k of the weights."""

    children_of: Tensor

    def __init__(self, words: int, vectors: Embedding) -> None:
        super().__init__()
        self.words, self.vectors = words, vectors
        self.bias = Embedding(words, 1, decays=False)
        self.register_buffer("children_of", torch.zeros(words - 1, 2, dtype=torch.int64))
        self._paths: tuple[Array, Array] | None = None

    def start_as_unigram(self, counts: Array, parts: Sequence[Model]) -> None:
        """This builds the tree too."""
        assert isinstance(parts[0], Clusters)
        classes = parts[0].classes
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

    def _choices(self, hidden: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        place, row, side = self.paths(targets.cpu().numpy())
        products = functional.embedding(place, hidden) * self.vectors(row)
        logits = products.sum(1) + self.bias(row)[:, 0]
        return place, functional.logsigmoid(side * logits)

    def exact_log_probs(self, hidden: Tensor, targets: Tensor, prior: Prior | None) -> Tensor:
        place, logs = self._choices(hidden, targets)
        return logs.new_zeros(len(hidden)).index_add(0, place, logs)

    def scorer(self, events: int) -> Callable[[Tensor, Tensor], Floats]:
        def score(hidden: Tensor, targets: Tensor) -> Floats:
            place, logs = self._choices(hidden, targets)
            return np.bincount(place.cpu().numpy(), logs.cpu().numpy(), len(hidden)).astype(float)

        return score

    def likeliest(self, hidden: Tensor, prior: Prior | None) -> Tensor:
        return self.distributions(hidden).argmax(dim=1)

    def distributions(self, hidden: Tensor, prior: Prior | None = None) -> Tensor:
        logits = torch.addmm(self.bias.weight[:-1, 0], hidden, self.vectors.weight[:-1].T)
        odds = logits.clamp_(-80, 80).exp_().cpu().numpy()
        return torch.from_numpy(leaf_probs(self.children_of.cpu().numpy(), odds))
