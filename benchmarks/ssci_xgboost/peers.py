"""The models that the SSCI-XGBoost paper compares itself with, as far as it describes them.

Each takes a task and a seed, and returns its estimates for the test windows. The networks use lablag's training loop.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lablag._utils.arrays import Floats
from lablag.models.inference import FixedBatchRunner
from lablag.models.linear import linear_start
from lablag.models.predictors import flat
from lablag.models.scinet.network import SCINet
from lablag.models.ssci_xgboost import PRESETS
from lablag.models.training import Loss, Schedule, train
from lablag.models.trees import grow_trees

LSTM_UNITS = 100
DEBUTANIZER_DELAY = 4


@dataclass
class Task:
    """Standardised windows in time order: training, then validation, then test."""

    windows: Floats
    y: Floats  # NaN where the label was erased
    validation_start: int
    test_start: int
    preset: str
    last_result: Floats

    @property
    def test(self) -> Floats:
        return self.windows[self.test_start :]

    def before_test(self) -> tuple[Floats, Floats]:
        """The validation windows come without labels: they serve the encoder, never the trees."""
        y = self.y[: self.test_start].copy()
        y[self.validation_start :] = np.nan
        return self.windows[: self.test_start], y

    def supervise(self, network: Any, loss: Loss[Any], *rows: Floats, seed: int, epochs: int = 100) -> Any:
        """Train on the labelled training rows, and keep the epoch that is best on the validation rows."""
        labelled = np.flatnonzero(~np.isnan(self.y[: self.test_start]))
        held_out = self.test_start - self.validation_start
        schedule = Schedule(epochs, validation_share=(held_out + 0.5) / len(labelled))
        return train(network, loss, tuple(array[labelled] for array in rows), schedule, seed).network


def squared_error(network: Callable[[Array], Array], batch: tuple[Array, ...], key: Array | None) -> Array:
    return (network(batch[0]) - batch[1]) ** 2


def absolute_error(network: Callable[[Array], Array], batch: tuple[Array, ...], key: Array | None) -> Array:
    return jnp.abs(network(batch[0]) - batch[1])


def run(network: Any, rows: Floats) -> Floats:
    return FixedBatchRunner(type(network).__call__, network)(rows)


class Dense(eqx.Module):
    weight: Array
    bias: Array

    @classmethod
    def initial(cls, random: np.random.Generator, inputs: int, outputs: int) -> Self:
        drawn = (random.uniform(-1, 1, (inputs + 1, outputs)) / np.sqrt(inputs)).astype(np.float32)
        return cls(jax.device_put(drawn[:-1]), jax.device_put(drawn[-1]))

    def __call__(self, x: Array) -> Array:
        return x @ self.weight + self.bias


class Perceptron(eqx.Module):
    layers: list[Dense]
    activation: Callable[[Array], Array]

    def __call__(self, x: Array) -> Array:
        for layer in self.layers[:-1]:
            x = self.activation(layer(x))
        return self.layers[-1](x)[:, 0]


def ann(task: Task, seed: int) -> Floats:
    random, x = np.random.default_rng(seed), flat(task.windows)
    network = Perceptron([Dense.initial(random, *sizes) for sizes in pairwise([x.shape[1], 64, 16, 1])], jax.nn.relu)
    return run(task.supervise(network, squared_error, x, task.y, seed=seed), x[task.test_start :])


class Autoencoder(eqx.Module):
    encoder: Dense
    decoder: Dense

    def __call__(self, x: Array) -> Array:
        return jax.nn.sigmoid(self.encoder(x))

    def error(self, batch: tuple[Array, ...], key: Array | None) -> Array:
        return ((self.decoder(self(batch[0])) - batch[0]) ** 2).mean(axis=1)


def ss_sae(task: Task, seed: int) -> Floats:
    """Layers pretrained one by one on all windows, then tuned on the labels. The 20 inputs are 5 tags at 4 lags."""
    random, x = np.random.default_rng(seed), flat(task.windows[:, [-1 - lag for lag in (0, 5, 7, 9)]])
    layers, hidden = [], x[: task.test_start]
    for inputs, outputs in pairwise([x.shape[1], 16, 12, 6]):
        autoencoder = Autoencoder(Dense.initial(random, inputs, outputs), Dense.initial(random, outputs, inputs))
        autoencoder = train(autoencoder, Autoencoder.error, (hidden,), Schedule(10, learning_rate=0.1), seed).network
        layers.append(autoencoder.encoder)
        hidden = run(autoencoder, hidden)
    network = Perceptron([*layers, Dense.initial(random, hidden.shape[1], 1)], jax.nn.sigmoid)
    return run(task.supervise(network, squared_error, x, task.y, seed=seed, epochs=60), x[task.test_start :])


class LSTM(eqx.Module):
    gates: Dense
    head: Dense

    @classmethod
    def initial(cls, tags: int, seed: int) -> Self:
        random = np.random.default_rng(seed)
        return cls(Dense.initial(random, tags + LSTM_UNITS, 4 * LSTM_UNITS), Dense.initial(random, LSTM_UNITS, 1))

    def step(self, state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
        hidden, cell = state
        enter, forget, candidate, leave = jnp.split(self.gates(jnp.concatenate([x, hidden], axis=1)), 4, axis=1)
        cell = jax.nn.sigmoid(forget) * cell + jax.nn.sigmoid(enter) * jnp.tanh(candidate)
        hidden = jax.nn.sigmoid(leave) * jnp.tanh(cell)
        return (hidden, cell), self.head(hidden)[:, 0]

    def unroll(self, windows: Array) -> tuple[tuple[Array, Array], Array]:
        """The last state, and the estimates (steps, samples)."""
        rest = jnp.zeros((len(windows), LSTM_UNITS))
        return jax.lax.scan(lambda state, x: self.step(state, x), (rest, rest), windows.swapaxes(0, 1))

    def __call__(self, windows: Array) -> Array:
        return self.unroll(windows)[1][-1]

    def on_own_estimates(self, windows: Array) -> Array:
        """Where the last tag, the previous step's quality, is not yet reported, its own estimate stands in."""
        reported = windows.shape[1] - DEBUTANIZER_DELAY + 1
        state, estimates = self.unroll(windows[:, :reported])
        estimate = estimates[-1]
        for step in range(reported, windows.shape[1]):
            state, estimate = self.step(state, windows[:, step].at[:, -1].set(estimate))
        return estimate


def lstm(task: Task, seed: int) -> Floats:
    network = LSTM.initial(task.windows.shape[2], seed)
    return run(task.supervise(network, squared_error, task.windows, task.y, seed=seed), task.test)


def slstm(task: Task, seed: int) -> Floats:
    """A supervised LSTM: in training its gates see the true quality of the step before, at every step."""
    unreported = DEBUTANIZER_DELAY - 1
    recent = task.y[(np.arange(len(task.y))[:, None] + np.arange(-unreported, 0)).clip(0)]
    recent[task.test_start :] = np.nan
    windows = task.windows.copy()
    windows[..., -1] = np.concatenate([task.windows[:, unreported:, -1], recent], axis=1)
    network = task.supervise(LSTM.initial(windows.shape[2], seed), squared_error, windows, task.y, seed=seed)
    return FixedBatchRunner(LSTM.on_own_estimates, network)(windows[task.test_start :])


class SupervisedSCINet(eqx.Module):
    body: SCINet
    head: Dense

    def __call__(self, windows: Array) -> Array:
        return self.head(self.body.encode(windows).reshape(len(windows), -1))[:, 0]


def scinet(task: Task, seed: int) -> Floats:
    """The same tree, trained end to end under a fully connected layer."""
    _, steps, tags = task.windows.shape
    preset = PRESETS[task.preset]
    body = SCINet.initial(steps, tags, preset["levels"], preset["expansion"], preset["kernel"], seed)
    network = SupervisedSCINet(body, Dense.initial(np.random.default_rng(seed), steps * tags, 1))
    return run(task.supervise(network, absolute_error, task.windows, task.y, seed=seed), task.test)


def xgboost(task: Task, seed: int) -> Floats:
    """The paper's trees on the raw window alone."""
    windows, y = task.before_test()
    preset = PRESETS[task.preset]
    settings = {name: preset[name] for name in ("max_depth", "learning_rate", "max_bin")} | {"seed": seed}
    start = linear_start(windows, y, enabled=False)
    return grow_trees(windows, y, start, preset["n_estimators"], settings).predict(task.test)
