"""Commands that make one model and put it to work."""

import json
import math
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import lmduel
from lmduel.cli.app import Code, Column, Device, Encoding, Memory, TimeBudget, command, plot_option
from lmduel.cli.display import show, show_lines, tell
from lmduel.reports.document import printable

Model = Annotated[Path, Argument(help="An lmduel model or an ARPA file.")]
Text = Annotated[str, Argument(metavar="TEXT", help="A file, a folder, or - for standard input.")]
Top = Annotated[int, Option(min=1, help="How many words to list.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

_to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


@command()
def train(
    spec: Annotated[str, Argument(help="Such as kn:n=5, nplm or kn:n=3+katz:n=3.")],
    sources: Annotated[
        list[str], Argument(metavar="TEXT...", help="A corpus's name, files, folders, or -.")
    ],
    out: Annotated[
        Path, Option(help="Ending in .arpa or .arpa.gz for ARPA, or .classes for classes.")
    ],
    valid: Annotated[str | None, Option(help="Validation text, for models that need some.")] = None,
    seed: int = 0,
    device: Device = "auto",
    time_budget: TimeBudget = None,
    memory: Memory = None,
    scheduler: Annotated[
        str | None, Option(help="Count n-grams on the Dask cluster at this address.")
    ] = None,
    plot: Annotated[
        Path | None, plot_option("Draw a network's loss and accuracy in this file.")
    ] = None,
    **text: Any,
) -> None:
    """Train one model on a text."""
    model = lmduel.train(
        spec,
        list(map(Path, sources)) if sources[1:] else sources[0],
        out,
        valid=valid,
        seed=seed,
        device=device,
        time_budget=time_budget,
        memory=memory,
        scheduler=scheduler,
        plot=plot,
        **text,
    )
    tell(*model.notes)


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
    encoding: Encoding = "utf-8",
    column: Column = None,
    device: Device = "cpu",
    code: Code = None,
) -> None:
    """Score a text: in total, or by record, line, word or token."""
    if records and (lines or tokens):
        raise BadParameter("--records goes with neither --lines nor --tokens")
    if words and (records or tokens):
        raise BadParameter("--words goes with neither --records nor --tokens")
    if id_column and not records:
        raise BadParameter("--id names the records of --records; add that")
    loaded = lmduel.load(model, device=device, code=code)
    if records:
        show_lines(
            map(_json_line, _noted(loaded.scored_records(source, id_column, encoding, column)))
        )
        return
    found = loaded.score(source, lines_alone=lines, encoding=encoding, column=column)
    if found.perplexity is None:
        tell(f"the model has no probability for some events; {found.oov:,} are unknown words")
    if lines or tokens or words:
        if words:
            columns = loaded.word_columns(found, lines)
        else:
            columns = found.token_columns() if tokens else found.line_columns()
        _show_columns({name: values.tolist() for name, values in columns.items()}, as_json)
    elif as_json:
        show(json.dumps(found.totals()))
    else:
        _show_pairs(
            {k: "none" if v is None else round(v, 4) for k, v in found.totals().items()}, False
        )


@command()
def tokenize(
    model: Model,
    source: Text = "-",
    lines: Annotated[bool, Option("--lines", help="Take each line as one sentence.")] = False,
    encoding: Encoding = "utf-8",
    column: Column = None,
    code: Code = None,
) -> None:
    """Split a text as a model does, for a decoder that reads its ARPA file."""
    loaded = lmduel.load(model, code=code)
    found = loaded.tokenize(source, lines_alone=lines, encoding=encoding, column=column)
    show("\n".join(map(printable, found) if sys.stdout.isatty() else found))


@command()
def predict(
    model: Model,
    context: Annotated[list[str] | None, Argument(help="The start of a sentence.")] = None,
    top: Top = 10,
    as_json: AsJson = False,
    code: Code = None,
) -> None:
    """List the likeliest next words."""
    _show_pairs(lmduel.load(model, code=code).next_words(" ".join(context or ()), top), as_json)


@command()
def sample(
    model: Model,
    prompt: Annotated[list[str] | None, Argument(help="The start of a sentence.")] = None,
    count: Annotated[int, Option(help="How many sentences.")] = 1,
    length: Annotated[int, Option(help="The most tokens to add to each.")] = 50,
    temperature: Annotated[float, Option(help="0 always takes the likeliest word.")] = 1,
    top_k: Annotated[int | None, Option(help="Draw only from this many words.")] = None,
    beam: Annotated[
        int | None, Option(help="Search with a beam this wide, instead of drawing.")
    ] = None,
    seed: int = 0,
    code: Code = None,
) -> None:
    """Generate text."""
    how: dict[str, Any] = {"temperature": temperature, "top_k": top_k, "beam": beam, "seed": seed}
    found = lmduel.load(model, code=code).sample(
        " ".join(prompt or ()), count=count, length=length, **how
    )
    show("\n".join(map(printable, found)))


@command()
def rescore(
    model: Model,
    hypotheses: Annotated[
        str, Argument(help="Lines of ID ||| TEXT ||| SCORE, or - for standard input.")
    ] = "-",
    weight: Annotated[
        float, Option(help="Of the existing scores, beside the model's log10 probability.")
    ] = 1,
    best: Annotated[bool, Option("--best", help="List only the winner of each list.")] = False,
    as_json: AsJson = False,
    encoding: Encoding = "utf-8",
    code: Code = None,
) -> None:
    """Reorder n-best lists."""
    loaded = lmduel.load(model, code=code)
    earlier = len(loaded.notes)
    records = loaded.rescored(hypotheses, weight, encoding)
    tell(*loaded.notes[earlier:])
    if best:
        records = list({record["id"]: record for record in reversed(records)}.values())[::-1]
    keys = "id", "total", "log10_prob", "score", "text"
    _show_columns({key: [record[key] for record in records] for key in keys}, as_json)


@command()
def neighbors(
    model: Model,
    words: Annotated[list[str] | None, Argument(help="The words whose neighbours to list.")] = None,
    top: Top = 10,
    vectors: Annotated[
        Path | None, Option(help="Write all vectors here, in word2vec's text format.")
    ] = None,
    plot: Annotated[
        Path | None, plot_option("Draw these words, or the commonest, in two dimensions.")
    ] = None,
    as_json: AsJson = False,
    code: Code = None,
) -> None:
    """List the nearest words in a network's feature space."""
    if not (words or vectors or plot):
        raise BadParameter("give a word, --vectors FILE or --plot FILE")
    loaded = lmduel.load(model, code=code)
    found = [(w, *pair) for w in words or () for pair in loaded.embeddings.nearest(w, top).items()]
    if found:
        keys = "word", "neighbor", "cosine"
        _show_columns({key: [one[k] for one in found] for k, key in enumerate(keys)}, as_json)
    if vectors:
        loaded.save_vectors(vectors)
    if plot:
        loaded.plot_vectors(plot, [word for one in found for word in one[:2]])


def _noted(records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    errors = []
    for record in records:
        if "error" in record:
            errors.append(record["error"])
        yield record
    if errors:
        tell(f"{len(errors):,} of the records could not be read; the first: {errors[0]}")


def _show_pairs(pairs: dict[str, Any], as_json: bool) -> None:
    lines = (
        f"{_cell(key)}\t{value:.8g}" if isinstance(value, float) else f"{key}\t{value}"
        for key, value in pairs.items()
    )
    show(json.dumps(pairs, ensure_ascii=False) if as_json else "\n".join(lines))


def _show_columns(columns: dict[str, list[Any]], as_json: bool) -> None:
    """Tab-separated under a heading, or one JSON object to a line."""
    if as_json:
        rows = zip(*columns.values(), strict=True)
        show_lines(_json_line(dict(zip(columns, row, strict=True))) for row in rows)
        return
    formats = {float: "%.6f", str: "%s"}
    line = "\t".join(formats.get(type(values[0]), "%d") for values in columns.values()) + "\n"
    safe = (map(cache(_cell), v) if isinstance(v[0], str) else v for v in columns.values())
    heading = "\t".join(columns) + "\n"
    show_lines(chain([heading], (line % row for row in zip(*safe, strict=True))))


def _cell(text: str) -> str:
    """A reader of tables takes a leading quotation mark to open a quoted cell."""
    text = printable(text)
    if text.startswith('"') and not sys.stdout.isatty():
        return '"' + text.replace('"', '""') + '"'
    return text


def _json_line(record: dict[str, Any]) -> str:
    finite = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in record.items()
    }
    return _to_json(finite) + "\n"
