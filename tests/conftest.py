import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from lablag.cli import main
from postgres_server import database, postgres_server  # noqa: F401

# Keep compiled networks out of the user's own cache.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")  # as in lablag's own cache
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Suit the libraries to small cases, in every worker and subprocess. Full-size checks run as a user's work does."""
    if config.getoption("markexpr") == "not slow":
        os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # compiling a tiny network outlasts training it
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # waiting threads spin on the other worker's core


@pytest.fixture
def xla_optimiser():
    """For Markov chains, which run long enough to repay it."""
    import jax  # only now, since it reads the settings above on import

    before = jax.config.values["jax_disable_most_optimizations"]
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run
