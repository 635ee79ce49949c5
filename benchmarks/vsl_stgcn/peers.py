"""The networks that the VSL-STGCN paper compares itself with, at the sizes of its Tables 3 and 6."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from lablag.models.graph.network import GraphNetwork
from lablag.models.inference import uniform_weights

SHAPES = ("graph_embedding", "node_embedding", "heads", "channels", "kernel", "blocks", "width")


def parameters(tree) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(eqx.filter(tree, eqx.is_inexact_array)))


def full_network(steps: int, tags: int, settings: dict, seed: int = 0) -> GraphNetwork:
    return GraphNetwork.initial(steps, tags, **{name: settings[name] for name in SHAPES}, seed=seed)


def correlation_graph(windows: np.ndarray) -> np.ndarray:
    """Each tag's three most correlated others, and itself."""
    likeness = np.abs(np.nan_to_num(np.corrcoef(windows[:, -1].T)))
    links = likeness >= np.sort(likeness)[:, -4:-3]
    return links | links.T


def normalised(links: jax.Array) -> jax.Array:
    """Eq. 1's."""
    roots = links.sum(axis=1) ** -0.5
    return links * roots * roots[:, None]


class STGCN(eqx.Module):
    """The same blocks and output layers, on a fixed graph, without attention or the embedding's dense layers."""

    links: jax.Array
    body: GraphNetwork

    @classmethod
    def initial(cls, windows: np.ndarray, settings: dict, seed: int) -> STGCN:
        body = eqx.tree_at(lambda one: one.embedding, full_network(*windows.shape[1:], settings, seed), None)
        return cls(jnp.asarray(correlation_graph(windows)), body)

    @property
    def used(self) -> tuple:
        return self.body.gains, self.body.blocks, self.body.hidden, self.body.output, self.body.offset

    def __call__(self, windows: jax.Array) -> jax.Array:
        return self.body.read_out(self.body.embed(windows)[0], normalised(self.links))


class GCN(eqx.Module):
    """Two graph convolutions of 20 channels, with each tag's window as its features."""

    links: jax.Array
    used: tuple

    @classmethod
    def initial(cls, windows: np.ndarray, settings: dict, seed: int) -> GCN:
        random, (_, steps, tags) = np.random.default_rng(seed), windows.shape
        shapes = [((steps, 20), steps), ((20,), steps), ((20, 20), 20), ((tags, 20), np.inf), ((1,), np.inf)]
        return cls(jnp.asarray(correlation_graph(windows)), tuple(uniform_weights(random, *one) for one in shapes))

    def __call__(self, windows: jax.Array) -> jax.Array:
        (first, bias, second, output, offset), graph = self.used, normalised(self.links)
        hidden = jax.nn.relu(jnp.einsum("ij,stj,th->ish", graph, windows, first) + bias)
        return (
            jnp.einsum("ish,ih->s", jax.nn.relu(jnp.einsum("ij,jsg,gh->ish", graph, hidden, second)), output) + offset
        )


class LSTM(eqx.Module):
    """The tables give 8 parameters for each tag, so the tags are first mapped to 8 inputs of a cell of 8 units."""

    used: tuple

    @classmethod
    def initial(cls, windows: np.ndarray, settings: dict, seed: int) -> LSTM:
        keys = jax.random.split(jax.random.key(seed), 3)
        mapping = eqx.nn.Linear(windows.shape[2], 8, use_bias=False, key=keys[0])
        return cls((mapping, eqx.nn.LSTMCell(8, 8, key=keys[1]), eqx.nn.Linear(8, "scalar", key=keys[2])))

    def __call__(self, windows: jax.Array) -> jax.Array:
        mapping, cell, output = self.used

        def one(window: jax.Array) -> jax.Array:
            rows = jax.vmap(mapping)(window)
            return output(jax.lax.scan(lambda state, row: (cell(row, state), None), (jnp.zeros(8),) * 2, rows)[0][0])

        return jax.vmap(one)(windows)
