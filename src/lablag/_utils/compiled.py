"""How Numba kernels are compiled: once, cached on disk, and free of the interpreter lock so that threads share them."""

from collections.abc import Callable
from typing import Any, cast

import numba

from lablag._utils.version import __version__

_njit: Any = numba.njit  # its declared type lacks some of the options that it takes
_WITH_NAN: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
# Most kernels never see NaN, and saying so lets a minimum be one instruction.
_WITHOUT_NAN = _WITH_NAN | {"fastmath": {"nnan", "nsz"}}
# Counting references to arrays is a quarter of the time to compile a kernel, and half of the time to call one.
_NO_ALLOCATION: dict[str, Any] = {"_nrt": False}
# A function with no entry from Python compiles in half the time.
_NO_ENTRY: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def _cached[F: Callable[..., Any]](function: F, options: dict[str, Any]) -> F:
    """Compile a function with Numba, and cache it on disk if any cache folder can be written."""
    # Numba names its files after the function, and notices only changes to that function's own source file. So after
    # an upgrade it would go on using code with the old release's helpers and constants from other files.
    function.__qualname__ += f"_{__version__.replace('.', '_')}"
    try:
        return cast(F, _njit(cache=True, no_cfunc_wrapper=True, **options)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(F, _njit(**options)(function))


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that never sees NaN."""
    return _cached(function, _WITHOUT_NAN)


def helper[F: Callable[..., Any]](function: F) -> F:
    """Mark a function that only kernels call, and that never sees NaN."""
    return cast(F, _njit(**_WITHOUT_NAN, **_NO_ENTRY)(function))


def filling_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that makes no arrays, but fills those that it is given. It may see NaN."""
    return _cached(function, _WITH_NAN | _NO_ALLOCATION)


def helper_with_nan[F: Callable[..., Any]](function: F) -> F:
    """Mark a function that only kernels call, and to which NaN means something."""
    return cast(F, _njit(fastmath=False, **_WITH_NAN, **_NO_ENTRY)(function))
