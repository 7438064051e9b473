"""Results go to standard output; progress and notes go to standard error."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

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
            share = f" {fraction:.0%}" if fraction > 0 else ""
            _write(sys.stderr, [f"{printable(step)}{share}\n"])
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
    """And the library's warnings, as notes."""
    import logging

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            tell(record.getMessage())

    logger, notes = logging.getLogger("lmduel"), Notes()
    logger.addHandler(notes)
    try:
        with progress.listening(_display.show):
            yield
    finally:
        logger.removeHandler(notes)
        _display.close()


def show(result: object) -> None:
    show_lines([f"{result}\n"])


def show_lines(lines: Iterable[str]) -> None:
    """Each with its own newline."""
    _display.close()
    _write(sys.stdout, lines)


def tell(*notes: str) -> None:
    _display.close()
    _write(sys.stderr, [f"lmduel: {printable(note)}\n" for note in notes])


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    try:
        stream.writelines(lines)
        stream.flush()
    except BrokenPipeError:
        # The reader has seen enough, but the command must still finish and give its own status.
        discard(stream)


def discard(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def show_records(records: list[dict[str, object]]) -> None:
    """As a table for reading, with text to the left and figures to the right."""
    from lmduel.reports.document import Table
    from lmduel.reports.terminal import plain_table

    def cell(value: object) -> str:
        return f"{value:,}" if isinstance(value, int) else str(value)

    text = frozenset(k for k, value in enumerate(records[0].values()) if isinstance(value, str))
    rows = [[cell(value) for value in record.values()] for record in records]
    show(plain_table(Table(list(records[0]), rows, text)))
