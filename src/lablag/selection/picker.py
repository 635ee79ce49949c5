"""The scikit-learn face that selectors share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lablag._utils.arrays import Flags


class ColumnPicker(SelectorMixin, BaseEstimator):
    """Keeps the tags in `support_`, of a table or of windows (samples, steps, tags)."""

    support_: Flags

    def _get_support_mask(self) -> Flags:
        check_is_fitted(self, "support_")
        return self.support_

    def transform(self, X: Any) -> Any:
        X = np.asarray(X) if isinstance(X, list) else X
        if len(getattr(X, "shape", ())) != 3:
            return super().transform(X)
        rows = super().transform(np.reshape(X, (-1, X.shape[2])))
        return np.reshape(rows, (*X.shape[:2], -1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.input_tags.three_d_array = True, True
        return tags
