"""A user's own scikit-learn regressor or pipeline, as a model on windows."""

from typing import Any

import numpy as np
from sklearn.base import clone

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError
from lablag.models.base import WindowRegressor
from lablag.models.predictors import ExternalPredictor, flat


class ExternalRegressor(WindowRegressor):
    """Fits a clone of any regressor to the labelled windows, each flattened to one row with its oldest band first."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def _train(self, windows: Floats, y: Floats) -> ExternalPredictor:
        labelled = ~np.isnan(y)
        try:
            (fitted := clone(self.estimator)).fit(flat(windows[labelled]), y[labelled])
        except ValueError as error:
            raise InputError(
                f"Your {type(self.estimator).__name__} could not be fitted to the centred and scaled results: {error}"
            ) from error
        return ExternalPredictor(fitted)
