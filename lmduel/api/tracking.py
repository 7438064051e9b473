"""Guard perplexity: baselines, the check against one, and history."""

import logging
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmduel._util.files import HISTORY_FILE, PathLike
from lmduel._util.frames import DataFrame, frame
from lmduel._util.notebook import shows_progress
from lmduel.api.requests import Choice, make_request
from lmduel.api.run_folder import models_of
from lmduel.api.seeds import seed_list
from lmduel.api.task_requests import make_task_request
from lmduel.errors import InputError, ModelError
from lmduel.harness.cache.fingerprint import file_digest
from lmduel.harness.cache.store import Store
from lmduel.harness.regression import history as record
from lmduel.harness.regression.gate import DETERMINISTIC, Verdict, judge
from lmduel.harness.results import (
    RESULTS_FILE,
    Results,
    SeedResult,
    metric_name,
    read_results,
    results_path,
)
from lmduel.harness.runner import Runner
from lmduel.harness.specs.user_files import forget_files
from lmduel.harness.systems.runner import SystemRunner
from lmduel.harness.time_budget import budget_text
from lmduel.reports.cut_short import cut_short_warnings
from lmduel.reports.formats import html_fragment
from lmduel.reports.plots import history_plot, plotted
from lmduel.reports.terminal import plain_text
from lmduel.reports.tracking import check_markdown, history_sections

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Check:
    verdicts: list[Verdict]
    remarks: list[str]

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)

    @property
    def table(self) -> DataFrame:
        return frame([asdict(one) | {"change": one.change} for one in self.verdicts])

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return check_markdown(self.verdicts, self.remarks)


def check(run: PathLike, against: PathLike, tolerances: Mapping[str, float] | None = None) -> Check:
    """Raises `InputError` where there is nothing comparable."""
    now, before = read_results(run), read_results(against)
    _require_current(now, results_path(run))
    remarks = []
    if now.corpus.train_hash != before.corpus.train_hash:
        sizes = [results.corpus.tokens["train"] for results in (before, now)]
        unit = "items" if now.task else "events"
        remarks.append(f"The training text differs: {sizes[0]:,} {unit} then, {sizes[1]:,} now.")
    if now.time_budget != before.time_budget:
        budgets = [
            budget_text(one.time_budget) if one.time_budget else "none" for one in (before, now)
        ]
        remarks.append("The time budget differs: {} then, {} now.".format(*budgets))
    if now.folds != before.folds and any(
        row.valid_ppl_in_sample for row in (*now.rows, *before.rows)
    ):
        remarks.append(
            "The two are not cross-fitted alike, so validation is compared under the weights "
            "tuned on all of it."
        )
    if results_path(run).samefile(results_path(against)):
        remarks.append("The run is its own baseline.")
    return Check(judge(now, before, dict(tolerances or {})), remarks)


def _require_current(results: Results, path: Path) -> None:
    """A file that is not there says nothing: the run may have come from another machine."""
    for name, digest in results.model_files.items():
        file = path.resolve().parent / name
        if file.exists() and file_digest(file) != digest:
            raise InputError(
                f"{Path(name).name} has changed since the run {path.parent} was made; run it again"
            )


def assert_no_regression(
    run: PathLike, baseline: PathLike, tolerances: Mapping[str, float] | None = None
) -> None:
    """For tests: fails with the table of verdicts."""
    __tracebackhide__ = True
    if not (found := check(run, baseline, tolerances)):
        raise AssertionError(f"\n{found}")


@shows_progress
def baseline(run: PathLike, out: PathLike, *, seeds: int = 3, device: str = "auto") -> Results:
    """Write a run as a baseline, or update one. Seeded rows are fitted with `seeds` seeds."""
    results, path = read_results(run), results_path(out)
    kept = {}
    if path.name == RESULTS_FILE and models_of(path.parent).folder.exists():
        raise InputError(f"{path} belongs to a run; give the baseline a file of its own")
    if path.exists():
        try:
            kept = {row.name: row.tolerance for row in read_results(path).suite.rows}
        except InputError:
            raise InputError(f"{path} exists and is not a baseline; choose another --out") from None
    wanted = seed_list(None, seeds, results.seeds)
    if len(results.seeds) < seeds and any(row.seeded for row in results.rows):
        results = _with_seeds(results, wanted, device)
    results.model_files = {}  # a baseline is meant to outlive them
    for row in results.rows:
        if row.error:
            raise ModelError(f"{row.name} failed, so the run cannot be a baseline: {row.error}")
        row.details = {}  # curves would bury the figures in a review
    rows = [
        row.model_copy(update={"tolerance": kept.get(row.name)}) if row.tolerance is None else row
        for row in results.suite.rows
    ]
    results.suite = results.suite.model_copy(update={"rows": rows})
    results.write(path)
    for warning in cut_short_warnings(results):
        logging.getLogger("lmduel").warning(warning)
    return results


def _with_seeds(run: Results, seeds: list[int], device: str) -> Results:
    """The same run with more seeds. Today's code and files must still give the run's figures."""
    forget_files()
    try:
        choice, how = Choice(run.suite, run), dict[str, Any](seeds=seeds, device=device)
        with Store.opened(cached=True) as store:
            if run.task:
                asked = make_task_request(run.task, None, choice, {}, None)
                again = SystemRunner(replace(asked, **how), store).run()
            else:
                again = Runner(replace(make_request(None, choice, (), {}), **how), store).run()
    except InputError as error:
        raise InputError(
            f"the run cannot be repeated for more seeds, so keep its own with --seeds "
            f"{len(run.seeds)}; lmduel run would say: {error}"
        ) from None
    if again.interrupted:
        raise KeyboardInterrupt("the baseline is as it was")
    for before, now in zip(run.rows, again.rows, strict=True):
        if before.error:
            raise ModelError(
                f"{before.name} failed, so the run cannot be a baseline: {before.error}"
            )
        for old, new in zip(before.seeds, now.seeds, strict=False):
            pairs = list(zip(_figures(old, run), _figures(new, run), strict=True))
            if not all(math.isclose(*pair, rel_tol=DETERMINISTIC) for pair in pairs):
                raise InputError(
                    f"{before.name} gave {pairs[-1][0]:.6g} then and {pairs[-1][1]:.6g} now, so "
                    "more seeds would be of another model; run it again, or keep the run's own "
                    f"figures with --seeds {len(run.seeds)}"
                )
    return again


def _figures(seed: SeedResult, run: Results) -> list[float]:
    """On validation and on test."""
    if run.task:
        return [seed.metrics[metric_name(split, run.measure)] for split in ("valid", "test")]
    # In sample, since the run may be of a release that did not cross-fit.
    return [seed.valid_ppl_in_sample or seed.valid_ppl or 0, seed.test_ppl or 0]


@dataclass(frozen=True, repr=False)
class History:
    points: list[record.Point]

    @property
    def table(self) -> DataFrame:
        return frame([_flat(point) for point in self.points])

    @property
    def moves(self) -> DataFrame:
        """`before` is empty where the tokens changed, and `before_bpb` where the text did."""
        moves = [
            _flat(m.point) | {"before": m.before, "before_bpb": m.before_bpb}
            for m in record.find_moves(self.points)
        ]
        columns = ["commit", "corpus", "name", "before", "test_ppl", "before_bpb", "test_bpb"]
        columns += dict.fromkeys(
            metric_name("test", one.measure) for one in self.points if one.task
        )
        return frame(moves, columns)

    def plot(self, path: PathLike | None = None) -> "Figure":
        return plotted(history_plot(self.points), path)

    def __repr__(self) -> str:
        return plain_text(history_sections(self.points))

    def _repr_html_(self) -> str:
        return html_fragment(history_sections(self.points))


def _flat(point: record.Point) -> dict[str, Any]:
    return point.model_dump(exclude={"metrics"}) | point.metrics


def history(file: PathLike = HISTORY_FILE) -> History:
    if not Path(file).exists() or not (points := record.read_history(Path(file))):
        raise InputError(f"{file} has no history yet; lmduel history add RUN starts one")
    return History(points)


def add_to_history(run: PathLike, file: PathLike = HISTORY_FILE, commit: str | None = None) -> int:
    """Append the run's rows under its commit, and return how many were not there yet."""
    return len(record.append_run(Path(file), read_results(run), commit))
