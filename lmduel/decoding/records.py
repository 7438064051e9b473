"""Many small texts under one model. Each starts from nothing, and each gets one result."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from lmduel.corpora.documents import Document
from lmduel.corpora.tables import Record
from lmduel.decoding.scorer import Scorer
from lmduel.decoding.scoring import Context, Score

_BATCH_CHARACTERS, _BATCH_RECORDS = 1 << 21, 1 << 14
Figures = dict[str, Any]


def score_records(
    scorer: Scorer, records: Iterable[Record], context: Context, against: Scorer | None
) -> Iterator[Figures]:
    """A record that cannot be read has an `error`."""
    number = 0
    for batch in _batches(records):
        score = _scored(scorer, batch, context)
        found = scorer.charged(score).totals_of_parts()
        if against:
            bits = scorer.bits(score), against.bits(_scored(against, batch, context))
            found = list(map(_compared, batch, found, *bits))
        for record, totals in zip(batch, found, strict=True):
            number += 1
            if record.problem:
                totals = dict.fromkeys(totals) | {"error": record.problem}
            yield {"record": number, "id": record.id} | totals


def _scored(scorer: Scorer, batch: list[Record], context: Context) -> Score:
    texts = [Document.of_record("a record", record.text) for record in batch]
    tokens = scorer.vocabulary.reader.read_apart(texts)
    return Score.of_documents(scorer.model, tokens, len(batch), context)


def _compared(record: Record, totals: Figures, ours: float, theirs: float) -> Figures:
    """Moore and Lewis's difference of cross-entropies; by the byte, so that tokens may differ."""
    size = len(record.text.removesuffix("\n").encode(errors="replace")) + 1
    bits = {"bpb": ours, "against_bpb": theirs, "difference": ours - theirs}
    exists = totals["tokens"] and math.isfinite(ours - theirs)
    return totals | {key: value / size if exists else None for key, value in bits.items()}


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        size += len(record.text)
        if size >= _BATCH_CHARACTERS or len(batch) == _BATCH_RECORDS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
