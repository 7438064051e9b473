"""A run that is over: its tables, its plots, and a closer look at its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lmduel._util.files import PathLike
from lmduel._util.frames import DataFrame, frame
from lmduel.api.inspection import Inspection
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.sources import Source
from lmduel.corpora.text import Text
from lmduel.errors import InputError
from lmduel.harness.results import RESULTS_FILE, Comparison, Results, read_results, results_path
from lmduel.reports import formats, sections
from lmduel.reports.folder import flat_records, render, sweep_records
from lmduel.reports.latex import latex
from lmduel.reports.plots import plotted, run_plots
from lmduel.reports.terminal import plain_text
from lmduel.reports.verdict import verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Run:
    results: Results
    folder: Path
    columns: Sequence[str] = ()  # of the main table; by default, all that any row uses
    test_text: Text | None = None

    @property
    def table(self) -> DataFrame:
        """The rows of results.csv."""
        columns, records = flat_records(self.results)
        return frame(records, columns)

    @property
    def comparisons(self) -> DataFrame:
        found = self.results.comparisons
        return frame([one.model_dump() | {"significant": one.is_significant} for one in found])

    @property
    def sweeps(self) -> DataFrame:
        """The rows of sweeps.csv: every setting that was tried."""
        columns, records = sweep_records(self.results)
        return frame(records, columns)

    @property
    def failed(self) -> list[str]:
        return [row.name for row in self.results.rows if row.error]

    @property
    def verdict(self) -> str:
        return verdict(self.results)

    def compare(self, first: str, second: str) -> Comparison:
        """Any two rows on test, with a paired 95% interval."""
        return self._inspection.comparison(first, second)

    def surprisals(self, corpus: Source | Corpus | None = None) -> DataFrame:
        """A line for each test word, and a column of bits for each row.

        `corpus` is the run's own, where that has moved or was not a file.
        """
        return frame(self._inspection.surprisals(corpus))

    def explore(
        self,
        first: str,
        second: str,
        out: PathLike | None = None,
        corpus: Source | Corpus | None = None,
    ) -> Path:
        """Write a page that holds the test text, coloured by which row predicts it better."""
        return self._inspection.explore(first, second, out, corpus)

    def latex(self, columns: Sequence[str] | None = None) -> str:
        """The main table."""
        return latex(sections.summary(self.results, columns or self.columns)[:1])

    def plot(self, name: str | None = None, path: PathLike | None = None) -> "Figure":
        """One of the report's plots, by the name of its file; by default the first."""
        plots = run_plots(self.results)
        if (name := name or next(iter(plots), "any")) not in plots:
            raise InputError(f"this run has no plot {name}; it has {', '.join(plots) or 'none'}")
        return plotted(plots[name][1], path)

    @property
    def _inspection(self) -> Inspection:
        return Inspection(self.results, self.folder, self.test_text)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return plain_text(sections.summary(self.results, self.columns))

    def _repr_html_(self) -> str:
        return formats.html_fragment(sections.summary(self.results, self.columns))


def load_run(run: PathLike) -> Run:
    """From its folder, in which nothing is changed."""
    return Run(read_results(run), results_path(run).parent)


def report(run: PathLike, columns: Sequence[str] = ()) -> Run:
    """Render a run's files again, from its results.json alone."""
    results, path = read_results(run), results_path(run)
    sections.summary(results, columns)  # which refuses an unknown column before any file changes
    if path.name == RESULTS_FILE:  # beside a baseline, the files are not ours to write
        render(results, path.parent, columns=columns)
    return Run(results, path.parent, columns)
