"""Import the file that defines a user's model."""

import hashlib
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lmduel._util.files import PathLike
from lmduel.errors import USERS_MODULE, InputError, in_one_line
from lmduel.harness import inputs


@contextmanager
def importing(name: PathLike) -> Iterator[None]:
    """Note the files that a user's code reads, and turn whatever it raises into one line."""
    try:
        with inputs.recording():
            yield
    except Exception as error:
        raise InputError(f"cannot import {name}: {in_one_line(error)}") from None


def import_file(file: PathLike) -> types.ModuleType:
    """Run a file once for each content that it has. It may import the modules beside it."""
    path = Path(file).resolve()
    if not path.is_file():
        raise InputError(f"cannot import {file}: there is no such file")
    source = path.read_bytes()
    name = USERS_MODULE + hashlib.sha256(bytes(path) + source).hexdigest()[:16]
    if name not in sys.modules:
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(path)
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        try:
            with importing(file):
                exec(compile(source, path, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
