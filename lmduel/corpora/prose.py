"""Raw prose: where its sentences end, and NLTK's words. Neither needs downloaded data."""

import re

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel.corpora.tokens import EOS, NAME, NUMBER, Scanned

_CLOSERS = "\"'”’»)]}>_*"
_OPENERS = "\"'“‘«„([{_*`"
_ABBREVIATION = re.compile(
    r"(?:[^\W\d_]\.){2,}|[A-HJ-Z]\.|(?i:mrs?|ms|messrs|mme|dr|prof|st|jr|sr|gen|col|capt|lt|sgt"
    r"|gov|sen|rep|rev|hon|mt|vs|etc|inc|corp|co|ltd|jan|feb|aug|sept|oct|nov|dec)\."
)
_FINAL_PERIOD = re.compile(rf"(?<=[^.])\.(?=[{re.escape(_CLOSERS)}]*$)")
# NLTK would change these in text that has been through here before.
_TOKENS_ALREADY = {"''", NUMBER, NAME}
_SEPARATOR = "\0"  # cannot occur: files that hold it are refused as binary


def _is_abbreviation(chunk: str) -> bool:
    return bool(_ABBREVIATION.fullmatch(chunk.lstrip(_OPENERS).rstrip(_CLOSERS)))


def _may_end_sentence(chunk: str) -> bool:
    return chunk.rstrip(_CLOSERS).endswith((".", "?", "!", "…")) and not _is_abbreviation(chunk)


def _may_begin_sentence(chunk: str) -> bool:
    first = chunk.lstrip(_OPENERS)[:1]
    return first.isalnum() and not first.islower()


def split_sentences(words: list[str], documents: list[Scanned]) -> list[Scanned]:
    """Join the wrapped lines of each paragraph, then cut after each sentence's last word.

    Blank lines separate paragraphs. In a document without any, each line is a paragraph.
    """
    may_end = np.array([_may_end_sentence(word) for word in words])
    may_begin = np.array([_may_begin_sentence(word) for word in words])
    return [_recut(*document, may_end, may_begin) for document in documents]


def _recut(ids: Ids, lines: Array, may_end: Array, may_begin: Array) -> Scanned:
    ends = np.flatnonzero(ids == EOS) + 1
    wrapped = np.diff(lines) == 1
    keep = np.ones(len(ids), bool)
    if not wrapped.all():
        keep[ends[:-1][wrapped] - 1] = False
    ids = ids[keep]
    cuts = np.flatnonzero(may_end[ids[:-1]] & may_begin[ids[1:]]) + 1
    begins = np.r_[True, ids[:-1] == EOS][: len(ids)]
    begins[cuts] = True
    lines = lines[np.searchsorted(ends, np.flatnonzero(keep)[begins], side="right")]
    return np.insert(ids, cuts, EOS), lines


def split_words(chunks: list[str]) -> list[list[str]]:
    """NLTK's tokens for each whitespace-free chunk, from few calls: its rules are all local."""
    from nltk.tokenize import NLTKWordTokenizer

    tokenizer = NLTKWordTokenizer()
    pieces: list[list[str]] = []
    for start in range(0, len(chunks), 2000):
        text = "".join(f" {_prepare(chunk)} {_SEPARATOR}" for chunk in chunks[start : start + 2000])
        spaced = " ".join(tokenizer.tokenize(text))
        spaced = re.sub("< (unk|UNK) >", r"<\1>", spaced)
        pieces += [piece.split() for piece in spaced.split(_SEPARATOR)[:-1]]
    return [[c] if c in _TOKENS_ALREADY else piece for c, piece in zip(chunks, pieces, strict=True)]


def _prepare(chunk: str) -> str:
    """NLTK splits off only a sentence's last period, and knows only the straight apostrophe."""
    if chunk.isalpha():
        return chunk
    chunk = re.sub(r"(?<=\w)’(?=\w)", "'", chunk)
    if _is_abbreviation(chunk):
        return chunk
    # After a space, a straight quotation mark would be taken to open a quotation.
    return re.sub(r" (?=[\"'])", "", _FINAL_PERIOD.sub(" . ", chunk))
