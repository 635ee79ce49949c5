"""Trained networks: their weights as named arrays, and the one way to run them on rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np
from jax import Array

from lablag._utils.arrays import Floats
from lablag.models.compilation import compilation_cache

Network = TypeVar("Network", bound=eqx.Module)

_FARTHEST = 1e6  # standard deviations; keeps any reading finite in single precision

BLOCK_ROWS = 32
"""A multiple of every processor's vector width, so that no row falls to a remainder loop that rounds differently."""


def uniform_weights(random: np.random.Generator, shape: tuple[int, ...], fan_in: float) -> Array:
    """PyTorch's default initial weights, drawn by NumPy because JAX would compile a program for each shape."""
    return jax.device_put((random.uniform(-1, 1, shape) / np.sqrt(fan_in)).astype(np.float32))


def input_scaling(windows: Floats) -> tuple[Floats, Floats]:
    """Each tag's mean and scale. A constant tag taught nothing, so it stays at zero."""
    return windows.mean(axis=(0, 1)), np.where(np.ptp(windows, axis=(0, 1)) == 0, np.inf, windows.std(axis=(0, 1)))


def network_input(windows: Floats, mean: Floats, scale: Floats, steps: int) -> Floats:
    """Standardised, and with so many steps. One before the window's first repeats it."""
    padded = windows[:, np.arange(windows.shape[1] - steps, windows.shape[1]).clip(0)]
    return ((padded - mean) / scale).clip(-_FARTHEST, _FARTHEST)


def _name(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def named_weights(network: eqx.Module) -> dict[str, Floats]:
    """The network's arrays, under names such as `tree.0.update.widen.bias`."""
    return {_name(path): np.array(leaf) for path, leaf in jax.tree.leaves_with_path(network) if eqx.is_array(leaf)}


def with_weights(network: Network, weights: dict[str, Floats]) -> Network:
    """A network of the same build that holds `weights`."""
    shapes = {name: array.shape for name, array in named_weights(network).items()}
    if shapes != {name: array.shape for name, array in weights.items()}:
        raise ValueError(f"the weights do not fit this {type(network).__name__}")
    return jax.tree.map_with_path(
        lambda path, leaf: jax.device_put(weights[_name(path)]) if eqx.is_array(leaf) else leaf, network
    )


@partial(jax.jit, static_argnums=(0, 1))
def _run_block(method: Callable[..., Array], build: Any, weights: list[Array], *block: Floats) -> Array:
    structure, settings = build
    return method(eqx.combine(structure.unflatten(weights), structure.unflatten(settings)), *block)


class InBlocks:
    """Runs `method(network, *rows)` in padded blocks of one size.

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
        """Arrays with one row for each sample -> the method's output for those samples."""
        if self._compiled:
            return self._run(rows)
        with compilation_cache():
            outputs = self._run(rows)
        self._compiled = True
        return outputs

    def _run(self, rows: tuple[Floats, ...]) -> Floats:
        count = len(rows[0])
        outputs = [
            _run_block(self._method, self._build, self._weights, *(_block(array, start) for array in rows))
            for start in range(0, max(count, 1), BLOCK_ROWS)
        ]
        return np.concatenate(outputs)[:count]


def _block(array: Floats, start: int) -> Floats:
    rows = array[start : start + BLOCK_ROWS]
    block = np.zeros((BLOCK_ROWS, *array.shape[1:]), np.float32)
    block[: len(rows)] = rows
    return block
