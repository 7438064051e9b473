"""Import the file that defines a user's model."""

import hashlib
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lmduel._util.files import PathLike
from lmduel.errors import USERS_MODULE, InputError, in_one_line

_folders: list[str] = []  # of users' files, added to `sys.path`
_beside_files: set[str] = set()  # the modules that users' files imported from their own folders


@contextmanager
def importing(name: PathLike) -> Iterator[None]:
    """Turn whatever a user's code raises into one line."""
    try:
        yield
    except Exception as error:
        raise InputError(f"cannot import {name}: {in_one_line(error)}") from None


def import_file(file: PathLike) -> types.ModuleType:
    """Run a file, unless it has run since `forget_files`. It may import the modules beside it."""
    path = Path(file).resolve()
    if not path.is_file():
        raise InputError(f"cannot import {file}: there is no such file")
    source = path.read_bytes()
    name = USERS_MODULE + hashlib.sha256(bytes(path) + source).hexdigest()[:16]
    if name not in sys.modules:
        earlier = set(sys.modules)
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(path)
        _search_beside(path)
        try:
            with importing(file):
                exec(compile(source, path, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
        finally:
            new = set(sys.modules) - earlier
            _beside_files.update(one for one in new if (path.parent / f"{one}.py").is_file())
    return sys.modules[name]


def _search_beside(path: Path) -> None:
    """After what is installed, but before the folders of earlier files."""
    folder = str(path.parent)
    if folder in _folders or folder not in sys.path:
        _folders[:] = [folder, *(other for other in _folders if other != folder)]
        sys.path[:] = [*(place for place in sys.path if place not in _folders), *_folders]


def forget_files() -> None:
    """Before a new request, since what a file read when it last ran may have changed."""
    for name in list(sys.modules):
        if name.startswith(USERS_MODULE) or name in _beside_files:
            del sys.modules[name]
    _beside_files.clear()
