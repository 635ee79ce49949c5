"""The LOCGNN paper's nine other models. Each sees every tag, gives every duty, and uses lablag's training loop."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from lablag.models.inference import FixedBatchRunner, input_scaling, network_input, uniform_weights
from lablag.models.locgnn.network import lstm
from lablag.models.training import Schedule, train

WIDTH = 32
PEERS = ("FFNN", "1DCNN", "TCN", "NARX", "LSTM", "BiLSTM", "CNN-LSTM", "AM-LSTM", "TST")


def biased(x):
    return jnp.concatenate([x, jnp.ones_like(x[..., :1])], axis=-1)


def recur(gates, x):
    """(samples, steps, inputs) -> (samples, steps, hidden)."""
    return lstm(gates, biased(x).transpose(1, 2, 0)).transpose(2, 0, 1)


def convolve(kernel, x, dilation=1):
    """Causal, with three taps."""
    steps = np.arange(x.shape[1])
    taps = [x[:, (steps - tap * dilation).clip(0)] for tap in range(3)]
    return biased(jnp.concatenate(taps, axis=2)) @ kernel


class Peer(eqx.Module):
    kind: str = eqx.field(static=True)
    w: dict[str, jax.Array]

    @classmethod
    def initial(cls, kind: str, steps: int, tags: int, duties: int, seed: int) -> Peer:
        random, n = np.random.default_rng(seed), WIDTH
        first, gates = (3 * tags + 1, n), (4 * n, tags + 1 + n)
        shapes = {
            "FFNN": {"a": (tags + 1, n), "b": (n + 1, n)},
            "1DCNN": {"a": first, "b": (steps * n + 1, n)},
            "TCN": {"a": first, "b": (3 * n + 1, n), "c": (3 * n + 1, n)},
            "NARX": {"a": (3 * tags + duties + 1, n)},
            "LSTM": {"gates": gates},
            "BiLSTM": {"gates": gates, "backward gates": gates, "a": (2 * n + 1, n)},
            "CNN-LSTM": {"a": first, "gates": (4 * n, 2 * n + 1)},
            "AM-LSTM": {"gates": gates, "a": (n + 1, n), "score": (n, 1), "b": (2 * n + 1, n)},
            "TST": {
                "a": (tags + 1, n),
                "places": (steps, n),
                "qkv": (n + 1, 3 * n),
                "b": (n + 1, 2 * n),
                "c": (2 * n + 1, n),
            },
        }[kind] | {"out": (n + 1, duties)}
        fan_in = {name: 2 * n if "gates" in name else shape[0] for name, shape in shapes.items()}
        return cls(kind, {name: uniform_weights(random, shape, fan_in[name]) for name, shape in shapes.items()})

    def __call__(self, x):
        return biased(self._last_layer(x)) @ self.w["out"]

    def _last_layer(self, x):
        w, act = self.w, jax.nn.gelu
        match self.kind:
            case "FFNN":
                return act(biased(act(biased(x[:, -1]) @ w["a"])) @ w["b"])
            case "1DCNN":
                return act(biased(act(convolve(w["a"], x)).reshape(len(x), -1)) @ w["b"])
            case "TCN":
                x = convolve(w["a"], x)
                x = x + act(convolve(w["b"], x, 2))
                return (x + act(convolve(w["c"], x, 4)))[:, -1]
            case "NARX":  # closed loop: it is fed its own estimates, since no model here may see a measured duty
                duties = jnp.zeros((len(x), w["out"].shape[1]))
                for step in range(2, x.shape[1]):
                    inputs = jnp.concatenate([x[:, step - 2 : step + 1].reshape(len(x), -1), duties], axis=1)
                    hidden = jnp.tanh(biased(inputs) @ w["a"])
                    duties = biased(hidden) @ w["out"]
                return hidden
            case "LSTM":
                return recur(w["gates"], x)[:, -1]
            case "BiLSTM":
                both = recur(w["gates"], x)[:, -1], recur(w["backward gates"], x[:, ::-1])[:, -1]
                return biased(jnp.concatenate(both, axis=1)) @ w["a"]
            case "CNN-LSTM":
                return recur(w["gates"], act(convolve(w["a"], x)))[:, -1]
            case "AM-LSTM":
                hidden = recur(w["gates"], x)
                context = (jax.nn.softmax(jnp.tanh(biased(hidden) @ w["a"]) @ w["score"], axis=1) * hidden).sum(axis=1)
                return biased(jnp.concatenate([context, hidden[:, -1]], axis=1)) @ w["b"]
        x = biased(x) @ w["a"] + w["places"]  # one pre-norm transformer layer with four heads, read at the last step
        q, k, v = jnp.split((biased(jax.nn.standardize(x)) @ w["qkv"]).reshape(*x.shape[:2], 12, -1), 3, axis=2)
        last = x[:, -1] + jax.nn.dot_product_attention(q[:, -1:], k, v).reshape(len(x), -1)
        return last + biased(act(biased(jax.nn.standardize(last)) @ w["b"])) @ w["c"]


def loss(network, batch, key):
    windows, duties, penalty = batch
    decay = 0 if key is None else penalty * sum((one**2).sum() for one in network.w.values())
    return (((network(windows) - duties) ** 2).sum(axis=1) + decay) / 2


def fit_peer(kind: str, windows, duties, seed: int, epochs: int, rate: float, penalty: float, pretraining=None):
    """A function from windows to duties. `pretraining` holds windows and duties of another plant, to learn first."""
    network = Peer.initial(kind, *windows.shape[1:], duties.shape[1], seed)
    scaling, level, size = input_scaling(windows), duties.mean(axis=0), duties.std(axis=0)
    for x, y in [*filter(None, [pretraining]), (windows, duties)]:
        rows = network_input(x, *scaling, x.shape[1]), (y - y.mean(axis=0)) / size, np.full(len(x), penalty)
        network = train(network, loss, rows, Schedule(epochs, 32, rate), seed).network
    run = FixedBatchRunner(Peer.__call__, network)
    return lambda x: run(network_input(x, *scaling, x.shape[1])) * size + level
