"""Reorder n-best lists. Each hypothesis is scored on its own."""

import math
from dataclasses import replace

from lmduel._util.frames import Records
from lmduel.corpora.sources import Document, Source, documents, name_of
from lmduel.decoding.scoring import Score
from lmduel.errors import InputError
from lmduel.model import Model


def rescore(model: Model, source: Source, weight: float, encoding: str) -> Records:
    """Within each list, by log10 p + weight x the score that the hypothesis came with."""
    if not math.isfinite(weight):
        raise InputError(f"--weight {weight} must be a number")
    records = _read(source, encoding)
    tokenizer = replace(model.vocabulary.tokenizer, sentences="every-line")
    text, _ = tokenizer.read(
        [
            Document(
                f"the hypotheses of {name_of(source)}", ["".join(r["text"] + "\n" for r in records)]
            )
        ]
    )
    scores = Score.of(model, text, lines_alone=True).line_columns()["log10_prob"]
    lists = {name: place for place, name in enumerate(dict.fromkeys(r["id"] for r in records))}
    for record, score in zip(records, scores.tolist(), strict=True):
        record |= {"log10_prob": score, "total": score + weight * record["score"]}
    return sorted(records, key=lambda record: (lists[record["id"]], -record["total"]))


def _read(source: Source, encoding: str) -> Records:
    """`id ||| text ||| ... ||| score`, or `id TAB score TAB text`, or hypotheses alone."""
    text = "".join(chunk for d in documents(source, encoding, tables=False) for chunk in d.chunks)
    lines = [
        (n, line)
        for n, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1)
        if line.strip()
    ]
    if not lines:
        raise InputError(f"{name_of(source)} has no hypotheses")
    separator = next(
        (s for s in ("|||", "\t") if any(s in line.strip() for _, line in lines)), None
    )
    records = []
    for number, line in lines:
        fields = (
            [field.strip() for field in line.split(separator)] if separator else ["1", "0", line]
        )
        if separator == "|||":
            fields = [fields[0], fields[-1] if len(fields) > 2 else "0", *fields[1:2]]
        try:
            name, score, words = fields[0], float(fields[1]), " ".join(fields[2:]).split()
        except (ValueError, IndexError):
            score = math.nan
        if not math.isfinite(score) or len(fields) < 3:
            raise InputError(
                f"{name_of(source)}, line {number}: expected 'ID ||| TEXT ||| SCORE', "
                "or ID, SCORE and TEXT with tabs between them"
            )
        records.append({"id": name, "text": " ".join(words), "score": score})
    return records
