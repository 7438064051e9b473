"""The command line: parse, call the library, print. The library is imported only once needed."""

import atexit
import gc
import os
import sys
from functools import partial
from typing import NoReturn

from lmduel.cli import models, runs, scoring, tasks, texts, tracking  # noqa: F401  (they add their commands)
from lmduel.cli.app import app
from lmduel.cli.display import discard, tell


def main() -> None:
    # numba and torch make many lasting objects, and sweeping them is a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        # A file or a pipe gets UTF-8, as it is read, whatever the system's code page.
        encoding = None if stream.isatty() else "utf-8"
        stream.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = _run_command()
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has seen enough
        discard(sys.stdout)
        status = 0
    except MemoryError:
        _fail("out of memory; use a smaller model or less text", 2)
    except OSError as error:
        _fail(f"{error.filename or 'cannot go on'}: {error.strerror or error}", 2)
    except Exception as error:
        from lmduel.errors import InputError, LmduelError, in_one_line, users_line

        if hasattr(error, "format_message"):  # a usage error
            message = error.format_message()
            if "extra arg" in message:
                message += "; for several files, name their folder"
            _fail(message, 2)
        if not isinstance(error, LmduelError):
            if not users_line(error):
                raise
            _fail(in_one_line(error), 1)
        _fail(str(error), 2 if isinstance(error, InputError) else 1)
    sys.exit(status if isinstance(status, int) else 0)


def _run_command() -> object:
    command = partial(app, standalone_mode=False, prog_name="lmduel")
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("WORLD_SIZE") == "1":
        return command()
    from lmduel.harness import torchrun

    with torchrun.joined() as is_first:
        return command() if is_first else 0


def _fail(message: str, status: int) -> NoReturn:
    tell(message)
    sys.exit(status)
