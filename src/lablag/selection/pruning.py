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
from lablag.selection.base import WindowSelector

_ROWS_EXPLAINED, _EVALUATIONS = 64, 64
_FEWEST_TO_VALIDATE = 5
_PATIENCE = 2  # rounds that are clearly worse than the best
_TOLERATED_LOSS = 1.02  # of the lowest error variance; so small a loss is worth a tag
_DROPPED_SHARE = 0.15  # of the tags left, in each round


@dataclass(frozen=True)
class PruningStage:
    """One model in the course of pruning, with the tags that it sees."""

    kept: Flags
    model: Any
    predict: Callable[[Floats], Floats]  # from whole windows


@dataclass(eq=False, repr=False)
class ShapPruner(MetaEstimatorMixin, WindowSelector):
    """A selector that keeps the tags that a model needs, by their Shapley values.

    These are the VSL-STGCN paper's three stages: train on all tags, keep the important ones, and then drop the weakest
    while the error on the newest rows allows.

    Parameters
    ----------
    estimator : regressor
        The model to prune. One with `fit_first_stage` and `refit_masked`, as `VSLSTGCN` has, masks tags in place of
        dropping them, so it is compiled once, and `estimator_` then takes every tag. Any other takes what `transform`
        gives.
    threshold : float, default=0.05
        The share of the largest importance that a tag needs to pass the second stage.
    rounds : int, default=12
        The most retrainings in the third stage.
    validation_share : float, default=0.2
        The share of the labelled rows, the newest, that validate. If they are fewer than 5, every tag is kept.
    include : sequence of int, default=()
        The numbers of the tags that are never dropped.
    noise : float, default=0.0
        The size of the Gaussian noise that is added to each reading before it is explained, in standard deviations of
        its tag. This is the paper's perturbation, which moves apart tags that otherwise move together.

    Attributes
    ----------
    support_ : ndarray of bool of shape (tags,)
        Which tags are kept.
    importances_ : ndarray of shape (tags,)
        Each tag's mean absolute Shapley value in the first model, in the target's units.
    models_ : list
        Each model that was tried.
    stages_ : list of dict
        The "tags" of each such model, and the standard deviation of its validation "error".
    estimator_ : regressor
        The model on the tags kept, trained on all rows.

    Examples
    --------
    >>> import numpy as np
    >>> from lablag.models import Ridge
    >>> from lablag.selection import ShapPruner
    >>> X = np.random.default_rng(0).normal(size=(200, 4, 3))
    >>> pruner = ShapPruner(Ridge()).fit(X, 2 * X[:, -1, 0] - X[:, 0, 1] + 0.1 * np.sin(np.arange(200)))
    >>> pruner.support_.tolist()
    [True, True, False]
    """

    estimator: Any
    threshold: float = 0.05
    rounds: int = 12
    validation_share: float = 0.2
    include: Sequence[int] = ()
    noise: float = 0.0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Prune the tags, and train the model on those that are kept.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            A table in time order, or windows if the model takes those.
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
        >>> from lablag.selection import ShapPruner
        >>> X = np.random.default_rng(0).normal(size=(200, 4, 3))
        >>> pruner = ShapPruner(Ridge()).fit(X, 2 * X[:, -1, 0] - X[:, 0, 1] + 0.1 * np.sin(np.arange(200)))
        >>> [stage["tags"] for stage in pruner.stages_][:2]
        [[0, 1, 2], [0, 1]]
        """
        check_scalar(self.threshold, "threshold", Real, min_val=0, max_val=1)
        check_scalar(
            self.validation_share, "validation_share", Real, min_val=0, max_val=1, include_boundaries="neither"
        )
        check_scalar(self.noise, "noise", Real, min_val=0)
        X = X if hasattr(X, "shape") else np.asarray(X)
        windows = as_windows(self, X, reset=True)
        if not set(self.include) <= set(range(windows.shape[2])):
            raise ValueError(f"include must hold tags' numbers, from 0 to {windows.shape[2] - 1}, not {self.include}")
        target = as_target(self, y, windows)
        rows, labelled = windows if len(np.shape(X)) == 3 else windows[:, 0], np.flatnonzero(~np.isnan(target))
        cut = len(labelled) - int(len(labelled) * self.validation_share)
        # A graph network learns its graph in the first stage, from every row, and sees only the labels before the cut.
        seen = slice(None) if hasattr(self.estimator, "refit_masked") else labelled[:cut]
        hidden = np.where(np.isin(np.arange(len(target)), labelled[:cut]), target, np.nan)
        stages = [self._train_stage(None, rows[seen], hidden[seen], np.ones(rows.shape[-1], bool))]
        x, target = rows[labelled], target[labelled]
        self.importances_ = importances = _importances(stages[0], x[:cut], self.noise)
        errors = [_error_variance(stages[0], x[cut:], target[cut:])]
        forced = np.isin(np.arange(x.shape[-1]), self.include)
        kept = forced | (importances >= self.threshold * importances.max())
        for _ in range(1 + self.rounds if len(target) - cut >= _FEWEST_TO_VALIDATE else 0):
            if (kept != stages[-1].kept).any():
                stages.append(self._train_stage(stages[-1], x[:cut], target[:cut], kept))
                errors.append(_error_variance(stages[-1], x[cut:], target[cut:]))
                importances = _importances(stages[-1], x[:cut], self.noise)
            is_worsening = min(errors[-_PATIENCE:]) > _TOLERATED_LOSS * min(errors)
            if kept.sum() == 1 or not (kept & ~forced).any() or is_worsening:
                break
            dropped = max(int(_DROPPED_SHARE * kept.sum()), 1)
            weakest = np.argsort(np.where(kept & ~forced, importances, np.inf))[:dropped]
            kept = forced | (kept & ~np.isin(np.arange(len(kept)), weakest))
        best = stages[np.flatnonzero(np.array(errors) <= _TOLERATED_LOSS * min(errors))[-1]]
        self.stages_ = [
            {"tags": np.flatnonzero(one.kept).tolist(), "error": error**0.5}
            for one, error in zip(stages, errors, strict=True)
        ]
        self.models_ = [one.model for one in stages]
        self.support_, self.estimator_ = best.kept, self._train_stage(best, x, target, best.kept, last=True).model
        return self

    def _train_stage(
        self, earlier: PruningStage | None, x: Floats, y: Floats, kept: Flags, *, last: bool = False
    ) -> PruningStage:
        """Train a model on the tags `kept`, going on from the `earlier` stage if the model can mask tags."""
        if earlier and hasattr(earlier.model, "refit_masked"):
            model = earlier.model.refit_masked(x.reshape(len(x), -1, len(kept)), y, kept, last=last)
            return PruningStage(kept, model, model.predict)
        model = clone(self.estimator)
        if hasattr(model, "refit_masked"):
            model = model.fit_first_stage(x, y)
        else:
            model.fit(x[..., kept], y)
        return PruningStage(kept, model, lambda rows: model.predict(rows[..., kept]))


def _importances(stage: PruningStage, x: Floats, noise: float) -> Floats:
    """Give each tag's mean absolute Shapley value in a stage's model, which is 0 for a dropped tag."""
    tags = np.flatnonzero(stage.kept)

    def model(inputs: list[Floats]) -> Floats:
        """Predict from the kept tags alone, with zeros in the places of the others."""
        rows = np.zeros((len(inputs[0]), *x.shape[1:]))
        rows[..., tags] = inputs[0]
        return stage.predict(rows)

    game = Game(model, [x.mean(axis=0)[..., tags]], [tags], len(stage.kept))
    explained = x[evenly(len(x), _ROWS_EXPLAINED)]
    explained = explained + noise * x.std(axis=0) * np.random.default_rng(0).normal(size=explained.shape)
    return np.abs(game.shapley([explained[..., tags]], _EVALUATIONS)[0]).mean(axis=0)


def _error_variance(stage: PruningStage, x: Floats, y: Floats) -> float:
    """Give the variance of a stage's errors, and not their mean square, since lab feedback removes an offset."""
    return float(np.var(y - stage.predict(x))) if len(y) else 0.0
