"""Charts as data, and the one place that draws them."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from lmduel.reports.document import perplexity_text, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.transforms import Bbox

CREATOR = "lmduel"
_STYLE: dict[str, object] = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# Publishers refuse matplotlib's usual Type 3 fonts.
_STYLE |= {"font.size": 9.5, "pdf.fonttype": 42, "svg.hashsalt": CREATOR}
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
_KINDS = dict(zip(("classical", "neural", "mixture"), _COLOURS, strict=False))


@dataclass(frozen=True)
class Series:
    label: str
    x: list[float]
    y: list[float]
    names: list[str] = field(default_factory=list)  # of the points
    margins: list[float] = field(default_factory=list)  # half of each value's interval


@dataclass(frozen=True)
class Panel:
    style: Literal["lines", "points", "bars"]
    series: list[Series]
    x_label: str = ""
    y_label: str = ""
    log_x: bool = False
    x_names: list[str] = field(default_factory=list)  # for x = 0, 1, ...


def image(figure: "Figure", file_format: str) -> bytes:
    """The same figure always gives the same bytes."""
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(file_format, {})
    data = io.BytesIO()
    with _styled():
        figure.savefig(data, format=file_format, metadata={"Creator": CREATOR} | undated)
    return data.getvalue()


@contextmanager
def _styled() -> Iterator[None]:
    import matplotlib

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def draw(panels: list[Panel]) -> "Figure":
    from matplotlib.figure import Figure

    bars = sum(len(one.x) for panel in panels if panel.style == "bars" for one in panel.series)
    height = min(1.2 + 0.26 * bars, 100) if bars else 4.6 if len(panels) == 1 else 3.6
    with _styled():
        figure = Figure((7.6, height), dpi=130, layout="constrained")
        all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
        drawn = [
            (panel, _draw_series(axes, panel)) for axes, panel in zip(all_axes, panels, strict=True)
        ]
        named, handles = max(drawn, key=lambda pair: len(pair[1]))
        if labels := [_short(one.label) for one in named.series if one.label]:
            columns = max(1, 80 // (max(map(len, labels)) + 8))
            figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)
        for axes, panel in zip(all_axes, panels, strict=True):
            _label_axes(axes, panel)
            if panel.style == "points":
                _name_points(axes, panel)
    # Without pyplot, a notebook would show a figure as text.
    figure._repr_png_ = partial(image, figure, "png")  # type: ignore[attr-defined]
    return figure


def _short(text: str) -> str:
    text = printable(text)
    return text if len(text) <= 40 else f"{text[:24]}…{text[-15:]}"


def _draw_series(axes: "Axes", panel: Panel) -> list[Any]:
    """And give what stands for each in the legend."""
    handles: list[Any] = []
    for number, one in enumerate(panel.series):
        colour = _KINDS.get(one.label, _COLOURS[number % len(_COLOURS)])
        if panel.style == "bars":
            errors = {"xerr": one.margins or None, "error_kw": {"elinewidth": 1, "capsize": 2}}
            handles.append(bars := axes.barh(one.y, one.x, color=colour, **errors))  # type: ignore[arg-type]
            axes.bar_label(bars, [perplexity_text(value) for value in one.x], padding=3)
            continue
        line = ["-", "--", ":"][number // len(_COLOURS) % 3] if panel.style == "lines" else ""
        size = 4 if len(one.x) < 40 or not line else 0
        handles += axes.plot(
            one.x, one.y, color=colour, linestyle=line, marker="o", markersize=size
        )
        if one.margins:
            axes.errorbar(
                one.x, one.y, one.margins, fmt="none", ecolor=colour, elinewidth=1, alpha=0.5
            )
    return handles


def _label_axes(axes: "Axes", panel: Panel) -> None:
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    if panel.style == "bars":
        ticks = [
            (y, _short(name)) for s in panel.series for y, name in zip(s.y, s.names, strict=True)
        ]
        axes.set_yticks(*zip(*ticks, strict=True))
        axes.set_ylim(len(ticks) - 0.4, -0.6)
        axes.margins(x=0.08)
        axes.set_xlim(left=0)  # whatever a wide interval says
        return
    axes.grid(alpha=0.25)
    axes.ticklabel_format(useOffset=False)
    if panel.log_x:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:,.10g}")
        axes.xaxis.set_minor_formatter("")
        low, high = axes.get_xlim()
        axes.set_xlim(low / max(1, 11 * low / high) ** 0.5, high * max(1, 11 * low / high) ** 0.5)
    elif panel.x_names:
        step = len(panel.x_names) // 25 + 1
        names = [_short(name) for name in panel.x_names[::step]]
        axes.set_xticks(range(0, len(panel.x_names), step), names, rotation=45, ha="right")
    elif all(float(x).is_integer() for one in panel.series for x in one.x):
        axes.locator_params("x", integer=True)


def _name_points(axes: "Axes", panel: Panel) -> None:
    """Each name takes the first free side of its point, and is left out where there is none."""
    axes.margins(0.1)
    axes.figure.draw_without_rendering()  # type: ignore[union-attr]
    frame = axes.get_window_extent()
    taken: list[Bbox] = []
    points = [point for one in panel.series for point in zip(one.x, one.y, one.names, strict=True)]
    dots = axes.transData.transform([point[:2] for point in points])
    sides = [(5, 0, "left", "center"), (-5, 0, "right", "center")]
    sides += [(0, 5, "center", "bottom"), (0, -5, "center", "top")]
    for x, y, name in points:
        for right, up, across, along in sides:
            where = {"textcoords": "offset points", "ha": across, "va": along, "in_layout": False}
            label = axes.annotate(_short(name), (x, y), (right, up), fontsize=8, **where)  # type: ignore[arg-type]
            box = label.get_window_extent()
            is_inside = frame.x0 <= box.x0 and box.x1 <= frame.x1
            if is_inside and not box.count_overlaps(taken) and not box.count_contains(dots):
                taken.append(box)
                break
            label.remove()
