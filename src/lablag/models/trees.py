"""XGBoost's boosted trees and random forest, started from a linear fit because trees cannot extrapolate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from lablag._utils.arrays import Floats
from lablag.models.base import WindowRegressor
from lablag.models.linear import linear_start
from lablag.models.predictors import LinearPredictor, TreePredictor, flat


def grow_trees(
    windows: Floats, y: Floats, start: LinearPredictor, rounds: int, settings: dict[str, Any]
) -> TreePredictor:
    """Grow trees with XGBoost's `settings` on the residuals of `start`, using the labelled rows."""
    labelled = ~np.isnan(y)
    residuals = y[labelled] - start.predict(windows[labelled])
    unit = float(residuals.std()) or 1.0
    rows = xgboost.DMatrix(flat(windows[labelled]).astype(np.float32), residuals / unit, nthread=1)
    booster = xgboost.train({"nthread": 1, "base_score": 0.0, "max_bin": 64, **settings}, rows, rounds)
    return TreePredictor(start, bytes(booster.save_raw("ubj")), unit)


@dataclass(eq=False, repr=False)
class BoostedTrees(WindowRegressor):
    """XGBoost's gradient-boosted trees, trained on the residuals of a ridge fit.

    Parameters
    ----------
    n_estimators : int, default=150
        The number of trees.
    max_depth : int, default=3
        The greatest depth of a tree.
    learning_rate : float, default=0.04
        The factor that shrinks each tree's output.
    subsample : float, default=0.7
        The share of the rows that each tree sees.
    colsample_bytree : float, default=0.4
        The share of the features that each tree sees.
    min_child_weight : float, default=8
        The fewest rows in a leaf.
    linear_start : bool, default=True
        Whether the trees correct a ridge fit, since they cannot extrapolate. Otherwise they start from the mean.
    random_state : int, default=0
        The seed of the sampling of rows and features.

    Attributes
    ----------
    predictor_ : Predictor
        The trained model, which is all that a saved sensor keeps.

    Examples
    --------
    >>> import numpy as np
    >>> from lablag.models import BoostedTrees
    >>> X = np.random.default_rng(0).normal(size=(200, 4, 3))
    >>> y = 2 * X[:, -1, 0] - X[:, 0, 1]
    >>> model = BoostedTrees(n_estimators=10).fit(X[:150], y[:150])
    >>> model.score(X[150:], y[150:]) > 0.9
    True
    """

    n_estimators: int = 150
    max_depth: int = 3
    learning_rate: float = 0.04
    subsample: float = 0.7
    colsample_bytree: float = 0.4
    min_child_weight: float = 8
    linear_start: bool = True
    random_state: int = 0

    def _train(self, windows: Floats, y: Floats) -> TreePredictor:
        """Fit the linear start, and boost trees on its residuals."""
        settings = self.get_params()
        start = linear_start(windows, y, enabled=settings.pop("linear_start"))
        return grow_trees(windows, y, start, settings.pop("n_estimators"), settings)


@dataclass(eq=False, repr=False)
class Forest(WindowRegressor):
    """A random forest, trained on the residuals of a ridge fit.

    XGBoost grows it, so that it can be saved without pickle.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_depth : int, default=7
        The greatest depth of a tree.
    subsample : float, default=0.63
        The share of the rows that each tree sees.
    colsample_bynode : float, default=0.3
        The share of the features that each split chooses from.
    min_child_weight : float, default=5
        The fewest rows in a leaf.
    linear_start : bool, default=True
        Whether the trees correct a ridge fit, since they cannot extrapolate. Otherwise they start from the mean.
    random_state : int, default=0
        The seed of the sampling of rows and features.

    Attributes
    ----------
    predictor_ : Predictor
        The trained model, which is all that a saved sensor keeps.

    Examples
    --------
    >>> import numpy as np
    >>> from lablag.models import Forest
    >>> X = np.random.default_rng(0).normal(size=(200, 4, 3))
    >>> y = 2 * X[:, -1, 0] - X[:, 0, 1]
    >>> model = Forest(n_estimators=10).fit(X[:150], y[:150])
    >>> model.score(X[150:], y[150:]) > 0.9
    True
    """

    n_estimators: int = 100
    max_depth: int = 7
    subsample: float = 0.63
    colsample_bynode: float = 0.3
    min_child_weight: float = 5
    linear_start: bool = True
    random_state: int = 0

    def _train(self, windows: Floats, y: Floats) -> TreePredictor:
        """Fit the linear start, and grow a forest on its residuals as one round of parallel trees."""
        settings = self.get_params()
        start = linear_start(windows, y, enabled=settings.pop("linear_start"))
        settings |= {"num_parallel_tree": settings.pop("n_estimators"), "learning_rate": 1.0, "reg_lambda": 1e-5}
        return grow_trees(windows, y, start, 1, settings)
