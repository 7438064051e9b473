"""Write a back-off model as a strict ARPA file."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from xopen import xopen

from lmduel._util import progress
from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import inlined, kernel
from lmduel._util.files import PathLike, replacing
from lmduel._util.scratch import release
from lmduel._util.threads import in_threads, spans
from lmduel.baselines.arpa.tokenizer_mark import write_mark
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.corpora.tokens import UNK
from lmduel.corpora.wordtable import WordTable

_MILLIONTHS_PER_NAT = 1e6 / math.log(10)


def write_arpa(model: BackoffModel, path: PathLike) -> Path | None:
    """Returns the file beside it that holds the tokeniser, if that needs one."""
    mark, beside = write_mark(model.vocabulary.tokenizer, Path(path))
    with replacing(path) as scratch, xopen(scratch, "wb") as file:
        for block in _blocks(model, mark):
            file.write(block)
    return beside


def _blocks(model: BackoffModel, mark: bytes | None) -> Iterator[bytes | memoryview]:
    trie = model.trie
    table = WordTable([*model.vocabulary.words, "<s>"])
    sizes = np.diff(trie.bounds)[1:]
    is_stream = model.vocabulary.eos < 0
    sizes[0] += is_stream  # readers insist on </s>
    yield b"\\data\\\n"
    yield "".join(f"ngram {length}={size}\n" for length, size in enumerate(sizes, 1)).encode()
    for length in range(1, trie.order + 1):

        def lines(span: tuple[int, int], length: int = length) -> tuple[int, Array]:
            rows, nodes = trie.rows(length, *span), slice(*span)
            prob, backoff = model.log_prob[nodes], model.log_backoff[nodes]
            return span[1], _format(rows, prob, backoff, table.starts, table.spelling)

        yield f"\n\\{length}-grams:\n".encode()
        low, high = trie.span(length)
        if length == 1:
            high = trie.bos  # <s> comes last, and is written apart
        for done, text in in_threads(lines, spans(low, high, 1 << 15)):
            progress.report("writing", done / len(trie))
            yield text.data
            for array in model.state().values():  # they may be on disk, and exceed the memory
                release(array)
        if length == 1:
            log_prob, tab, rest = lines((high, high + 1))[1].tobytes().partition(b"\t")
            yield (mark or log_prob) + tab + rest
            if is_stream:
                yield _end_of_sentence(model)
    yield b"\n\\end\\\n"


def _end_of_sentence(model: BackoffModel) -> bytes:
    """A stream has none, but a decoder must be able to stop.

    Sentences end about as often as the commonest word comes. The words' own probabilities stay as
    they are, so a text scores the same as under the model.
    """
    commonest = model.log_prob[2 + UNK : model.trie.bos].max(initial=-math.log(len(model.trie)))
    return f"{commonest / math.log(10):.6f}\t</s>\n".encode()


@inlined
def _put_log10(text: Array, at: int, nats: float) -> int:
    """Six decimals, between -99 (which stands for zero probability) and 99."""
    value = np.uint32(min(abs(nats) * _MILLIONTHS_PER_NAT + 0.5, 99e6))
    text[np.uint64(at)] = 45
    at += int((nats < 0) & (value > 0))
    text[np.uint64(at)] = 48 + value // np.uint32(10_000_000)
    at += int(value >= 10_000_000)
    for place in range(7, 1, -1):
        text[np.uint64(at + place)] = 48 + value % np.uint32(10)
        value = np.uint32(value // np.uint32(10))
    text[np.uint64(at)], text[np.uint64(at + 1)] = 48 + value % np.uint32(10), 46
    return at + 8


@kernel
def _format(
    rows: Ids, log_prob: Array, log_backoff: Array, starts: Array, spelling: Array
) -> Array:
    """`log_backoff` is empty at the top order."""
    count, length = rows.shape
    size = 24 * count
    for row in range(count):
        for column in range(length):
            size += starts[rows[row, column] + 1] - starts[rows[row, column]]
    text, at = np.empty(size, np.uint8), 0
    for row in range(count):
        at = _put_log10(text, at, min(log_prob[row], 0))
        text[np.uint64(at)] = 9
        at += 1
        for column in range(length):
            word = np.uint32(rows[row, column])
            for source in range(starts[word], starts[word + np.uint32(1)]):
                text[np.uint64(at)] = spelling[np.uint64(source)]
                at += 1
        if len(log_backoff):
            text[np.uint64(at - 1)] = 9
            if log_backoff[row]:
                at = _put_log10(text, at, log_backoff[row]) + 1
            else:  # as most are in a pruned model
                text[np.uint64(at)] = 48
                at += 2
        text[np.uint64(at - 1)] = 10
    return text[:at]
