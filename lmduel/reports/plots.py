"""What a run, a training and a history have to show."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lmduel._util.files import PathLike, replacing
from lmduel.harness.regression.history import Point, by_measure, by_row
from lmduel.harness.results import (
    Measure,
    Results,
    Row,
    is_higher_better,
    metric_name,
    share_tokens,
)
from lmduel.reports.charts import Panel, Series, draw, image
from lmduel.reports.document import MEASURE_NAMES, plot_format

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_KINDS = ("classical", "neural", "mixture")


def plotted(panels: list[Panel], path: PathLike | None = None) -> "Figure":
    """And saved, if there is a path."""
    file_format, figure = plot_format(path) if path else "", draw(panels)
    if path:
        with replacing(path) as scratch:
            scratch.write_bytes(image(figure, file_format))
    return figure


def run_plots(results: Results) -> dict[str, tuple[str, list[Panel]]]:
    """Caption and panels, by the name of the file."""
    measure, name = results.measure, MEASURE_NAMES[results.measure]
    rows = sorted(results.finished, key=lambda row: row.figure("test", measure) or 0)
    if not rows:
        return {}
    cost = _against(rows, measure, _seconds, "seconds to fit and score")
    if results.task:
        return {
            "quality": (f"Test {name} by system", [_bars(rows[::-1], measure)]),
            "cost": (f"Test {name} against seconds", [cost]),
        } | _length_plot(results)
    plots = {
        "perplexity": (f"Test {name} by model", [_bars(rows, measure)]),
        "cost": (f"{name.capitalize()} against seconds", [cost]),
    } | _size_plot(results)
    # Both are per token, so they compare only over the same tokens.
    curves = {
        row.name: row.details["curve"] for row in results.finished if row.details.get("curve")
    }
    if curves and share_tokens([row for row in rows if row.name in curves]):
        plots["training"] = "Training curves", training_curves(curves)
    mixtures = [row for row in results.finished if "weight_curve" in row.details]
    if share_tokens(mixtures) and (panels := _weight_curves(mixtures)):
        plots["weights"] = "The mixture-weight curve", panels
    return plots


def _bars(rows: list[Row], measure: Measure) -> Panel:
    series = []
    for kind in _KINDS:
        if places := [at for at, row in enumerate(rows) if row.kind == kind]:
            values = [rows[at].figure("test", measure) or 0 for at in places]
            names = [rows[at].name for at in places]
            margins = _margins([rows[at] for at in places], measure)
            series.append(Series(kind, values, list(map(float, places)), names, margins))
    better = "higher" if is_higher_better(measure) else "lower"
    return Panel("bars", series, f"{_axis_name(series, measure)}; {better} is better")


def _margins(rows: list[Row], measure: Measure) -> list[float]:
    """Empty for results that were stored without them."""
    found = [row.margins.get(metric_name("test", measure), 0.0) for row in rows]
    return found if any(found) else []


def _axis_name(series: list[Series], measure: Measure) -> str:
    interval = ", with its 95% interval" if any(one.margins for one in series) else ""
    return f"test {MEASURE_NAMES[measure]}{interval}"


def _length_plot(results: Results) -> dict[str, tuple[str, list[Panel]]]:
    if results.task != "translation":
        return {}
    bins = list(results.corpus.groups)
    series = [
        Series(row.name, list(range(len(bins))), [row.breakdown[one] for one in bins])
        for row in results.finished
    ]
    panel = Panel("lines", series, "tokens in the source", "test BLEU", x_names=bins)
    return {"lengths": ("BLEU against the length of the source", [panel])}


def _seconds(row: Row) -> float:
    return max(row.seconds, 1e-3)


def _megabytes(row: Row) -> float:
    return (row.size_bytes or 0) / 1e6


def _against(rows: list[Row], measure: Measure, cost: Callable[[Row], float], name: str) -> Panel:
    series = []
    for kind in _KINDS:
        if chosen := [row for row in rows if row.kind == kind]:
            values = [row.figure("test", measure) or 0 for row in chosen]
            names = [row.name for row in chosen]
            series.append(
                Series(kind, list(map(cost, chosen)), values, names, _margins(chosen, measure))
            )
    return Panel("points", series, name, _axis_name(series, measure), log_x=True)


def _size_plot(results: Results) -> dict[str, tuple[str, list[Panel]]]:
    """With the settings that sweeps passed over."""
    others = [one.row for one in results.settings if not one.is_chosen]
    rows = [row for row in (*results.finished, *others) if row.size_bytes and not row.error]
    measure: Measure = "ppl" if share_tokens(rows) else "bpb"
    caption = f"{MEASURE_NAMES[measure].capitalize()} against size"
    return (
        {"size": (caption, [_against(rows, measure, _megabytes, "size in megabytes")])}
        if rows
        else {}
    )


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
        if len(row.weights) == 2
    }
    series = [Series(name, [p[0] for p in c], [p[1] for p in c]) for name, c in curves.items()]
    label = "weight of the first part"
    return [Panel("lines", series, label, "validation perplexity")] if series else []


def history_plot(points: list[Point]) -> list[Panel]:
    return [_history_panel(own, measure) for measure, own in by_measure(points).items()]


def _history_panel(points: list[Point], measure: Measure) -> Panel:
    runs = list(dict.fromkeys((point.commit, point.created) for point in points))
    several = len({point.corpus for point in points}) > 1
    series = []
    for (corpus, name), row in by_row(points).items():
        x, y = [], []
        for before, point in zip([row[0], *row], row, strict=False):
            gap = [] if point.compares_with(before, measure) else [math.nan]
            x += [*gap, runs.index((point.commit, point.created))]
            y += [*gap, point.figure(measure)]
        series.append(Series(f"{corpus}: {name}" if several else name, x, y))
    label = f"test {MEASURE_NAMES[measure]}"
    return Panel("lines", series, "commit", label, x_names=[run[0] for run in runs])


def word_map(words: list[str], x: list[float], y: list[float]) -> list[Panel]:
    return [
        Panel(
            "points",
            [Series("", x, y, words)],
            "first principal component",
            "second principal component",
        )
    ]
