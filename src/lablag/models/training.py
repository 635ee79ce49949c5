"""The one training loop for all networks.

Compiled code sees only chunks of batches of a fixed shape, and takes the learning rate and the seed as data. So one
compilation serves every fold of a backtest, whatever its rows, rate or epochs.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from numpy.typing import NDArray

from lablag._utils.arrays import Floats, Ints
from lablag.models.compilation import compilation_cache

type Rows = tuple[NDArray[Any], ...]
"""Arrays with one row for each sample, in time order."""

type Loss[Network: eqx.Module] = Callable[[Network, tuple[Array, ...], Array | None], Array]
"""(network, batch, key) -> the loss of each row. The key, for dropout and the like, is None in validation."""

_ROWS_IN_A_CHUNK = 2048  # an epoch up to this size is one compiled call; a longer one is several
_ADAM = optax.flatten(optax.scale_by_adam())


@dataclass(frozen=True)
class Schedule:
    """The settings of a training run. Of these, only `batch_size` shapes the compiled code."""

    epochs: int = 100
    batch_size: int = 32
    learning_rate: float = 0.01
    plateau_patience: int = 5  # epochs without a lower training loss before the rate is halved
    stopping_patience: int = 15  # epochs without a lower validation loss before training ends
    tolerance: float = 1e-3  # the share by which a loss must fall to count as lower
    validation_share: float = 0.125  # the newest rows; the SSCI-XGBoost paper's 7:1

    def __post_init__(self) -> None:
        for name, allowed, rule in [
            ("epochs", self.epochs >= 0, "0 or more"),
            ("batch_size", self.batch_size >= 1, "1 or more"),
            ("learning_rate", self.learning_rate > 0, "above 0"),
            ("plateau_patience", self.plateau_patience >= 1, "1 or more"),
            ("stopping_patience", self.stopping_patience >= 1, "1 or more"),
            ("validation_share", 0 <= self.validation_share < 1, "at least 0 and below 1"),
        ]:
            if not allowed:
                raise ValueError(f"{name} must be {rule}, not {getattr(self, name)}")


@dataclass(frozen=True)
class TrainingResult[Network: eqx.Module]:
    """The network of the epoch with the lowest validation loss, with each epoch's losses and learning rate."""

    network: Network
    training: list[float]
    validation: list[float]  # empty if no row was held out; the training loss then stands in
    learning_rates: list[float]

    @property
    def curves(self) -> dict[str, list[float]]:
        """Give the training and validation losses by epoch, as the report takes them."""
        return {"training": self.training, "validation": self.validation}


def train[Network: eqx.Module](
    network: Network, loss: Loss[Network], rows: Rows, schedule: Schedule, seed: int = 0
) -> TrainingResult[Network]:
    """Minimise the mean of `loss` with Adam. Pass the same function object each time, or it is compiled again."""
    count = len(rows[0])
    if count == 0 or any(len(array) != count for array in rows):
        raise ValueError(f"need arrays with the same number of rows, at least one; got {[len(a) for a in rows]}")
    rows = tuple(array.astype(np.float32) if array.dtype.kind == "f" else array for array in rows)
    cut = count - int(count * schedule.validation_share)
    random = np.random.default_rng(seed)
    best, lowest, rate = network, math.inf, schedule.learning_rate
    plateau = _Patience(schedule.plateau_patience, schedule.tolerance)
    stopping = _Patience(schedule.stopping_patience, schedule.tolerance)
    training: list[float] = []
    validation: list[float] = []
    rates: list[float] = []

    with compilation_cache():
        moments = _initial_adam_state(network)
        for _ in range(schedule.epochs):
            total = 0.0
            for chunk in _chunks(rows, random.permutation(cut), schedule.batch_size):
                key_seed = random.integers(2**32, dtype=np.uint32)
                network, moments, summed = _train_on_chunk(network, moments, loss, chunk, np.float32(rate), key_seed)
                total += float(summed)
            if not math.isfinite(total):
                break
            training.append(total / cut)
            rates.append(rate)
            if cut < count:
                held_out = _chunks(rows, np.arange(cut, count), schedule.batch_size)
                validation.append(sum(float(_summed_loss(network, loss, chunk)) for chunk in held_out) / (count - cut))
            monitored = (validation or training)[-1]
            if monitored < lowest:
                best, lowest = network, monitored
            if stopping.runs_out(monitored):
                break
            if plateau.runs_out(training[-1]):
                rate /= 2
    if schedule.epochs and lowest == math.inf:
        raise ValueError("the loss was never finite: check the inputs, or lower the learning rate")
    return TrainingResult(best, training, validation, rates)


@dataclass
class _Patience:
    """A count of the epochs since a loss last fell, for early stopping and for cutting the learning rate."""

    epochs: int
    tolerance: float
    to_beat: float = math.inf
    waited: int = 0

    def runs_out(self, loss: float) -> bool:
        """Record an epoch's loss, and tell whether another `epochs` epochs have now passed without a fall."""
        if loss < self.to_beat:
            self.to_beat, self.waited = loss - self.tolerance * abs(loss), 0
            return False
        self.waited += 1
        return self.waited % self.epochs == 0


class _Chunk(NamedTuple):
    """A fixed number of padded batches, which one compiled call works through."""

    batches: tuple[Any, ...]  # each (batches, batch_size, ...)
    mask: Any  # (batches, batch_size): 1 for a row, 0 for padding


def _chunks(rows: Rows, order: Ints, batch_size: int) -> Iterator[_Chunk]:
    """Cut the rows, taken in `order`, into chunks of one shape."""
    shape = math.ceil(_ROWS_IN_A_CHUNK / batch_size), batch_size
    size = math.prod(shape)
    for start in range(0, len(order), size):
        chosen = order[start : start + size]
        # Padding repeats real rows: zeros might give a loss of NaN, which no weight of 0 would cancel.
        padded = np.resize(chosen, shape)
        mask: Floats = (np.arange(size) < len(chosen)).astype(np.float32).reshape(shape)
        yield _Chunk(tuple(array[padded] for array in rows), mask)


def _initial_adam_state(network: eqx.Module) -> Any:
    """Give Adam's first state, without compiling a program for each array of zeros."""
    shapes = jax.eval_shape(_ADAM.init, eqx.filter(network, eqx.is_inexact_array))
    return jax.tree.map(lambda leaf: jax.device_put(np.zeros(leaf.shape, leaf.dtype)), shapes)


@eqx.filter_jit
def _train_on_chunk[Network: eqx.Module](
    network: Network, moments: Any, loss: Loss[Network], chunk: _Chunk, rate: Any, key_seed: Any
) -> tuple[Network, Any, Array]:
    """Take an Adam step on each batch that holds a row, and give the network, Adam's state and the summed loss."""
    weights, fixed = eqx.partition(network, eqx.is_inexact_array)

    def step(state: Any, chunk: _Chunk, key: Array) -> tuple[Any, Array]:
        """Take one Adam step on one batch."""

        def mean_loss(weights: Network) -> Array:
            """Give the batch's mean loss, leaving out the padding."""
            return (loss(eqx.combine(weights, fixed), chunk.batches, key) * chunk.mask).sum() / chunk.mask.sum()

        weights, moments = state
        mean, gradient = jax.value_and_grad(mean_loss)(weights)
        direction, moments = _ADAM.update(gradient, moments)
        weights = jax.tree.map(lambda weight, move: weight - rate * move, weights, direction)
        return (weights, moments), (mean * chunk.mask.sum()).astype(jnp.float32)

    def step_or_skip(state: Any, batch: tuple[_Chunk, Array]) -> tuple[Any, Array]:
        """Take a step, unless the batch is all padding."""
        return jax.lax.cond(batch[0].mask[0] > 0, step, lambda state, *_: (state, jnp.float32(0)), state, *batch)

    keys = jax.random.split(jax.random.key(key_seed), len(chunk.mask))
    (weights, moments), sums = jax.lax.scan(step_or_skip, (weights, moments), (chunk, keys))
    return eqx.combine(weights, fixed), moments, sums.sum()


@eqx.filter_jit
def _summed_loss[Network: eqx.Module](network: Network, loss: Loss[Network], chunk: _Chunk) -> Array:
    """Sum the loss over a chunk's rows, without training."""

    def summed(chunk: _Chunk) -> Array:
        """Sum the loss over one batch's rows."""
        return (loss(network, chunk.batches, None) * chunk.mask).sum().astype(jnp.float32)

    def summed_or_zero(chunk: _Chunk) -> Array:
        """Sum the loss over one batch, unless it is all padding."""
        return jax.lax.cond(chunk.mask[0] > 0, summed, lambda _: jnp.float32(0), chunk)

    return jax.lax.map(summed_or_zero, chunk).sum()
