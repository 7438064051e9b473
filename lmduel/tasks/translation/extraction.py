"""The phrase pairs of an aligned text: those that no link leaves (Koehn, Och and Marcu, 2003)."""

from typing import NamedTuple

import numpy as np

from lmduel._util.arrays import Array
from lmduel._util.compiled import inlined, kernel
from lmduel._util.memory import require_memory
from lmduel.tasks.translation.alignment import Alignment
from lmduel.tasks.translation.sentences import Pairs

MONOTONE, SWAPPED, DISCONTINUOUS = range(3)  # how a phrase's source lies to that of its neighbour
_BYTES_PER_OCCURRENCE = 200  # while the table is made


class Occurrences(NamedTuple):
    source_at: Array  # places in the two texts
    source_length: Array
    target_at: Array
    target_length: Array
    before: Array  # its orientation to the phrase before it in the target
    after: Array


def extract(pairs: Pairs, alignment: Alignment, longest: int) -> Occurrences:
    layout = alignment.is_linked, alignment.first_cell, pairs.source.starts, pairs.target.starts
    fields = len(Occurrences._fields)
    count = _extract(*layout, longest, np.empty((fields, 0), np.int32))
    require_memory(_BYTES_PER_OCCURRENCE * count, f"{count:,} phrases", "lower length")
    found = np.empty((fields, count), np.int32)
    _extract(*layout, longest, found)
    return Occurrences(*found)


@kernel
def _extract(
    is_linked: Array,
    first_cell: Array,
    source_starts: Array,
    target_starts: Array,
    longest: int,
    found: Array,
) -> int:
    """Fills `found` as far as it goes, and returns how many there are."""
    count = 0
    for pair in range(len(first_cell) - 1):
        size = source_starts[pair + 1] - source_starts[pair]
        length = target_starts[pair + 1] - target_starts[pair]
        links = is_linked[first_cell[pair] : first_cell[pair + 1]].reshape(size, length)
        lowest, highest = np.full(length, size), np.full(length, -1)  # of each target word's links
        for i in range(size):
            for j in range(length):
                if links[i, j]:
                    lowest[j], highest[j] = min(lowest[j], i), i
        for first in range(size):
            low, high = length, -1  # the target words that are linked to first..last
            for last in range(first, min(first + longest, size)):
                for j in range(length):
                    if links[last, j]:
                        low, high = min(low, j), max(high, j)
                is_closed = high >= 0
                for j in range(low, high + 1):
                    is_closed &= first <= lowest[j] and highest[j] <= last
                # Words without links may join the target phrase at either end.
                begin = low
                while is_closed and begin >= 0 and (begin == low or highest[begin] < 0):
                    for end in range(high, min(begin + longest, length)):
                        if end > high and highest[end] >= 0:
                            break
                        if count < found.shape[1]:
                            found[0, count] = source_starts[pair] + first
                            found[1, count] = last + 1 - first
                            found[2, count] = target_starts[pair] + begin
                            found[3, count] = end + 1 - begin
                            found[4, count] = _orientation(links, first - 1, last + 1, begin - 1)
                            found[5, count] = _orientation(links, last + 1, first - 1, end + 1)
                        count += 1
                    begin -= 1
    return count


@inlined
def _orientation(links: Array, in_order: int, out_of_order: int, neighbour: int) -> int:
    """By which source word beside the phrase the neighbouring target word is linked to."""
    size, length = links.shape
    if neighbour < 0 or neighbour == length:  # the ends of the two sentences are linked
        return MONOTONE if in_order < 0 or in_order == size else DISCONTINUOUS
    if 0 <= in_order < size and links[in_order, neighbour]:
        return MONOTONE
    return SWAPPED if 0 <= out_of_order < size and links[out_of_order, neighbour] else DISCONTINUOUS
