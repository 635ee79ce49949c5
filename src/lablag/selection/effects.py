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
from lablag.selection.samples import LaggedTag, SelectionData, powers, winsorize
from lablag.selection.whitening import Whitening

# A test tries the first 1, 2, 4 and 6 powers, and splits its allowance for false alarms among them.
ORDERS, ORDER_WEIGHTS = np.array([1, 2, 4, 6]), np.array([0.55, 0.25, 0.12, 0.08])
_HUBER = 2.0  # times the third quartile of the errors' sizes: 2.3 standard deviations if they are normal
_RIDGE = 1e-9
_MOST_ROUNDS, _TOLERANCE = 8, 0.04
_RESIDUAL_FLOOR = 1e-9  # of the target's variance; an error below this is rounding


class Effect(NamedTuple):
    """One term of the additive model: a spline of one lagged tag, or a product of two, with `size` coefficients."""

    inputs: tuple[LaggedTag, ...]
    size: int = 1

    @property
    def tags(self) -> set[int]:
        """Give the tags that the effect uses."""
        return {one.tag for one in self.inputs}

    def columns(self, samples: SelectionData) -> Floats:
        """Give the effect's columns of the design matrix, of shape (samples, size)."""
        values = [samples.values(one) for one in self.inputs]
        if len(values) == 1:
            return quantile_spline(values[0], self.size)(values[0]) if self.size > 1 else values[0][:, None]
        one, other = (np.column_stack([v - v.mean(), np.tanh(4 * (v - np.median(v)))]) for v in values)
        one, other = one - one.mean(axis=0), other - other.mean(axis=0)
        return (one[:, [0, 1, 0, 1]] * other[:, [0, 1, 1, 0]])[:, : self.size]


def inverse_root(gram: Floats, floor: Floats) -> Floats:
    """Give the inverse Cholesky factor of each Gram matrix, which makes its columns orthonormal in order.

    `floor` is added to the diagonal, so that a column that adds nothing becomes 0.
    """
    return np.linalg.inv(np.linalg.cholesky(gram + floor[..., None] * np.eye(gram.shape[-1])))


@dataclass(frozen=True)
class AdditiveModel:
    """A fit of the target as a sum of effects, by least squares on whitened series."""

    samples: SelectionData
    effects: tuple[Effect, ...]
    whitening: Whitening
    y: Floats  # with outliers clipped
    columns: tuple[Floats, ...]  # of each effect
    basis: Floats  # (samples, coefficients): whitened and orthonormal
    residuals: Floats  # whitened
    coefficients: Floats

    @classmethod
    def empty(cls, samples: SelectionData) -> Self:
        """Fit the model that has no effects."""
        return cls._solved(samples, (), Whitening.none(), samples.y, ()).reweighted()

    @classmethod
    def _solved(
        cls,
        samples: SelectionData,
        effects: Sequence[Effect],
        whitening: Whitening,
        y: Floats,
        columns: Sequence[Floats],
    ) -> Self:
        """Fit the effects' coefficients under a given whitening."""
        white, white_y = whitening(np.column_stack([np.zeros(len(y)), *columns])), whitening(y)
        gram = white.T @ white
        root = np.linalg.cholesky(gram + np.diag(_RIDGE * (gram.diagonal() + 1)))
        inverse = solve_triangular(root, np.eye(len(root)), lower=True)
        basis = (white @ inverse.T)[:, 1:]
        weights = white_y @ basis
        residuals, coefficients = white_y - basis @ weights, weights @ inverse[1:, 1:]
        return cls(samples, tuple(effects), whitening, y, tuple(columns), basis, residuals, coefficients)

    def with_effects(self, effects: Sequence[Effect]) -> Self:
        """Fit other effects under the same whitening, so that losses can be compared."""
        known = dict(zip(self.effects, self.columns, strict=True))
        columns = [known[effect] if effect in known else effect.columns(self.samples) for effect in effects]
        return self._solved(self.samples, effects, self.whitening, self.y, columns)

    def without(self, effect: Effect) -> Self:
        """Fit all the effects but this one, under the same whitening."""
        return self.with_effects([other for other in self.effects if other != effect])

    def without_tag(self, tag: int) -> Self:
        """Fit the effects in which this tag has no part, under their own whitening."""
        return self.with_effects([effect for effect in self.effects if tag not in effect.tags]).reweighted()

    def reweighted(self) -> Self:
        """Refit until the whitening and the clipping of outliers agree with the model's own residuals."""
        model = self
        for _ in range(_MOST_ROUNDS):
            fitted = sum(model.contributions(), np.zeros(len(self.y)))
            raw_residuals: Floats = self.samples.y - fitted
            if not self.samples.mostly_one_value:
                raw_residuals = winsorize(raw_residuals, float((model.y - fitted).mean()), 2.5)
            last, whitening = model.whitening, Whitening.learn(raw_residuals)
            model = self._solved(self.samples, self.effects, whitening, fitted + raw_residuals, self.columns)
            if np.abs(whitening.weights - last.weights).max() < _TOLERANCE:
                break
        return model

    def contributions(self) -> list[Floats]:
        """Give each effect's part of the fitted values."""
        ends = np.cumsum([columns.shape[1] for columns in self.columns], dtype=int)
        return [
            columns @ self.coefficients[end - columns.shape[1] : end]
            for columns, end in zip(self.columns, ends, strict=True)
        ]

    @property
    def tags(self) -> list[int]:
        """List the tags that the effects use, in order of first use."""
        return list(dict.fromkeys(one.tag for effect in self.effects for one in effect.inputs))

    @property
    def freedom(self) -> int:
        """Give the residual degrees of freedom."""
        return len(self.y) - self.basis.shape[1] - np.count_nonzero(self.whitening.weights)

    @property
    def sum_of_squares(self) -> float:
        """Give the sum of squares of the whitened residuals."""
        return float(self.residuals @ self.residuals) + _RESIDUAL_FLOOR * len(self.y)

    @cached_property
    def robust_residuals(self) -> Floats:
        """Give the residuals that tests use, clipped as in Huber's fit so that upsets do not drown the rest."""
        clipped = self.residuals
        for _ in range(0 if self.samples.mostly_one_value else 2):
            clipped = clipped.clip(*np.multiply([-1, 1], _HUBER * np.quantile(np.abs(clipped), 0.75) or np.inf))
            clipped = clipped - clipped.mean() - self.basis @ (clipped @ self.basis)
        return clipped

    @property
    def robust_sum_of_squares(self) -> float:
        """Give the sum of squares of the robust residuals."""
        return float(self.robust_residuals @ self.robust_residuals) + _RESIDUAL_FLOOR * len(self.y)

    def _orthonormalise(self, columns: Floats) -> Floats:
        """Whiten each candidate's columns, and make them orthonormal to the model's and to each other.

        The argument is (samples, candidates, columns), and the result (candidates, columns, samples).
        """
        white = self.whitening(columns)
        floor = 1e-7 * np.einsum("ncp,ncp->cp", white, white) + 1e-9
        flat = white.reshape(len(white), -1)
        new = (flat - self.basis @ (self.basis.T @ flat)).reshape(white.shape).transpose(1, 2, 0).copy()
        return inverse_root(new @ new.transpose(0, 2, 1), floor) @ new

    def loss_with(self, effect: Effect) -> float:
        """Give Schwarz's criterion (BIC) for this model with one more effect, less a constant."""
        columns = effect.columns(self.samples)
        gain = ((self._orthonormalise(columns[:, None]) @ self.residuals) ** 2).sum()
        extra = sum(bool(one.time_constant or one.half_width) for one in effect.inputs) * 2 + columns.shape[1]
        count = len(self.y)
        return float(count * np.log(max(self.sum_of_squares - gain, 1e-12)) + extra * np.log(count))

    def log_p(self, columns: Floats) -> Floats:
        """Give the score test's log p-value that each candidate adds nothing to this model.

        `columns` has the shape (samples, candidates, columns).
        """
        usable = (max(columns.shape[2], 1) >= ORDERS) & (max(self.freedom // 8, 1) >= ORDERS)
        orders, freedom = ORDERS[usable], np.maximum(self.freedom - ORDERS[usable], 1)
        new = self._orthonormalise(columns)
        gains = ((new @ self.robust_residuals) ** 2).cumsum(axis=1)[:, orders - 1]
        # Where the errors are large just where the candidate is, chance alone gives more than the usual gain.
        leverage = (new * new).cumsum(axis=1)[:, orders - 1]
        residuals, total = self.robust_residuals, self.robust_sum_of_squares
        inflation = np.maximum(leverage @ residuals**2 / orders * len(self.y) / total, 1)
        ratio = gains / np.maximum(total - gains, 1e-12) / inflation
        p = fdtrc(orders, freedom, ratio * freedom / orders)
        logs = np.where(p > 1e-300, np.log(np.maximum(p, 1e-300)), np.minimum(-freedom / 2 * np.log1p(ratio), -690))
        return (logs - np.log(ORDER_WEIGHTS[usable])).min(axis=1)

    def log_p_of(self, effect: Effect) -> float:
        """Give the log p-value that an effect adds nothing, with no allowance for the search that found it."""
        if len(effect.inputs) == 1:
            return float(self.log_p(powers(self.samples.values(effect.inputs[0]))[:, None])[0])
        return float(self.log_p(effect._replace(size=4).columns(self.samples)[:, None])[0])
