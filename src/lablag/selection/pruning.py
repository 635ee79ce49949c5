"""The VSL-STGCN paper's three stages, for any model: train on all tags, keep the important ones, drop the weakest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import check_scalar

from lablag._utils.arrays import Flags, Floats, evenly
from lablag._utils.shapley import Game
from lablag.models.base import as_target, as_windows
from lablag.selection.picker import ColumnPicker

_ROWS_EXPLAINED, _EVALUATIONS = 64, 64
_FEWEST_TO_VALIDATE = 5
_PATIENCE = 2  # rounds that are clearly worse than the best
_SAME = 1.02  # of the lowest error variance; so small a loss is worth a tag
_DROPPED_SHARE = 0.15  # of the tags left, in each round


@dataclass(frozen=True)
class Stage:
    kept: Flags
    model: Any
    predict: Callable[[Floats], Floats]  # from whole windows


@dataclass(eq=False, repr=False)
class ShapPruner(MetaEstimatorMixin, ColumnPicker):
    """Selects the tags that a model needs. Rows are in time order, and the newest ones validate.

    X is a table, or windows (samples, steps, tags) if the model takes those. A NaN in y is an unlabelled row. After
    `fit`, `importances_` holds each tag's mean absolute Shapley value in the first model; `models_` each model tried;
    `stages_` their tags and the deviation of their validation errors; and `estimator_` the last, trained on all rows.

    Parameters
    ----------
    estimator : Any regressor. One with `refitted`, as `VSLSTGCN` has, masks tags in place of dropping them, so it is
        compiled once, and `estimator_` then takes every tag. Any other takes what `transform` gives.
    threshold : The second stage keeps tags with this share of the largest importance, whatever the target's units.
    rounds : The most retrainings in the third stage.
    validation_share : Of the labelled rows. If that is fewer than 5, every tag is kept.
    include : The numbers of tags that are never dropped.
    """

    estimator: Any
    threshold: float = 0.05
    rounds: int = 12
    validation_share: float = 0.2
    include: Sequence[int] = ()

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_scalar(self.threshold, "threshold", Real, min_val=0, max_val=1)
        check_scalar(
            self.validation_share, "validation_share", Real, min_val=0, max_val=1, include_boundaries="neither"
        )
        X = X if hasattr(X, "shape") else np.asarray(X)
        windows = as_windows(self, X, reset=True)
        if not set(self.include) <= set(range(windows.shape[2])):
            raise ValueError(f"include must hold tags' numbers, from 0 to {windows.shape[2] - 1}, not {self.include}")
        target = as_target(self, y, windows)
        x = (windows if len(np.shape(X)) == 3 else windows[:, 0])[~np.isnan(target)]
        target = target[~np.isnan(target)]
        cut = len(target) - int(len(target) * self.validation_share)
        stages = [self._trained(None, x[:cut], target[:cut], np.ones(x.shape[-1], bool))]
        self.importances_ = importances = _importances(stages[0], x[:cut])
        errors = [_error(stages[0], x[cut:], target[cut:])]
        forced = np.isin(np.arange(x.shape[-1]), self.include)
        kept = forced | (importances >= self.threshold * importances.max())
        for _ in range(1 + self.rounds if len(target) - cut >= _FEWEST_TO_VALIDATE else 0):
            if (kept != stages[-1].kept).any():
                stages.append(self._trained(stages[-1], x[:cut], target[:cut], kept))
                errors.append(_error(stages[-1], x[cut:], target[cut:]))
                importances = _importances(stages[-1], x[:cut])
            if kept.sum() == 1 or not (kept & ~forced).any() or min(errors[-_PATIENCE:]) > _SAME * min(errors):
                break
            dropped = max(int(_DROPPED_SHARE * kept.sum()), 1)
            weakest = np.argsort(np.where(kept & ~forced, importances, np.inf))[:dropped]
            kept = forced | (kept & ~np.isin(np.arange(len(kept)), weakest))
        best = stages[np.flatnonzero(np.array(errors) <= _SAME * min(errors))[-1]]
        self.stages_ = [
            {"tags": np.flatnonzero(one.kept).tolist(), "error": error**0.5}
            for one, error in zip(stages, errors, strict=True)
        ]
        self.models_ = [one.model for one in stages]
        self.support_, self.estimator_ = best.kept, self._trained(best, x, target, best.kept, last=True).model
        return self

    def _trained(self, earlier: Stage | None, x: Floats, y: Floats, kept: Flags, *, last: bool = False) -> Stage:
        if earlier and hasattr(earlier.model, "refitted"):
            model = earlier.model.refitted(x.reshape(len(x), -1, len(kept)), y, kept, last=last)
            return Stage(kept, model, model.predict)
        model = clone(self.estimator)
        if hasattr(model, "refitted"):
            model = model.first_of_several(x, y)
        else:
            model.fit(x[..., kept], y)
        return Stage(kept, model, lambda rows: model.predict(rows[..., kept]))


def _importances(stage: Stage, x: Floats) -> Floats:
    """Only the tags kept play."""
    tags = np.flatnonzero(stage.kept)

    def model(inputs: list[Floats]) -> Floats:
        rows = np.zeros((len(inputs[0]), *x.shape[1:]))
        rows[..., tags] = inputs[0]
        return stage.predict(rows)

    game = Game(model, [x.mean(axis=0)[..., tags]], [tags], len(stage.kept))
    return np.abs(game.shapley([x[evenly(len(x), _ROWS_EXPLAINED)][..., tags]], _EVALUATIONS)[0]).mean(axis=0)


def _error(stage: Stage, x: Floats, y: Floats) -> float:
    """Variance, not mean square: lab feedback removes a steady offset."""
    return float(np.var(y - stage.predict(x))) if len(y) else 0.0
