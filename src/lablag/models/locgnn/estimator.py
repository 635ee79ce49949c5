"""LOCGNN as a scikit-learn estimator with several outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from lablag._utils.arrays import Floats, evenly
from lablag.flowsheet.description import Flowsheet
from lablag.flowsheet.wiring import CONNECTIONS, Wiring, wire
from lablag.models.base import as_windows
from lablag.models.evidence import EvidenceFit
from lablag.models.inference import input_scaling, named_weights, network_input
from lablag.models.locgnn.network import BlockNetwork, summed_loss, with_late
from lablag.models.locgnn.predictor import PlantPredictor, at_every_step, balance_terms
from lablag.models.predictors import flat
from lablag.models.training import Schedule, train

MOST_WINDOWS = 4096


@dataclass(eq=False, repr=False)
class LOCGNN(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """An LSTM for each block of a flowsheet. X is (samples, steps, tags) in time order, and y is (samples, duties).

    Parameters
    ----------
    flowsheet : A `Flowsheet`, or its file. Its duties are y's columns, in which NaN marks a missing reading.
    tags : The names of X's tags. By default they are the flowsheet's `inputs`.
    hidden : Units in each block's LSTM.
    epochs, batch_size, learning_rate : Of Adam. The epoch that does best on the newest rows is kept.
    penalty : Eq. 22's weight decay.
    linear_start : Learn only what each block's linear energy balance misses. False gives the paper's network.
    without : Connections to cut, for the paper's ablations: any of "links", "recycles" and "shared".
    random_state : Seeds the first weights and the order of the batches.
    """

    flowsheet: Any = None
    tags: Sequence[str] | None = None
    hidden: int = 16
    epochs: int = 60
    batch_size: int = 32
    learning_rate: float = 0.005
    penalty: float = 3e-3
    linear_start: bool = True
    without: str | Sequence[str] = ()
    random_state: int = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_scalar(self.hidden, "hidden", Integral, min_val=1, max_val=256)
        check_scalar(self.penalty, "penalty", Real, min_val=0)
        schedule = Schedule(self.epochs, self.batch_size, self.learning_rate)
        wiring, windows, duties = self._wiring(), as_windows(self, X, reset=True), np.asarray(y, float)
        duties = duties.reshape(len(duties), -1)
        if (*duties.shape, windows.shape[2]) != (len(windows), len(wiring.duties), len(wiring.tags)):
            raise ValueError(f"X needs {len(wiring.tags)} tags, and y its rows and {len(wiring.duties)} duties")
        rows = np.flatnonzero(~np.isnan(duties).all(axis=1))
        rows = rows[evenly(len(rows), MOST_WINDOWS)]
        windows, duties = windows[rows], duties[rows]
        if np.isinf(duties).any() or np.isnan(duties).all(axis=0).any():
            raise ValueError("y contains infinity, or a duty with no reading")

        scaling, level, size = input_scaling(windows), np.nanmean(duties, axis=0), np.nanstd(duties, axis=0)
        size[size == 0] = 1
        duties = (duties - level) / size  # Eq. 31, but from the training rows alone
        gains, intercepts = self._start(wiring, network_input(windows, *scaling, windows.shape[1]), duties)
        untrained = PlantPredictor(wiring, *scaling, level, size, gains, intercepts, size, self.hidden, {})
        x, start, _ = untrained.network_inputs(windows)
        unit = np.nanstd(duties - start[:, -1], axis=0) + 1e-4
        targets = np.nan_to_num(duties), ~np.isnan(duties), np.full(len(x), float(self.penalty))
        network = BlockNetwork.initial(wiring, self.hidden, self.random_state)
        data = x, start, np.tile(unit, (len(x), 1)), *targets
        trained = train(network, summed_loss, data, schedule, self.random_state)
        self.predictor_ = replace(untrained, unit=unit, weights=named_weights(trained.network))
        self.diagnostics_ = {"curves": trained.curves}
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "predictor_")
        return self.predictor_.predict(as_windows(self, X, reset=False))

    def _wiring(self) -> Wiring:
        sheet = Flowsheet.of(self.flowsheet)
        without = self.without.split(",") if isinstance(self.without, str) else self.without
        if not set(without) <= set(CONNECTIONS):
            raise ValueError(f"without may name {', '.join(CONNECTIONS)}, not {self.without!r}")
        return wire(sheet, sheet.inputs if self.tags is None else list(self.tags), without)

    def _start(self, wiring: Wiring, x: Floats, duties: Floats) -> tuple[list[Floats], Floats]:
        """Eqs. 8-14 with learned coefficients. A link carries the estimate of its duty, never the reading."""
        series, start = np.asarray(with_late(x)), np.zeros((*x.shape[:2], duties.shape[1]))
        gains: list[Floats] = [np.empty(0)] * duties.shape[1]
        intercepts = np.zeros(duties.shape[1])
        for block in wiring.blocks:
            terms = balance_terms(block, series, start)
            lags, own = np.indices(terms.shape[1:]).reshape(2, -1)
            for duty in block.duties:
                gains[duty] = np.zeros(terms.shape[1:])
                if self.linear_start and len(own):
                    fit = EvidenceFit.of(flat(terms), duties[:, duty], [own, lags], drifting=False)
                    gains[duty], intercepts[duty] = fit.coefficients.reshape(terms.shape[1:]), fit.intercept
                start[..., duty] = intercepts[duty] + at_every_step(terms, gains[duty])
        return gains, intercepts
