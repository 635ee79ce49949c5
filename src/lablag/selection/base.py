"""The base class that makes every selector a scikit-learn transformer."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lablag._utils.arrays import Flags


class WindowSelector(SelectorMixin, BaseEstimator):
    """The base of selectors that keep the tags in `support_`, from a table or from windows."""

    support_: Flags

    def _get_support_mask(self) -> Flags:
        check_is_fitted(self, "support_")
        return self.support_

    def transform(self, X: Any) -> Any:
        """Keep only the selected tags.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            A table or windows of the tags that `fit` saw.

        Returns
        -------
        array-like of shape (samples, steps, selected) or (samples, selected)
            The same rows, with only the selected tags.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import Ridge
        >>> from lablag.selection import ShapPruner
        >>> X = np.random.default_rng(0).normal(size=(200, 4, 3))
        >>> pruner = ShapPruner(Ridge()).fit(X, 2 * X[:, -1, 0] - X[:, 0, 1] + 0.1 * np.sin(np.arange(200)))
        >>> pruner.transform(X).shape
        (200, 4, 2)
        """
        X = np.asarray(X) if isinstance(X, list) else X
        if len(getattr(X, "shape", ())) != 3:
            return super().transform(X)
        rows = super().transform(np.reshape(X, (-1, X.shape[2])))
        return np.reshape(rows, (*X.shape[:2], -1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.input_tags.three_d_array = True, True
        return tags
