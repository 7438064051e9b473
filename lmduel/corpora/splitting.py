"""A user's file or folder as three splits."""

from pathlib import Path

import numpy as np

from lmduel.corpora.options import TextOptions
from lmduel.corpora.sources import Source, is_path, name_of
from lmduel.corpora.split_folders import given_splits
from lmduel.corpora.tokens import Tokens, ranges
from lmduel.errors import InputError

_LONG_LINE = 1000


def read_splits(source: Source, options: TextOptions) -> list[Tokens]:
    if is_path(source) and (given := given_splits(Path(str(source)))):
        if options.model_fields_set & {"split", "shuffle"}:
            raise InputError(f"{source} has its own splits; leave out --split and --shuffle")
        return [options.read(path) for path in given]
    tokens = options.read(source)
    if not len(tokens):
        raise InputError(f"{name_of(source)} has no text")
    if options.shuffle:
        tokens = _shuffled(tokens)
    train, valid, test = options.split
    head, rest = cut_at_share(tokens, train / (train + valid + test))
    return [head, *cut_at_share(rest, valid / (valid + test))]


def cut_at_share(tokens: Tokens, share: float) -> tuple[Tokens, Tokens]:
    """Cut at the nearest line end, or inside a line that is too long to go to one side."""
    target = int(share * len(tokens))
    ends = np.r_[0, tokens.sentence_ends()]
    after = min(int(np.searchsorted(ends, target, side="right")), len(ends) - 1)
    low, high = int(ends[after - 1]), int(ends[after])
    if high - low > max(_LONG_LINE, len(tokens) // 100) and target + 1 < high:
        return tokens.cut(target)
    nearest = low if target - low <= high - target else high
    if len(ends) > 2:
        nearest = int(np.clip(nearest, ends[1], ends[-2]))
    return tokens.cut(nearest)


def _shuffled(tokens: Tokens) -> Tokens:
    """Whole documents, or the sentences of a single one, in an order that never changes."""
    sizes = np.unique(tokens.documents, return_counts=True)[1]
    if len(sizes) == 1:
        sizes = np.ones(sizes[0], np.int64)
    order = np.random.RandomState(0).permutation(len(sizes))  # this generator's stream is frozen
    return tokens.select(ranges((np.cumsum(sizes) - sizes)[order], sizes[order]))
