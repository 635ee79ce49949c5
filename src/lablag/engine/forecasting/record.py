"""How a target's forecasts fared against its lab results, and the weights and the interval that follow from that."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats, Ints
from lablag.engine import intervals
from lablag.engine.feedback import FeedbackState, MemberState
from lablag.engine.target import normal_multiple
from lablag.storage.stored import Stored
from lablag.timeline.table import RollingTable

# Until results say otherwise, the free response and the inputs' expected moves count whole, and reversion not at all.
_PRIOR_WEIGHTS, _PRIOR_STD = np.array([1.0, 1.0, 0.0]), 0.3
_MOST_WEIGHTS = np.array([1.5, 1.5, 1.0])
_FADING = 0.5 ** (1 / 300)  # for each result
_CAP, _FEWEST_TO_CAP = 4.0, 5  # root mean squares; results


@dataclass
class Outlook(Stored, type_id="outlook"):
    """What is known at some steps of a target's value a horizon later, on the internal scale.

    Each of the `stages` adds one term to the one before. They are the present estimate; that with the free response;
    that with the effect of the inputs' expected moves; and the mean of the latest results.
    """

    stages: Floats  # (rows, 4)
    variance: Floats  # of a result about the third stage, as the models give it

    @classmethod
    def unknown(cls, count: int) -> Self:
        """Give rows for which there was no forecast."""
        return cls(np.full((count, len(_PRIOR_WEIGHTS) + 1), np.nan), np.full(count, np.nan))

    def put(self, rows: slice | Ints, other: Outlook, its_rows: slice | Ints = slice(None)) -> None:
        """Copy some rows of another outlook into these rows."""
        self.stages[rows], self.variance[rows] = other.stages[its_rows], other.variance[its_rows]

    def forecast(self, weights: Floats) -> Floats:
        """Add the weighted terms to the present estimate."""
        return self.stages[:, 0] + np.vecdot(np.diff(self.stages), weights)


@dataclass
class ForecastRecord(RollingTable, type_id="forecast-record"):
    """One row for each row of a target's feedback: what was forecast for that result, and the state that it left."""

    products: Floats  # (rows, 4, 4): fading sums of products of the three terms and the error
    count: Floats
    weights: Floats  # (rows, 3): of the terms
    outlook: Outlook
    # The forecast as a blend of one, so that its interval follows the same rule as the estimate's. A result counts as
    # sampled when its forecast was made.
    errors: FeedbackState

    @classmethod
    def start(cls, coverage: float) -> Self:
        """Give the state before any result."""
        errors = FeedbackState.start([], [MemberState()], normal_multiple(coverage), 0)
        size = len(_PRIOR_WEIGHTS) + 1
        return cls(0, np.zeros((1, size, size)), np.zeros(1), _PRIOR_WEIGHTS[None].copy(), Outlook.unknown(1), errors)

    def rewrite(self, start: int, feedback: FeedbackState, outlook: Outlook, ahead: int, coverage: float) -> None:
        """Replace the rows from `start` on by those of `feedback`, for which `outlook` is what had been forecast."""
        self.drop_newest(len(self) - start)
        if not len(outlook.variance):
            return
        rows, errors = self.grow(len(outlook.variance)), self.errors
        self.outlook.put(rows, outlook)
        errors.sampled[rows], errors.reported[rows] = feedback.sampled[rows] - ahead, feedback.reported[rows]
        errors.value[rows] = feedback.measured[rows] + feedback.signed_effect[rows]
        errors.outlier[rows], errors.weights[rows] = feedback.outlier[rows], 1.0
        self._learn_weights(rows)
        errors.member_means[rows, 0] = outlook.forecast(self.weights[errors.state_before(rows)])
        errors.member_variances[rows, 0] = outlook.variance
        intervals.absorb(errors, rows, coverage)

    def _learn_weights(self, rows: slice) -> None:
        """Regress the errors on the terms, with a prior that fades as results come."""
        terms = np.diff(self.outlook.stages[rows])
        errors = self.errors.value[rows] - self.outlook.stages[rows, 0] - terms @ _PRIOR_WEIGHTS
        for row, both in enumerate(np.column_stack([terms, errors]), rows.start):
            products, count = self.products[row - 1], self.count[row - 1]
            if not (self.errors.outlier[row] or np.isnan(both[-1])):
                cap = _CAP * np.sqrt(products[-1, -1] / count) + 1e-6 if count > _FEWEST_TO_CAP else np.inf
                capped = both * min(1.0, cap / (abs(both[-1]) + 1e-12))
                products, count = _FADING * products + np.outer(capped, capped), _FADING * count + 1
            self.products[row], self.count[row] = products, count
        products = self.products[rows]
        penalty = products[:, -1, -1] / np.maximum(self.count[rows], 1) / _PRIOR_STD**2 + 1e-9
        system = products[:, :-1, :-1] + penalty[:, None, None] * np.eye(len(_PRIOR_WEIGHTS))
        changes = np.linalg.solve(system, products[:, :-1, -1:])[..., 0]
        self.weights[rows] = (_PRIOR_WEIGHTS + changes).clip(0, _MOST_WEIGHTS)
