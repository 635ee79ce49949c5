"""Trained models as a saved sensor keeps them: arrays and a `predict` method, with no heavy import."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lablag._utils.arrays import Floats
from lablag.storage.stored import Stored

if TYPE_CHECKING:
    from xgboost import Booster


class Predictor(Stored, ABC):
    """A trained model that can be saved. A row's prediction must not depend on the rows that come with it."""

    @abstractmethod
    def predict(self, windows: Floats) -> Floats:
        """Give one prediction for each window of (samples, steps, tags), in which the oldest step is first."""


def flat(windows: Floats) -> Floats:
    """Flatten windows of shape (samples, steps, tags) into a table of shape (samples, steps * tags)."""
    return windows.reshape(len(windows), math.prod(windows.shape[1:]))


@dataclass
class LinearPredictor(Predictor, type_id="linear-predictor"):
    """A trained linear model, with a coefficient for each step of each tag."""

    coefficients: Floats  # (steps * tags,)
    intercept: float

    def predict(self, windows: Floats) -> Floats:
        return flat(windows) @ self.coefficients + self.intercept


@dataclass
class TreePredictor(Predictor, type_id="tree-predictor"):
    """A linear fit, together with XGBoost trees that were trained on its residuals."""

    start: LinearPredictor
    trees: bytes  # XGBoost's own binary JSON
    output_scale: float  # of the trees' output

    @cached_property
    def booster(self) -> "Booster":
        """Load the trees into XGBoost, on first use."""
        from xgboost import Booster

        return Booster({"nthread": 1}, model_file=bytearray(self.trees))  # see lablag._utils.threads

    def predict(self, windows: Floats) -> Floats:
        correction = self.booster.inplace_predict(flat(windows).astype(np.float32), validate_features=False)
        return self.start.predict(windows) + self.output_scale * correction.astype(np.float64)


@dataclass
class ExternalPredictor(Predictor, type_id="external-predictor"):
    """A user's own fitted scikit-learn regressor, which sees each window as one flat row."""

    estimator: Any

    def predict(self, windows: Floats) -> Floats:
        return np.asarray(self.estimator.predict(flat(windows).astype(np.float64)), float).reshape(len(windows))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Share it between copies of a sensor, since it never changes and may be large."""
        return self
