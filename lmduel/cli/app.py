"""The application object, and the options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from lmduel.cli.display import show, showing_progress, tell
from lmduel.reports.document import plot_format

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Suite = Annotated[
    str | None,
    Option(help="standard, paper, translation, sentiment, ..., a TOML file, or a run to repeat."),
]
Models = Annotated[
    list[str] | None, Option("--model", help="A spec, such as kn:n=5 or kn:n=3+nplm. Repeatable.")
]
Device = Annotated[str, Option(help="auto, cpu, cuda, ...")]
TimeBudget = Annotated[
    str | None, Option(metavar="TIME", help="How long each network may train: 90s, 10m, 2h.")
]
Memory = Annotated[
    str | None, Option(metavar="SIZE", help="Count n-grams on disk, within this much: 400M, 8G.")
]
NoCache = Annotated[bool, Option("--no-cache", help="Neither read nor write cached rows.")]
Encoding = Annotated[str, Option(help="Of the text files.")]
Column = Annotated[str | None, Option(help="The text's column in CSV, JSON Lines or Parquet.")]
Model = Annotated[Path, Argument(help="An lmduel model, an ARPA file or a KenLM binary.")]
Text = Annotated[str, Argument(metavar="TEXT", help="A file, a folder, or - for standard input.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Code = Annotated[
    Path | None, Option(help="The file that defines the model's class, if it is your own.")
]


def lists_option(about: str) -> Any:
    return Option(metavar="LISTS REFERENCES", help=about)


def plot_option(about: str) -> Any:
    def checked(path: Path | None) -> Path | None:
        if path:
            plot_format(path)  # before any work is done
        return path

    return Option(help=about, callback=checked)


_TEXT_OPTIONS = {
    "tokenizer": Annotated[
        str | None, Option(help="whitespace, kenlm, words, news, chars, or a tokeniser's file.")
    ],
    "lowercase": Annotated[bool | None, Option("--lowercase/--keep-case", show_default=False)],
    "sentences": Annotated[str | None, Option(help="lines, every-line, prose or none.")],
    "language": Annotated[str | None, Option(help="Of prose, for its abbreviations: en, de, ...")],
    "min_count": Annotated[int | None, Option(help="Rarer words become <unk>.")],
    "max_vocab": Annotated[int | None, Option(help="Keep only this many words.")],
    "vocab": Annotated[
        Path | None, Option(help="A list of words, or a table that begins with them.")
    ],
    "split": Annotated[str | None, Option(help="Shares of train, valid and test: 80/10/10.")],
    "shuffle": Annotated[
        bool | None, Option("--shuffle", help="Shuffle documents (or lines) before splitting.")
    ],
    "encoding": Annotated[str | None, Option(help="Of the text files: utf-8.")],
    "column": Column,
    "verbatim": Annotated[
        bool | None, Option("--verbatim", help="Keep every byte, as source code needs.")
    ],
}

Command = Callable[..., int | None]


def command(name: str | None = None, group: typer.Typer = app) -> Callable[[Command], Command]:
    """Add a command that shows progress. Its `**text`, if any, stands for the text options."""

    def add(function: Command) -> Command:
        @functools.wraps(function)
        def wrapped(**arguments: Any) -> int | None:
            try:
                with showing_progress():
                    return function(**arguments)
            except KeyboardInterrupt as interruption:
                tell("; ".join(filter(None, ["interrupted", str(interruption)])))
                return 130

        signature = inspect.signature(function)
        parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
        if len(parameters) < len(signature.parameters):
            parameters += [
                inspect.Parameter(
                    key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind
                )
                for key, kind in _TEXT_OPTIONS.items()
            ]
        wrapped.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        wrapped.__annotations__ = {p.name: p.annotation for p in parameters}
        group.command(name)(wrapped)
        return function

    return add


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Settle which language model is better on a given text."""
    if version:
        import lmduel

        show(f"lmduel {lmduel.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        show(context.get_help())
