"""What a run, a training and a history have to show."""

import math
from typing import Any

from lmduel._util.files import PathLike, replacing
from lmduel.harness.regression.history import Point, by_row
from lmduel.harness.results import Results, Row
from lmduel.reports.charts import Panel, Series, draw
from lmduel.reports.document import plot_format

_KINDS = ("classical", "neural", "mixture")


def save_plot(panels: list[Panel], path: PathLike) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(draw(panels, plot_format(path)))


def run_plots(results: Results) -> dict[str, tuple[str, list[Panel]]]:
    """Caption and panels, by the name of the file."""
    rows = sorted(results.finished, key=lambda row: row.test_ppl or 0)
    if not rows:
        return {}
    plots = {
        "perplexity": ("Test perplexity by model", [_bars(rows)]),
        "cost": ("Perplexity against seconds", [_cost(rows)]),
    }
    if curves := {
        row.name: row.details["curve"] for row in results.finished if row.details.get("curve")
    }:
        plots["training"] = "Training curves", training_curves(curves)
    if panels := _weight_curves(results.finished):
        plots["weights"] = "The mixture-weight curve", panels
    return plots


def _bars(rows: list[Row]) -> Panel:
    series = []
    for kind in _KINDS:
        if places := [at for at, row in enumerate(rows) if row.kind == kind]:
            values, names = (
                [rows[at].test_ppl or 0 for at in places],
                [rows[at].name for at in places],
            )
            series.append(Series(kind, values, list(map(float, places)), names))
    return Panel("bars", series, "test perplexity (lower is better)")


def _cost(rows: list[Row]) -> Panel:
    series = []
    for kind in _KINDS:
        if chosen := [row for row in rows if row.kind == kind]:
            seconds = [max((r.fit_seconds or 0) + (r.score_seconds or 0), 1e-3) for r in chosen]
            series.append(
                Series(kind, seconds, [r.test_ppl or 0 for r in chosen], [r.name for r in chosen])
            )
    return Panel("points", series, "seconds to fit and score", "test perplexity", log_x=True)


def training_curves(curves: dict[str, list[dict[str, Any]]]) -> list[Panel]:
    def panel(key: str, label: str, scale: float) -> Panel:
        series = [
            Series(
                name, [point["epoch"] for point in curve], [point[key] * scale for point in curve]
            )
            for name, curve in curves.items()
            if key in curve[0]
        ]
        return Panel("lines", series, "epoch", label)

    panels = [
        panel("train_loss", "training loss (bits)", 1 / math.log(2)),
        panel("valid_loss", "validation loss (bits)", 1 / math.log(2)),
        panel("accuracy", "next word right (%)", 100),
    ]
    return [one for one in panels if one.series]


def _weight_curves(rows: list[Row]) -> list[Panel]:
    """One for each pair of parts, however many rows mix them."""
    curves = {
        " + ".join(row.weights): row.details["weight_curve"]
        for row in rows
        if "weight_curve" in row.details and len(row.weights) == 2
    }
    series = [Series(name, [p[0] for p in c], [p[1] for p in c]) for name, c in curves.items()]
    label = "weight of the first part"
    return [Panel("lines", series, label, "validation perplexity")] * bool(series)


def history_plot(points: list[Point]) -> list[Panel]:
    runs = list(dict.fromkeys((point.commit, point.created) for point in points))
    several = len({point.corpus for point in points}) > 1
    series = []
    for (corpus, name), row in by_row(points).items():
        x, y = [], []
        for before, point in zip([row[0], *row], row, strict=False):
            gap = [math.nan] * (point.signature != before.signature)
            x += [*gap, runs.index((point.commit, point.created))]
            y += [*gap, point.test_ppl]
        series.append(Series(f"{corpus}: {name}" if several else name, x, y))
    return [Panel("lines", series, "commit", "test perplexity", x_names=[run[0] for run in runs])]
