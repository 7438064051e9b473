"""The seeds that a command fits with."""

from collections.abc import Sequence

from lmduel.errors import InputError

MOST_SEEDS = 1000


def seed_list(seed: int | None, seeds: int | None, usual: Sequence[int] = (0,)) -> list[int]:
    first = usual[0] if seed is None else seed
    count = len(usual) if seeds is None else seeds
    if not 0 <= first < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1}")
    if not 1 <= count <= MOST_SEEDS:
        raise InputError(f"--seeds must be from 1 to {MOST_SEEDS}")
    return list(range(first, first + count))
