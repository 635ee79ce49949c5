"""How Numba kernels are compiled: once, cached on disk, and free of the interpreter lock so that threads share them."""

from collections.abc import Callable
from typing import Any, cast

import numba

# Kernels never see NaN, and saying so lets a minimum be one instruction.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"nnan", "nsz"}, "error_model": "numpy"}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function with Numba, and cache it on disk if any cache folder can be written."""
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(F, numba.njit(**_OPTIONS)(function))


def helper[F: Callable[..., Any]](function: F) -> F:
    """Mark a function that only kernels call. It gets no entry from Python, which halves the time to compile it."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(**options)(function))
