"""The networks that the VSL-STGCN paper compares itself with, for the shared training loop."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from lablag.models.graph.network import GraphNetwork
from lablag.models.inference import uniform_weights

SHAPE = {"graph_embedding": 10, "node_embedding": 6, "heads": 4, "channels": 3, "kernel": 3, "blocks": 2}  # Table 5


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
    """The same embedding, blocks and output, on a fixed graph and without attention."""

    links: jax.Array
    body: GraphNetwork

    @classmethod
    def initial(cls, windows: np.ndarray, seed: int) -> "STGCN":
        return cls(
            jnp.asarray(correlation_graph(windows)), GraphNetwork.initial(*windows.shape[1:], **SHAPE, seed=seed)
        )

    @property
    def used(self) -> tuple:
        return self.body.gains, self.body.blocks, self.body.output, self.body.offset

    def __call__(self, windows: jax.Array) -> jax.Array:
        return self.body.read_out(self.body.embed(windows)[0], normalised(self.links))


class GCN(eqx.Module):
    """Two graph convolutions, with each tag's window as its features."""

    links: jax.Array
    used: tuple

    @classmethod
    def initial(cls, windows: np.ndarray, seed: int) -> "GCN":
        random, (_, steps, tags) = np.random.default_rng(seed), windows.shape
        shapes = [((steps, 24), steps), ((24,), steps), ((24, 16), 24), ((tags, 16), np.inf), ((1,), np.inf)]
        return cls(jnp.asarray(correlation_graph(windows)), tuple(uniform_weights(random, *one) for one in shapes))

    def __call__(self, windows: jax.Array) -> jax.Array:
        (first, bias, second, output, offset), graph = self.used, normalised(self.links)
        hidden = jax.nn.relu(jnp.einsum("ij,stj,th->ish", graph, windows, first) + bias)
        return (
            jnp.einsum("ish,ih->s", jax.nn.relu(jnp.einsum("ij,jsg,gh->ish", graph, hidden, second)), output) + offset
        )


class LSTM(eqx.Module):
    used: tuple

    @classmethod
    def initial(cls, windows: np.ndarray, seed: int) -> "LSTM":
        one, other = jax.random.split(jax.random.key(seed))
        return cls((eqx.nn.LSTMCell(windows.shape[2], 12, key=one), eqx.nn.Linear(12, "scalar", key=other)))

    def __call__(self, windows: jax.Array) -> jax.Array:
        cell, output = self.used

        def one(window: jax.Array) -> jax.Array:
            return output(jax.lax.scan(lambda state, row: (cell(row, state), None), (jnp.zeros(12),) * 2, window)[0][0])

        return jax.vmap(one)(windows)
