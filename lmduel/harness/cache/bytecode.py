"""The code of lmduel that a module's results can depend on. Fits are keyed by it.

It is read from Python's bytecode, so comments and layout change no key.
"""

import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

PACKAGE = Path(__file__).parents[2]


@cache
def modules_behind(*modules: str) -> tuple[str, ...]:
    """These modules and all that they import from lmduel, also inside functions."""
    waiting, found = set(modules), set()
    while waiting:
        found |= waiting
        waiting = {imported for module in waiting for imported in _imports(module)} - found
    return tuple(sorted(found))


def digest_of(modules: tuple[str, ...]) -> str:
    return hashlib.sha256("".join(map(_digest, modules)).encode()).hexdigest()


@cache
def path_of(module: str) -> Path:
    return PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py")


def all_modules() -> tuple[str, ...]:
    paths = (path.relative_to(PACKAGE.parent) for path in PACKAGE.rglob("*.py"))
    return tuple(sorted(".".join(path.with_suffix("").parts) for path in paths))


@cache
def _code_objects(module: str) -> list[CodeType]:
    code = SourceFileLoader(module, str(path_of(module))).get_code(module)
    assert code is not None
    return list(_nested(code))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@cache
def _imports(module: str) -> frozenset[str]:
    """An import leaves the module's name among a code object's names, and what it takes too."""
    found: set[str] = set()
    for code in _code_objects(module):
        for name in code.co_names:
            if name.partition(".")[0] == "lmduel":
                found |= _named(name, code.co_names)
    return frozenset(found)


def _named(imported: str, taken: tuple[str, ...]) -> set[str]:
    if _is_module(imported):
        return {imported}
    return {f"{imported}.{name}" for name in _listing(imported).intersection(taken)}


@cache
def _is_module(name: str) -> bool:
    return name != "lmduel" and path_of(name).is_file()


@cache
def _listing(package: str) -> frozenset[str]:
    return frozenset(path.stem for path in path_of(package).with_suffix("").glob("*.py"))


@cache
def _digest(module: str) -> str:
    digest = hashlib.sha256()
    for code in _code_objects(module):
        digest.update(code.co_code + code.co_exceptiontable)
        constants = [_constant(value) for value in code.co_consts]
        digest.update(repr((code.co_names, code.co_varnames, constants)).encode())
    return digest.hexdigest()


def _constant(value: object) -> object:
    if isinstance(value, CodeType):
        return value.co_qualname
    # A set's order changes from process to process.
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value
