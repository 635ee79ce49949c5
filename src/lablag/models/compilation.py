"""Keep compiled networks between runs: compiling one takes longer than training it on a small plant."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import jax
import platformdirs

_MIN_COMPILE_TIME_S = 0.1  # JAX's own limit of 1 s would leave out the forward passes, which `predict` waits for


@cache
def _set_cache_folder() -> None:
    """Point JAX's compilation cache at lablag's cache folder, unless one is set or it cannot be written."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    try:
        folder = platformdirs.user_cache_path("lablag", appauthor=False) / "jax"
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError, RuntimeError:  # a read-only home, or none at all
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))  # type: ignore[no-untyped-call]
    jax.config.update("jax_persistent_cache_min_compile_time_secs", _MIN_COMPILE_TIME_S)  # type: ignore[no-untyped-call]


@contextmanager
def compilation_cache() -> Iterator[None]:
    """Keep what JAX compiles within this context on disk, in the user's own cache if one is set."""
    _set_cache_folder()
    with warnings.catch_warnings():
        # After a full disk or a damaged entry JAX compiles afresh, which costs only time.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
        yield
