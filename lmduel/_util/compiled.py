"""Loops that numba compiles on first use and keeps on disk."""

import os
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.codegen import get_host_cpu_features

from lmduel._util.files import cache_folder

Result = TypeVar("Result")

if not numba.config.CACHE_DIR and not os.access(Path(__file__).parent, os.W_OK):
    # numba would try only the home folder next, which a container may not have.
    numba.config.CACHE_DIR = str(cache_folder() / "compiled")


def kernel(function: Callable[..., Result], **options: Any) -> Callable[..., Result]:
    """It releases the GIL while it runs, and checks no bounds."""
    # numba's cache watches only a kernel's own file, not the helpers and constants that it imports.
    function.__qualname__ += f"_{imports_checksum(function.__module__):x}"
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # there is nowhere to keep it
        return numba.njit(**options)(function)


def fast_math_kernel(function: Callable[..., Result]) -> Callable[..., Result]:
    """A kernel whose sums may be reordered, which lets them use vector instructions."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


def bare_kernel(function: Callable[..., Result]) -> Callable[..., Result]:
    """A kernel that allocates nothing, and so need not count references to its arrays."""
    return kernel(function, _nrt=False)


def inlined(function: Callable[..., Result]) -> Callable[..., Result]:
    """A small helper that is compiled into the kernels that call it."""
    return numba.njit(inline="always", error_model="numpy")(function)


@cache
def imports_checksum(module: str) -> int:
    """Of what a module's kernels can have compiled into them: constants, and others' helpers."""
    found = []
    for name, value in list(vars(sys.modules[module]).items()):
        home = getattr(value, "__module__", None) or module
        is_record = isinstance(value, type) and issubclass(value, tuple)
        is_compiled = type(value).__module__.startswith("numba.")
        if isinstance(value, int | float | np.generic):
            found.append(f"{name}={value!r}")
        elif home != module and home.startswith("lmduel.") and (is_record or is_compiled):
            source = Path(sys.modules[home].__file__ or "").read_bytes()
            found.append(f"{zlib.crc32(source)} {imports_checksum(home)}")
    return zlib.crc32(" ".join(found).encode())


@cache
def processor_has(feature: str) -> bool:
    """Whether kernels may use an instruction set, by LLVM's name; numba can be told not to."""
    allowed = numba.config.CPU_FEATURES
    return f"+{feature}" in (get_host_cpu_features() if allowed is None else allowed).split(",")
