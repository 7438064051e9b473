"""Commands that make one model and put it to work."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import lmduel
from lmduel.cli.app import (
    AsJson,
    Code,
    Column,
    Device,
    Encoding,
    Memory,
    Model,
    Text,
    TimeBudget,
    command,
    plot_option,
)
from lmduel.cli.display import show, tell
from lmduel.cli.tables import show_columns, show_pairs
from lmduel.reports.document import printable

Top = Annotated[int, Option(min=1, help="How many words to list.")]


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
    """List the nearest words in a network's embedding space."""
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
