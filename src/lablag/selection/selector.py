"""CMIM-GIEF as a scikit-learn selector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import validate_data

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError, suggest
from lablag.models.base import as_target
from lablag.selection.base import WindowSelector
from lablag.selection.gief import Selection
from lablag.selection.samples import SHARE_FOR_LAGS, SelectionData, standard_series


@dataclass(eq=False, repr=False)
class GIEFSelector(WindowSelector):
    """A selector that finds the compact set of columns that explain y, and their dead times, by CMIM-GIEF.

    `transform` only picks columns, and shifts none.

    Parameters
    ----------
    max_lag : int, default=60
        The longest dead time, in steps. It is cut to a fifth of the rows.
    false_discovery_rate : float, default=0.01
        The share of the chosen columns that may be there by chance.
    max_tags : int, default=30
        The most columns to choose.
    include : sequence of str or int, default=()
        The columns, by name or number, that are chosen whatever the data say.
    exclude : sequence of str or int, default=()
        The columns, by name or number, that are never chosen.
    dead_times : mapping, optional
        The least and greatest dead time of some columns, in steps, such as ``{"steam": (2, 10)}``.
    ordered : bool, default=True
        Whether the rows are in time order. Give False for independent rows, such as a table sorted by class. There are
        then no lags.
    min_tags : int, default=0
        The fewest columns to choose. If fewer pass the test, the next best make up this number, so that a pipeline's
        next step has columns.

    Attributes
    ----------
    support_ : ndarray of bool of shape (tags,)
        Which columns are chosen.
    dead_times_ : ndarray of int of shape (tags,)
        Each column's dead time, in steps, or 0 for an irrelevant one that is no candidate.
    candidates_ : ndarray of bool of shape (tags,)
        Which columns are likely to matter, but not certain enough to be chosen.
    worths_ : ndarray of shape (tags,)
        Each chosen or candidate column's share of the variance of y, and 0 for the others.
    p_values_ : ndarray of shape (tags,)
        The p-value that each chosen or candidate column adds nothing, and 1 for the others.
    scores_ : ndarray of shape (tags,)
        Each chosen column's CMIM score, in nats, and 0 for the others.
    classes_ : ndarray of str of shape (tags,)
        Each column's class of association: "strong", "interactive", "redundant", "irrelevant", or "" if excluded.
    stand_ins_ : ndarray of int of shape (tags,)
        The number of the chosen column that stands in for each, or -1.

    Examples
    --------
    >>> import numpy as np
    >>> from lablag.selection import GIEFSelector
    >>> X = np.random.default_rng(0).normal(size=(400, 4))
    >>> y = np.roll(X[:, 2], 5) + 0.3 * np.random.default_rng(1).normal(size=400)
    >>> selector = GIEFSelector(max_lag=10).fit(X, y)
    >>> selector.support_.tolist(), selector.dead_times_.tolist()
    ([False, False, True, False], [0, 0, 5, 0])
    """

    max_lag: int = 60
    false_discovery_rate: float = 0.01
    max_tags: int = 30
    include: Sequence[str | int] = ()
    exclude: Sequence[str | int] = ()
    dead_times: Mapping[str | int, tuple[int, int]] | None = None
    ordered: bool = True
    min_tags: int = 0

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Choose the columns, and find their dead times and classes of association.

        Parameters
        ----------
        X : array-like of shape (samples, tags) or (samples, steps, tags)
            Evenly spaced steps in time order, or windows of them. NaN is a missing reading.
        y : array-like of shape (samples,)
            The target. NaN marks an unlabelled row.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        InputError
            If `include`, `exclude` or `dead_times` names an unknown column, or cannot be met.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.selection import GIEFSelector
        >>> X = np.random.default_rng(0).normal(size=(400, 4))
        >>> y = np.roll(X[:, 2], 5) + 0.3 * np.random.default_rng(1).normal(size=400)
        >>> selector = GIEFSelector(max_lag=10).fit(X, y)
        >>> selector.classes_.tolist()
        ['irrelevant', 'irrelevant', 'strong', 'irrelevant']
        """
        check_scalar(self.max_lag, "max_lag", Integral, min_val=0)
        check_scalar(self.max_tags, "max_tags", Integral, min_val=1)
        check_scalar(self.min_tags, "min_tags", Integral, min_val=0, max_val=self.max_tags)
        check_scalar(
            self.false_discovery_rate, "false_discovery_rate", Real, min_val=0, max_val=1, include_boundaries="neither"
        )
        X = np.asarray(X) if isinstance(X, list) else X
        window = X.shape[1] if len(getattr(X, "shape", ())) == 3 else 0
        table = validate_data(
            self, np.reshape(X, (-1, X.shape[2])) if window else X, dtype=np.float64, ensure_all_finite="allow-nan"
        )
        target = as_target(self, y, table[:: window or 1])
        if not (self.ordered or window):
            rows = np.random.default_rng(0).permutation(len(table))
            table, target = table[rows], target[rows]
        labelled = np.flatnonzero(~np.isnan(target))
        longest = min(self.max_lag, window - 1) if window else self.max_lag * self.ordered
        earliest, latest = self._lag_bounds(table, longest)
        series = standard_series(pd.DataFrame(table).ffill(limit=2).to_numpy() if self.ordered else table)
        samples = SelectionData.of(series, (labelled + 1) * (window or 1) - 1, target[labelled], earliest, latest)
        found = Selection.of(samples, self._column_numbers(self.include), self.false_discovery_rate, self.max_tags)
        found = found.looking_ahead()
        if len(found.chosen) < self.min_tags:
            found = Selection.of(samples, found.padded_to(self.min_tags), self.false_discovery_rate, self.max_tags)
        tags = range(self.n_features_in_)
        known = [found.associations.get(tag) for tag in tags]
        self.support_ = np.isin(tags, list(found.chosen))
        self.candidates_ = np.isin(tags, list(found.candidates))
        self.scores_ = np.array([found.scores.get(tag, 0.0) for tag in tags])
        self.classes_ = np.array([one.kind if one else "" for one in known])
        lags = np.array([one.lag if one else 0 for one in known])
        self.dead_times_ = np.where(self.support_ | (self.classes_ != "irrelevant"), lags, 0)
        self.dead_times_[list(found.candidates)] = [one.lagged.lag for one in found.candidates.values()]
        self.worths_, self.p_values_ = np.zeros(len(tags)), np.ones(len(tags))
        for tag, one in (found.evidence | found.candidates).items():
            self.worths_[tag], self.p_values_[tag] = one.worth, one.p_value
        self.stand_ins_ = np.array([-1 if one is None or one.stand_in is None else one.stand_in for one in known])
        return self

    def _lag_bounds(self, table: Floats, longest: int) -> tuple[Any, Any]:
        """Give each column's least and greatest lag. An excluded column's greatest is -1."""
        earliest = np.zeros(table.shape[1], int)
        latest = np.full(table.shape[1], min(longest, len(table) // SHARE_FOR_LAGS))
        bounds = self.dead_times or {}
        for place, (low, high) in zip(self._column_numbers(list(bounds)), bounds.values(), strict=True):
            if not 0 <= low <= high < len(table):
                raise InputError(
                    f"A dead time from {low} to {high} steps must rise from 0 or more, and fit in the rows."
                )
            earliest[place], latest[place] = low, high
        if set(self._column_numbers(self.include)) & set(self._column_numbers(self.exclude)):
            raise InputError("A column is in both `include` and `exclude`. Take it out of one.")
        latest[self._column_numbers(self.exclude)] = -1
        return earliest, latest

    def _column_numbers(self, columns: Sequence[str | int]) -> list[int]:
        """Turn columns' names or numbers into numbers, and refuse any that X does not have."""
        names = list(getattr(self, "feature_names_in_", ()))
        places: dict[str | int, int] = {
            key: place for place in range(self.n_features_in_) for key in (place, *names[place : place + 1])
        }
        columns = [columns] if isinstance(columns, str | int) else columns
        for column in set(columns) - places.keys():
            raise InputError(f"X has no column {column!r}. {suggest(str(column), names)}")
        return [places[column] for column in columns]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
