"""Progress in a notebook, where no command line is listening."""

import functools
import html
import sys
import time
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from lmduel._util import progress

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_PAUSE = 0.5  # seconds before the bar appears, and between its updates


def shows_progress(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def wrapped(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if progress.has_listener() or not _is_notebook():
            return function(*arguments, **keywords)
        bar = _Bar()
        try:
            with progress.listening(bar.show):
                return function(*arguments, **keywords)
        finally:
            bar.close()

    return wrapped


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class _Bar:
    def __init__(self) -> None:
        self.handle: Any = None
        self.due = time.monotonic() + _PAUSE

    def show(self, step: str, fraction: float) -> None:
        if time.monotonic() < self.due:
            return
        self.due = time.monotonic() + _PAUSE
        bar = f'<progress value="{fraction:.3f}"></progress> {html.escape(step)}'
        content = {"text/html": f'<div class="mathjax_ignore">{bar}</div>', "text/plain": step}
        if self.handle is None:
            self.handle = sys.modules["IPython"].display.display(content, raw=True, display_id=True)
        else:
            self.handle.update(content, raw=True)

    def close(self) -> None:
        if self.handle is not None:
            self.handle.update({"text/html": "", "text/plain": ""}, raw=True)
