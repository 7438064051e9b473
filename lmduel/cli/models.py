"""Commands that make one model and put it to work."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

import lmduel
from lmduel.cli.app import (
    Code,
    Column,
    Device,
    Encoding,
    Memory,
    TimeBudget,
    command,
    lists_option,
    plot_option,
)
from lmduel.cli.display import show, show_lines, tell
from lmduel.cli.tables import json_line, show_columns, show_figures, show_pairs
from lmduel.reports.document import printable

Model = Annotated[Path, Argument(help="An lmduel model, an ARPA file or a KenLM binary.")]
Text = Annotated[str, Argument(metavar="TEXT", help="A file, a folder, or - for standard input.")]
Top = Annotated[int, Option(min=1, help="How many words to list.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

if TYPE_CHECKING:
    from lmduel.decoding.scoring import Score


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
def prune(
    model: Annotated[Path, Argument(help="An ARPA file, an n-gram model, or a mixture of them.")],
    out: Annotated[Path, Option(help="Ending in .arpa or .arpa.gz for ARPA.")],
    size: Annotated[str | None, Option(help="The most that the file may take: 20MB.")] = None,
    threshold: Annotated[
        float | None, Option(help="Drop n-grams that lower perplexity by less than this share.")
    ] = None,
) -> None:
    """Make an n-gram model smaller."""
    tell(*lmduel.prune(model, out, size=size, threshold=threshold).notes)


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
    prefix: Annotated[str, Option(help="Complete a word that begins so.", show_default=False)] = "",
    top: Top = 10,
    as_json: AsJson = False,
    code: Code = None,
) -> None:
    """List the likeliest next words."""
    loaded = lmduel.load(model, code=code)
    show_pairs(loaded.next_words(" ".join(context or ()), top, prefix), as_json)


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
        show_columns([{key: [one[k] for one in found] for k, key in enumerate(keys)}], as_json)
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
