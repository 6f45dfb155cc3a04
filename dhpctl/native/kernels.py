"""Compiling kernels, caching them on disk, and calling them from Python at little cost."""

import fcntl
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import extending
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def _cache_folder() -> str:
    """Return a folder named after all kernel sources: numba only watches a kernel's own file."""
    package = Path(__file__).parent.parent
    digest = hashlib.sha256()
    for folder in ("native", "learning", "adaptation"):
        for path in sorted((package / folder).glob("*.py")):
            text = path.read_bytes()
            if folder == "native" or b"dhpctl.native.kernels" in text:
                digest.update(text)
    base = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path())
    return str(base / "dhpctl" / digest.hexdigest()[:16])


_CACHE = _cache_folder()


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function that other kernels call. It allocates nothing and counts no references."""
    # An option left out would be taken from whichever caller happened to be compiled first.
    options = {"forceinline": False, "fastmath": False, **options}
    options = {"_nrt": False, "no_cpython_wrapper": True, **_OPTIONS, **options}
    return cast(Function, numba.njit(**options)(function))


def inline(function: Function) -> Function:
    """Compile a small kernel into each of its callers."""
    return kernel(function, forceinline=True)


def part(function: Function) -> Function:
    """Paste a kernel into its callers as source. Compiled alone, it would compile all it calls."""
    return kernel(function, inline="always")


def entry(function: Function, **options: Any) -> Function:
    """Compile a kernel that Python calls, once for each machine."""
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE
    try:
        options = {"cache": True, "_nrt": False, **_OPTIONS, **options}
        return cast(Function, numba.njit(**options)(function))
    finally:
        numba.config.CACHE_DIR = previous


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Define a kernel primitive by the instructions that it emits."""
    return cast(Callable[..., Any], extending.intrinsic(function))


def bind(function: Callable[..., Value], *examples: Any) -> Callable[..., Value]:
    """Compile an entry for arguments like `examples`, and return it without numba's type check."""
    dispatcher, signature = cast(Any, function), tuple(numba.typeof(each) for each in examples)
    if signature not in dispatcher.overloads:
        # Processes that fill the cache at the same moment can swap each other's entries.
        with Path(__file__).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            dispatcher.compile(signature)
    return cast(Callable[..., Value], dispatcher.overloads[signature].entry_point)
