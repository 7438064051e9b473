"""Lines that begin alike, as in n-best lists, read as a tree: what they share is read once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from lmduel._util.arrays import Array, Ids

Read = Callable[..., Tensor]


@dataclass
class Tree:
    """Events that pass through the network together, each attending only to its own line."""

    events: list[int] = field(default_factory=list)  # their places in the text
    paths: list[list[int]] = field(default_factory=list)  # for each line, places in `events`

    def hidden(self, read: Read, inputs: Tensor) -> Tensor:
        """`inputs` holds, for each event of the text, the token that comes just before it."""
        size = len(self.events)
        visible, depths = np.zeros((size, size), bool), np.zeros(size, np.int64)
        for path in self.paths:
            visible[np.ix_(path, path)] = np.tri(len(path), dtype=bool)
            depths[path] = range(len(path))
        mask = torch.zeros(size, size).masked_fill(torch.from_numpy(~visible), -torch.inf)
        where = {"attention_mask": mask[None, None], "position_ids": torch.from_numpy(depths)[None]}
        return read(inputs[self.events][None], **where)


def trees_of(ids: Ids, starts: Array, most: int) -> tuple[list[Tree], Array]:
    """Of at most so many events, which no line may exceed; and the event that stands for each."""
    lines = sorted((ids[low:high].tolist(), low) for low, high in pairwise(starts.tolist()))
    trees, stand_ins, before = [Tree()], np.arange(len(ids)), list[int]()
    for line, start in lines:
        pairs = zip(line, before, strict=False)
        shared = next(
            (at for at, (a, b) in enumerate(pairs) if a != b), min(len(line), len(before))
        )
        if len(trees[-1].events) + len(line) - shared > most:
            trees.append(Tree())
            shared = 0
        tree, size = trees[-1], len(trees[-1].events)
        path = tree.paths[-1][:shared] if shared else []
        stand_ins[start : start + shared] = [tree.events[at] for at in path]
        tree.paths.append([*path, *range(size, size + len(line) - shared)])
        tree.events += range(start + shared, start + len(line))
        before = line
    return trees, stand_ins


def reads_trees(read: Read, sample: Tensor, most: int) -> bool:
    """Not all architectures take a mask and positions: some count places, or slide a window."""
    long = sample.repeat(1, most)[:, : most - 2]
    branch = torch.cat([long[:, :2], long[:, :2]], dim=1)
    tree = Tree(list(range(most)), [list(range(most - 2)), [0, 1, most - 2, most - 1]])
    try:
        found = tree.hidden(read, torch.cat([long[0], branch[0, 2:]]))
    except Exception:  # each architecture has errors of its own
        return False
    return torch.allclose(found, torch.cat([read(long), read(branch)[2:]]), 1e-3, 1e-3)
