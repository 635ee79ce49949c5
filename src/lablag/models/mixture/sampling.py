"""Hamiltonian Monte Carlo from the variational fit, alternating with updates of it (Eqs. 13-16 and 30-33).

The variational distribution is here a normal one in the sampler's coordinates. Its covariance is the mass matrix.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc import hmc

from lablag._utils.arrays import Floats
from lablag._utils.threads import thread_map
from lablag.models.compilation import compilation_cache
from lablag.models.mixture.chains import describe_chains

TARGET_ACCEPTANCE = 0.7
_BLOCK = 25  # the most transitions in one compiled call
_STARTS, _TRANSITIONS = 16, 3  # in each round of alternation
_FEWEST_ROUNDS, _MOST_ROUNDS = 6, 40
_SMOOTHING = 0.8  # of the divergence, whose estimate is noisy
_WARM_UP_BLOCKS = 5
_PATH_LENGTH = 2.3  # standard deviations. Nearer to pi, a path only mirrors its start and says nothing of the spread
_MOST_LEAPFROG_STEPS = 24
_LEAST_CURVATURE = 0.04  # relative to the variational fit's
_JITTER = (0.7, 1.15)  # of the step size, so that a chain cannot stick where the curvature is high


class Transitions(NamedTuple):
    """The record of a few transitions of several chains, in whitened coordinates, with a row for each chain.

    A chain's first entry in `points` and `log_densities` is its start.
    """

    points: Floats
    log_densities: Floats
    acceptance: Floats
    divergent: Floats
    first_gradient: Floats


@jax.jit
def _run_chain(
    posterior: Any, centre: Any, root: Any, start: Any, step: Any, leapfrog_steps: Any, count: Any, seed: Any
) -> Any:
    """Run `count` Hamiltonian transitions of one chain, and give the fields of `Transitions` for it."""

    def log_density(white: Any) -> Any:
        """Give the log posterior density at a point in whitened coordinates."""
        return posterior.log_density(centre + root @ white)

    kernel, key, mass = hmc.build_kernel(), jax.random.key(seed), jnp.ones_like(start)

    def transition(turn: Any, carried: Any) -> Any:
        """Make one transition, and write it into the record."""
        state, run = carried
        state, info = kernel(jax.random.fold_in(key, turn), state, log_density, step[turn], mass, leapfrog_steps[turn])
        entries = (state.position, state.logdensity, info.acceptance_rate, info.is_divergent, state.logdensity_grad)
        return state, tuple(column.at[turn].set(entry) for column, entry in zip(run, entries, strict=True))

    # The first transition has a step of 0, and only evaluates the start. So the density is compiled once, not twice.
    first = hmc.HMCState(start, np.float32(-1e30), jnp.zeros_like(start))
    points, numbers = jnp.zeros((len(step), len(start)), start.dtype), jnp.zeros_like(step)
    empty = points, numbers, numbers, numbers > 0, points
    *run, gradients = jax.lax.fori_loop(0, count + 1, transition, (first, empty))[1]
    return *run, gradients[0]


@dataclass
class HamiltonianSampler:
    """A Hamiltonian Monte Carlo sampler that first refines the variational distribution, as VMSTMR does.

    `posterior` is a JAX tree with a method `log_density` of `size` coordinates.
    """

    posterior: Any
    size: int
    random: np.random.Generator
    acceptance: list[float] = field(default_factory=list)  # of each round and block
    divergence: list[float] = field(default_factory=list)  # L_VM, smoothed, after each round

    def __post_init__(self) -> None:
        self.centre: Floats = np.zeros(self.size)
        self.root: Floats = np.eye(self.size)
        self.step, self.length, self.gradients = 1.8 * self.size**-0.25, _PATH_LENGTH, 0

    @property
    def leapfrog_steps(self) -> int:
        """Give the number of leapfrog steps that covers the path length at the present step size."""
        return int(np.clip(round(self.length / self.step / np.mean(_JITTER)), 1, _MOST_LEAPFROG_STEPS))

    def sample(self, chains: int, draws: int, tolerance: float) -> tuple[Floats, dict[str, Any]]:
        """Alternate, warm up and sample, and give the draws (chains, draws, size) with their diagnostics as JSON."""
        with compilation_cache():
            self._run(np.zeros((1, self.size)), 0)
        self._set_mass_from_curvature()
        settled = self._alternate(tolerance)
        points: Floats = 1.3 * self.random.normal(size=(chains, self.size))
        for block in range(_WARM_UP_BLOCKS):
            run = self._run(points, _BLOCK)
            self._adapt(run, 2 / (2 + block))
            points = run.points[:, -1]
        adapting, runs = len(self.acceptance), []
        for _ in range(-(-draws // _BLOCK)):
            runs.append(self._run(points, _BLOCK))
            self.acceptance.append(float(runs[-1].acceptance.mean()))
            points = runs[-1].points[:, -1]
        kept = self.centre + np.concatenate([run.points[:, 1:] for run in runs], axis=1)[:, :draws] @ self.root.T
        diagnostics = describe_chains(kept, int(sum(run.divergent.sum() for run in runs)), settled=settled)
        return kept, diagnostics | {
            "acceptance": float(np.mean(self.acceptance[adapting:])),
            "step_size": self.step,
            "leapfrog_steps": self.leapfrog_steps,
            "gradients": self.gradients,
            "acceptance_history": self.acceptance,
            "adapting_for": adapting,
            "divergence_history": self.divergence,
        }

    def _run(self, starts: Floats, count: int) -> Transitions:
        """Run `count` transitions from each start, on several threads."""
        shape = len(starts), _BLOCK + 1
        shared = jax.device_put((self.centre.astype(np.float32), self.root.astype(np.float32)))
        steps = (self.step * self.random.uniform(*_JITTER, shape)).astype(np.float32)
        leapfrog_steps = np.rint(self.leapfrog_steps * self.random.uniform(0.7, 1.3, shape)).astype(np.int32).clip(1)
        steps[:, 0], leapfrog_steps[:, 0] = 0, 1
        seeds = self.random.integers(2**32, size=len(starts), dtype=np.uint32)
        self.gradients += int(leapfrog_steps[:, : count + 1].sum())

        def advance(rows: Any) -> list[list[Floats]]:
            """Run the chains with these numbers, one after another."""
            calls = (
                (starts[row].astype(np.float32), steps[row], leapfrog_steps[row], np.int32(count), seeds[row])
                for row in rows
            )
            return [list(map(np.asarray, _run_chain(self.posterior, *shared, *call))) for call in calls]

        parts = thread_map(advance, np.array_split(np.arange(len(starts)), min(len(starts), 4)))
        columns = zip(*(one for part in parts for one in part), strict=True)
        *by_turn, gradient = (np.array(column, float) for column in columns)
        points, logs, acceptance, divergent = (column[:, : count + 1] for column in by_turn)
        return Transitions(points, logs, np.nan_to_num(acceptance[:, 1:]), divergent[:, 1:], np.nan_to_num(gradient))

    def _set_mass_from_curvature(self) -> None:
        """Set the mass matrix from the posterior's curvature, which has the correlations that the fit ignores."""
        above, below = (self._run(way * 0.7 * np.eye(self.size), 0).first_gradient for way in (1, -1))
        curvature = (below - above) / 1.4
        eigenvalues, eigenvectors = np.linalg.eigh((curvature + curvature.T) / 2)
        self.root = eigenvectors / np.sqrt(np.where(eigenvalues > 0, eigenvalues.clip(_LEAST_CURVATURE), 0.25))

    def _alternate(self, tolerance: float) -> bool:
        """Alternate transitions from q with steps of q down the gradient of Eq. 16, and tell if Eq. 33 was met."""
        for turn in range(_MOST_ROUNDS):
            half = self.random.normal(size=(_STARTS // 2, self.size))
            run = self._run(np.concatenate([half, -half]), _TRANSITIONS)
            self._adapt(run, 1.0)
            first, last = run.points[:, 0], run.points[:, -1]
            f = run.log_densities + (run.points**2).sum(axis=2) / 2  # log p - log q, up to a constant
            f_first, f_last = np.nan_to_num(f, nan=-1e6, neginf=-1e6).T[[0, -1]]
            estimate = float(np.mean(f_last - f_first))
            self.divergence.append(
                estimate if turn < 2 else _SMOOTHING * self.divergence[-1] + (1 - _SMOOTHING) * estimate
            )
            # The bound's own gradient, the pull toward where the chains ended, and how the start sways that end.
            advantage = (f_last - f_last.mean())[:, None]
            by_centre = -run.first_gradient - last + advantage * first
            by_log_scale = -run.first_gradient * first - last**2 + advantage * (first**2 - 1)
            rate = 0.5 / (1 + turn / 3) / (1 + np.sqrt(f_last.var() / 2))
            self.centre = self.centre - self.root @ (rate * by_centre.mean(axis=0)).clip(-0.5, 0.5)
            self.root = self.root * np.exp(-(rate / 2 * by_log_scale.mean(axis=0)).clip(-0.2, 0.2))
            changes = np.abs(np.diff(self.divergence[-3:]))
            if turn + 1 >= _FEWEST_ROUNDS and changes.max() < tolerance * max(self.divergence[-1], 1):
                return True
        return False

    def _adapt(self, run: Transitions, gain: float) -> None:
        """Adapt the step size toward the target acceptance, and lengthen the path if draws stay correlated.

        The step changes by a tenth for each 0.1 that acceptance is off, as in the paper.
        """
        self.acceptance.append(float(run.acceptance.mean()))
        self.step *= float(np.exp(gain * (self.acceptance[-1] - TARGET_ACCEPTANCE)))
        if run.points.shape[1] > _BLOCK:
            scatter = run.points - run.points.mean(axis=(0, 1))
            autocovariance = (scatter[:, 1:] * scatter[:, :-1]).mean(axis=(0, 1))
            autocorrelation = autocovariance / ((scatter**2).mean(axis=(0, 1)) + 1e-12)
            self.length *= 1.15 if autocorrelation.max() > 0.75 else 1.0
