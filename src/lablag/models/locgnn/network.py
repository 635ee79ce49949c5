"""The LOCGNN network. Equation numbers are those of its paper.

Inside, samples are the last axis: each gate is then one stretch of memory.
"""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lablag._utils.arrays import Floats
from lablag.flowsheet.wiring import Wiring
from lablag.models.inference import uniform_weights


def with_delayed(windows: Floats | Array) -> Floats | Array:
    """Append to the windows' tags the same tags one step late, as recycles need. The oldest step is repeated."""
    delayed = windows[:, np.arange(-1, windows.shape[1] - 1).clip(0)]
    return (jnp if isinstance(windows, Array) else np).concatenate([windows, delayed], axis=2)


def lstm(gates: Array, inputs: Array) -> Array:
    """Run an LSTM (Eqs. 15-20) on (steps, inputs, samples), and give its states (steps, hidden, samples).

    The rows of `gates` are the input, forget and output gates, and then the candidate.

    A sigmoid is written as a tanh, whose halved argument the weights absorb, so that all gates take one pass.
    """

    def step(state: tuple[Array, Array], now: Array) -> tuple[tuple[Array, Array], Array]:
        """Advance the hidden and cell states by one step."""
        activations = jnp.tanh(gates @ jnp.concatenate([now, state[0]]))
        input_gate, forget_gate, output_gate, candidate = jnp.split(activations, 4)
        cell = (0.5 + 0.5 * forget_gate) * state[1] + (0.5 + 0.5 * input_gate) * candidate
        hidden = (0.5 + 0.5 * output_gate) * jnp.tanh(cell)
        return (hidden, cell), hidden

    at_rest = jnp.zeros((len(gates) // 4, inputs.shape[2]), inputs.dtype)
    # Working the gates out again on the way back is quicker than storing them.
    checkpointed = jax.checkpoint(step, policy=jax.checkpoint_policies.dots_saveable, prevent_cse=False)
    return jax.lax.scan(checkpointed, (at_rest, at_rest), inputs)[1]


class BlockNetwork(eqx.Module):
    """The LOCGNN network, which has an LSTM for each block of a flowsheet and is wired as the blocks are."""

    wiring: Wiring = eqx.field(static=True)
    gates: tuple[Array, ...]  # for each block: (4 * hidden, bias + inputs + links + hidden)
    dense: Array  # (duties, hidden)
    offset: Array  # (duties,)

    @classmethod
    def initial(cls, wiring: Wiring, hidden: int, seed: int) -> Self:
        """Make an untrained network, whose correction is 0 and whose forget gates are mostly open."""
        random, gates = np.random.default_rng(seed), []
        for block in wiring.blocks:
            shape = 4 * hidden, 1 + len(block.inputs) + len(block.upstream) + hidden
            gates.append(np.array(uniform_weights(random, shape, 2 * hidden)))
            gates[-1][hidden : 2 * hidden, 0] = 0.5
        dense = np.zeros((len(wiring.duties), hidden), np.float32)
        return cls(wiring, *jax.device_put((tuple(gates), dense, dense[:, 0])))

    def __call__(self, windows: Array, start: Array, unit: Array) -> Array:
        """Give the standardised duties (samples, duties), as the linear estimates plus the LSTMs' corrections.

        `start` holds the linear estimates, of shape (samples, steps, duties), and `unit` scales the corrections.
        """
        series, duties = with_delayed(windows).transpose(2, 1, 0), list(start.transpose(2, 1, 0))
        for block, gates in zip(self.wiring.blocks, self.gates, strict=True):
            inputs = [*(series[tag] for tag in block.inputs), *(duties[duty] for duty in block.upstream)]
            hidden = lstm(gates, jnp.stack([jnp.ones_like(duties[0]), *inputs], axis=1))
            for duty in block.duties:
                correction = (self.dense[duty][:, None] * hidden).sum(axis=1) + self.offset[duty]  # Eq. 21
                duties[duty] = duties[duty] + unit[:, duty] * correction
        return jnp.stack([duty[-1] for duty in duties], axis=1)


def summed_loss(network: BlockNetwork, batch: tuple[Array, ...], key: Array | None) -> Array:
    """Give each row's loss (Eq. 22), summed over the duties.

    Links stay attached, so the gradients aggregate as in Eq. 23.
    """
    windows, start, unit, duties, known, penalty = batch
    errors = known * (network(windows, start, unit) - duties) / unit
    decay = 0 if key is None else penalty * sum((weights**2).sum() for weights in (*network.gates, network.dense))
    return ((errors**2).sum(axis=1) + decay) / 2
