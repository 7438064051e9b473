"""Commands that guard perplexity."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option, Typer

import lmduel
from lmduel._util.files import HISTORY_FILE
from lmduel.cli.app import Device, app, command, plot_option
from lmduel.cli.display import show, tell
from lmduel.cli.runs import Run

history = Typer(help="Record and show perplexity over commits.", rich_markup_mode=None)
app.add_typer(history, name="history")

HistoryFile = Annotated[Path, Option(help="The record, one JSON object to a line.")]


@command()
def check(
    run: Run,
    against: Annotated[Path, Option(help="The baseline: a file or a run's folder.")],
    tolerance: Annotated[
        list[str] | None, Option(metavar="ROW=SHARE", help="Such as NPLM=0.02. Repeatable.")
    ] = None,
) -> int:
    """Fail if any row is worse than in a baseline."""
    try:
        shares = {one.rpartition("=")[0]: float(one.rpartition("=")[2]) for one in tolerance or ()}
    except ValueError:
        raise BadParameter("write --tolerance ROW=SHARE, such as NPLM=0.02") from None
    show(found := lmduel.check(run, against, shares))
    return int(not found.passed)


@command()
def baseline(
    run: Run,
    out: Annotated[Path, Option(help="The baseline's file.")],
    seeds: Annotated[
        int, Option(help="Fit seeded rows this many times, to learn their spread.")
    ] = 3,
    device: Device = "auto",
) -> None:
    """Make a run the baseline, or update one."""
    lmduel.baseline(run, out, seeds=seeds, device=device)
    tell(f"the baseline is in {out}")


@command("add", history)
def add(
    run: Run,
    file: HistoryFile = HISTORY_FILE,
    commit: Annotated[str | None, Option(help="A label in place of the run's git commit.")] = None,
) -> None:
    """Append a run's rows."""
    tell(f"added {lmduel.add_to_history(run, file, commit)} rows to {file}")


@command("show", history)
def show_history(
    file: HistoryFile = HISTORY_FILE,
    plot: Annotated[Path | None, plot_option("Draw it in this file.")] = None,
) -> None:
    """Show each row, and the commits where it moved."""
    show(found := lmduel.history(file))
    if plot:
        found.plot(plot)
