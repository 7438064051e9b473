"""Where lmduel keeps things, and how it writes them without ever leaving half a file."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from lmduel.errors import InputError

PathLike = str | os.PathLike[str]
SCORES_FILE, EXPLORE_FILE = "test.scores", "explore.html"  # in a run's folder
HISTORY_FILE = Path("lmduel-history.jsonl")


def cache_folder() -> Path:
    return Path(os.environ.get("LMDUEL_CACHE") or platformdirs.user_cache_dir("lmduel"))


def require_writable(folder: Path) -> None:
    """The folder need not exist yet."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    probe = _scratch_beside(nearest / "probe")
    try:
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}") from None


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same ending, which becomes `path` if all goes well."""
    target = Path(path)
    if target.exists() and not target.is_file() and not target.is_dir():
        yield target  # a pipe or a device must be written to, not replaced
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = _scratch_beside(target)
    try:
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")
