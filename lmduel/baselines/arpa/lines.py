"""The compiled parser for the lines of one ARPA section."""

import math

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import bare_kernel, inlined
from lmduel.corpora.wordtable import find_word, is_space

PROBLEMS = (
    "",
    "it does not start with a log-probability",
    "its log-probability is above 0",
    "it has too few words",
    "it has a word that is not among the unigrams",
    "it has too many words, or its back-off weight is not a number",
)
HIGHEST_LOG10_BACKOFF = 1000
_NATS = math.log(10)
LOG_ZERO = -98.99 * _NATS  # -99 and below stand for a probability of zero


@inlined
def _skip_blanks(data: Array, at: int) -> int:
    while data[np.uint64(at)] != 10 and is_space(data[np.uint64(at)]):
        at += 1
    return at


@bare_kernel
def _number(data: Array, at: int) -> tuple[float, int]:
    """The number at `at`, or NaN, and where it ends."""
    sign = -1.0 if data[at] == 45 else 1.0
    at += data[at] == 45 or data[at] == 43
    if data[at] | 32 == 105 and data[at + 1] | 32 == 110 and data[at + 2] | 32 == 102:
        while 97 <= data[at] | 32 <= 122:  # inf, or infinity
            at += 1
        return (-np.inf if sign < 0 and is_space(data[at]) else np.nan), at
    value, scale, digits, past_point = 0.0, 1.0, 0, False
    while True:
        byte = data[np.uint64(at)]
        if 48 <= byte <= 57:
            value = value * 10 + (byte - 48)
            scale *= 10.0 if past_point else 1.0
            digits += 1
        elif byte == 46 and not past_point:
            past_point = True
        else:
            break
        at += 1
    if data[at] | 32 == 101:
        at += 1
        direction, exponent = (-1.0 if data[at] == 45 else 1.0), 0.0
        at += data[at] == 45 or data[at] == 43
        digits *= 48 <= data[at] <= 57
        while 48 <= data[at] <= 57:
            exponent = exponent * 10 + (data[at] - 48)
            at += 1
        value *= 10.0 ** (direction * exponent)
    return (sign * value / scale if digits and is_space(data[at]) else np.nan), at


@bare_kernel
def parse_lines(
    data: Array, slots: Array, starts: Array, spelling: Array, rows: Ids, values: Array
) -> tuple[int, int, int]:
    """Fill in words, and (log_prob, log_backoff) in nats. `data` must end in a newline.

    Returns the n-grams read, the lines read, and the index in PROBLEMS of what stopped it.
    """
    at = count = lines = 0
    while at < len(data):
        at = _skip_blanks(data, at)
        if data[at] != 10:
            log_prob, at = _number(data, at)
            if not log_prob <= 1e-4:
                return count, lines, 2 if log_prob > 0 else 1
            for column in range(rows.shape[1]):
                at = _skip_blanks(data, at)
                if data[np.uint64(at)] == 10:
                    return count, lines, 3
                at, _, slot = find_word(data, at, slots, starts, spelling)
                if not slots[slot, 1]:
                    return count, lines, 4
                rows[count, column] = slots[slot, 1] - 1
            at, log_backoff = _skip_blanks(data, at), 0.0
            if data[at] != 10:
                log_backoff, at = _number(data, at)
                at = _skip_blanks(data, at)
                if not log_backoff < HIGHEST_LOG10_BACKOFF or data[at] != 10:
                    return count, lines, 5
            values[count, 0] = max(min(log_prob, 0.0), -1e30) * _NATS
            values[count, 1] = max(log_backoff, -1e30) * _NATS
            count += 1
        at += 1
        lines += 1
    return count, lines, 0
