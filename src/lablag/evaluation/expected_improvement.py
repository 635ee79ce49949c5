"""Bayesian search by expected improvement (Eq. 37 of the LOCGNN paper). Optuna's own such sampler needs PyTorch."""

import warnings
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import RandomSampler
from optuna.trial import FrozenTrial, TrialState
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from lablag._utils.arrays import Floats

_CANDIDATES = 1024  # anywhere, and as many again near the best
_NEARBY = 0.1  # of a range
_ROUGHNESS = 0.01  # of the scores' variance: trees and networks answer small changes with small jumps


def expected_improvement(mean: Floats, deviation: Floats, best: float) -> Floats:
    """Give E[max(best - f, 0)] for a normally distributed score f."""
    gain, deviation = best - mean, np.maximum(deviation, 1e-12)
    return gain * norm.cdf(gain / deviation) + deviation * norm.pdf(gain / deviation)


class ExpectedImprovementSampler(RandomSampler):
    """An Optuna sampler that proposes the settings with the highest expected improvement under a Gaussian process.

    It draws at random until `startup` trials have a score, which for a pruned one is its last. A running trial is taken
    to score as predicted, so that those of one batch do not all try the same place.
    """

    def __init__(self, space: dict[str, BaseDistribution], seed: int, startup: int) -> None:
        super().__init__(seed)
        self._space, self._random, self._startup = space, np.random.default_rng(seed), startup

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self._space

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        ended = study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL))
        tried = [one for one in ended if one.params.keys() == search_space.keys()]
        scored = [one.params for one in tried if one.value is not None]
        tried = [one for one in tried if one.value is not None or one.params not in scored]  # no refused repeats
        scores = np.array([one.value for one in tried], float)
        if np.isfinite(scores).sum() < self._startup:
            return {}
        # One disaster would flatten all other differences. A failure counts as one, so that it is not tried again.
        low, middle = np.nanmin(scores), np.nanmedian(scores)
        scores = np.fmin(scores, middle + 3 * (middle - low) if middle > low else np.nanmax(scores))
        running = study.get_trials(deepcopy=False, states=(TrialState.RUNNING,))
        known = tried + [one for one in running if one.params.keys() == search_space.keys()]
        seen = np.column_stack(
            [_transform(kind, [one.params[name] for one in known]) for name, kind in search_space.items()]
        )
        kernel = ConstantKernel(1.0, (0.1, 10)) * Matern(np.full(len(search_space), 0.5), (0.1, 10), nu=2.5)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # a setting that does not matter ends at its bound
            surrogate = GaussianProcessRegressor(kernel, alpha=_ROUGHNESS, normalize_y=True)
            surrogate.fit(seen[: len(tried)], scores)
        if len(known) > len(tried):
            scores = np.concatenate([scores, surrogate.predict(seen[len(tried) :])])
            surrogate.set_params(kernel=surrogate.kernel_, optimizer=None).fit(seen, scores)

        shape = _CANDIDATES, len(search_space)
        drawn = np.vstack([self._random.random(shape), self._random.normal(seen[scores.argmin()], _NEARBY, shape)])
        values = {
            name: _inverse_transform(kind, drawn[:, at].clip(0, 1))
            for at, (name, kind) in enumerate(search_space.items())
        }
        candidates = np.column_stack([_transform(search_space[name], column) for name, column in values.items()])
        mean, deviation = surrogate.predict(candidates, return_std=True)
        is_new = cdist(candidates, seen).min(axis=1) > 1e-6
        pick = int(np.argmax(expected_improvement(mean, deviation, scores.min()) * is_new))
        return {name: column[pick] for name, column in values.items()}


def _transform(kind: Any, values: list[Any]) -> Floats:
    """Map a setting's values to places from 0 to 1. Choices count as ordered, as sizes and either-or are."""
    if isinstance(kind, CategoricalDistribution):
        return (np.array([kind.choices.index(value) for value in values]) + 0.5) / len(kind.choices)
    warp = np.log if kind.log else np.asarray
    return (warp(values) - warp(kind.low)) / (warp(kind.high) - warp(kind.low))


def _inverse_transform(kind: Any, places: Floats) -> list[Any]:
    """Map places from 0 to 1 back to a setting's values."""
    if isinstance(kind, CategoricalDistribution):
        return [kind.choices[min(int(place * len(kind.choices)), len(kind.choices) - 1)] for place in places]
    values = kind.low * (kind.high / kind.low) ** places if kind.log else kind.low + places * (kind.high - kind.low)
    values = values.clip(kind.low, kind.high)
    return (values.round().astype(int) if isinstance(kind, IntDistribution) else values).tolist()
