"""Results go to standard output; progress and notes go to standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from lmduel._util import progress
from lmduel.reports.document import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS, _LOG_SECONDS = 1.0, 10.0


class _Display:
    """A bar on a terminal, and a line now and then in a log. Quick commands show neither."""

    def __init__(self) -> None:
        self.bar: Progress | None = None
        self.due = 0.0

    def show(self, step: str, fraction: float) -> None:
        self.due = self.due or time.monotonic() + _QUIET_SECONDS
        if time.monotonic() < self.due:
            return
        if not sys.stderr.isatty():
            print(
                printable(step) + f" {fraction:.0%}" * (fraction > 0), file=sys.stderr, flush=True
            )
            self.due = time.monotonic() + _LOG_SECONDS
            return
        if self.bar is None:
            from rich import console
            from rich import progress as bars

            text = bars.TextColumn("{task.description}", markup=False)
            columns = bars.TimeElapsedColumn(), bars.BarColumn(20), text
            terminal = console.Console(stderr=True)
            self.bar = bars.Progress(
                *columns, console=terminal, transient=True, refresh_per_second=4
            )
            self.bar.add_task("", total=1.001)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], description=printable(step), completed=fraction)

    def close(self) -> None:
        if self.bar:
            self.bar.stop()
        self.bar, self.due = None, 0.0


_display = _Display()


@contextmanager
def showing_progress() -> Iterator[None]:
    try:
        with progress.listening(_display.show):
            yield
    finally:
        _display.close()


def show(result: object) -> None:
    _display.close()
    print(result, flush=True)


def tell(*notes: str) -> None:
    _display.close()
    for note in notes:
        print(f"lmduel: {printable(note)}", file=sys.stderr)


def show_records(records: list[dict[str, object]]) -> None:
    """As a table for reading, with text to the left and figures to the right."""
    from lmduel.reports.document import Table
    from lmduel.reports.terminal import plain_table

    def cell(value: object) -> str:
        return f"{value:,}" if isinstance(value, int) else str(value)

    text = frozenset(k for k, value in enumerate(records[0].values()) if isinstance(value, str))
    rows = [[cell(value) for value in record.values()] for record in records]
    show(plain_table(Table(list(records[0]), rows, text)))
