"""Commands that compare models."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import lmduel
from lmduel.cli.app import (
    AsJson,
    Code,
    Device,
    Memory,
    Models,
    NoCache,
    Suite,
    TimeBudget,
    command,
    lists_option,
)
from lmduel.cli.display import show, tell

Corpus = Annotated[str | None, Argument(help="A name, a file, a folder, or - for standard input.")]
Run = Annotated[Path, Argument(help="A run's folder, or its results.json.")]
RowName = Annotated[str, Argument(help="A row's name.")]
StudyOut = Annotated[Path | None, Option(help="A folder for the report and its table as CSV.")]


@command()
def run(
    corpus: Corpus = None,
    suite: Suite = None,
    models: Models = None,
    pair: Annotated[
        str | None, Option(help="For translation, the source and target: en-fr.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="The run's folder; by default a new one in runs/.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace another run in that folder.")
    ] = False,
    seed: Annotated[int | None, Option(help="The first seed: 0.")] = None,
    seeds: Annotated[int | None, Option(help="Fit seeded rows this many times.")] = None,
    device: Device = "auto",
    no_cache: NoCache = False,
    jobs: Annotated[int, Option(min=1, max=256, help="Fit rows in this many processes.")] = 1,
    scheduler: Annotated[
        str | None, Option(help="Fit rows on the Dask cluster at this address.")
    ] = None,
    memory: Memory = None,
    tests: Annotated[
        list[str] | None, Option("--test", help="A further test set. Repeatable.")
    ] = None,
    nbest_valid: Annotated[
        tuple[str, str] | None, lists_option("N-best lists on which to tune each row's weight.")
    ] = None,
    nbest_test: Annotated[
        tuple[str, str] | None, lists_option("And those on which to measure word error rates.")
    ] = None,
    never_seen: Annotated[
        bool, Option("--never-seen", help="Correct all rows for words that training lacks.")
    ] = False,
    lines_alone: Annotated[
        bool, Option("--lines-alone", help="Score each line from nothing, as a decoder would.")
    ] = False,
    time_budget: TimeBudget = None,
    accuracy: Annotated[bool, Option("--accuracy", help="Add top-1 and top-5 accuracy.")] = False,
    verify: Annotated[bool, Option("--verify", help="Score back-off rows again in KenLM.")] = False,
    **text: Any,
) -> int:
    """Compare models on a corpus, and write the report."""
    done = lmduel.run(
        corpus,
        suite=suite,
        pair=pair,
        models=models or (),
        out=out,
        overwrite=overwrite,
        seed=seed,
        seeds=seeds,
        device=device,
        cache=not no_cache,
        jobs=jobs,
        scheduler=scheduler,
        memory=memory,
        tests=tests or (),
        nbest_valid=nbest_valid,
        nbest_test=nbest_test,
        never_seen=never_seen,
        lines_alone=lines_alone,
        time_budget=time_budget,
        accuracy=accuracy,
        verify=verify,
        **text,
    )
    show(done)
    tell(*(f"{row.name} failed: {row.error}" for row in done.results.rows if row.error))
    tell(f"the report is in {done.folder}")
    return int(bool(done.failed))


@command()
def report(
    run: Run,
    columns: Annotated[
        str, Option(metavar="A,B", help="Of the main table, by their headings: valid,test.")
    ] = "",
    latex: Annotated[bool, Option("--latex", help="Print the main table as LaTeX.")] = False,
) -> None:
    """Render a run again from its stored results."""
    found = lmduel.report(run, columns)
    show(found.latex() if latex else found)


@command()
def compare(run: Run, first: RowName, second: RowName, as_json: AsJson = False) -> None:
    """Compare any two rows of a run on test, with an interval."""
    from lmduel.reports.document import printable
    from lmduel.reports.verdict import comparison_text

    found = lmduel.load_run(run).compare(first, second)
    record = found.model_dump(exclude={"contender_role", "baseline_role"})
    record["significant"] = found.is_significant
    show(json.dumps(record) if as_json else printable(comparison_text(found)))


@command()
def explore(
    run: Run,
    first: RowName,
    second: RowName,
    out: Annotated[Path | None, Option(help="By default explore.html in the run's folder.")] = None,
    corpus: Annotated[str | None, Option(help="Where the run's text is, if it has moved.")] = None,
) -> None:
    """Colour the test text by which of two rows predicts it better."""
    path = lmduel.load_run(run).explore(first, second, out, corpus)
    tell(f"the page is {path}; it holds the test text")


@command()
def export(
    run: Run,
    row: Annotated[str, Argument(help="The row's name, or a sweep's and then a setting.")],
    out: Annotated[Path, Option(help="Ending in .arpa or .arpa.gz for ARPA.")],
    seed: Annotated[int | None, Option(help="Of several seeds; by default the first.")] = None,
    code: Code = None,
    source: Annotated[
        str | None, Option(help="The domain whose labels a classifier learned.")
    ] = None,
    target: Annotated[str | None, Option(help="And the one that it was adapted to.")] = None,
) -> None:
    """Write a row's model as a file, without training again."""
    tell(*lmduel.export(run, row, out, seed=seed, code=code, source=source, target=target).notes)


@command()
def transfer(
    domains: Annotated[
        list[str], Argument(help="Two or more corpora, such as brown:news brown:fiction.")
    ],
    suite: Suite = None,
    models: Models = None,
    out: StudyOut = None,
    seed: int = 0,
    device: Device = "auto",
    no_cache: NoCache = False,
    **text: Any,
) -> int:
    """Train on each domain, and test on all."""
    how: dict[str, Any] = {"out": out, "seed": seed, "device": device, "cache": not no_cache}
    show(study := lmduel.transfer(domains, suite=suite, models=models or (), **how, **text))
    return int(bool(study.failed))


@command()
def curve(
    corpus: Corpus = None,
    suite: Suite = None,
    models: Models = None,
    points: Annotated[int, Option(help="How many sizes, each half of the next.")] = 5,
    out: StudyOut = None,
    seed: int = 0,
    device: Device = "auto",
    no_cache: NoCache = False,
    **text: Any,
) -> int:
    """Draw perplexity against the size of the training text."""
    how: dict[str, Any] = {"out": out, "seed": seed, "device": device, "cache": not no_cache}
    study = lmduel.learning_curve(
        corpus, suite=suite, models=models or (), points=points, **how, **text
    )
    show(study)
    return int(bool(study.failed))
