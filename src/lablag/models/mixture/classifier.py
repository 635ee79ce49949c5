"""The mixture as a scikit-learn classifier of grades: a regression on each grade's place in their order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from lablag._utils.arrays import Floats, Ints, nearest_grade
from lablag.models.base import WindowEstimator, as_windows
from lablag.models.mixture.regressor import StudentTMixtureRegressor
from lablag.models.mixture.variational import VariationalFit

_ROWS_AT_ONCE = 4096
_RARE_SHARE = 0.1  # of the labels


class _GradeRegressor(StudentTMixtureRegressor):
    """The mixture regressor for a target that is a grade's rank, which takes care of rare grades."""

    def _revise_fit(self, fit: VariationalFit) -> VariationalFit:
        """Give a component of its own to each rare grade that the robust fit took for outliers."""
        y = fit.data.y
        grades, counts = np.unique(y, return_counts=True)
        for grade in grades[(counts < _RARE_SHARE * len(y)) & (counts > 2) & (self.n_components is None)]:
            fitted = (fit.responsibilities * (fit.gains @ fit.data.design)).sum(axis=0)[: len(y)]
            if np.median(np.abs(fitted - y)[y == grade]) > np.diff(grades).min() / 2:
                of_grade = np.pad(y == grade, (0, len(fit.data.x) - len(y)))
                start = np.vstack([fit.responsibilities * ~of_grade, of_grade])
                fit = VariationalFit(fit.data, start, np.zeros(len(fit.shared_gains)), fit.fixed_freedom).run(30, 1e-4)
        return fit


@dataclass(eq=False, repr=False)
class StudentTMixtureClassifier(ClassifierMixin, WindowEstimator):
    """A classifier of ordered grades, which fits a Student-t mixture regression to each grade's rank.

    Grades may be numbers or words.

    Parameters
    ----------
    n_components : int, optional
        The number of components. By default the variational bound chooses it.
    order : sequence, optional
        The grades from lowest to highest. By default they are sorted.
    rule : {"likeliest", "round"}, default="likeliest"
        Whether to predict the likeliest grade, or to round the regression's mean as the paper's Eq. 38 does.
    max_components : int, default=12
        The most components to choose, up to 64.
    inference : {"auto", "hmc", "variational"}, default="auto"
        "hmc" is the paper's alternation of variational Bayes and Hamiltonian Monte Carlo. "auto" is that too, unless
        the data are too few to sample well or too many to sample in about a minute.
    degrees_of_freedom : float, optional
        The degrees of freedom of every Student-t distribution, above 1. By default they are learned. A very large
        number gives a Gaussian mixture.
    max_features : int, default=8
        The most features that windows are reduced to, and tables of more than 32 columns or of too few rows.
    chains : int, default=4
        The number of the sampler's chains.
    draws : int, default=500
        The number of draws kept from each chain.
    tolerance : float, default=0.1
        The change at which the alternation stops (Eq. 33), as a share of the divergence, or in nats once that is below
        1.
    random_state : int or None, default=0
        The seed of the starts and of the sampler.

    Attributes
    ----------
    classes_ : ndarray
        The grades, sorted.
    regressor_ : StudentTMixtureRegressor
        The regression on the ranks, which count from 1.
    n_components_ : int
        The number of components.
    chain_ : dict or None
        The sampler's acceptance, effective sample size, R-hat, divergences and whether it converged, or None if it did
        not run.

    Examples
    --------
    >>> import numpy as np
    >>> from lablag.models import StudentTMixtureClassifier
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> X[100:] += 8  # a second operating mode
    >>> grades = np.repeat(["normal", "severe"], 100)
    >>> model = StudentTMixtureClassifier(2, inference="variational").fit(X, grades)
    >>> model.predict([[0, 0], [8, 8]]).tolist()
    ['normal', 'severe']
    """

    n_components: int | None = None
    order: Sequence[Any] | None = None
    rule: str = "likeliest"
    max_components: int = 12
    inference: str = "auto"
    degrees_of_freedom: float | None = None
    max_features: int = 8
    chains: int = 4
    draws: int = 500
    tolerance: float = 0.1
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the mixture to the grades' ranks.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of readings in time order, each with its oldest step first. A plain table is one step.
        y : array-like of shape (samples,)
            The grades. None or NaN marks an unlabelled row.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import StudentTMixtureClassifier
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> X[100:] += 8  # a second operating mode
        >>> grades = np.repeat(["normal", "severe"], 100)
        >>> model = StudentTMixtureClassifier(2, inference="variational").fit(X, grades)
        >>> model.classes_.tolist()
        ['normal', 'severe']
        """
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
        self.n_steps_ = windows.shape[1]
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Give each grade's probability for each row.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of the tags that `fit` saw. One with too few steps is padded with its oldest step.

        Returns
        -------
        ndarray of shape (samples, grades)
            The probabilities, with columns in the order of `classes_`.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import StudentTMixtureClassifier
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> X[100:] += 8  # a second operating mode
        >>> grades = np.repeat(["normal", "severe"], 100)
        >>> model = StudentTMixtureClassifier(2, inference="variational").fit(X, grades)
        >>> (model.predict_proba([[8, 8]]) > 0.9).tolist()
        [[False, True]]
        """
        windows, parts = self._windows(X), []
        for start in range(0, len(windows), _ROWS_AT_ONCE):
            distribution = self.regressor_.mixture_.distribution(windows[start : start + _ROWS_AT_ONCE], unrounded=True)
            below = [distribution.cdf(place + 0.5) for place in range(1, len(self.classes_))]
            parts.append(np.diff([0 * distribution.centres[0], *below], axis=0, append=1).T)
        return np.concatenate(parts).clip(0)[:, self._places]

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict each row's grade, by the `rule`.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of the tags that `fit` saw. One with too few steps is padded with its oldest step.

        Returns
        -------
        ndarray of shape (samples,)
            The grades.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import StudentTMixtureClassifier
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> X[100:] += 8  # a second operating mode
        >>> grades = np.repeat(["normal", "severe"], 100)
        >>> model = StudentTMixtureClassifier(2, inference="variational").fit(X, grades)
        >>> model.predict([[0, 0]]).tolist()
        ['normal']
        """
        if self.rule == "round":
            windows = self._windows(X)
            values = self.regressor_.predict(windows)
            return self.classes_[np.argsort(self._places)][nearest_grade(values, len(self.classes_)) - 1]
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_mode(self, X: ArrayLike) -> Ints:
        """Give each row's likeliest operating mode, from the inputs alone.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of the tags that `fit` saw. One with too few steps is padded with its oldest step.

        Returns
        -------
        ndarray of int of shape (samples,)
            The modes, numbered from 0.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import StudentTMixtureClassifier
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> X[100:] += 8  # a second operating mode
        >>> grades = np.repeat(["normal", "severe"], 100)
        >>> model = StudentTMixtureClassifier(2, inference="variational").fit(X, grades)
        >>> sorted(model.predict_mode([[0, 0], [8, 8]]).tolist())
        [0, 1]
        """
        windows = self._windows(X)
        return self.regressor_.predict_mode(windows)

    def unusualness(self, X: ArrayLike) -> Floats:
        """Measure how unusual each row's inputs are for its likeliest mode.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of the tags that `fit` saw. One with too few steps is padded with its oldest step.

        Returns
        -------
        ndarray of shape (samples,)
            The share of the mode, from 0 to 1, that lies nearer to the mode's centre than the row does.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import StudentTMixtureClassifier
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> X[100:] += 8  # a second operating mode
        >>> grades = np.repeat(["normal", "severe"], 100)
        >>> model = StudentTMixtureClassifier(2, inference="variational").fit(X, grades)
        >>> (model.unusualness([[0, 0], [-9, 9]]) > 0.99).tolist()
        [False, True]
        """
        windows = self._windows(X)
        return self.regressor_.unusualness(windows)
