"""Figures over commits: a file that is only ever appended to, one JSON object to a line."""

import math
import os
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock
from pydantic import Field, FiniteFloat, ValidationError, model_validator

from lmduel._util.files import cache_folder
from lmduel.corpora.sources import open_text
from lmduel.errors import InputError
from lmduel.harness.regression.gate import has_figures, tolerance_of
from lmduel.harness.results import TASK_MEASURES, Measure, Record, Results, metric_name
from lmduel.tasks.system import Task

FORMAT_VERSION = 2


class Point(Record):
    format_version: int = Field(default=FORMAT_VERSION, le=FORMAT_VERSION)
    commit: str
    created: str
    corpus: str
    name: str
    valid_ppl: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    test_ppl: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    tolerance: float
    signature: str
    train_hash: str
    # Version 1 has none of these.
    valid_bpb: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    test_bpb: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    text_signature: str | None = None
    lines_alone: bool = False
    cut_short: float | None = None
    task: Task | None = None
    metrics: dict[str, FiniteFloat] = Field(default={})  # a task's, in place of perplexities

    @model_validator(mode="after")
    def _has_a_figure(self) -> Self:
        if math.isnan(self.figure(self.measure)):
            raise ValueError("it has no test figure")
        return self

    @property
    def measure(self) -> Measure:
        """The one that its tolerance is of."""
        return TASK_MEASURES[self.task] if self.task else "ppl"

    @property
    def label(self) -> str:
        """Of its series. Lines scored alone never compare with running text."""
        return f"{self.name} (lines alone)" if self.lines_alone else self.name

    def figure(self, measure: Measure) -> float:
        """On test, or NaN."""
        name = metric_name("test", measure)
        return self.metrics.get(name, getattr(self, name, None) or math.nan)

    def compares_with(self, other: "Point", measure: Measure) -> bool:
        if measure != "bpb":
            return self.signature == other.signature
        return self.text_signature is not None and self.text_signature == other.text_signature


@dataclass(frozen=True)
class Move:
    point: Point
    before: float | None  # under the point's own measure; None where the signature changed
    before_bpb: float | None  # None where the text changed


def read_history(path: Path) -> list[Point]:
    with open_text(path, "utf-8-sig") as file:
        lines = [(number, line) for number, line in enumerate(file, 1) if line.strip()]
    points = []
    for number, line in lines:
        try:
            points.append(Point.model_validate_json(line))
        except ValidationError as error:
            problem, cause = error.errors()[0], "is not a history record"
            if problem["loc"] == ("format_version",):
                cause = f"has format version {problem['input']}; upgrade lmduel"
            raise InputError(f"{path}, line {number} {cause}") from None
    return points


def append_run(path: Path, results: Results, commit: str | None) -> list[Point]:
    """Returns the points that were not there yet."""
    if not commit:
        commit = (results.environment.get("git_commit") or "")[:12]
        if not commit:
            raise InputError("the run was made outside a git repository; label it with --commit")
        commit += "+dirty" if results.environment.get("git_dirty") else ""
    shared = {"commit": commit, "created": results.created, "corpus": results.corpus.name}
    shared |= results.corpus.model_dump(include={"train_hash", "text_signature"})
    shared |= results.model_dump(include={"lines_alone", "task"})
    points = [
        Point.model_validate(row.model_dump() | shared | {"tolerance": tolerance_of(results, row)})
        for row in results.rows
        if has_figures(results, row)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    cache_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(cache_folder() / "history.lock"):
        known = read_history(path) if path.exists() else []
        current = [one.model_copy(update={"format_version": FORMAT_VERSION}) for one in known]
        points = [point for point in points if point not in current]
        text = "".join(point.model_dump_json() + "\n" for point in points)
        if known and points and not path.read_bytes().endswith(b"\n"):
            text = "\n" + text
        size = path.stat().st_size if path.exists() else 0
        try:
            with path.open("a", encoding="utf-8", newline="\n") as file:
                file.write(text)
        except OSError:
            os.truncate(path, size)  # half a line would spoil the file
            raise
    return points


def by_row(points: list[Point]) -> dict[tuple[str, str], list[Point]]:
    series: dict[tuple[str, str], list[Point]] = {}
    for point in points:
        series.setdefault((point.corpus, point.label), []).append(point)
    return series


def by_measure(points: list[Point]) -> dict[Measure, list[Point]]:
    """Each task's points, under the measure to show them in."""
    tasks: dict[Task | None, list[Point]] = {}
    for point in points:
        tasks.setdefault(point.task, []).append(point)
    return {own[0].measure if task else _measure_of(own): own for task, own in tasks.items()}


def _measure_of(points: list[Point]) -> Measure:
    """Bits per byte where the rows of a corpus now differ in their tokens."""
    latest = [series[-1] for series in by_row(points).values()]
    signatures = {(point.corpus, point.signature) for point in latest if point.test_bpb}
    return "ppl" if len(signatures) == len(dict(signatures)) else "bpb"


def find_moves(points: list[Point]) -> list[Move]:
    """A row moves where its tokens change, or where it leaves its median since it last moved."""
    moves = []
    for series in by_row(points).values():
        level = series[:1]
        for point in series[1:]:
            usual, bpb = _median(level, point, point.measure), _median(level, point, "bpb")
            now = point.figure(point.measure)
            if usual is not None and abs(now - usual) <= point.tolerance * usual:
                level.append(point)
            else:
                moves.append(Move(point, usual, bpb))
                level = [point]
    return moves


def _median(level: list[Point], point: Point, measure: Measure) -> float | None:
    values = [one.figure(measure) for one in level if one.compares_with(point, measure)]
    return statistics.median(values) if values else None
