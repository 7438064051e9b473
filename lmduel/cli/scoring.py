"""Commands that score texts and n-best lists."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

import lmduel
from lmduel.cli.app import (
    AsJson,
    Code,
    Column,
    Device,
    Encoding,
    Model,
    Text,
    command,
    lists_option,
)
from lmduel.cli.display import show_lines, tell
from lmduel.cli.tables import json_line, show_columns, show_figures, show_pairs

if TYPE_CHECKING:
    from lmduel.decoding.scoring import Score


@command()
def score(
    model: Model,
    source: Text = "-",
    as_json: AsJson = False,
    lines: Annotated[
        bool, Option("--lines", help="Score each line on its own, and list them.")
    ] = False,
    tokens: Annotated[bool, Option("--tokens", help="List every token.")] = False,
    words: Annotated[bool, Option("--words", help="List every word's surprisal, in bits.")] = False,
    records: Annotated[
        bool, Option("--records", help="Print a JSON line for each record of a table, or line.")
    ] = False,
    id_column: Annotated[
        str | None, Option("--id", metavar="COLUMN", help="The column of the records' ids: id.")
    ] = None,
    against: Annotated[
        Path | None, Option(metavar="MODEL", help="Give each record's difference from this model.")
    ] = None,
    fragment: Annotated[
        bool, Option("--fragment", help="Score each line or record without <s> and </s>.")
    ] = False,
    encoding: Encoding = "utf-8",
    column: Column = None,
    device: Device = "cpu",
    code: Code = None,
) -> None:
    """Score a text: in total, or by record, line, word or token."""
    if records and (lines or tokens):
        raise BadParameter("--records goes with neither --lines nor --tokens")
    if words and (records or tokens or fragment):
        raise BadParameter("--words goes with none of --records, --tokens and --fragment")
    if (id_column or against) and not records:
        raise BadParameter(f"{'--id' if id_column else '--against'} is for --records; add that")
    loaded = lmduel.load(model, device=device, code=code)
    how: dict[str, Any] = {"fragment": fragment, "encoding": encoding, "column": column}
    if records:
        other = lmduel.load(against, device=device, code=code) if against else None
        found = loaded.scored_records(source, id=id_column, against=other, **how)
        show_lines(map(json_line, _noted(found)))
    elif words:
        (whole,) = _noting_gaps([loaded.score(source, lines_alone=lines, **how)])
        show_columns([loaded.word_columns(whole, lines)], as_json)
    elif lines or tokens:
        batches = _noting_gaps(loaded.score_batches(source, lines_alone=lines, **how))
        show_columns((b.token_columns() if tokens else b.line_columns() for b in batches), as_json)
    else:
        totals = loaded.totals(source, **how)
        if totals["perplexity"] is None:
            _tell_of_gaps(totals["oov"])
        show_figures(totals, as_json)


def _noting_gaps(batches: Iterable["Score"]) -> Iterator["Score"]:
    has_gaps, oov = False, 0
    for batch in batches:
        has_gaps, oov = has_gaps or batch.log10_prob is None, oov + batch.oov
        yield batch
    if has_gaps:
        _tell_of_gaps(oov)


def _tell_of_gaps(oov: int) -> None:
    tell(f"the model has no probability for some events; {oov:,} are unknown words")


def _noted(records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    errors = []
    for record in records:
        if "error" in record:
            errors.append(record["error"])
        yield record
    if errors:
        tell(f"{len(errors):,} of the records could not be read; the first: {errors[0]}")


@command()
def rescore(
    model: Model,
    hypotheses: Annotated[
        str, Argument(help="Lines of ID ||| TEXT ||| SCORE, or - for standard input.")
    ] = "-",
    weight: Annotated[
        float, Option(help="Of the existing scores, beside the model's log10 probability.")
    ] = 1,
    model_weight: Annotated[
        float | None, Option(help="Of the model's log10 probability: 1.")
    ] = None,
    word_penalty: Annotated[float | None, Option(help="Taken off for each word: 0.")] = None,
    tune: Annotated[
        tuple[str, str] | None, lists_option("Choose those two on other lists.")
    ] = None,
    references: Annotated[
        str | None, Option(metavar="FILE", help="Lines of ID TEXT; print the word error rates.")
    ] = None,
    best: Annotated[bool, Option("--best", help="List only the winner of each list.")] = False,
    as_json: AsJson = False,
    encoding: Encoding = "utf-8",
    device: Device = "cpu",
    code: Code = None,
) -> None:
    """Reorder n-best lists, and say whether that helped."""
    found = lmduel.load(model, device=device, code=code).rescored(
        hypotheses,
        references=references,
        tune=tune,
        weight=weight,
        model_weight=model_weight,
        word_penalty=word_penalty,
        encoding=encoding,
    )
    tell(*found.notes)
    if rates := found.rates:
        tell(str(rates))
        if not best:
            show_pairs(asdict(rates), as_json)
            return
    records = found.records
    if best:
        records = list({record["id"]: record for record in reversed(records)}.values())[::-1]
    keys = "id", "total", "log10_prob", "score", "text"
    show_columns([{key: [record[key] for record in records] for key in keys}], as_json)
