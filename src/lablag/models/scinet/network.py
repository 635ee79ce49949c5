"""The SCINet autoencoder. Equation numbers are those of the SSCI-XGBoost paper.

The 2**level blocks of a level work on sequences of one length, so they run together, as one batched product.
Inside the tree an array is (blocks, 2, tags, steps, samples): axis 1 holds each block's even and odd half, and
samples come last so that every operation works on long contiguous runs.
"""

from functools import reduce
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lablag.models.inference import uniform_weights

_SECOND_KERNEL = 3  # fixed in the SCINet authors' code
_LEAK = 0.01


class Convolutions(eqx.Module):
    """A layer of unpadded convolutions along time, with a separate one for each half of each block."""

    weight: Array  # (blocks, 2, outputs, kernel, inputs)
    bias: Array  # (blocks, 2, outputs)

    @classmethod
    def initial(cls, random: np.random.Generator, blocks: int, inputs: int, outputs: int, kernel: int) -> Self:
        """Make the layer with random weights."""
        shape, fan_in = (blocks, 2, outputs, kernel, inputs), kernel * inputs
        return cls(uniform_weights(random, shape, fan_in), uniform_weights(random, shape[:3], fan_in))

    @property
    def kernel(self) -> int:
        """Give the width of the kernel, in steps."""
        return self.weight.shape[3]

    def __call__(self, x: Array) -> Array:
        """Convolve (blocks, 2, inputs, steps, samples) along its steps, which become fewer by `kernel` - 1."""
        blocks, _, outputs, kernel, inputs = self.weight.shape
        steps, modules = x.shape[3] - kernel + 1, 2 * blocks
        # Shifted copies cost more than the product, so they are made on the side with fewer channels.
        if inputs <= outputs:
            taps = jnp.stack([x[..., tap : tap + steps, :] for tap in range(kernel)], axis=2)
            y = self.weight.reshape(modules, outputs, kernel * inputs) @ taps.reshape(modules, kernel * inputs, -1)
            y = y.reshape(blocks, 2, outputs, steps, -1)
        else:
            terms = self.weight.reshape(modules, outputs * kernel, inputs) @ x.reshape(modules, inputs, -1)
            terms = terms.reshape(blocks, 2, outputs, kernel, *x.shape[3:])
            y = reduce(jnp.add, (terms[..., tap, tap : tap + steps, :] for tap in range(kernel)))
        return y + self.bias[..., None, None]


class ConvolutionModules(eqx.Module):
    """The paper's convolution modules, which pad by replication, widen, apply leaky ReLU, narrow and apply tanh."""

    widen: Convolutions
    narrow: Convolutions

    @classmethod
    def initial(cls, random: np.random.Generator, blocks: int, tags: int, hidden: int, kernel: int) -> Self:
        """Make the modules of `blocks` blocks, with random weights."""
        return cls(
            Convolutions.initial(random, blocks, tags, hidden, kernel),
            Convolutions.initial(random, blocks, hidden, tags, _SECOND_KERNEL),
        )

    def __call__(self, x: Array) -> Array:
        """Apply each half's module, keeping the shape (blocks, 2, tags, steps, samples)."""
        padding = self.widen.kernel + self.narrow.kernel - 2
        before, after = padding // 2, padding - padding // 2
        padded = jnp.concatenate([x[..., :1, :]] * before + [x] + [x[..., -1:, :]] * after, axis=3)
        return jnp.tanh(self.narrow(jax.nn.leaky_relu(self.widen(padded), _LEAK)))


class TreeLevel(eqx.Module):
    """One level of SCINet's tree, whose SCI-Blocks each split a sequence into even and odd halves that interact."""

    scaling: ConvolutionModules  # phi reads the even half, psi the odd
    update: ConvolutionModules  # rho reads the even half, eta the odd

    def __call__(self, x: Array) -> Array:
        """Split and update (blocks, tags, steps, samples), giving (2 * blocks, tags, steps / 2, samples)."""
        blocks, tags, steps, samples = x.shape
        halves = x.reshape(blocks, tags, steps // 2, 2, samples).transpose(0, 3, 1, 2, 4)
        # Reversing axis 1 hands each half what was made of the other.
        scaled = halves * jnp.exp(self.scaling(halves)[:, ::-1])  # Eq. 1
        signs = np.array([-1, 1], np.float32).reshape(1, 2, 1, 1, 1)
        updated = scaled + signs * self.update(scaled)[:, ::-1]  # Eq. 2
        return updated.reshape(2 * blocks, tags, steps // 2, samples)


class SCINet(eqx.Module):
    """The autoencoder that extracts dynamic features from windows (samples, steps, tags).

    The number of steps must be a multiple of 2**levels.
    """

    tree: tuple[TreeLevel, ...]
    decoder: Array  # (steps out, steps in), shared by all tags

    @classmethod
    def initial(cls, steps: int, tags: int, levels: int, expansion: int, kernel: int, seed: int) -> Self:
        """Make an untrained network."""
        random = np.random.default_rng(seed)

        def modules(level: int) -> ConvolutionModules:
            """Make the convolution modules of one level."""
            return ConvolutionModules.initial(random, 2**level, tags, expansion * tags, kernel)

        tree = tuple(TreeLevel(modules(level), modules(level)) for level in range(levels))
        return cls(tree, uniform_weights(random, (steps, steps), steps))

    def encode(self, windows: Array) -> Array:
        """Give the code of the windows, which is the paper's hidden features hv and has the windows' shape."""
        x = windows.transpose(2, 1, 0)[None]
        for level in self.tree:
            x = level(x)
        for _ in self.tree:
            x = _interleave(x)
        return x[0].transpose(2, 1, 0) + windows

    def decode(self, code: Array) -> Array:
        """Reconstruct windows from their code, by one linear map along time."""
        return jnp.einsum("ut,stc->suc", self.decoder, code)


def _interleave(x: Array) -> Array:
    """Undo one even/odd split: (2 * blocks, tags, steps, samples) -> (blocks, tags, 2 * steps, samples)."""
    halves, tags, steps, samples = x.shape
    pairs = x.reshape(halves // 2, 2, tags, steps, samples).transpose(0, 2, 3, 1, 4)
    return pairs.reshape(halves // 2, tags, 2 * steps, samples)


def reconstruction_error(network: SCINet, batch: tuple[Array, ...], key: Array | None) -> Array:
    """Give the mean absolute error of each window's reconstruction (Eqs. 3, 6 and 7)."""
    (windows,) = batch
    return jnp.abs(network.decode(network.encode(windows)) - windows).mean(axis=(1, 2))
