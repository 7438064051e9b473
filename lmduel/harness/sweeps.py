"""A row that tries several settings, and takes the one that is best on validation."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from lmduel.harness.nodes import Node
from lmduel.harness.results import Row
from lmduel.harness.rows import RowMaker, mean
from lmduel.harness.time_budget import share_text


@dataclass(frozen=True)
class Sweep:
    candidates: dict[str, list[Node]]  # a node for each seed, by the settings that differ

    def winner(self, maker: RowMaker) -> str:
        shares_tokens = self._shares_tokens(maker)
        figures = self._figures(maker.perplexities if shares_tokens else maker.bits_per_byte)
        return min(figures, key=lambda label: figures[label] or math.inf)

    def fill_in(self, row: Row, maker: RowMaker) -> None:
        row.sweep_bpb = self._figures(maker.bits_per_byte)
        if self._shares_tokens(maker):
            row.sweep = self._figures(maker.perplexities)
        for label, nodes in self.candidates.items():
            if (share := maker.cut_short(nodes)) is not None:
                row.notes.append(f"in its sweep, {label} was cut short at {share_text(share)}")

    def _shares_tokens(self, maker: RowMaker) -> bool:
        views = (maker.graph.view_of(nodes[0]) for nodes in self.candidates.values())
        return len({view.signature for view in views}) == 1

    def _figures(
        self, measure: Callable[[list[Node], str], list[float]]
    ) -> dict[str, float | None]:
        return {label: mean(measure(nodes, "valid")) for label, nodes in self.candidates.items()}
