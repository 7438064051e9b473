"""A compiled hash table that numbers the words of UTF-8 text without making Python strings."""

import re

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import bare_kernel, inlined
from lmduel._util.instructions import eight_bytes, trailing_zeros

NEWLINE = -1
_SPACE = re.compile(r"[ \t\r\n]")
_EACH_BYTE = 0x0101010101010101
_PACKED_BYTES = 7  # a word this short is its own key, so a hit needs no comparison


class WordTable:
    """Words in order of first appearance. `spelling` holds them, each followed by a space."""

    def __init__(self, words: list[str]) -> None:
        self._rebuild(" ".join(words).encode(), max(len(words), 64))

    def _rebuild(self, known: bytes, capacity: int) -> None:
        self.slots = np.zeros((1 << (2 * capacity - 1).bit_length(), 2), np.int64)  # key, id + 1
        self.starts = np.zeros(capacity + 1, np.int64)
        self.spelling = np.empty(len(known) + 1, np.uint8)
        self.size = 0
        self.scan(known)

    def _spelt(self) -> bytes:
        return self.spelling[: self.starts[self.size]].tobytes()

    def words(self) -> list[str]:
        return self.text().split(" ")[:-1]

    def text(self) -> str:
        return self._spelt().decode()

    def most_bytes(self) -> int:
        """In any one word."""
        return int(np.diff(self.starts[: self.size + 1]).max()) - 1

    def find(self, words: list[str]) -> Ids:
        """Each word's id, or 0 if it is not in the table."""
        data = np.frombuffer(" ".join(words).encode(errors="replace"), np.uint8)
        ids = np.empty(len(words), np.int32)
        if _find_all(data, ids, self.slots, self.starts, self.spelling) < len(data):
            return self.find([_SPACE.sub("\0", word) for word in words])  # one was read as two
        return ids

    def scan(self, text: bytes) -> Ids:
        """The id of each word and `NEWLINE` for each line end. New words join the table."""
        data = np.frombuffer(text, np.uint8)
        ids = np.empty(len(data) + 1, np.int32)
        position = count = 0
        while position < len(data):
            if self.size + 1 == len(self.starts):
                self._rebuild(self._spelt(), max(4 * self.size, min(len(data) >> 5, 1 << 15)))
            used = int(self.starts[self.size])
            if len(self.spelling) <= used + len(data) - position:
                larger = np.empty(2 * used + len(data) + 1, np.uint8)
                larger[:used] = self.spelling[:used]
                self.spelling = larger
            position, count, self.size = _scan(
                data, position, ids, count, self.slots, self.starts, self.spelling, self.size
            )
        return ids[:count]


@inlined
def is_space(byte: int) -> bool:
    """As in an ARPA file, whose words may hold any other character."""
    return byte <= 32 and (byte == 32 or byte == 10 or byte == 9 or byte == 13)


@inlined
def find_word(
    data: Array, start: int, slots: Array, starts: Array, spelling: Array
) -> tuple[int, int, int]:
    """For the word at `start`: where it ends, its key, and the slot that holds or awaits it."""
    end, key = start, 0
    if start + 8 <= len(data):  # most words end within one load, which saves a branch per byte
        eight = eight_bytes(data, start)
        length = trailing_zeros((eight - 0x21 * _EACH_BYTE) & ~eight & _EACH_BYTE << 7) >> 3
        end, key = start + length, eight & ((1 << 8 * min(length, _PACKED_BYTES)) - 1)
    while end < len(data) and not is_space(data[np.uint64(end)]):
        byte = data[np.uint64(end)] + np.int64(0)
        key |= byte << 8 * (end - start) if end - start < _PACKED_BYTES else 0
        end += 1
    key |= (end - start) << 56
    if end - start > _PACKED_BYTES:
        key = key * 1099511628211 + eight_bytes(data, end - 8)
        for at in range(start + 7, end - 8):
            key = key * 1099511628211 + data[np.uint64(at)]
        key |= -1 << 63  # no packed key is negative
    mask = len(slots) - 1
    slot = ((key ^ (key >> 29)) * 0x2545F4914F6CDD1D >> 32) & mask
    while slots[slot, 1]:
        if slots[slot, 0] == key:
            if key >= 0:
                break
            word = slots[slot, 1] - 1
            shift = starts[word] - start
            same = starts[word + 1] - 1 == end + shift
            at = start
            while same and at < end:
                same = spelling[np.uint64(at + shift)] == data[np.uint64(at)]
                at += 1
            if same:
                break
        slot = (slot + 1) & mask
    return end, key, slot


@bare_kernel
def _find_all(data: Array, ids: Ids, slots: Array, starts: Array, spelling: Array) -> int:
    """Returns where the last word ends."""
    end = -1
    for number in range(len(ids)):
        end, _, slot = find_word(data, end + 1, slots, starts, spelling)
        ids[number] = max(slots[slot, 1] - 1, 0)
    return max(end, 0)


@bare_kernel
def _scan(
    data: Array,
    position: int,
    ids: Ids,
    count: int,
    slots: Array,
    starts: Array,
    spelling: Array,
    size: int,
) -> tuple[int, int, int]:
    """Stops early when the table is full."""
    while position < len(data) and size + 1 < len(starts):
        byte = data[np.uint64(position)]
        if is_space(byte):
            ids[count] = NEWLINE
            count += byte == 10
            position += 1
            continue
        end, key, slot = find_word(data, position, slots, starts, spelling)
        if slots[slot, 1] == 0:
            free = starts[size]
            for at in range(position, end):
                spelling[free] = data[at]
                free += 1
            spelling[free] = 32
            size += 1
            starts[size] = free + 1
            slots[slot, 0], slots[slot, 1] = key, size
        ids[count] = slots[slot, 1] - 1
        count += 1
        position = end + (end < len(data) and data[np.uint64(end)] == 32)
    return position, count, size
