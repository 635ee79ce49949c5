"""The scikit-learn face that all models share."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from lablag._utils.arrays import Floats
from lablag.models.predictors import Predictor


def as_windows(estimator: BaseEstimator, X: ArrayLike, *, reset: bool) -> Floats:
    """Check X and shape it (samples, steps, tags). A plain table is one step; `n_features_in_` counts tags."""
    if not hasattr(X, "shape"):
        X = np.asarray(X)
    if len(np.shape(X)) != 3:
        return validate_data(estimator, X, reset=reset, dtype=np.float64)[:, None, :]
    windows = np.asarray(X)
    rows = validate_data(estimator, windows.reshape(-1, windows.shape[2]), reset=reset, dtype=np.float64)
    return rows.reshape(windows.shape)


def as_target(estimator: BaseEstimator, y: ArrayLike | None, rows: Floats) -> Floats:
    """Check y, in which NaN marks an unlabelled row."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None")
    target = column_or_1d(y, dtype=np.float64, warn=True)
    check_consistent_length(rows, target)
    if np.isinf(target).any() or np.isnan(target).all():
        raise ValueError("Input y contains infinity, or only NaN: at least one row needs a finite label")
    return target


def chosen_settings(estimator: BaseEstimator, presets: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Those of its `preset`, but for any that are not None."""
    given = {name: value for name, value in estimator.get_params().items() if value is not None}
    if (preset := given.pop("preset", None)) not in presets:
        raise ValueError(f"unknown preset {preset!r}: choose from {', '.join(presets)}")
    return presets[preset] | given


def with_steps(windows: Floats, steps: int) -> Floats:
    """The newest `steps` of each window. A short window is padded with its oldest step."""
    return np.pad(windows[:, -steps:], ((0, 0), (max(0, steps - windows.shape[1]), 0), (0, 0)), mode="edge")


class WindowEstimator(BaseEstimator):
    """The base of estimators that take windows of shape (samples, steps, tags).

    Subclasses declare their parameters as dataclass fields, with `eq=False` and `repr=False` so that estimators stay
    hashable and print as scikit-learn's do. A subclass's `fit` sets `n_steps_` last, which marks it as fitted.
    """

    n_steps_: int

    def _windows(self, X: ArrayLike) -> Floats:
        """Check X against the training data, and give its windows the number of steps that those had."""
        check_is_fitted(self, "n_steps_")
        return with_steps(as_windows(self, X, reset=False), self.n_steps_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class WindowRegressor(RegressorMixin, WindowEstimator, ABC):
    """A regressor on (samples, steps, tags), with samples in time order. A NaN target marks an unlabelled row.

    After `fit`, `predictor_` is the trained model, and `diagnostics_` holds what the report shows of it, as JSON.
    """

    predictor_: Predictor
    diagnostics_: dict[str, Any]

    @abstractmethod
    def _train(self, windows: Floats, y: Floats) -> Predictor:
        """Learn from checked inputs. At least one row is labelled."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        windows = as_windows(self, X, reset=True)
        target = as_target(self, y, windows)
        self.diagnostics_ = {}
        self.predictor_ = self._train(windows, target)
        self.n_steps_ = windows.shape[1]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        windows = self._windows(X)
        return self.predictor_.predict(windows)
