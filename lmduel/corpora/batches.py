"""A text of any length as batches of a bounded size, cut where that changes no token."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

from lmduel._util.scratch import Spool
from lmduel.corpora.characters import BOM
from lmduel.corpora.documents import CHUNK_CHARACTERS, Document

_MOST_DOCUMENTS = 1 << 14
_BLANK = rf"[\s{BOM}]"
_GAP = re.compile(rf"\n{_BLANK}*\n")


def batches(
    texts: Iterable[Document], keeps_paragraphs: bool, chunks: int
) -> Iterator[list[Document]]:
    """Each about as large as so many chunks of a file."""
    batch: list[Document] = []
    size = 0
    for number, document in enumerate(texts):
        for part, characters in _parts(replace(document, number=number), keeps_paragraphs, chunks):
            is_full = size >= chunks * CHUNK_CHARACTERS or len(batch) == _MOST_DOCUMENTS
            # The first batch must show whether there is a second document.
            is_full = is_full and not (number == 1 and batch[0].first_line == 1)
            if is_full or (batch and batch[-1].number == number):
                yield batch
                batch, size = [], 0
            batch.append(part)
            size += characters
    if batch:
        yield batch


def _parts(
    document: Document, keeps_paragraphs: bool, together: int
) -> Iterator[tuple[Document, int]]:
    """At least one, so that an empty document keeps its number."""
    rest = _joined(iter(document.chunks), together)
    start = list(islice(rest, 2)) or [""]
    chunks: Iterable[str] = chain(start, rest)
    if keeps_paragraphs and len(start) > 1:
        chunks = Spool(chunks)  # a blank line at its very end still joins the lines at its start
        if _has_gap(chunks):
            document, chunks = replace(document, is_wrapped=True), _whole_paragraphs(chunks)
    del start
    line = 1
    for chunk in chunks:
        yield replace(document, chunks=[chunk], first_line=line), len(chunk)
        line += chunk.count("\n")


def _joined(chunks: Iterator[str], together: int) -> Iterator[str]:
    while some := list(islice(chunks, together)):
        yield "".join(some)


def _has_gap(chunks: Iterable[str]) -> bool:
    """Whether a blank line stands between two others."""
    before = ""
    for chunk in chunks:
        text = (before + chunk).replace(BOM, "").lstrip()
        if _GAP.search(text.rstrip()):
            return True
        before = text[max(len(text.rstrip()) - 1, 0) :]
    return False


def _whole_paragraphs(chunks: Iterable[str]) -> Iterator[str]:
    held: list[str] = []
    for chunk in chunks:
        if gap := _GAP.search("\n" + chunk):  # the line before it has ended
            yield "".join([*held, chunk[: gap.end() - 1]])
            held, chunk = [], chunk[gap.end() - 1 :]
        held.append(chunk)
    yield "".join(held)
