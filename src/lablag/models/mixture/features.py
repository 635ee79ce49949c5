"""Reduce windows to the few features that the mixture works on, since its parameters grow with their square."""

import numpy as np
from scipy.linalg import qr

from lablag._utils.arrays import Floats, evenly, robust_std
from lablag.models.linear import Ridge
from lablag.models.mixture.predictor import Projection
from lablag.models.mixture.structure import k_means
from lablag.models.predictors import flat

_MOST_KEPT_WHOLE = 32  # columns
_LABELS_PER_COLUMN = 5
_LABELS_PER_FEATURE = 20
_MOST_TO_LEARN_FROM = 10_000
_AMPLE_LABELS, _FOLDS = 3, 6  # with fewer labels a column than the first, the ridge fit is also cross-validated
_REGIMES = 4  # rough ones, only to notice a tag whose gain differs between modes


def learn_projection(windows: Floats, y: Floats, most: int, random: np.random.Generator) -> tuple[Projection, Floats]:
    """Learn the linear map from windows to the mixture's features, and give it with the features to train on.

    A table of few columns is kept, less any that are sums of others. Anything else is reduced to at most `most`
    features. No row's own target has a part in its training features.
    """
    groups = map(np.flatnonzero, (~np.isnan(y), np.isnan(y)))
    rows = np.concatenate([one[evenly(len(one), _MOST_TO_LEARN_FROM)] for one in groups])
    table, y = flat(windows[rows]), y[rows]
    centre, scale = np.median(table, axis=0), np.array([robust_std(column) for column in table.T])
    standard, labels = ((table - centre) / scale).clip(-6, 6), int((~np.isnan(y)).sum())
    weights: Floats = np.eye(min(table.shape[1], _MOST_KEPT_WHOLE))
    optimism: Floats = np.zeros(labels)
    if windows.shape[1] > 1 or table.shape[1] > min(_MOST_KEPT_WHOLE, max(labels // _LABELS_PER_COLUMN, 2)):
        count = int(np.clip(labels // _LABELS_PER_FEATURE, min(3, most), most))
        weights, optimism = _reduce_windows(standard.reshape(len(table), *windows.shape[1:]), y, count, random)
    features = (table - centre) / scale @ weights
    scales = np.array([robust_std(column) for column in features.T])
    middles = np.median(features, axis=0)
    unit = (features - middles) / scales
    unit = unit[np.abs(unit).max(axis=1) <= max(1e3, np.median(np.abs(unit).max(axis=1)))]
    triangle, order = qr(unit - unit.mean(axis=0), mode="r", pivoting=True)
    kept = np.sort(order[: max((np.abs(triangle.diagonal()) > 1e-6 * np.sqrt(len(unit))).sum(), 1)])
    projection = Projection(centre, (weights / scale[:, None] / scales)[:, kept], (middles / scales)[kept])
    x = projection(windows)
    x[rows[:labels], 0] -= optimism / scales[0] * (kept[0] == 0)
    return projection, x


def _ridge_direction(windows: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Give a ridge fit's coefficients, and each row's optimism: its fitted value less its out-of-fold one."""
    ridge, optimism = Ridge().fit(windows, y), np.zeros(len(y))
    if _FOLDS <= len(y) < _AMPLE_LABELS * windows[0].size:
        for fold in range(_FOLDS):
            unseen = np.arange(len(y)) % _FOLDS == fold
            other = Ridge(ridge.setting_).fit(windows[~unseen], y[~unseen])
            optimism[unseen] = ridge.predict(windows[unseen]) - other.predict(windows[unseen])
    return ridge.coef_, optimism


def _reduce_windows(windows: Floats, y: Floats, count: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Choose `count` features: a ridge fit of the target, single readings that add to it, and principal components.

    The fit carries what all modes share, the readings what differs between them, and the components where they lie. The
    results are the weights (steps * tags, features) and the ridge fit's optimism.
    """
    (_, steps, tags), labelled = windows.shape, ~np.isnan(y)
    table, y = flat(windows)[labelled], y[labelled].clip(-5, 5)
    index, optimism = _ridge_direction(windows[labelled], y)

    def features_for_step(step: int) -> tuple[float, list[int], Floats]:
        """Seek regimes in one step's readings, and give the error, the readings picked and the principal axes."""
        readings = windows[:, step] - windows[:, step].mean(axis=0)
        axes = np.zeros((steps, tags, min(tags, count // 2)))
        axes[step] = np.linalg.eigh(readings.T @ readings)[1][:, ::-1][:, : axes.shape[2]]
        regimes = np.eye(_REGIMES)[k_means(readings @ axes[step], _REGIMES, random)][labelled]
        most = count - 1 - min(axes.shape[2], count // 4)
        return *_matching_pursuit(table, y, table @ index - optimism, regimes, most), axes

    # The target feels a change of mode as late as it feels the tags, so modes are also sought at those lags.
    newest = features_for_step(steps - 1)
    others = (features_for_step(step) for step in sorted({pick // tags for pick in newest[1]} - {steps - 1}))
    _, picks, axes = min([newest, *others], key=lambda found: found[0])
    readings = (np.eye(1, steps * tags, pick)[0] for pick in picks)
    return np.column_stack([index, *readings, axes.reshape(steps * tags, -1)])[:, :count], optimism


def _matching_pursuit(table: Floats, y: Floats, index: Floats, regimes: Floats, most: int) -> tuple[float, list[int]]:
    """Pick the columns that add most in turn to a regression in each regime, while they beat chance.

    The results are the mean absolute residual and the columns picked.
    """
    sizes = regimes.sum(axis=0)[:, None] + 1e-9
    variances = regimes.T @ table**2 - (regimes.T @ table) ** 2 / sizes + 0.02 * sizes
    picks: list[int] = []
    while True:
        by_regime = regimes[:, :, None] * np.column_stack([np.ones(len(y)), table[:, picks]])[:, None]
        design, weights = np.column_stack([index, by_regime.reshape(len(y), -1)]), np.ones(len(y))
        for _ in range(3):  # Huber's fit, since a row in the wrong regime is far off
            residuals = y - design @ np.linalg.lstsq(design.T * weights @ design, weights * y @ design)[0]
            weights = np.minimum(1.5 * robust_std(residuals) / (np.abs(residuals) + 1e-12), 1)
        gains = (((regimes.T * residuals * weights) @ table) ** 2 / variances).sum(axis=0)
        by_chance = (_REGIMES + 2 * np.log(table.shape[1])) * (residuals * weights).var() + 1e-9
        if len(picks) == most or gains.max() < by_chance:
            return float(np.abs(residuals).mean()), picks
        picks.append(int(gains.argmax()))
