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
    """Grow trees, with XGBoost's `settings`, on what `start` leaves of the labelled rows."""
    labelled = ~np.isnan(y)
    residuals = y[labelled] - start.predict(windows[labelled])
    unit = float(residuals.std()) or 1.0
    rows = xgboost.DMatrix(flat(windows[labelled]).astype(np.float32), residuals / unit, nthread=1)
    booster = xgboost.train({"nthread": 1, "base_score": 0.0, "max_bin": 64, **settings}, rows, rounds)
    return TreePredictor(start, bytes(booster.save_raw("ubj")), unit)


@dataclass(eq=False, repr=False)
class BoostedTrees(WindowRegressor):
    """Gradient-boosted trees. The settings have XGBoost's meanings."""

    n_estimators: int = 150
    max_depth: int = 3
    learning_rate: float = 0.04
    subsample: float = 0.7
    colsample_bytree: float = 0.4
    min_child_weight: float = 8
    linear_start: bool = True
    random_state: int = 0

    def _train(self, windows: Floats, y: Floats) -> TreePredictor:
        settings = self.get_params()
        start = linear_start(windows, y, enabled=settings.pop("linear_start"))
        return grow_trees(windows, y, start, settings.pop("n_estimators"), settings)


@dataclass(eq=False, repr=False)
class Forest(WindowRegressor):
    """A random forest, grown by XGBoost so that it can be saved without pickle."""

    n_estimators: int = 100
    max_depth: int = 7
    subsample: float = 0.63
    colsample_bynode: float = 0.3
    min_child_weight: float = 5
    linear_start: bool = True
    random_state: int = 0

    def _train(self, windows: Floats, y: Floats) -> TreePredictor:
        settings = self.get_params()
        start = linear_start(windows, y, enabled=settings.pop("linear_start"))
        settings |= {"num_parallel_tree": settings.pop("n_estimators"), "learning_rate": 1.0, "reg_lambda": 1e-5}
        return grow_trees(windows, y, start, 1, settings)
