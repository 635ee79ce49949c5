"""The mixture as a scikit-learn classifier of grades: a regression on each grade's place in their order."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from lablag._utils.arrays import Floats, Ints, nearest_grade
from lablag.models.base import as_windows, with_steps
from lablag.models.mixture.regressor import StudentTMixtureRegressor
from lablag.models.mixture.variational import Variational

_ROWS_AT_ONCE = 4096
_RARE = 0.1  # of the labels


class _GradeRegressor(StudentTMixtureRegressor):
    def _mended(self, fit: Variational) -> Variational:
        """A robust fit takes a rare grade for outliers, so such a grade is given a component of its own."""
        y = fit.data.y
        grades, counts = np.unique(y, return_counts=True)
        for grade in grades[(counts < _RARE * len(y)) & (counts > 2) & (self.n_components is None)]:
            fitted = (fit.responsibilities * (fit.gains @ fit.data.design)).sum(axis=0)[: len(y)]
            if np.median(np.abs(fitted - y)[y == grade]) > np.diff(grades).min() / 2:
                own = np.pad(y == grade, (0, len(fit.data.x) - len(y)))
                start = np.vstack([fit.responsibilities * ~own, own])
                fit = Variational(fit.data, start, np.zeros(len(fit.shared_gains)), fit.fixed_freedom).run(30, 1e-4)
        return fit


class StudentTMixtureClassifier(ClassifierMixin, BaseEstimator):
    """Grades, as numbers or words, from a `StudentTMixtureRegressor`, which is `regressor_` after `fit`.

    A missing label marks an unlabelled row. The parameters not listed here are the regressor's.

    Parameters
    ----------
    order : The grades from lowest to highest. By default they are sorted.
    rule : "likeliest", or "round" for the paper's Eq. 38, which rounds the regression's mean.
    """

    def __init__(
        self,
        n_components: int | None = None,
        order: Sequence[Any] | None = None,
        rule: str = "likeliest",
        max_components: int = 12,
        inference: str = "auto",
        degrees_of_freedom: float | None = None,
        max_features: int = 8,
        chains: int = 4,
        draws: int = 500,
        tolerance: float = 0.1,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.order = order
        self.rule = rule
        self.max_components = max_components
        self.inference = inference
        self.degrees_of_freedom = degrees_of_freedom
        self.max_features = max_features
        self.chains = chains
        self.draws = draws
        self.tolerance = tolerance
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        windows, settings = as_windows(self, X, reset=True), self.get_params()
        if settings.pop("rule") not in ("likeliest", "round"):
            raise ValueError(f"rule must be 'likeliest' or 'round', not {self.rule!r}")
        if y is None:
            raise ValueError("StudentTMixtureClassifier requires y to be passed, but the target y is None")
        labels = column_or_1d(np.array(y, object) if isinstance(y, list) else y, warn=True)
        labelled = ~pd.isna(labels)
        if not labelled.any() or (labels.dtype.kind == "f" and np.isinf(labels).any()):
            raise ValueError("Input y contains infinity, or only NaN: at least one row needs a grade")
        given, order = np.asarray(labels[labelled].tolist()), settings.pop("order")
        if order is None:
            check_classification_targets(labels if labelled.all() and not isinstance(y, list) else given)
        self.classes_ = np.unique(given if order is None else order)
        ranked = pd.Index(self.classes_ if order is None else order)
        if not ranked.is_unique or (ranked.get_indexer(pd.Index(given)) < 0).any():
            raise ValueError(f"order must name each grade once, and y has {np.unique(given).tolist()}")
        self._places: Ints = ranked.get_indexer(pd.Index(self.classes_))
        places = np.full(len(labels), np.nan)
        places[labelled] = 1 + ranked.get_indexer(pd.Index(given))
        self.regressor_ = _GradeRegressor(**settings).fit(windows, places)
        self.n_components_, self.chain_ = self.regressor_.n_components_, self.regressor_.chain_
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Columns follow `classes_`."""
        windows, parts = self._windows(X), []
        for start in range(0, len(windows), _ROWS_AT_ONCE):
            distribution = self.regressor_.mixture_.distribution(windows[start : start + _ROWS_AT_ONCE], unrounded=True)
            below = [distribution.cdf(place + 0.5) for place in range(1, len(self.classes_))]
            parts.append(np.diff([0 * distribution.centres[0], *below], axis=0, append=1).T)
        return np.concatenate(parts).clip(0)[:, self._places]

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        if self.rule == "round":
            values = self._regressor.predict(self._windows(X))
            return self.classes_[np.argsort(self._places)][nearest_grade(values, len(self.classes_)) - 1]
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_mode(self, X: ArrayLike) -> Ints:
        return self._regressor.predict_mode(self._windows(X))

    def unusualness(self, X: ArrayLike) -> Floats:
        return self._regressor.unusualness(self._windows(X))

    @property
    def _regressor(self) -> StudentTMixtureRegressor:
        check_is_fitted(self, "regressor_")
        return self.regressor_

    def _windows(self, X: ArrayLike) -> Floats:
        steps = self._regressor.n_steps_
        return with_steps(as_windows(self, X, reset=False), steps)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
