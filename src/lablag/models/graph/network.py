"""The VSL-STGCN network. Equation numbers are those of its paper. In an adjacency, a row is a receiver.

Inside, an array is (tags * samples, channels * steps). A graph convolution is then one product from the left, and a
convolution in time one from the right, with its kernel laid out as a banded matrix.
"""

from itertools import pairwise
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lablag.models.inference import uniform_weights

_LEAK = 0.2
_PRUNED_LOGIT = -1e4
_MAX_SCORE = 20.0  # beyond this an attention score's exponential would overflow
_BOTTLENECK = 16  # units of the first output layer at full size, which the tables' parameters for each tag imply


def _banded(kernel: Array, steps: int) -> Array:
    """Lay a causal convolution's kernel out as a banded matrix, in which the oldest step stands for those before.

    The kernel is (taps, inputs, outputs), and the matrix (inputs * steps, outputs * steps).
    """
    taps, inputs, outputs = kernel.shape
    reads = np.eye(steps, dtype=np.float32)[(np.arange(steps) - np.arange(taps)[:, None]).clip(0)]
    return jnp.einsum("kio,kus->isou", kernel, reads).reshape(inputs * steps, outputs * steps)


class DenseLayers(eqx.Module):
    """Fully connected layers with a ReLU after each."""

    weights: tuple[Array, ...]  # each (inputs, outputs)
    biases: tuple[Array, ...]

    @classmethod
    def initial(cls, random: np.random.Generator, *sizes: int) -> Self:
        """Make untrained layers between these numbers of units."""
        shapes = list(pairwise(sizes))
        return cls(
            tuple(uniform_weights(random, shape, shape[0]) for shape in shapes),
            tuple(uniform_weights(random, shape[1:], shape[0]) for shape in shapes),
        )

    def __call__(self, x: Array) -> Array:
        """Apply the layers along the last axis."""
        for weights, bias in zip(self.weights, self.biases, strict=True):
            x = jax.nn.relu(x @ weights + bias)
        return x


class GraphAttention(eqx.Module):
    """The multi-head graph attention layer (Eqs. 3 and 6-8), whose heads share their values and are averaged."""

    scores: Array  # (2, heads, embedding): as a receiver and as a source
    values: Array  # (1, channels, channels), alike at every step; or (channels * steps, channels * steps)

    def weights(self, nodes: Array, adjacency: Array) -> Array:
        """Give the attention weights (receivers, sources, samples) for node embeddings (embedding, tags, samples).

        They are proportional to the adjacency, so gradient reaches it; as a mask it would get none.
        """
        receiver, source = jnp.einsum("rhe,ens->rhns", self.scores, nodes).clip(-_MAX_SCORE, _MAX_SCORE)

        # Less a factor that the softmax cancels, exp(LeakyReLU(a + b)) is the larger of two products. That saves an
        # exponential for each pair of tags. One head at a time stays in the cache, and is ten times as fast.
        def add_head(total: Array, factors: tuple[Array, ...]) -> tuple[Array, None]:
            """Add one head's normalised weights to the total."""
            steep, flat = factors[0][:, None] * factors[1], factors[2]
            head = jnp.where(steep > flat, steep, flat) * adjacency[:, :, None]
            return total + head * (1 / head.sum(axis=1, keepdims=True)), None

        factors = jnp.exp((1 - _LEAK) * receiver), jnp.exp(source), jnp.exp(_LEAK * source)
        no_weights = jnp.zeros((*adjacency.shape, nodes.shape[2]), nodes.dtype)
        return jax.lax.scan(jax.checkpoint(add_head), no_weights, factors)[0] / len(source)

    def __call__(self, x: Array, nodes: Array, adjacency: Array) -> Array:
        """Add to each tag what it gathers from the tags that it attends to."""
        gathered = jnp.einsum("ijs,jsf->isf", self.weights(nodes, adjacency), x.reshape(*nodes.shape[1:], -1))
        values = self.values if self.values.ndim == 2 else _banded(self.values, x.shape[1] // self.values.shape[1])
        return x + jnp.tanh(gathered.reshape(x.shape) @ values)


class SpatioTemporalBlock(eqx.Module):
    """A block applies a gated convolution in time, a graph convolution (Eq. 1), and pooling by two."""

    temporal: Array  # (2, taps, channels, channels): the signal's and the gate's
    bias: Array  # (2, channels)
    spatial: Array  # (1, channels, channels)

    def __call__(self, x: Array, adjacency: Array) -> Array:
        """Mix the steps and then the tags, each with a residual connection, and halve the number of steps."""
        channels = self.bias.shape[1]
        steps = x.shape[1] // channels
        signal, gate = (
            x @ _banded(kernel, steps) + jnp.repeat(bias, steps)
            for kernel, bias in zip(self.temporal, self.bias, strict=True)
        )
        x = (x + signal) * (0.5 + 0.5 * jnp.tanh(0.5 * gate))
        mixed = (adjacency @ x.reshape(len(adjacency), -1)).reshape(x.shape) @ _banded(self.spatial, steps)
        return (x + jax.nn.relu(mixed)) @ np.kron(np.eye(x.shape[1] // 2), [[0.5], [0.5]]).astype(np.float32)


class GraphNetwork(eqx.Module):
    """The VSL-STGCN network, which maps windows (samples, steps, tags) to one output each.

    The number of steps must be a multiple of 2**blocks.
    """

    kept: Array  # (tags,) of booleans. Pruning changes this and no shape, so nothing is compiled again
    receivers: Array  # Psi_1, (tags, graph embedding)
    sources: Array  # Psi_2
    summary: Array  # (embedding, steps): of a tag's window, for attention
    identity: Array  # (embedding, tags)
    gains: Array  # (2, tags, channels): each tag's own slope and offset into the channels
    attention: GraphAttention
    blocks: tuple[SpatioTemporalBlock, ...]
    output: Array  # (tags, channels * pooled steps), or (width,) after `hidden`
    offset: Array
    embedding: DenseLayers | None = None  # at full size: from a tag's window to all its channels and steps
    hidden: DenseLayers | None = None  # at full size: the output's hidden layers
    given_graph: Array | None = None  # (tags, tags): weights that the graph convolutions use in place of Eq. 5's

    @classmethod
    def initial(
        cls,
        steps: int,
        tags: int,
        graph_embedding: int,
        node_embedding: int,
        heads: int,
        channels: int,
        kernel: int,
        blocks: int,
        seed: int,
        width: int = 0,
        has_given_graph: int = 0,
    ) -> Self:
        """Make an untrained network, with an output of 0 and a nearly even graph, so that any structure is learned.

        A `width` above 0 gives the paper's full size, with fully connected layers of so many units.
        """
        features, pooled = channels * steps, channels * steps >> blocks
        random, square = np.random.default_rng(seed), (channels, channels)

        def draw(fan_in: float, *shape: int) -> Array:
            """Draw initial weights of this shape."""
            return uniform_weights(random, shape, fan_in)

        # Mostly positive, since a negative product gets no gradient through the ReLU.
        tables = ((1 + random.normal(size=(tags, graph_embedding))) / np.sqrt(2 * graph_embedding) for _ in range(2))
        receivers, sources = (jax.device_put(table.astype(np.float32)) for table in tables)
        return cls(
            jax.device_put(np.ones(tags, bool)),
            receivers,
            sources,
            draw(steps, node_embedding, steps),
            draw(4, node_embedding, tags),
            draw(1, 2, tags, channels),
            GraphAttention(
                draw(node_embedding, 2, heads, node_embedding),
                draw(features, features, features) if width else draw(channels, 1, *square),
            ),
            tuple(
                SpatioTemporalBlock(
                    draw(kernel * channels, 2, kernel, *square),
                    draw(kernel * channels, 2, channels),
                    draw(channels, 1, *square),
                )
                for _ in range(blocks)
            ),
            draw(np.inf, width) if width else draw(np.inf, tags, pooled),
            draw(np.inf, 1),
            DenseLayers.initial(random, steps, width, features) if width else None,
            DenseLayers.initial(random, tags * pooled, _BOTTLENECK, width) if width else None,
            jax.device_put(np.eye(tags, dtype=np.float32)) if has_given_graph else None,
        )

    def adjacency(self) -> Array:
        """Give the adjacency matrix of the graph convolutions, whose rows add up to 1 over the tags kept."""
        if self.given_graph is None:
            return self.learned_adjacency()
        weights = jax.lax.stop_gradient(self.given_graph) * (self.kept | np.eye(len(self.given_graph), dtype=bool))
        return weights / weights.sum(axis=1, keepdims=True)

    def learned_adjacency(self) -> Array:
        """Give the learned adjacency matrix (Eq. 5), in which pruned tags send nothing."""
        return jax.nn.softmax(jnp.where(self.kept, jax.nn.relu(self.receivers @ self.sources.T), _PRUNED_LOGIT), axis=1)

    def embed(self, windows: Array) -> tuple[Array, Array]:
        """Embed each tag's series in channels (Eq. 11), and give its node embedding (embedding, tags, samples)."""
        series = jnp.where(self.kept, windows, 0).transpose(2, 0, 1)
        slopes, offsets = jnp.repeat(self.gains, series.shape[2], axis=2)[:, :, None]
        nodes = jnp.tanh(jnp.einsum("et,nst->ens", self.summary, series) + self.identity[..., None])
        x = jnp.tile(series, self.gains.shape[2]) * slopes + offsets
        return (x if self.embedding is None else x + self.embedding(series)).reshape(-1, slopes.shape[2]), nodes

    def read_out(self, x: Array, adjacency: Array) -> Array:
        """Run the spatio-temporal blocks and the output layers."""
        for block in self.blocks:
            x = block(x, adjacency)
        x = x.reshape(len(adjacency), -1, x.shape[1])
        if self.hidden is None:
            return (x * (self.output * self.kept[:, None])[:, None]).sum(axis=(0, 2)) + self.offset
        rows = (x * self.kept[:, None, None]).transpose(1, 0, 2).reshape(x.shape[1], -1)
        return self.hidden(rows) @ self.output + self.offset

    def __call__(self, windows: Array) -> Array:
        """Embed the windows, apply attention on the learned graph, and read out one value for each."""
        return self.read_out(self.attention(*self.embed(windows), self.learned_adjacency()), self.adjacency())


def squared_error(network: eqx.Module, batch: tuple[Array, ...], key: Array | None) -> Array:
    """Give each row's squared error, which is the training loss (Eq. 9)."""
    windows, y = batch
    return (network(windows) - y) ** 2  # type: ignore[operator]
