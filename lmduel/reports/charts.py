"""Charts as data, and the one place that draws them."""

import io
import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from lmduel.reports.document import perplexity_text, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.transforms import Bbox

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
_KINDS = dict(zip(("classical", "neural", "mixture"), _COLOURS, strict=False))


@dataclass(frozen=True)
class Series:
    label: str
    x: list[float]
    y: list[float]
    names: list[str] = field(default_factory=list)  # of the points


@dataclass(frozen=True)
class Panel:
    style: Literal["lines", "points", "bars"]
    series: list[Series]
    x_label: str = ""
    y_label: str = ""
    log_x: bool = False
    x_names: list[str] = field(default_factory=list)  # for x = 0, 1, ...


def draw(panels: list[Panel], file_format: str = "png") -> bytes:
    import matplotlib
    from matplotlib.figure import Figure

    bars = sum(len(one.x) for panel in panels if panel.style == "bars" for one in panel.series)
    height = min(1.2 + 0.26 * bars, 100) if bars else 4.6 if len(panels) == 1 else 3.6
    style = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(style | {"font.size": 9.5}), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((7.6, height), dpi=130, layout="constrained")
        all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
        for axes, panel in zip(all_axes, panels, strict=True):
            _draw_panel(axes, panel)
        named = max(zip(all_axes, panels, strict=True), key=lambda pair: len(pair[1].series))
        if labels := [_short(one.label) for one in named[1].series if one.label]:
            handles = [*named[0].containers] or [*named[0].lines]
            columns = max(1, 80 // (max(map(len, labels)) + 8))
            figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)
        for axes, panel in zip(all_axes, panels, strict=True):
            if panel.style == "points":
                _name_points(axes, panel)
        image = io.BytesIO()
        figure.savefig(image, format=file_format)
    return image.getvalue()


def _short(text: str) -> str:
    text = printable(text)
    return text if len(text) <= 40 else f"{text[:24]}…{text[-15:]}"


def _draw_panel(axes: "Axes", panel: Panel) -> None:
    for number, one in enumerate(panel.series):
        colour = _KINDS.get(one.label, _COLOURS[number % len(_COLOURS)])
        if panel.style == "bars":
            bars = axes.barh(one.y, one.x, color=colour)
            axes.bar_label(bars, [perplexity_text(value) for value in one.x], padding=3)
        else:
            line = ["-", "--", ":"][number // len(_COLOURS) % 3] if panel.style == "lines" else ""
            size = 4 if len(one.x) < 40 or not line else 0
            axes.plot(one.x, one.y, color=colour, linestyle=line, marker="o", markersize=size)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    if panel.style == "bars":
        ticks = [
            (y, _short(name)) for s in panel.series for y, name in zip(s.y, s.names, strict=True)
        ]
        axes.set_yticks(*zip(*ticks, strict=True))
        axes.set_ylim(len(ticks) - 0.4, -0.6)
        axes.margins(x=0.08)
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
