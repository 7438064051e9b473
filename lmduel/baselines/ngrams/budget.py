"""Whether counting a text will fit in memory, found out before it is tried."""

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import kernel
from lmduel._util.memory import available_bytes, require_memory
from lmduel._util.threads import over_spans
from lmduel._util.workspace import Readable
from lmduel.errors import InputError

MOST_NGRAMS = 2**31 - 2
_BYTES_PER_TOKEN = 20  # while sorting
_MARGIN = 1.02  # on an estimate


def require_room_to_count(
    ids: Ids,
    eos: int,
    order: int,
    bytes_per_ngram: int,
    job: str = "",
    remedy: str = "lower n or use less text",
) -> None:
    if _surely_fits(len(ids), order, bytes_per_ngram, available_bytes()):
        return
    ngrams = estimate_ngrams(ids, eos, order)
    job = f"{job or f'n={order}'} on {len(ids):,} tokens (about {ngrams:,} n-grams)"
    require_within_limit(max(ngrams * _MARGIN, len(ids)), job, remedy)
    require_memory(_bytes_to_count(len(ids), ngrams, bytes_per_ngram), job, remedy)


def fits_in_memory(ids: Readable, eos: int, order: int, bytes_per_ngram: int, room: int) -> bool:
    if _surely_fits(len(ids), order, bytes_per_ngram, room):
        return True
    if _BYTES_PER_TOKEN * len(ids) > room:
        return False
    ngrams = estimate_ngrams(ids, eos, order) * _MARGIN
    return ngrams <= MOST_NGRAMS and _bytes_to_count(len(ids), ngrams, bytes_per_ngram) <= room


def require_within_limit(count: float, job: str, remedy: str = "set cutoffs, or lower n") -> None:
    if count > MOST_NGRAMS:
        raise InputError(f"{job} is past the limit of {MOST_NGRAMS:,}; {remedy}")


def require_few_enough_ngrams(ids: Readable, eos: int, order: int) -> None:
    """For a model that keeps them all."""
    if len(ids) * order > MOST_NGRAMS:
        ngrams = estimate_ngrams(ids, eos, order)
        require_within_limit(ngrams, f"n={order} on this text (about {ngrams:,} n-grams)")


def _surely_fits(tokens: int, order: int, bytes_per_ngram: int, room: int) -> bool:
    most = tokens * order
    return most <= MOST_NGRAMS and _BYTES_PER_TOKEN * tokens + bytes_per_ngram * most <= room


def _bytes_to_count(tokens: int, ngrams: float, bytes_per_ngram: int) -> float:
    return max(_BYTES_PER_TOKEN * tokens + 16 * ngrams, bytes_per_ngram * ngrams)


def estimate_ngrams(ids: Readable, eos: int, order: int) -> int:
    """Count the different n-grams whose hash falls in a small sample, and scale up."""
    one_in = 1 << (len(ids) * order // 250_000).bit_length()

    def sample(low: int, high: int) -> Array:
        return np.array(_sampled_hashes(ids[low:high], eos, order, one_in - 1), np.int64)

    return len(np.unique(np.concatenate(over_spans(sample, 0, len(ids), 1 << 20)))) * one_in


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
