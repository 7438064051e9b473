"""An arithmetic coder in exact integers: slow, but with no rounding beyond that of its counts."""

import numpy as np

TOTAL = 1 << 40


def _edges(probs):
    """Each symbol's share of TOTAL. Probabilities are not rescaled, so too large ones fail."""
    counts = np.maximum((np.asarray(probs) * (TOTAL * (1 - 1e-5))).astype(np.int64), 1)
    edges = np.r_[0, np.cumsum(counts)]
    assert edges[-1] <= TOTAL
    return edges


class Encoder:
    def __init__(self):
        self.low, self.width, self.bits = 0, 1, 0  # the interval, in units of 2^-bits

    def put(self, probs, symbol):
        low, high = map(int, _edges(probs)[symbol : symbol + 2])
        self.low = self.low * TOTAL + self.width * low
        self.width *= high - low
        self.bits += 40

    def finish(self):
        """The fewest bytes that name a point of the interval."""
        size = (self.bits - self.width.bit_length() + 8) // 8
        unit = 1 << (self.bits - 8 * size)
        return (-(-self.low // unit)).to_bytes(size, "big")


class Decoder:
    def __init__(self, data):
        self.offset, self.width = int.from_bytes(data, "big"), 1 << 8 * len(data)

    def get(self, probs):
        edges = _edges(probs)
        symbol = int(edges.searchsorted(self.offset * TOTAL // self.width, "right")) - 1
        low, high = map(int, edges[symbol : symbol + 2])
        self.offset = self.offset * TOTAL - self.width * low
        self.width *= high - low
        return symbol
