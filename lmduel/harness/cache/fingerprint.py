"""Hashes of the code and the files that a fit depends on."""

import hashlib
import json
import site
import sys
import sysconfig
import time
from functools import cache
from importlib import metadata
from pathlib import Path

import psutil

from lmduel.errors import USERS_MODULE, InputError
from lmduel.harness.cache.bytecode import PACKAGE, all_modules, digest_of, modules_behind, path_of
from lmduel.harness.specs import registry


def code_digest(family: str) -> str | None:
    """None where what the family does cannot be known, so that its fits must not be kept."""
    return _our_code(family) if registry.is_ours(family) else _users_code(family)


def users_files(family: str) -> list[Path]:
    """The file of a user's class, the modules loaded from beside it, and those that it lists."""
    module = registry.family_class(family).__module__
    if not (file := getattr(sys.modules.get(module), "__file__", None)):
        return []  # as in a notebook
    folder = Path(file).parent
    beside = [path for path in _users_modules(module) if path.is_relative_to(folder)]
    return [Path(file), *beside, *_declared_files(family, folder)]


def file_digest(path: Path) -> str:
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return digest([(str(file.relative_to(path)), file_digest(file)) for file in files])
    if not path.is_file():
        return "absent"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


@cache
def _our_code(family: str) -> str | None:
    """The modules that fit and score it, and the versions of the libraries under them."""
    own = [] if family == registry.OUTSIDE else [registry.definition(family).__module__]
    is_system = registry.is_system(family)
    fitter = "lmduel.harness.system_fitting" if is_system else "lmduel.harness.fitting"
    modules = modules_behind(*own, fitter)
    libraries = ["numpy", "numba", *(["scipy", "scikit-learn", "torch"] if is_system else [])]
    if any(module.startswith("lmduel.neural.") for module in own):
        libraries.append("torch")
    if family == registry.PRETRAINED:
        libraries.append("transformers")
    if any(_edited_since_start(path_of(module)) for module in modules):
        return None
    versions = [metadata.version(name).partition("+")[0] for name in libraries]
    return digest([digest_of(modules), versions])


def _users_code(family: str) -> str | None:
    model = registry.family_class(family)
    if model.depends_on is None or registry.is_registered(family):
        return None
    modules = _users_modules(model.__module__)
    declared = _declared_files(family, Path(sys.modules[model.__module__].__file__ or "").parent)
    # What was read before a file changed may still be in memory.
    if any(map(_edited_since_start, [*modules, *declared])):
        return None
    installed = sorted(path.name for place in sys.path for path in Path(place).glob("*.dist-info"))
    files = [file_digest(path) for path in (*modules, *declared)]
    return digest([digest_of(all_modules()), installed, files])


def _declared_files(family: str, folder: Path) -> list[Path]:
    """A relative path may be meant from the working folder or from the model's, so both count."""
    declared = registry.family_class(family).depends_on
    found = []
    for name in [declared] if isinstance(declared, str | Path) else declared or ():
        if not (paths := [path for path in (Path(name), folder / name) if path.exists()]):
            raise InputError(f"{family} depends on {name}, which does not exist")
        found += paths
    return found


def _users_modules(module: str) -> list[Path]:
    """The files of the model's package, and of all loaded modules that are not installed."""
    places = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    installed = (*places, str(PACKAGE))
    package, found = module.partition(".")[0], set()
    for name, loaded in list(sys.modules.items()):
        file = getattr(loaded, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or name.startswith(USERS_MODULE) or name.endswith("_main__"):
            continue
        if name.partition(".")[0] == package or not file.startswith(installed):
            found.add(Path(file))
    return sorted(path for path in found if path.is_file())


def _edited_since_start(path: Path) -> bool:
    files = path.rglob("*") if path.is_dir() else [path]
    return any(_started() < file.stat().st_mtime <= time.time() for file in files if file.is_file())


@cache
def _started() -> float:
    return psutil.Process().create_time() + 1  # it is known only to a second
