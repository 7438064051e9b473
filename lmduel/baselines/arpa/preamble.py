"""What comes before an ARPA file's counts: any text at all, or the sign of another format."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from lmduel.corpora.stored_tokenizer import stored_tokenizer
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.errors import InputError

_MOST_BYTES = 1 << 26
# Some toolkits describe the format first, marks and all, so the real mark is told by its count.
_DATA = re.compile(rb"^[^\S\n]*\\data\\[^\S\n]*\n(?=\s*ngram\s+1\s*=\s*\d)", re.MULTILINE)
_TOKENIZER_COMMENT = re.compile(rb"^# lmduel tokenizer (.*)", re.MULTILINE)  # of earlier releases
_TO_TEXT = "convert it to ARPA with"
_OTHER_FORMATS = {
    rb"mmap lm ": "a KenLM binary; in a run, name it as kenlm:path=FILE",
    rb"Q?blmt": f"an IRSTLM binary; {_TO_TEXT} compile-lm --text=yes",
    rb"\s*qARPA\s": "IRSTLM's quantised qARPA; give the ARPA file that it was made from",
    rb"Trie Language Model|....Darpa Trigram LM": f"a Sphinx binary; {_TO_TEXT} sphinx_lm_convert",
    rb"SRILM_BINARY_NGRAM": f"an SRILM binary; {_TO_TEXT} ngram -write-lm",
}


@dataclass(frozen=True)
class Preamble:
    lines: int  # up to and with \data\
    tokenizer: Tokenizer
    # IRSTLM's iARPA, whose n-grams still lack the share that they get by backing off.
    is_intermediate: bool


def read_preamble(chunks: Iterator[bytes], name: str) -> tuple[Preamble, bytes]:
    """Also returns what follows `\\data\\` in the chunks that it took."""
    text = b""
    for chunk in chunks:
        text = (text + chunk).removeprefix(b"\xef\xbb\xbf")
        for start, what in _OTHER_FORMATS.items():
            if re.match(start, text, re.DOTALL):
                raise InputError(f"{name} is {what}")
        if data := _DATA.search(text):
            before = text[: data.end()]
            is_intermediate = before.split(maxsplit=1)[0] == b"iARPA"
            preamble = Preamble(before.count(b"\n"), _tokenizer(before, name), is_intermediate)
            return preamble, text[data.end() :]
        if len(text) > _MOST_BYTES or b"\0" in chunk:
            break
    if not text.strip():
        raise InputError(f"{name} is empty, not a model")
    raise InputError(
        f"{name} is neither an lmduel model nor an ARPA file in UTF-8: "
        "it has no \\data\\ header with n-gram counts"
    )


def _tokenizer(preamble: bytes, name: str) -> Tokenizer:
    if not (comment := _TOKENIZER_COMMENT.search(preamble)):
        return Tokenizer()
    try:
        stored = json.loads(comment[1])
    except (ValueError, RecursionError):
        raise InputError(f"the tokeniser comment of {name} is damaged") from None
    return stored_tokenizer(stored, name)
