"""A row that tries several settings, and takes the one that is best on validation."""

import math
from dataclasses import dataclass

from lmduel._util.sizes import size_text
from lmduel.harness.nodes import Node
from lmduel.harness.results import Measure, Row, Setting, share_tokens
from lmduel.harness.rows import RowMaker
from lmduel.harness.run_scores import interval_of_ratio
from lmduel.harness.time_budget import share_text


@dataclass(frozen=True)
class Sweep:
    """Its settings are named by the keys that differ."""

    rows: dict[str, Row]
    nodes: dict[str, list[Node]]  # one for each seed
    max_size: int | None

    @property
    def measure(self) -> Measure:
        return "ppl" if share_tokens(list(self.rows.values())) else "bpb"

    def _is_too_large(self, row: Row) -> bool:
        return bool(
            self.max_size and not row.error and (row.size_bytes or math.inf) > self.max_size
        )

    def winner(self) -> str:
        """The smallest, if all are too large."""

        def rank(label: str) -> tuple[bool, float, float]:
            row = self.rows[label]
            excess = (row.size_bytes or math.inf) if self._is_too_large(row) else 0
            return bool(row.error), excess, row.figure("valid", self.measure) or 0

        return min(self.rows, key=rank)

    def fill_in(self, row: Row) -> None:
        row.sweep_bpb = {label: one.valid_bpb for label, one in self.rows.items()}
        if self.measure == "ppl":
            row.sweep = {label: one.valid_ppl for label, one in self.rows.items()}
        for label, one in self.rows.items():
            if one.cut_short is not None:
                share = share_text(one.cut_short)
                row.notes.append(f"in its sweep, {label} was cut short at {share}")
        if self.max_size and self._is_too_large(row):
            least = size_text(row.size_bytes) if row.size_bytes else "an unknown size"
            row.error = f"no setting is within {size_text(self.max_size)}; the smallest has {least}"

    def settings(self, name: str, maker: RowMaker) -> list[Setting]:
        winner, found = self.winner(), []
        for label, row in self.rows.items():
            setting = Setting(
                sweep=name,
                label=label,
                is_chosen=label == winner and not (row.error or self._is_too_large(row)),
                is_too_large=self._is_too_large(row),
                row=row,
            )
            ours, best = (self.rows[one].figure("test", self.measure) for one in (label, winner))
            if ours and best and label != winner:
                setting.ratio = ours / best
                pair = maker.row_scores(self.nodes[label]), maker.row_scores(self.nodes[winner])
                setting.interval = interval_of_ratio(setting.ratio, self.measure, *pair)
            found.append(setting)
        return found
