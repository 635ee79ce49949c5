"""What is left of a model after training: all that a saved sensor keeps, and light to import."""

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
    """A trained model. A row's prediction must not depend on which other rows come with it."""

    @abstractmethod
    def predict(self, windows: Floats) -> Floats:
        """(samples, steps, tags), oldest step first -> (samples,)."""


def flat(windows: Floats) -> Floats:
    """(samples, steps, tags) -> (samples, steps * tags)."""
    return windows.reshape(len(windows), math.prod(windows.shape[1:]))


@dataclass
class LinearPredictor(Predictor, type_id="linear-predictor"):
    coefficients: Floats  # (steps * tags,)
    intercept: float

    def predict(self, windows: Floats) -> Floats:
        return flat(windows) @ self.coefficients + self.intercept


@dataclass
class TreePredictor(Predictor, type_id="tree-predictor"):
    """Trees that correct a linear fit."""

    start: LinearPredictor
    trees: bytes  # XGBoost's own binary JSON
    unit: float  # of the trees' output

    @cached_property
    def booster(self) -> "Booster":
        from xgboost import Booster

        return Booster({"nthread": 1}, model_file=bytearray(self.trees))  # see lablag._utils.threads

    def predict(self, windows: Floats) -> Floats:
        correction = self.booster.inplace_predict(flat(windows).astype(np.float32), validate_features=False)
        return self.start.predict(windows) + self.unit * correction.astype(np.float64)


@dataclass
class ExternalPredictor(Predictor, type_id="external-predictor"):
    """A user's own fitted scikit-learn regressor, which sees each window as one flat row."""

    estimator: Any

    def predict(self, windows: Floats) -> Floats:
        return np.asarray(self.estimator.predict(flat(windows).astype(np.float64)), float).reshape(len(windows))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Share it between copies of a sensor, since it never changes and may be large."""
        return self
