"""Commands that put a saved translator or classifier to work."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lmduel
from lmduel.cli.app import Column, Device, Encoding, Text, command
from lmduel.cli.display import show_lines

Saved = Annotated[Path, Argument(metavar="SYSTEM", help="A file that lmduel export wrote.")]


@command()
def translate(
    system: Saved,
    text: Text = "-",
    device: Device = "cpu",
    encoding: Encoding = "utf-8",
    column: Column = None,
) -> None:
    """Translate each line, or each record of a table."""
    translator = lmduel.load_translator(system, device=device)
    show_lines(f"{line}\n" for line in translator.translate(text, encoding=encoding, column=column))


@command()
def classify(
    system: Saved,
    text: Text = "-",
    as_json: Annotated[
        bool, Option("--json", help="Print each record's number, id and margin too.")
    ] = False,
    id_column: Annotated[str | None, Option("--id", help="A table's column of ids.")] = None,
    device: Device = "cpu",
    encoding: Encoding = "utf-8",
    column: Column = None,
) -> None:
    """Label each line, or each record of a table."""
    from lmduel.corpora.tables import Columns

    classifier = lmduel.load_classifier(system, device=device)
    for found in classifier.batches(text, encoding, Columns(column, id_column)):
        lines = (
            json.dumps(one, default=str) if as_json or id_column else one["label"] or ""
            for one in found
        )
        show_lines(f"{line}\n" for line in lines)
