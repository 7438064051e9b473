"""Loops that numba compiles on first use and keeps on disk."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numba
from numba.core.codegen import get_host_cpu_features

from lmduel._util.bytecode import PACKAGE, digest_of, modules_behind
from lmduel._util.files import cache_folder

Result = TypeVar("Result")

if not numba.config.CACHE_DIR and not os.access(PACKAGE, os.W_OK):
    # numba would try only the home folder next, which a container may not have.
    numba.config.CACHE_DIR = str(cache_folder() / "compiled")


def kernel(function: Callable[..., Result], **options: Any) -> Callable[..., Result]:
    """It releases the GIL while it runs, and checks no bounds."""
    # numba's cache watches only a kernel's own file, not the helpers and constants that it imports.
    function.__qualname__ += "_" + digest_of(modules_behind(function.__module__))[:8]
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
def processor_has(feature: str) -> bool:
    """Whether kernels may use an instruction set, by LLVM's name; numba can be told not to."""
    allowed = numba.config.CPU_FEATURES
    return f"+{feature}" in (get_host_cpu_features() if allowed is None else allowed).split(",")
