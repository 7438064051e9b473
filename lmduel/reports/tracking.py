"""The gate's verdicts and a history's moves, as tables."""

from lmduel.harness.regression.gate import Verdict
from lmduel.harness.regression.history import Move, Point, by_measure, by_row, find_moves
from lmduel.harness.results import Measure, is_higher_better
from lmduel.harness.time_budget import share_text
from lmduel.reports.document import (
    MEASURE_NAMES,
    Block,
    Section,
    Table,
    figure_text,
    percent,
)
from lmduel.reports.formats import markdown_block


def check_markdown(verdicts: list[Verdict], remarks: list[str]) -> str:
    has_bits = any(one.measure == "bpb" for one in verdicts)

    own = next((one.measure for one in verdicts if is_higher_better(one.measure)), None)

    def cells(one: Verdict) -> list[str]:
        figures = [
            figure_text(value, one.measure) if own or value is None else f"{value:.3f}"
            for value in (one.before, one.after)
        ]
        allowed = "" if one.tolerance is None else f"{one.tolerance:.{3 if has_bits else 2}%}"
        outcome = one.outcome if one.passed else one.outcome.upper()
        measure = MEASURE_NAMES[one.measure] if has_bits else ""
        return [
            one.name,
            one.split,
            measure,
            *figures,
            percent(one.change, 2),
            allowed,
            outcome,
            one.remark,
        ]

    failed = [one.name for one in verdicts if not one.passed]
    heading = f"failed for {', '.join(failed)}" if failed else "passed"
    columns = [
        "model",
        "split",
        "measure",
        "baseline",
        "now",
        "change",
        "tolerance",
        "verdict",
        "remark",
    ]
    table = Table(columns, list(map(cells, verdicts)), frozenset({0, 1, 2, 7, 8}))
    blocks: list[Block] = [
        f"The {MEASURE_NAMES[own or 'ppl']} check {heading}.",
        table.without_empty_columns(),
        *remarks,
    ]
    return "\n\n".join(map(markdown_block, blocks))


def history_sections(points: list[Point]) -> list[Section]:
    tables, moves = [], []
    for measure, own in by_measure(points).items():
        tables.append(Section(f"Test {MEASURE_NAMES[measure]}", [_first_and_latest(own, measure)]))
        moves += [_move_text(move, measure) for move in find_moves(own)]
    return [*tables, Section("Moves", [moves or "No row has moved."])]


def _first_and_latest(points: list[Point], measure: Measure) -> Table:
    rows = [
        [
            corpus,
            name,
            str(len(row)),
            *(figure_text(p.figure(measure), measure) for p in (row[0], row[-1])),
        ]
        for (corpus, name), row in by_row(points).items()
    ]
    return Table(["corpus", "model", "runs", "first", "latest"], rows, frozenset({0, 1}))


def _move_text(move: Move, measure: Measure) -> str:
    point = move.point
    where = f"{point.label} on {point.corpus} at {point.commit}"
    if point.cut_short is not None:
        where += f", cut short at {share_text(point.cut_short)}"
    if move.before is None:
        where += ": the signature changed"
    if move.before_bpb and (measure == "bpb" or not move.before):
        before, measure = move.before_bpb, "bpb"
    elif move.before is not None:
        before, measure = move.before, point.measure
    else:
        return f"{where}, so earlier figures do not compare"
    after = point.figure(measure)
    figures = f"{figure_text(before, measure)} to {figure_text(after, measure)}"
    change = f" ({percent(after / before - 1, 2)})" if before else ""
    return f"{where}: {MEASURE_NAMES[measure]} {figures}{change}"
