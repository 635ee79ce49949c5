"""Keep numerical libraries to one thread each.

Their matrices here are small, so more threads gain little, and their waiting threads spin: with one core busy
elsewhere, a fit took 30 times as long. One thread also makes results the same on any number of cores.
"""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _controller(scipy_loaded: bool) -> ThreadpoolController:
    """Looking for libraries is slow, so look again only once SciPy has brought its own BLAS."""
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    return _controller("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")
