"""Commands that show what there is: corpora and the cache."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option, Typer

import lmduel
from lmduel.cli.app import app, command
from lmduel.cli.display import show, show_records, tell
from lmduel.reports.document import printable

cache = Typer(help="List or clear the cached rows.", rich_markup_mode=None)
app.add_typer(cache, name="cache")


@command()
def corpora(
    corpus: Annotated[str | None, Argument(help="A name, a file or a folder to describe.")] = None,
    export: Annotated[
        Path | None, Option(help="Write its splits, events and vocabulary in this folder.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    **text: Any,
) -> None:
    """List the named corpora, or describe or export any corpus."""
    from lmduel.api.inventory import corpus_records

    if corpus is None:
        if export:
            raise BadParameter("name the corpus to export")
        lines = (
            f"{one['name']:<14}{one['about']}\n{'':<14}terms: {one['terms']}"
            for one in corpus_records()
        )
        show(json.dumps(corpus_records()) if as_json else "\n".join(lines))
        return
    loaded = lmduel.load_corpus(corpus, **text)
    if export:
        loaded.export(export)
    facts = lmduel.describe_corpus(loaded)
    show(json.dumps(facts) if as_json else "\n".join(_lines(facts)))


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    for key, value in facts.items():
        if isinstance(value, list):
            yield from (f"{key:<16}{printable(one)}" for one in value)
        elif value is not None:
            yield f"{key:<16}{value:.2%}" if isinstance(value, float) else f"{key:<16}{value}"


@command("list", cache)
def list_rows() -> None:
    """List the cached rows."""
    from lmduel.harness.cache.store import Store

    if records := Store.cache().listing():
        show_records(records)
    size = sum(record["bytes"] for record in records)
    tell(f"{len(records)} entries, {size / 1e6:,.1f} MB, in {Store.cache().folder}")


@command("clear", cache)
def clear_rows() -> None:
    """Remove the cached rows. Downloads and runs stay."""
    tell(f"removed {lmduel.clear_cache() / 1e6:,.1f} MB")
