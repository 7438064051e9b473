"""Which of lmduel's files a module's results can depend on. Both caches are keyed by them."""

import re
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^\s*from lmduel([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def files_behind(*modules: str) -> list[Path]:
    """The modules' files, and those of all that they import from lmduel, also inside functions."""
    waiting, found = {path for module in modules for path in _file_of(module)}, set()
    while waiting:
        found |= waiting
        waiting = {imported for path in waiting for imported in _imports(path)} - found
    return sorted(found, key=lambda path: path.parts)


@cache
def _imports(path: Path) -> list[Path]:
    return [
        file
        for package, listed in _IMPORT.findall(text_of(path))
        for inner in ("", *re.findall(r"\b[a-z_]+\b", listed))
        for file in _file_of(f"lmduel{package}.{inner}")
    ]


def _file_of(module: str) -> list[Path]:
    path = PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py")
    return [path] * path.is_file()
