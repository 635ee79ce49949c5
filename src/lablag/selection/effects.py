"""The target as a sum of smooth effects of the chosen tags, and the evidence that another tag adds to them.

The nearest-neighbour test draws hundreds of surrogates to show a p-value of 0.005. A search over every tag and lag
needs 1e-6, so significance comes from this model's score test instead, whose tail is known.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import fdtrc

from lablag._utils.arrays import Floats
from lablag._utils.splines import quantile_spline
from lablag.selection.samples import Input, Samples, powers, tamed
from lablag.selection.whitening import Whitening

# A test tries the first 1, 2, 4 and 6 powers, and splits its allowance for false alarms among them.
ORDERS, SHARES = np.array([1, 2, 4, 6]), np.array([0.55, 0.25, 0.12, 0.08])
_HUBER = 2.0  # times the third quartile of the errors' sizes: 2.3 standard deviations if they are normal
_RIDGE = 1e-9
_MOST_ROUNDS, _SETTLED = 8, 0.04
_NOTHING_LEFT = 1e-9  # of the target's variance; an error below this is rounding


class Effect(NamedTuple):
    """A curve of one input with `size` free numbers, or the product of two inputs."""

    inputs: tuple[Input, ...]
    size: int = 1

    @property
    def tags(self) -> set[int]:
        return {one.tag for one in self.inputs}

    def columns(self, samples: Samples) -> Floats:
        values = [samples.values(one) for one in self.inputs]
        if len(values) == 1:
            return quantile_spline(values[0], self.size)(values[0]) if self.size > 1 else values[0][:, None]
        one, other = (np.column_stack([v - v.mean(), np.tanh(4 * (v - np.median(v)))]) for v in values)
        one, other = one - one.mean(axis=0), other - other.mean(axis=0)
        return (one[:, [0, 1, 0, 1]] * other[:, [0, 1, 1, 0]])[:, : self.size]


def inverse_root(gram: Floats, floor: Floats) -> Floats:
    """(..., columns, columns): turns columns into orthonormal ones, in order. One that adds nothing becomes 0."""
    return np.linalg.inv(np.linalg.cholesky(gram + floor[..., None] * np.eye(gram.shape[-1])))


@dataclass(frozen=True)
class Model:
    samples: Samples
    effects: tuple[Effect, ...]
    whitening: Whitening
    y: Floats  # with wild values cut down
    columns: tuple[Floats, ...]  # of each effect
    basis: Floats  # (samples, free numbers): whitened and orthonormal
    errors: Floats  # whitened
    coefficients: Floats

    @classmethod
    def empty(cls, samples: Samples) -> Self:
        return cls._solved(samples, (), Whitening.none(), samples.y, ()).settled()

    @classmethod
    def _solved(
        cls, samples: Samples, effects: Sequence[Effect], whitening: Whitening, y: Floats, columns: Sequence[Floats]
    ) -> Self:
        white, white_y = whitening(np.column_stack([np.zeros(len(y)), *columns])), whitening(y)
        gram = white.T @ white
        root = np.linalg.cholesky(gram + np.diag(_RIDGE * (gram.diagonal() + 1)))
        inverse = solve_triangular(root, np.eye(len(root)), lower=True)
        basis = (white @ inverse.T)[:, 1:]
        weights = white_y @ basis
        errors, coefficients = white_y - basis @ weights, weights @ inverse[1:, 1:]
        return cls(samples, tuple(effects), whitening, y, tuple(columns), basis, errors, coefficients)

    def having(self, effects: Sequence[Effect]) -> Self:
        """Other effects under the same whitening, so that losses can be compared."""
        known = dict(zip(self.effects, self.columns, strict=True))
        columns = [known[effect] if effect in known else effect.columns(self.samples) for effect in effects]
        return self._solved(self.samples, effects, self.whitening, self.y, columns)

    def settled(self) -> Self:
        """With the whitening, and what counts as wild, learned from its own errors."""
        model = self
        for _ in range(_MOST_ROUNDS):
            fitted = sum(model.contributions(), np.zeros(len(self.y)))
            left: Floats = self.samples.y - fitted
            left = left if self.samples.mostly_one_value else tamed(left, float((model.y - fitted).mean()), 2.5)
            last, whitening = model.whitening, Whitening.learn(left)
            model = self._solved(self.samples, self.effects, whitening, fitted + left, self.columns)
            if np.abs(whitening.weights - last.weights).max() < _SETTLED:
                break
        return model

    def contributions(self) -> list[Floats]:
        ends = np.cumsum([columns.shape[1] for columns in self.columns], dtype=int)
        return [
            columns @ self.coefficients[end - columns.shape[1] : end]
            for columns, end in zip(self.columns, ends, strict=True)
        ]

    @property
    def tags(self) -> list[int]:
        return list(dict.fromkeys(one.tag for effect in self.effects for one in effect.inputs))

    @property
    def freedom(self) -> int:
        return len(self.y) - self.basis.shape[1] - np.count_nonzero(self.whitening.weights)

    @property
    def unexplained(self) -> float:
        return float(self.errors @ self.errors) + _NOTHING_LEFT * len(self.y)

    @cached_property
    def pull(self) -> Floats:
        """The errors as tests see them. Upsets are cut down as in Huber's fit, or they would drown everything else."""
        pull = self.errors
        for _ in range(0 if self.samples.mostly_one_value else 2):
            pull = pull.clip(*np.multiply([-1, 1], _HUBER * np.quantile(np.abs(pull), 0.75) or np.inf))
            pull = pull - pull.mean() - self.basis @ (pull @ self.basis)
        return pull

    @property
    def total_pull(self) -> float:
        return float(self.pull @ self.pull) + _NOTHING_LEFT * len(self.y)

    def _new_part(self, columns: Floats) -> Floats:
        """(samples, candidates, columns) -> (candidates, columns, samples): white, orthonormal, beyond the basis."""
        white = self.whitening(columns)
        floor = 1e-7 * np.einsum("ncp,ncp->cp", white, white) + 1e-9
        flat = white.reshape(len(white), -1)
        new = (flat - self.basis @ (self.basis.T @ flat)).reshape(white.shape).transpose(1, 2, 0).copy()
        return inverse_root(new @ new.transpose(0, 2, 1), floor) @ new

    def loss_with(self, effect: Effect) -> float:
        """Schwarz's criterion for this model and one more effect, less a constant."""
        columns = effect.columns(self.samples)
        gain = ((self._new_part(columns[:, None]) @ self.errors) ** 2).sum()
        extra = sum(bool(one.time_constant or one.blur) for one in effect.inputs) * 2 + columns.shape[1]
        count = len(self.y)
        return float(count * np.log(max(self.unexplained - gain, 1e-12)) + extra * np.log(count))

    def log_p(self, columns: Floats) -> Floats:
        """For (samples, candidates, columns): the log p-value that each candidate adds nothing to this model."""
        usable = (max(columns.shape[2], 1) >= ORDERS) & (max(self.freedom // 8, 1) >= ORDERS)
        orders, freedom = ORDERS[usable], np.maximum(self.freedom - ORDERS[usable], 1)
        new = self._new_part(columns)
        gains = ((new @ self.pull) ** 2).cumsum(axis=1)[:, orders - 1]
        # Where the errors are large just where the candidate is, chance alone gives more than the usual gain.
        leverage = (new * new).cumsum(axis=1)[:, orders - 1]
        inflation = np.maximum(leverage @ self.pull**2 / orders * len(self.y) / self.total_pull, 1)
        ratio = gains / np.maximum(self.total_pull - gains, 1e-12) / inflation
        p = fdtrc(orders, freedom, ratio * freedom / orders)
        logs = np.where(p > 1e-300, np.log(np.maximum(p, 1e-300)), np.minimum(-freedom / 2 * np.log1p(ratio), -690))
        return (logs - np.log(SHARES[usable])).min(axis=1)

    def log_p_of(self, effect: Effect) -> float:
        """Of an effect at inputs that are already known."""
        if len(effect.inputs) == 1:
            return float(self.log_p(powers(self.samples.values(effect.inputs[0]))[:, None])[0])
        return float(self.log_p(effect._replace(size=4).columns(self.samples)[:, None])[0])
