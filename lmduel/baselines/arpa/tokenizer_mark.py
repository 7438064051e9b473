"""How an ARPA file names its tokeniser without a comment, which strict readers trip on.

`<s>` is never predicted, so no reader uses its log-probability, which is -99 by convention. Here
its last digits number the tokeniser, and at single precision it is still -99. A tokeniser that
needs more than a number, such as one of subwords, is in a file beside the model.
"""

import itertools
import json
import re
import zlib
from pathlib import Path
from typing import Any

from lmduel._util.files import write_text
from lmduel.corpora.pieces import Pieces
from lmduel.corpora.stored_tokenizer import stored_tokenizer, usable
from lmduel.corpora.tokenizer import Sentences, Tokenizer
from lmduel.errors import InputError

_PREFIX = "-99.0000001"
_MARK = re.compile(re.escape(_PREFIX).encode() + rb"(\d{10})")
_FIRST_IN_A_FILE = 1_000_000_000
_SENTENCES: tuple[Sentences, ...] = "lines", "every-line", "prose", "none"
# Files hold places in this list: each must keep its meaning, and new ones go at the end.
_NUMBERED = [
    Tokenizer(name, lowercase, sentences, pieces=pieces)
    for name, lowercase, sentences, pieces in itertools.product(
        ("whitespace", "words", "news", "chars", "verbatim"),
        (False, True),
        _SENTENCES,
        (None, Pieces("words"), Pieces("chars"), Pieces("bytes")),
    )
]


def write_mark(tokenizer: Tokenizer, model: Path) -> tuple[bytes | None, Path | None]:
    """The log-probability to give `<s>`, and the file written beside the model; each if needed."""
    if tokenizer == Tokenizer():
        return None, None
    if tokenizer in _NUMBERED:
        return f"{_PREFIX}{_NUMBERED.index(tokenizer):010}".encode(), None
    stored = tokenizer.to_json()
    number = _number_of(stored)
    beside = model.with_name(f"{model.name}.{number}.json")
    write_text(beside, json.dumps(stored) + "\n")
    return f"{_PREFIX}{number}".encode(), beside


def read_mark(log_prob: bytes, model: Path) -> Tokenizer | None:
    """From the log-probability of `<s>` as it is written; None if that is no mark."""
    if not (mark := _MARK.fullmatch(log_prob)):
        return None
    number = int(mark[1])
    if number >= _FIRST_IN_A_FILE:
        return _from_file_beside(model, number)
    if number >= len(_NUMBERED):
        raise InputError(f"{model} has a tokeniser that this version lacks; upgrade lmduel")
    return usable(_NUMBERED[number], str(model))


def _number_of(stored: Any) -> int:
    return _FIRST_IN_A_FILE + zlib.crc32(json.dumps(stored).encode())


def _from_file_beside(model: Path, number: int) -> Tokenizer:
    """It is found by its number, so the model can be renamed, compressed or linked to."""
    folders = model.parent, model.resolve().parent
    found = [path for folder in folders for path in sorted(folder.glob(f"*.{number}.json"))]
    if not found:
        raise InputError(
            f"{model} needs its tokeniser, the file *.{number}.json that was written beside it; "
            "put that in the same folder"
        )
    try:
        stored = json.loads(found[0].read_bytes())
    except (OSError, ValueError, RecursionError):
        stored = None
    if _number_of(stored) != number:
        raise InputError(f"{found[0]}, the tokeniser of {model}, is damaged")
    return stored_tokenizer(stored, str(model))
