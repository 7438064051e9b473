"""A task's row that tries several settings. Each source takes the one that it validates best."""

import math
from collections.abc import Callable

from lmduel.harness.results import Row, Setting
from lmduel.harness.systems.rows import Fits, SystemRows


class SystemSweep:
    def __init__(self, fits: dict[str, Fits], maker: SystemRows) -> None:
        """`fits` are finished, and named by the keys that differ."""
        self.fits = fits
        valid = {label: maker.valid_by_cell(own) for label, own in fits.items()}
        self.winners = {
            cell: max(valid, key=lambda label: valid[label].get(cell, -math.inf))
            for cell in maker.benchmark.cells
        }

    def settings(self, row: Row, make_row: Callable[[str, Fits], Row]) -> list[Setting]:
        """The row's notes are told of those that failed, and of sources that disagree."""
        found = []
        for label, fits in self.fits.items():
            own = make_row(f"{row.name} {label}", fits)
            is_chosen = label in self.winners.values() and not own.error
            found.append(
                Setting(
                    sweep=row.name, label=label, is_chosen=is_chosen, is_too_large=False, row=own
                )
            )
            if own.error:
                row.notes.append(f"in its sweep, {label} failed: {own.error}")
        if len(set(self.winners.values())) > 1:
            choices = dict.fromkeys(
                f"{source} {label}" for (source, _), label in self.winners.items()
            )
            row.notes.append(f"each source chose its own setting: {'; '.join(choices)}")
        return found
