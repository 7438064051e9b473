"""What each row did to the word error rate."""

from lmduel.harness.results import Row
from lmduel.reports.document import (
    Section,
    Table,
)


def rescoring_section(rows: list[Row]) -> Section:
    def cells(row: Row) -> list[str]:
        valid, test = row.rescoring["valid"], row.rescoring["test"]
        ends = (
            f"{100 * end:+.2f}" for end in (test.change_low, test.change_high) if end is not None
        )
        rates = f"{valid.after:.2%}", f"{test.after:.2%}", f"{100 * test.change:+.2f}"
        weights = f"{test.model_weight:.3g}", f"{test.word_penalty:.3g}"
        return [row.name, *weights, *rates, " to ".join(ends) or "too few lists"]

    valid, test = rows[0].rescoring["valid"], rows[0].rescoring["test"]
    limits = [
        ["(not rescored)", "", "", f"{valid.before:.2%}", f"{test.before:.2%}", "", ""],
        ["(best of each list)", "", "", f"{valid.oracle:.2%}", f"{test.oracle:.2%}", "", ""],
    ]
    columns = ["model", "weight", "word penalty", "valid", "test", "change", "95% interval"]
    method = (
        f"The weight and the penalty are tuned on the {valid.lists:,} validation lists. The change "
        f"is in points, on the {test.lists:,} test lists, with a paired block bootstrap."
    )
    table = Table(columns, [limits[0], *map(cells, rows), limits[1]])
    return Section("Word error rate after rescoring", [table, method])
