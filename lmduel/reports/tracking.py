"""The gate's verdicts and a history's moves, as tables."""

from lmduel.harness.regression.gate import Verdict
from lmduel.harness.regression.history import Point, by_row, find_moves
from lmduel.reports.document import Block, Section, Table, percent, perplexity_text
from lmduel.reports.formats import markdown_block


def check_markdown(verdicts: list[Verdict], remarks: list[str]) -> str:
    def cells(one: Verdict) -> list[str]:
        figures = ["" if value is None else f"{value:.3f}" for value in (one.before, one.after)]
        allowed = "" if one.tolerance is None else f"{one.tolerance:.2%}"
        outcome = one.outcome if one.passed else one.outcome.upper()
        return [one.name, one.split, *figures, percent(one.change, 2), allowed, outcome, one.remark]

    failed = [one.name for one in verdicts if not one.passed]
    heading = f"failed for {', '.join(failed)}" if failed else "passed"
    columns = ["model", "split", "baseline", "now", "change", "tolerance", "verdict", "remark"]
    table = Table(columns, list(map(cells, verdicts)), frozenset({0, 1, 6, 7}))
    blocks: list[Block] = [
        f"The perplexity check {heading}.",
        table.without_empty_columns(),
        *remarks,
    ]
    return "\n\n".join(map(markdown_block, blocks))


def history_sections(points: list[Point]) -> list[Section]:
    rows = [
        [corpus, name, str(len(row)), *(perplexity_text(p.test_ppl) for p in (row[0], row[-1]))]
        for (corpus, name), row in by_row(points).items()
    ]
    moves = [
        f"{move.point.name} on {move.point.corpus} at {move.point.commit}: "
        + (
            f"{perplexity_text(move.before)} to {perplexity_text(move.point.test_ppl)} "
            f"({percent(move.point.test_ppl / move.before - 1, 2)})"
            if move.before
            else "the signature changed, so earlier figures do not compare"
        )
        for move in find_moves(points)
    ]
    table = Table(["corpus", "model", "runs", "first", "latest"], rows, frozenset({0, 1}))
    return [Section("Test perplexity", [table]), Section("Moves", [moves or "No row has moved."])]
