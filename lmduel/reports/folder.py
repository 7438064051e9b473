"""The files of a run's folder that are rendered from its results."""

import hashlib
from pathlib import Path
from typing import Any

from lmduel._util.files import replacing, write_text
from lmduel.harness.results import Results, Row
from lmduel.reports import charts, formats, sections
from lmduel.reports.document import Figure, Section
from lmduel.reports.plots import run_plots
from lmduel.reports.tasks import task_records

PLOTS = ("perplexity", "cost", "size", "training", "weights", "quality", "lengths")
RENDERED = (
    "report.md",
    "report.html",
    "tables.tex",
    "results.csv",
    "sweeps.csv",
    *(f"plots/{p}.png" for p in PLOTS),
)
_NESTED = {
    "seeds",
    "leaks",
    "notes",
    "weights",
    "sweep",
    "sweep_bpb",
    "other_tests_bpb",
    "by_word_count",
    "by_context_count",
    "other_tests",
    "rescoring",
    "metrics",
    "breakdown",
    "margins",
    "details",
}
COLUMNS = [name for name in Row.model_fields if name not in _NESTED]


def flat_records(results: Results) -> tuple[list[str], list[dict[str, Any]]]:
    if results.task:
        return task_records(results, results.rows)
    tests = results.corpus.other_tests
    others = [f"test_{measure} {name}" for measure in ("ppl", "bpb") for name in tests]
    records = [
        row.model_dump(include=set(COLUMNS))
        | {f"test_ppl {k}": v for k, v in row.other_tests.items()}
        | {f"test_bpb {k}": v for k, v in row.other_tests_bpb.items()}
        for row in results.rows
    ]
    return COLUMNS + others, records


def sweep_records(results: Results) -> tuple[list[str], list[dict[str, Any]]]:
    own = ["sweep", "setting", "chosen", "too_large", "ratio", "ratio_low", "ratio_high"]
    rows = [one.row for one in results.settings]
    columns, figures = COLUMNS, [row.model_dump(include=set(COLUMNS)) for row in rows]
    if results.task:
        columns, figures = task_records(results, rows)
    records = []
    for one, row in zip(results.settings, figures, strict=True):
        values = one.sweep, one.label, one.is_chosen, one.is_too_large, one.ratio
        pairs = zip(own, (*values, *(one.interval or (None, None))), strict=True)
        records.append(dict(pairs) | row)
    return own + columns, records


def render(results: Results, folder: Path, drawn: Path | None = None) -> None:
    """`drawn` keeps plots by their content, since drawing is most of a repeated run's time."""
    write_text(folder / "results.csv", formats.csv_text(*flat_records(results)))
    if results.settings:
        write_text(folder / "sweeps.csv", formats.csv_text(*sweep_records(results)))
    elif _is_table_of_sweeps(folder / "sweeps.csv"):
        (folder / "sweeps.csv").unlink()
    plots = run_plots(results)
    figures = [
        Figure(f"plots/{name}.png", text, _png(panels, drawn))
        for name, (text, panels) in plots.items()
    ]
    for figure in figures:
        with replacing(folder / figure.file) as scratch:
            scratch.write_bytes(figure.png)
    for name in set(PLOTS) - plots.keys():
        (folder / "plots" / f"{name}.png").unlink(missing_ok=True)
    content = sections.summary(results) + sections.details(results)
    content += [Section(figure.caption, [figure]) for figure in figures] + [
        sections.provenance(results)
    ]
    write_text(folder / "report.md", formats.markdown(content))
    write_text(folder / "report.html", formats.html(content))
    write_text(folder / "tables.tex", formats.latex(content))


def _is_table_of_sweeps(path: Path) -> bool:
    """Earlier releases left that name to the user."""
    return path.is_file() and b"sweep,setting,chosen," in path.read_bytes()[:100]


def _png(panels: list[charts.Panel], drawn: Path | None) -> bytes:
    if drawn is None:
        return charts.draw(panels)
    key = hashlib.sha256(repr(panels).encode() + Path(charts.__file__).read_bytes()).hexdigest()
    path = drawn / f"{key[:32]}.png"
    if path.exists() and (png := path.read_bytes()).endswith(b"IEND\xaeB`\x82"):
        return png
    with replacing(path) as scratch:
        scratch.write_bytes(png := charts.draw(panels))
    return png
