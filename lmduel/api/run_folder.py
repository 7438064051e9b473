"""Where a run is written. It never replaces another run's results, or a user's files, unasked."""

import itertools
import re
from datetime import datetime
from pathlib import Path

from lmduel._util.files import EXPLORE_FILE, SCORES_FILE
from lmduel.corpora.loading import is_named
from lmduel.corpora.split_folders import require_outside
from lmduel.errors import InputError
from lmduel.harness.cache.store import Store
from lmduel.harness.results import RESULTS_FILE, Results, read_results
from lmduel.harness.runner import Runner
from lmduel.harness.systems.runner import SystemRunner
from lmduel.reports.exploration import is_exploration
from lmduel.reports.folder import RENDERED, render

AnyRunner = Runner | SystemRunner


def models_of(folder: Path) -> Store:
    return Store(folder / "models")


def require_free(folder: Path, runner: AnyRunner, overwrite: bool) -> None:
    text = runner.corpus_name
    if not is_named(text) and folder.resolve() == Path(text).resolve():
        require_outside(folder, text)  # below it, a run's own files are skipped on reading
    taken = [name for name in (RESULTS_FILE, SCORES_FILE, *RENDERED) if (folder / name).exists()]
    if overwrite or not taken:
        return
    if not (earlier := results_in(folder)):
        problem = f"{folder / taken[0]} exists and is not a run's"
    elif earlier.request == runner.digest:
        return
    else:
        problem = f"{folder} holds the results of another run"
    raise InputError(f"{problem}; choose another --out, or add --overwrite")


def is_repeat(earlier: Results | None, results: Results, runner: AnyRunner) -> bool:
    if earlier is None or earlier.request != results.request:
        return False
    # A user's model that lists no files may have changed unseen, and a time budget may cut a
    # network elsewhere; only their figures can tell.
    is_cut_short = any(row.cut_short is not None for row in (*earlier.rows, *results.rows))
    return not (runner.store.transient or is_cut_short) or all(
        before.error
        or (before.valid_ppl, before.test_ppl, before.metrics)
        == (now.valid_ppl, now.test_ppl, now.metrics)
        for before, now in zip(earlier.rows, results.rows, strict=True)
    )


def results_in(folder: Path) -> Results | None:
    try:
        return read_results(folder / RESULTS_FILE)
    except InputError:
        return None


def new_folder(corpus: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{re.sub(r'[^A-Za-z0-9]+', '-', Path(corpus).name)[:40]}"
    for attempt in itertools.count(1):
        folder = Path("runs", stem.rstrip("-") + (f"-{attempt}" if attempt > 1 else ""))
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder


def write_run(results: Results, runner: AnyRunner, folder: Path) -> None:
    """results.json goes first: it marks the other files as a run's, whenever this is cut short."""
    earlier = results_in(folder)
    if earlier and earlier.request != results.request and is_exploration(folder / EXPLORE_FILE):
        (folder / EXPLORE_FILE).unlink()  # it holds another run's text
    results.write(folder / RESULTS_FILE)
    runner.run_scores.write(folder, results)
    models = models_of(folder)
    for key in runner.models:
        runner.store.copy_to(models, key)
    for path in models.folder.glob("*.row"):
        if path.stem not in runner.models and re.fullmatch(r"[0-9a-f]{32}", path.stem):
            path.unlink()
    render(results, folder, runner.store.folder)
