"""Keep a trained network's weights as named arrays, and run it on rows in batches of one size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array

from lablag._utils.arrays import Floats
from lablag.models.compilation import compilation_cache

_CLIP_DEVIATIONS = 1e6  # keeps any reading finite in single precision

BLOCK_ROWS = 32
"""A multiple of every processor's vector width, so that no row falls to a remainder loop that rounds differently."""


def uniform_weights(random: np.random.Generator, shape: tuple[int, ...], fan_in: float) -> Array:
    """Draw PyTorch's default initial weights, with NumPy because JAX would compile a program for each shape."""
    return jax.device_put((random.uniform(-1, 1, shape) / np.sqrt(fan_in)).astype(np.float32))


def input_scaling(windows: Floats) -> tuple[Floats, Floats]:
    """Give each tag's mean and scale. A constant tag's scale is infinite, so that its input stays at zero."""
    return windows.mean(axis=(0, 1)), np.where(np.ptp(windows, axis=(0, 1)) == 0, np.inf, windows.std(axis=(0, 1)))


def network_input(windows: Floats, mean: Floats, scale: Floats, steps: int) -> Floats:
    """Standardise the windows and give them `steps` steps, repeating the oldest step where one is too short."""
    padded = windows[:, np.arange(windows.shape[1] - steps, windows.shape[1]).clip(0)]
    return ((padded - mean) / scale).clip(-_CLIP_DEVIATIONS, _CLIP_DEVIATIONS)


def _weight_name(path: tuple[Any, ...]) -> str:
    """Give the dotted name under which the array at this path of a network is saved."""
    return jax.tree_util.keystr(path, simple=True, separator=".")


def named_weights(network: eqx.Module) -> dict[str, Floats]:
    """Give the network's arrays by name, such as `tree.0.update.widen.bias`."""
    leaves = jax.tree.leaves_with_path(network)
    return {_weight_name(path): np.array(leaf) for path, leaf in leaves if eqx.is_array(leaf)}


def with_weights[Network: eqx.Module](network: Network, weights: dict[str, Floats]) -> Network:
    """Give a copy of the network that holds `weights`, which must have the names and shapes of its own."""
    shapes = {name: array.shape for name, array in named_weights(network).items()}
    if shapes != {name: array.shape for name, array in weights.items()}:
        raise ValueError(f"the weights do not fit this {type(network).__name__}")
    return jax.tree.map_with_path(
        lambda path, leaf: jax.device_put(weights[_weight_name(path)]) if eqx.is_array(leaf) else leaf, network
    )


@partial(jax.jit, static_argnums=(0, 1))
def _run_block(method: Callable[..., Array], build: Any, weights: list[Array], *block: Floats) -> Array:
    """Put a network together from its structure and weights, and call `method` on one block of rows."""
    structure, settings = build
    # A GPU would otherwise multiply with 10 bits, and a sensor's estimates would depend on where it runs.
    with jax.default_matmul_precision("highest"):
        return method(eqx.combine(structure.unflatten(weights), structure.unflatten(settings)), *block)


class FixedBatchRunner:
    """A callable that runs `method(network, *rows)` in padded blocks of one size.

    Rounding varies with the shape of a batch, and the last bit can flip a tree's split. With one shape, a row's
    output is the same to the bit whichever rows come with it, and the network is compiled once.
    """

    def __init__(self, method: Callable[..., Array], network: eqx.Module) -> None:
        leaves, structure = jax.tree.flatten(network)
        self._method = method
        self._weights = [jax.device_put(leaf) if eqx.is_array(leaf) else None for leaf in leaves]
        self._build = structure, tuple(None if eqx.is_array(leaf) else leaf for leaf in leaves)
        self._compiled = False

    def __call__(self, *rows: Floats) -> Floats:
        """Give the method's output for arrays that have one row for each sample."""
        if self._compiled:
            return self._run(rows)
        with compilation_cache():
            outputs = self._run(rows)
        self._compiled = True
        return outputs

    def _run(self, rows: tuple[Floats, ...]) -> Floats:
        """Run the method on one block after another, and drop the padding from the output."""
        count = len(rows[0])
        outputs = [
            _run_block(self._method, self._build, self._weights, *(_padded_block(array, start) for array in rows))
            for start in range(0, max(count, 1), BLOCK_ROWS)
        ]
        return np.concatenate(outputs)[:count]


def _padded_block(array: Floats, start: int) -> Floats:
    """Give the block of rows that begins at `start`, filled up with zeros."""
    rows = array[start : start + BLOCK_ROWS]
    block = np.zeros((BLOCK_ROWS, *array.shape[1:]), np.float32)
    block[: len(rows)] = rows
    return block
