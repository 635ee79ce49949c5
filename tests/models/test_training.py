"""The training loop and the block runner, on networks small enough to have known answers."""

import os
import subprocess
import sys

import equinox as eqx
import jax
import numpy as np
import pytest

from lablag.models.inference import BLOCK_ROWS, FixedBatchRunner, named_weights, with_weights
from lablag.models.training import Schedule, train

SLOPES = np.array([2.0, -1.0, 0.5])


class Line(eqx.Module):
    slopes: jax.Array
    label: str = "a leaf that is no weight"

    def __call__(self, x):
        return x @ self.slopes


def flat_line():
    return Line(jax.device_put(np.zeros(3, np.float32)))


def squared_error(network, batch, key):
    x, y = batch
    return (network(x) - y) ** 2


def rows(count):
    x = np.random.default_rng(0).normal(size=(count, 3))
    return x, x @ SLOPES


def test_finds_the_slopes():
    trained = train(flat_line(), squared_error, rows(500), Schedule(learning_rate=0.05))
    np.testing.assert_allclose(trained.network.slopes, SLOPES, atol=1e-3)


def test_steps_are_those_of_adam_and_padding_takes_no_part():
    x, y = rows(20)
    slopes, first, second = np.zeros((3, 3))
    for step in range(1, 6):
        gradient = 2 * x.T @ (x @ slopes - y) / len(y)
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        slopes = slopes - 0.1 * first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.999**step))
    trained = train(flat_line(), squared_error, (x, y), Schedule(5, learning_rate=0.1, validation_share=0))
    np.testing.assert_allclose(trained.network.slopes, slopes, rtol=1e-4)
    assert trained.validation == []


@pytest.mark.parametrize("count", [8, 100, 5000])
def test_every_row_counts_once_and_the_newest_are_held_out(count):
    x, y = rows(count)
    trained = train(flat_line(), squared_error, (x, y), Schedule(1, learning_rate=1e-12))
    cut = count - count // 8
    assert trained.curves == {
        "training": [pytest.approx(np.mean(y[:cut] ** 2), rel=1e-5)],
        "validation": [pytest.approx(np.mean(y[cut:] ** 2), rel=1e-5)],
    }


def test_stops_early_and_keeps_the_best_weights():
    x, y = rows(160)
    y[140:] *= 0.3  # training passes the best slopes for the held-out rows, and goes on
    trained = train(flat_line(), squared_error, (x, y), Schedule(stopping_patience=4, tolerance=0))
    best = int(np.argmin(trained.validation))
    assert best > 0
    assert len(trained.validation) == best + 1 + 4
    error = np.mean((x[140:] @ np.asarray(trained.network.slopes) - y[140:]) ** 2)
    assert error == pytest.approx(trained.validation[best], rel=1e-4)


def test_rate_is_halved_after_five_epochs_without_progress():
    x, y = rows(40)
    trained = train(flat_line(), squared_error, (0 * x, y), Schedule(13))
    assert trained.learning_rates == [0.01] * 6 + [0.005] * 5 + [0.0025] * 2


def test_compiles_once_whatever_the_rows_rate_epochs_and_seed():
    traces = []

    def counted(network, batch, key):
        traces.append("validation" if key is None else "training")
        return squared_error(network, batch, key)

    for count, epochs, rate in [(50, 2, 0.01), (777, 8, 0.3), (5000, 1, 1)]:
        train(flat_line(), counted, rows(count), Schedule(epochs, learning_rate=rate), seed=count)
    assert traces == ["training", "validation"]


def test_the_seed_sets_the_order_of_the_rows():
    first, again, other = (train(flat_line(), squared_error, rows(200), Schedule(2), seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.network.slopes, again.network.slopes)
    assert first.curves == again.curves != other.curves


def test_each_epoch_gets_fresh_noise():
    def noise(network, batch, key):
        return jax.random.uniform(key, batch[1].shape)

    assert len(set(train(flat_line(), noise, rows(5), Schedule(4)).training)) == 4


def test_refuses_what_cannot_be_trained():
    x, y = rows(40)
    with pytest.raises(ValueError, match="never finite"):
        train(flat_line(), squared_error, (x, y * np.nan), Schedule())
    with pytest.raises(ValueError, match="same number of rows"):
        train(flat_line(), squared_error, (x, y[1:]), Schedule())
    for name, wrong in {"epochs": -1, "plateau_patience": 0, "stopping_patience": 0, "validation_share": 1}.items():
        with pytest.raises(ValueError, match=f"{name} must be"):
            Schedule(**{name: wrong})


@pytest.mark.parametrize("count", [0, 1, BLOCK_ROWS, 2 * BLOCK_ROWS + 1])
def test_blocks_give_one_output_for_each_row(count):
    x, y = rows(count)
    line = with_weights(flat_line(), {"slopes": SLOPES.astype(np.float32)})
    np.testing.assert_allclose(FixedBatchRunner(Line.__call__, line)(x), y, atol=1e-5, strict=False)


def test_weights_of_another_build_are_refused():
    assert list(named_weights(flat_line())) == ["slopes"]
    with pytest.raises(ValueError, match="do not fit"):
        with_weights(flat_line(), {"slopes": np.zeros(4)})


COMPILE = """
import pathlib, sys, jax, numpy, platformdirs
from lablag.models import compilation
platformdirs.user_cache_path = lambda *args, **kwargs: pathlib.Path(sys.argv[1])
compilation._MIN_COMPILE_TIME_S = 0
with compilation.compilation_cache():
    assert jax.jit(lambda x: x + 1)(numpy.float32(1)) == 2
"""


def compile_in_new_process(folder, **settings):
    """JAX chooses its cache once in a process."""
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name} | settings
    command = [sys.executable, "-W", "error", "-c", COMPILE, str(folder)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_compilations_are_kept_and_a_damaged_one_does_no_harm(tmp_path):
    compile_in_new_process(tmp_path)
    entries = list((tmp_path / "jax").iterdir())
    assert entries
    for entry in entries:
        entry.write_bytes(b"cut short")
    compile_in_new_process(tmp_path)


def test_the_users_own_cache_is_respected(tmp_path):
    compile_in_new_process(tmp_path / "ours", JAX_COMPILATION_CACHE_DIR=str(tmp_path / "theirs"))
    assert not (tmp_path / "ours").exists()


def test_an_unwritable_cache_is_passed_over_in_silence(tmp_path):
    (tmp_path / "file").touch()
    compile_in_new_process(tmp_path / "file" / "cache")
