"""Build a trie from lists of n-grams that come in any order and may have gaps."""

import numpy as np

from lmduel._util.arrays import Ids
from lmduel.baselines.ngrams.trie import ABSENT, Trie


def assemble(size: int, listed: list[Ids]) -> tuple[Trie, Ids, list[Ids]]:
    """From the bigrams, trigrams and so on: the trie, its suffix links and each row's node.

    Repeated rows share a node. Prefixes and suffixes that are not listed are added.
    """
    rows = list(listed)
    tries, suffixes = [Trie.of_unigrams(size)], [np.zeros(size + 2, np.int32)]
    nodes: list[Ids] = []
    while (step := len(nodes)) < len(rows):
        trie, words = tries[-1], rows[step][:, -1]
        parents = trie.find(rows[step][:, :-1])
        links = trie.children(suffixes[-1][parents], words)
        if np.any(gaps := (parents == ABSENT) | (links == ABSENT)):
            lacking = rows[step][gaps]
            rows[step - 1] = np.concatenate([rows[step - 1], lacking[:, :-1], lacking[:, 1:]])
            del tries[-1], suffixes[-1], nodes[-1]
            continue
        keys = parents * np.int64(size + 1) + words
        order = np.arange(len(keys)) if np.all(keys[1:] > keys[:-1]) else np.argsort(keys)
        is_new = np.diff(keys[order], prepend=-1) != 0
        del keys
        nodes.append(np.empty(len(order), np.int32))
        nodes[-1][order] = np.cumsum(is_new, dtype=np.int32) + (len(trie) - 1)
        distinct = order[is_new]
        low, high = trie.span(trie.order)
        ends = high + np.cumsum(np.bincount(parents[distinct] - low, minlength=high - low))
        tries.append(
            Trie(
                np.concatenate([trie.words, words[distinct]]),
                np.concatenate([trie.first, ends.astype(np.int32)]),
                np.append(trie.bounds, high + len(distinct)),
            )
        )
        suffixes.append(np.concatenate([suffixes[-1], links[distinct]]))
    return tries[-1], suffixes[-1], [n[: len(r)] for n, r in zip(nodes, listed, strict=True)]
