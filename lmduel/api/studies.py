"""Several runs at one vocabulary: across domains, and across sizes of training text.

Much of such a vocabulary is missing from each training text, so all rows take the correction for
never-seen words.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmduel._util import progress
from lmduel._util.files import PathLike, write_text
from lmduel._util.frames import DataFrame, Records, frame
from lmduel._util.notebook import shows_progress
from lmduel.api.requests import choose_suite, make_request
from lmduel.api.seeds import seed_list
from lmduel.corpora.loading import load_domains
from lmduel.corpora.sources import Source
from lmduel.corpora.split_folders import require_outside
from lmduel.errors import InputError
from lmduel.harness.cache.store import Store
from lmduel.harness.results import Measure, Row, share_tokens
from lmduel.harness.runner import Request, Runner
from lmduel.harness.schedule import CARRIES_ON
from lmduel.reports import document, formats, studies
from lmduel.reports.charts import Panel
from lmduel.reports.document import PLOT_FORMATS, Section
from lmduel.reports.latex import latex
from lmduel.reports.plots import plotted
from lmduel.reports.terminal import plain_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_MODELS = ("kn:n=5", "nplm", "kn:n=5+nplm")


@dataclass(frozen=True, repr=False)
class Study:
    records: Records
    sections: list[Section]
    panels: list[Panel]

    @property
    def table(self) -> DataFrame:
        return frame(self.records)

    @property
    def failed(self) -> list[str]:
        return [record["name"] for record in self.records if record["error"]]

    def plot(self, path: PathLike | None = None) -> "Figure":
        if not self.panels:
            raise InputError("only a learning curve with a finished row has a plot")
        return plotted(self.panels, path)

    def write(self, folder: PathLike) -> None:
        write_text(
            Path(folder, "results.csv"), formats.csv_text(list(self.records[0]), self.records)
        )
        sections = self.sections
        if self.panels:
            for file_format in PLOT_FORMATS:
                self.plot(Path(folder, f"curve.{file_format}"))
            sections = [
                *sections,
                Section("Plot", [document.Figure("curve.png", "The learning curve", b"")]),
            ]
        write_text(Path(folder, "tables.tex"), latex(sections))
        write_text(Path(folder, "report.md"), formats.markdown(sections))

    def __repr__(self) -> str:
        return plain_text(self.sections)

    def _repr_html_(self) -> str:
        return formats.html_fragment(self.sections)


@shows_progress
def transfer(
    domains: Sequence[Source],
    *,
    suite: PathLike | None = None,
    models: Sequence[str] = (),
    out: PathLike | None = None,
    seed: int = 0,
    device: str = "auto",
    cache: bool = True,
    **text: Any,
) -> Study:
    """Train on each domain and test on all. The ratio is to training on the tested domain."""
    chosen = choose_suite(
        suite, models or (DEFAULT_MODELS if suite is None else ()), never_seen=True
    ).suite
    _require_new(out, domains)
    corpora = load_domains(
        domains, **chosen.text | {k: v for k, v in text.items() if v is not None}
    )
    tests = {f"test {corpus.name}": corpus.texts["test"].tokens for corpus in corpora}
    requests = {
        corpus.name: Request(corpus.with_texts(tests), chosen, seed_list(seed, 1), device)
        for corpus in corpora
    }
    rows = _run_all(requests, cache)
    is_shared = all(row.signature == c.signature for c in corpora for row in rows[c.name])
    measure: Measure = "ppl" if is_shared else "bpb"
    records = []
    for at, name in enumerate(row.name for row in chosen.rows):
        for trained, tested in itertools.product(rows, repeat=2):
            row = rows[trained][at]
            ours, native = (_on(rows[domain][at], tested, measure) for domain in (trained, tested))
            records.append(
                {
                    "name": name,
                    "train": trained,
                    "test": tested,
                    "test_ppl": _on(row, tested, "ppl"),
                    "ratio": ours / native if ours and native else None,
                    "error": row.error,
                    "test_bpb": _on(row, tested, "bpb"),
                }
            )
    sections = studies.transfer_sections(records, len(corpora[0].vocabulary), measure)
    return _finished(Study(records, sections, []), out)


def _on(row: Row, test: str, measure: Measure) -> float | None:
    return (row.other_tests if measure == "ppl" else row.other_tests_bpb).get(test)


@shows_progress
def learning_curve(
    corpus: Source | None = None,
    *,
    suite: PathLike | None = None,
    models: Sequence[str] = (),
    points: int = 5,
    out: PathLike | None = None,
    seed: int = 0,
    device: str = "auto",
    cache: bool = True,
    **text: Any,
) -> Study:
    """Train on the whole training split, on half of it, on a quarter, and so on."""
    choice = choose_suite(
        suite, models or (DEFAULT_MODELS if suite is None else ()), never_seen=True
    )
    _require_new(out, [corpus])
    whole = replace(make_request(corpus, choice, (), text), seeds=seed_list(seed, 1), device=device)
    # A study's report could not say so, if it took these from a run that is given as its suite.
    whole = replace(whole, lines_alone=False, time_budget=None)
    train = whole.corpus.texts["train"]
    if not 2 <= points <= math.log2(len(whole.corpus.train) / 25):
        raise InputError(
            f"--points must be from 2 up, leaving 50 of the {len(whole.corpus.train):,} "
            "training events"
        )
    corpora = [
        whole.corpus.with_texts({"train": train.thinned(2**halved, blocks=4 * 2**points)})
        for halved in reversed(range(points))
    ]
    requests = {f"{len(one.train):,} events": replace(whole, corpus=one) for one in corpora}
    rows = _run_all(requests, cache)
    keys = {"valid_ppl", "test_ppl", "signature", "error", "valid_bpb", "test_bpb"}
    records = [
        {"name": row.name, "kind": row.kind, "train_tokens": len(requests[size].corpus.train)}
        | row.model_dump(include=keys)
        for size in rows
        for row in rows[size]
    ]
    measure: Measure = "ppl" if share_tokens([r for some in rows.values() for r in some]) else "bpb"
    sections, panels = (
        studies.curve_sections(records, measure),
        studies.curve_plot(records, measure),
    )
    return _finished(Study(records, sections, panels), out)


def _require_new(out: PathLike | None, sources: Sequence[Source | None]) -> None:
    if out is None:
        return
    for source in sources:
        require_outside(out, source)
    for name in (
        "report.md",
        "results.csv",
        "tables.tex",
        *(f"curve.{one}" for one in PLOT_FORMATS),
    ):
        if Path(out, name).exists():
            raise InputError(f"{Path(out, name)} exists already; choose another --out")


def _run_all(requests: dict[str, Request], cache: bool) -> dict[str, list[Row]]:
    rows = {}
    with Store.opened(cache) as store:
        runners = {label: Runner(request, store) for label, request in requests.items()}
        for label, runner in runners.items():
            with progress.within(label):
                results = runner.run()
            if results.interrupted:
                raise KeyboardInterrupt(CARRIES_ON if cache else "")
            rows[label] = results.rows
    return rows


def _finished(study: Study, out: PathLike | None) -> Study:
    if out is not None:
        study.write(out)
    return study
