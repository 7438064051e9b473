"""The files of a run's folder that are rendered from its results."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from lmduel._util.files import replacing, write_text
from lmduel._util.tensorfile import read_tensors, write_tensors
from lmduel.errors import InputError
from lmduel.harness.cache.eviction import mark_used
from lmduel.harness.results import Results, Row
from lmduel.reports import charts, formats, sections
from lmduel.reports.document import PLOT_FORMATS, Figure, Section
from lmduel.reports.latex import latex
from lmduel.reports.plots import run_plots
from lmduel.reports.tasks import task_records

PLOTS = ("perplexity", "quality", "cost", "size", "training", "weights", "lengths")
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
    "part_names",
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


def render(
    results: Results, folder: Path, drawn: Path | None = None, columns: Sequence[str] = ()
) -> None:
    """`drawn` keeps plots by their content, since drawing is most of a repeated run's time."""
    write_text(folder / "results.csv", formats.csv_text(*flat_records(results)))
    if results.settings:
        write_text(folder / "sweeps.csv", formats.csv_text(*sweep_records(results)))
    elif _is_table_of_sweeps(folder / "sweeps.csv"):
        (folder / "sweeps.csv").unlink()
    plots = run_plots(results)
    figures = []
    for name in PLOTS:
        caption, panels = plots.get(name, ("", []))
        images = _images(panels, drawn) if panels else {}
        _write_plot(folder / "plots" / name, images)
        if images:
            figures.append(Figure(f"plots/{name}.png", caption, images["png"]))
    content = sections.summary(results, columns) + sections.details(results)
    content += [Section(figure.caption, [figure]) for figure in figures] + [
        sections.provenance(results)
    ]
    write_text(folder / "report.md", formats.markdown(content))
    write_text(folder / "report.html", formats.html(content))
    write_text(folder / "tables.tex", latex(content))


def _is_table_of_sweeps(path: Path) -> bool:
    """Earlier releases left that name to the user."""
    return path.is_file() and b"sweep,setting,chosen," in path.read_bytes()[:100]


def _write_plot(stem: Path, images: dict[str, bytes]) -> None:
    """Without images, an earlier run's are removed."""
    for file_format in PLOT_FORMATS:
        path = stem.with_suffix(f".{file_format}")
        # Earlier releases left all but PNG's name to the user.
        if (
            file_format != "png"
            and path.exists()
            and charts.CREATOR.encode() not in path.read_bytes()
        ):
            continue
        if images:
            with replacing(path) as scratch:
                scratch.write_bytes(images[file_format])
        else:
            path.unlink(missing_ok=True)


def _images(panels: list[charts.Panel], drawn: Path | None) -> dict[str, bytes]:
    key = hashlib.sha256(repr(panels).encode() + Path(charts.__file__).read_bytes()).hexdigest()
    path = drawn and drawn / f"{key[:32]}.plot"
    if path:
        with suppress(InputError):
            arrays, _ = read_tensors(path, "plot")
            mark_used(path)
            return {name: array.tobytes() for name, array in arrays.items()}
    figure, images = charts.draw(panels), {}
    for file_format in PLOT_FORMATS:
        images[file_format] = charts.image(figure, file_format)
        figure.set_layout_engine("none")  # once is enough
    if path:
        arrays = {name: np.frombuffer(data, np.uint8) for name, data in images.items()}
        write_tensors(path, "plot", arrays, None)
    return images
