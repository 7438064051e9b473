"""Whether counting a text will fit in memory, found out before it is tried."""

import numpy as np

from lmduel._util.arrays import Ids
from lmduel._util.compiled import kernel
from lmduel._util.memory import available_bytes, require_memory
from lmduel.errors import InputError

MOST_NGRAMS = 2**31 - 2
_BYTES_PER_TOKEN = 20  # while sorting


def require_room_to_count(
    ids: Ids,
    eos: int,
    order: int,
    bytes_per_ngram: int,
    job: str = "",
    remedy: str = "lower n or use less text",
) -> None:
    most = len(ids) * order
    sorting = _BYTES_PER_TOKEN * len(ids)
    if most <= MOST_NGRAMS and sorting + bytes_per_ngram * most <= available_bytes():
        return
    ngrams = estimate_ngrams(ids, eos, order)
    job = f"{job or f'n={order}'} on {len(ids):,} tokens (about {ngrams:,} n-grams)"
    if max(ngrams * 1.02, len(ids)) > MOST_NGRAMS:
        raise InputError(f"{job} is past the limit of {MOST_NGRAMS:,}; {remedy}")
    needed = max(sorting + 16 * ngrams, bytes_per_ngram * ngrams)
    require_memory(needed, job, remedy)


def estimate_ngrams(ids: Ids, eos: int, order: int) -> int:
    """Count the different n-grams whose hash falls in a small sample, and scale up."""
    one_in = 1 << (len(ids) * order // 1_000_000).bit_length()
    return len(np.unique(_sampled_hashes(ids, eos, order, one_in - 1))) * one_in


@kernel
def _sampled_hashes(ids: Ids, eos: int, order: int, mask: int) -> list[int]:
    sample = []
    for end in range(len(ids)):
        running = 0
        for at in range(end, max(end - order, -2), -1):
            at_start = at < end and (at < 0 or ids[at] == eos)
            running = (running + (1 if at_start else ids[at] + 2)) * 0x2545F4914F6CDD1D
            running ^= running >> 31
            if (running >> 20) & mask == 0:
                sample.append(running)
            if at_start:
                break
    return sample
