"""The base classes and input checks that make every model a scikit-learn estimator."""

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
    """Check X and give it the shape (samples, steps, tags), in which a plain table is one step.

    The estimator's `n_features_in_` counts tags.
    """
    if not hasattr(X, "shape"):
        X = np.asarray(X)
    if len(np.shape(X)) != 3:
        return validate_data(estimator, X, reset=reset, dtype=np.float64)[:, None, :]
    windows = np.asarray(X)
    rows = validate_data(estimator, windows.reshape(-1, windows.shape[2]), reset=reset, dtype=np.float64)
    return rows.reshape(windows.shape)


def as_target(estimator: BaseEstimator, y: ArrayLike | None, rows: Floats) -> Floats:
    """Check y and give it as a vector, in which NaN marks an unlabelled row."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None")
    target = column_or_1d(y, dtype=np.float64, warn=True)
    check_consistent_length(rows, target)
    if np.isinf(target).any() or np.isnan(target).all():
        raise ValueError("Input y contains infinity, or only NaN: at least one row needs a finite label")
    return target


def resolve_preset(estimator: BaseEstimator, presets: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Give the settings of the estimator's `preset`, overridden by its parameters that are not None."""
    given = {name: value for name, value in estimator.get_params().items() if value is not None}
    if (preset := given.pop("preset", None)) not in presets:
        raise ValueError(f"unknown preset {preset!r}: choose from {', '.join(presets)}")
    return presets[preset] | given


def pad_to_steps(windows: Floats, steps: int) -> Floats:
    """Keep the newest `steps` steps of each window, and pad a shorter window with its oldest step."""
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
        return pad_to_steps(as_windows(self, X, reset=False), self.n_steps_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class WindowRegressor(RegressorMixin, WindowEstimator, ABC):
    """The base of regressors on windows of readings, whose subclasses implement `_train`.

    Attributes
    ----------
    predictor_ : Predictor
        The trained model, which is all that a saved sensor keeps.
    diagnostics_ : dict
        What the report shows of the fit, as JSON.
    n_features_in_ : int
        The number of tags.
    n_steps_ : int
        The number of steps in a training window.
    """

    predictor_: Predictor
    diagnostics_: dict[str, Any]

    @abstractmethod
    def _train(self, windows: Floats, y: Floats) -> Predictor:
        """Train a predictor on checked windows and targets, of which at least one is labelled."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train the model.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of readings in time order, each with its oldest step first. A plain table is one step.
        y : array-like of shape (samples,)
            The target. NaN marks an unlabelled row.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import Ridge
        >>> X = np.random.default_rng(0).normal(size=(200, 4, 3))
        >>> y = 2 * X[:, -1, 0] - X[:, 0, 1]
        >>> y[::2] = np.nan
        >>> Ridge().fit(X, y).n_steps_
        4
        """
        windows = as_windows(self, X, reset=True)
        target = as_target(self, y, windows)
        self.diagnostics_ = {}
        self.predictor_ = self._train(windows, target)
        self.n_steps_ = windows.shape[1]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predict the target for each window.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of the tags that `fit` saw. One with too few steps is padded with its oldest step.

        Returns
        -------
        ndarray of shape (samples,)
            The predictions, in the target's units.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import Ridge
        >>> X = np.random.default_rng(0).normal(size=(200, 4, 3))
        >>> y = 2 * X[:, -1, 0] - X[:, 0, 1]
        >>> Ridge().fit(X, y).predict(X[:5]).shape
        (5,)
        """
        windows = self._windows(X)
        return self.predictor_.predict(windows)
