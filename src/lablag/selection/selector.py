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
from lablag.selection.gief import Selection
from lablag.selection.picker import ColumnPicker
from lablag.selection.samples import SHARE_FOR_LAGS, Samples, standard_series


@dataclass(eq=False, repr=False)
class GIEFSelector(ColumnPicker):
    """The compact set of columns that explain y, and their dead times.

    Rows of X are evenly spaced steps in time order, or windows (samples, steps, tags). A NaN in X is a missing
    reading, and one in y an unlabelled row. `transform` only picks columns, and shifts none.

    After `fit`, each of these has an entry a column: `support_`; `dead_times_`, in steps; `scores_`, in nats and 0
    unless chosen; `classes_`, the class of association or "" if excluded; and `stand_ins_`, a column's number or -1.

    Parameters
    ----------
    max_lag : The longest dead time, in steps; cut to a fifth of the rows.
    false_discovery_rate : The share of the chosen columns that may be there by chance.
    max_tags : The most that are chosen.
    include, exclude : Columns, by name or number, that are chosen or left out whatever the data say.
    ordered : False for independent rows, such as a table sorted by class. There are then no lags.
    dead_times : Column -> (least, greatest) dead time, in steps.
    min_tags : If fewer pass the test, the next best make up this number, so that a pipeline's next step has columns.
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
        earliest, latest = self._lags(table, min(self.max_lag, window - 1) if window else self.max_lag * self.ordered)
        series = standard_series(pd.DataFrame(table).ffill(limit=2).to_numpy() if self.ordered else table)
        samples = Samples.of(series, (labelled + 1) * (window or 1) - 1, target[labelled], earliest, latest)
        found = Selection.of(samples, self._places(self.include), self.false_discovery_rate, self.max_tags)
        if len(found.chosen) < self.min_tags:
            found = Selection.of(samples, found.padded_to(self.min_tags), self.false_discovery_rate, self.max_tags)
        tags = range(self.n_features_in_)
        known = [found.associations.get(tag) for tag in tags]
        self.support_ = np.isin(tags, list(found.chosen))
        self.scores_ = np.array([found.scores.get(tag, 0.0) for tag in tags])
        self.classes_ = np.array([one.kind if one else "" for one in known])
        lags = np.array([one.lag if one else 0 for one in known])
        self.dead_times_ = np.where(self.support_ | (self.classes_ != "irrelevant"), lags, 0)
        self.stand_ins_ = np.array([-1 if one is None or one.stand_in is None else one.stand_in for one in known])
        return self

    def _lags(self, table: Floats, longest: int) -> tuple[Any, Any]:
        earliest = np.zeros(table.shape[1], int)
        latest = np.full(table.shape[1], min(longest, len(table) // SHARE_FOR_LAGS))
        bounds = self.dead_times or {}
        for place, (low, high) in zip(self._places(list(bounds)), bounds.values(), strict=True):
            if not 0 <= low <= high < len(table):
                raise InputError(
                    f"A dead time from {low} to {high} steps must rise from 0 or more, and fit in the rows."
                )
            earliest[place], latest[place] = low, high
        if set(self._places(self.include)) & set(self._places(self.exclude)):
            raise InputError("A column is in both `include` and `exclude`. Take it out of one.")
        latest[self._places(self.exclude)] = -1
        return earliest, latest

    def _places(self, columns: Sequence[str | int]) -> list[int]:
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
