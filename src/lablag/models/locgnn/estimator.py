"""LOCGNN as a scikit-learn estimator with several outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, Self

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
from lablag.models.locgnn.network import BlockNetwork, summed_loss, with_delayed
from lablag.models.locgnn.predictor import PlantPredictor, apply_lagged_gains, balance_terms
from lablag.models.locgnn.pruning import prune_lstms
from lablag.models.predictors import flat
from lablag.models.training import Schedule, train

MOST_WINDOWS = 4096


@dataclass(eq=False, repr=False)
class LOCGNN(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A network that estimates a plant's duties, with an LSTM for each block wired as the flowsheet is.

    Parameters
    ----------
    flowsheet : Flowsheet, path or dict
        The flowsheet, its TOML file, or that file's content. Its duties are the columns of y.
    tags : sequence of str, optional
        The names of the tags in X. By default they are the flowsheet's `inputs`.
    hidden : int, default=16
        The number of units in each block's LSTM, from 1 to 256.
    epochs : int, default=60
        The most passes over the windows. The epoch that does best on the newest rows is kept.
    batch_size : int, default=32
        The number of windows in a step of Adam.
    learning_rate : float, default=0.005
        Adam's first learning rate, which is halved on a plateau.
    penalty : float, default=0.003
        The weight decay of the paper's Eq. 22.
    linear_start : bool, default=True
        Whether the network learns only the residuals of each block's linear energy balance. False gives the paper's
        network.
    without : str or sequence of str, default=()
        The connections to cut, for the paper's ablations: any of "links", "recycles" and "shared".
    random_state : int, default=0
        The seed of the first weights and of the order of the batches.
    lstms : {"auto", "always"}, default="auto"
        With "auto", a block keeps its LSTM only if that cuts the RMSE of its linear start by 5% on the newest eighth of
        the rows, which the LSTMs are not trained on. Without `linear_start`, every block keeps its LSTM.

    Attributes
    ----------
    predictor_ : PlantPredictor
        The trained model, which is all that a saved sensor keeps.
    diagnostics_ : dict
        The loss "curves", as the report shows them, and the "lstms": for each block, whether its LSTM was "kept", and
        the "rmse_ratio" with it to without it on the newest rows.
    n_features_in_ : int
        The number of tags.

    Examples
    --------
    >>> import numpy as np
    >>> from lablag.models import LOCGNN
    >>> flowsheet = {
    ...     "production": "feed",
    ...     "blocks": {"heater": {"duties": [{"tag": "Q", "unit": "kW", "utility": "none"}]}},
    ...     "streams": {"feed": {"flow": {"tag": "feed", "unit": "t/h"}, "to": "heater"}},
    ... }
    >>> X = np.random.default_rng(0).normal(size=(60, 2, 1))
    >>> model = LOCGNN(flowsheet, hidden=2, epochs=1).fit(X, 3 * X[:, -1])
    >>> model.score(X, 3 * X[:, -1]) > 0.9
    True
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
    lstms: Literal["auto", "always"] = "auto"

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit each block's linear energy balance, train the network on its residuals, and keep what helps.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of readings in time order, each with its oldest step first. A plain table is one step.
        y : array-like of shape (samples, duties)
            The duties, in the flowsheet's order. NaN marks a missing reading.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import LOCGNN
        >>> flowsheet = {
        ...     "production": "feed",
        ...     "blocks": {"heater": {"duties": [{"tag": "Q", "unit": "kW", "utility": "none"}]}},
        ...     "streams": {"feed": {"flow": {"tag": "feed", "unit": "t/h"}, "to": "heater"}},
        ... }
        >>> X = np.random.default_rng(0).normal(size=(60, 2, 1))
        >>> model = LOCGNN(flowsheet, hidden=2, epochs=1).fit(X, 3 * X[:, -1])
        >>> len(model.diagnostics_["curves"]["training"])
        1
        """
        check_scalar(self.hidden, "hidden", Integral, min_val=1, max_val=256)
        check_scalar(self.penalty, "penalty", Real, min_val=0)
        if self.lstms not in ("auto", "always"):
            raise ValueError(f"lstms must be auto or always, not {self.lstms!r}")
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
        newest = slice(len(rows) - int(len(rows) * schedule.validation_share), None)
        held_out = windows[newest], duties[newest]
        duties = (duties - level) / size  # Eq. 31, but from the training rows alone
        gains, intercepts = self._fit_balances(wiring, network_input(windows, *scaling, windows.shape[1]), duties)
        untrained = PlantPredictor(wiring, *scaling, level, size, gains, intercepts, size, self.hidden, {})
        x, start, _ = untrained.network_inputs(windows)
        unit = np.nanstd(duties - start[:, -1], axis=0) + 1e-4
        targets = np.nan_to_num(duties), ~np.isnan(duties), np.full(len(x), float(self.penalty))
        network = BlockNetwork.initial(wiring, self.hidden, self.random_state)
        data = x, start, np.tile(unit, (len(x), 1)), *targets
        trained = train(network, summed_loss, data, schedule, self.random_state)
        whole = replace(untrained, output_scale=unit, weights=named_weights(trained.network))
        self.predictor_, lstms = prune_lstms(whole, *held_out, keep_all=self.lstms == "always" or not self.linear_start)
        self.diagnostics_ = {"curves": trained.curves, "lstms": lstms}
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Estimate every duty for each window.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of the tags that `fit` saw. One with too few steps is padded with its oldest step.

        Returns
        -------
        ndarray of shape (samples, duties)
            The duties, in the units that `fit` saw.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import LOCGNN
        >>> flowsheet = {
        ...     "production": "feed",
        ...     "blocks": {"heater": {"duties": [{"tag": "Q", "unit": "kW", "utility": "none"}]}},
        ...     "streams": {"feed": {"flow": {"tag": "feed", "unit": "t/h"}, "to": "heater"}},
        ... }
        >>> X = np.random.default_rng(0).normal(size=(60, 2, 1))
        >>> model = LOCGNN(flowsheet, hidden=2, epochs=0).fit(X, 3 * X[:, -1])
        >>> model.predict(X[:5]).shape
        (5, 1)
        """
        check_is_fitted(self, "predictor_")
        return self.predictor_.predict(as_windows(self, X, reset=False))

    def _wiring(self) -> Wiring:
        """Work out the network's connections from the flowsheet, less those named in `without`."""
        sheet = Flowsheet.of(self.flowsheet)
        without = self.without.split(",") if isinstance(self.without, str) else self.without
        if not set(without) <= set(CONNECTIONS):
            raise ValueError(f"without may name {', '.join(CONNECTIONS)}, not {self.without!r}")
        return wire(sheet, sheet.inputs if self.tags is None else list(self.tags), without)

    def _fit_balances(self, wiring: Wiring, x: Floats, duties: Floats) -> tuple[list[Floats], Floats]:
        """Fit each block's linear energy balance (Eqs. 8-14), and give each duty's gains and intercept.

        A link carries the estimate of its duty, never the reading.
        """
        series, start = np.asarray(with_delayed(x)), np.zeros((*x.shape[:2], duties.shape[1]))
        gains: list[Floats] = [np.empty(0)] * duties.shape[1]
        intercepts = np.zeros(duties.shape[1])
        for block in wiring.blocks:
            terms = balance_terms(block, series, start)
            lags, term_numbers = np.indices(terms.shape[1:]).reshape(2, -1)
            for duty in block.duties:
                gains[duty] = np.zeros(terms.shape[1:])
                if self.linear_start and len(term_numbers):
                    fit = EvidenceFit.of(flat(terms), duties[:, duty], [term_numbers, lags], drifting=False)
                    gains[duty], intercepts[duty] = fit.coefficients.reshape(terms.shape[1:]), fit.intercept
                start[..., duty] = intercepts[duty] + apply_lagged_gains(terms, gains[duty])
        return gains, intercepts
