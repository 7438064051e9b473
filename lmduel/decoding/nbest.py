"""Reorder n-best lists. Each hypothesis is scored on its own."""

import math
from dataclasses import replace

from lmduel._util.frames import Records
from lmduel.baselines.arpa.unknown import lacks_unknown, with_unknown_as_rarest_word
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.corpora.documents import Document, documents
from lmduel.corpora.sources import Source, name_of
from lmduel.decoding.scoring import Score
from lmduel.decoding.unknown import log_share_of_one_word
from lmduel.errors import InputError
from lmduel.model import Model


def rescore(
    model: Model, source: Source, weight: float, encoding: str
) -> tuple[Records, list[str]]:
    """Each list by log10 p + weight x the score that the hypothesis came with; and notes."""
    if not math.isfinite(weight):
        raise InputError(f"--weight {weight} must be a number")
    records, notes = _read(source, encoding), []
    lines = "".join(record["text"] + "\n" for record in records)
    tokenizer = replace(model.vocabulary.reader, sentences="every-line")
    text = tokenizer.read_documents([Document.of_record(name_of(source), lines)])
    score = Score.of(model, text, lines_alone=True)
    if score.oov and isinstance(model, BackoffModel) and lacks_unknown(model):
        score = Score.of(with_unknown_as_rarest_word(model), text, lines_alone=True)
        notes.append(
            f"the model has no <unk>, so each of the {score.oov:,} unknown words costs what its "
            "rarest word does"
        )
    elif score.oov:
        score = score.charged(log_share_of_one_word(model))
    lists = {name: place for place, name in enumerate(dict.fromkeys(r["id"] for r in records))}
    for record, value in zip(records, score.line_columns()["log10_prob"].tolist(), strict=True):
        record |= {"log10_prob": value, "total": value + weight * record["score"]}
    return sorted(records, key=lambda record: (lists[record["id"]], -record["total"])), notes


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
