"""The few features that the mixture works on. Its parameters grow with their square, so a window must be reduced."""

import numpy as np
from scipy.linalg import qr

from lablag.arrays import Floats, evenly, spread
from lablag.models.linear import Ridge
from lablag.models.mixture.predictor import Projection
from lablag.models.mixture.structure import clusters
from lablag.models.predictors import flat

_MOST_KEPT_WHOLE = 32  # columns
_LABELS_A_COLUMN = 5
_LABELS_A_FEATURE = 20
_MOST_TO_LEARN_FROM = 10_000
_REGIMES = 4  # rough ones, only to notice a tag whose gain differs between modes


def learn_projection(windows: Floats, y: Floats, most: int, random: np.random.Generator) -> Projection:
    """A table of few columns is kept, less any that others add up to. Anything else is reduced to `most` features."""
    rows = np.concatenate(
        [one[evenly(len(one), _MOST_TO_LEARN_FROM)] for one in map(np.flatnonzero, (~np.isnan(y), np.isnan(y)))]
    )
    table, y = flat(windows[rows]), y[rows]
    centre, scale = np.median(table, axis=0), np.array([spread(column) for column in table.T])
    standard, labels = ((table - centre) / scale).clip(-6, 6), int((~np.isnan(y)).sum())
    if windows.shape[1] == 1 and table.shape[1] <= min(_MOST_KEPT_WHOLE, max(labels // _LABELS_A_COLUMN, 2)):
        weights: Floats = np.eye(table.shape[1])
    else:
        weights = _reduction(
            standard.reshape(len(table), *windows.shape[1:]),
            y,
            int(np.clip(labels // _LABELS_A_FEATURE, 2, most)),
            random,
        )
    features = (table - centre) / scale @ weights
    scales = np.array([spread(column) for column in features.T])
    middles = np.median(features, axis=0)
    unit = (features - middles) / scales
    unit = unit[np.abs(unit).max(axis=1) <= max(1e3, np.median(np.abs(unit).max(axis=1)))]
    triangle, order = qr(unit - unit.mean(axis=0), mode="r", pivoting=True)
    kept = np.sort(order[: max((np.abs(triangle.diagonal()) > 1e-6 * np.sqrt(len(unit))).sum(), 1)])
    return Projection(centre, (weights / scale[:, None] / scales)[:, kept], (middles / scales)[kept])


def _reduction(windows: Floats, y: Floats, count: int, random: np.random.Generator) -> Floats:
    """(steps * tags, features): a ridge fit of the target, single readings that add to it, and principal components.

    The fit carries what all modes share, the readings what differs between them, and the components where they lie.
    """
    (_, steps, tags), labelled = windows.shape, ~np.isnan(y)
    table, y = flat(windows)[labelled], y[labelled].clip(-5, 5)
    index = Ridge().fit(windows[labelled], y).coef_

    def trial(step: int) -> tuple[float, list[int], Floats]:
        readings, axes = (
            windows[:, step] - windows[:, step].mean(axis=0),
            np.zeros((steps, tags, min(tags, count // 2))),
        )
        axes[step] = np.linalg.eigh(readings.T @ readings)[1][:, ::-1][:, : axes.shape[2]]
        regimes = np.eye(_REGIMES)[clusters(readings @ axes[step], _REGIMES, random)][labelled]
        return *_pursuit(table, y, table @ index, regimes, count - 1 - min(axes.shape[2], count // 4)), axes

    # The target feels a change of mode as late as it feels the tags, so modes are also sought at those lags.
    newest = trial(steps - 1)
    others = (trial(step) for step in sorted({pick // tags for pick in newest[1]} - {steps - 1}))
    _, picks, axes = min([newest, *others], key=lambda found: found[0])
    return np.column_stack(
        [index, *(np.eye(1, steps * tags, pick)[0] for pick in picks), axes.reshape(steps * tags, -1)]
    )[:, :count]


def _pursuit(table: Floats, y: Floats, index: Floats, regimes: Floats, most: int) -> tuple[float, list[int]]:
    """The error left, and the columns that add most in turn to a regression in each regime, while they beat chance."""
    sizes = regimes.sum(axis=0)[:, None] + 1e-9
    variances = regimes.T @ table**2 - (regimes.T @ table) ** 2 / sizes + 0.02 * sizes
    picks: list[int] = []
    while True:
        by_regime = regimes[:, :, None] * np.column_stack([np.ones(len(y)), table[:, picks]])[:, None]
        design, weights = np.column_stack([index, by_regime.reshape(len(y), -1)]), np.ones(len(y))
        for _ in range(3):  # Huber's fit, since a row in the wrong regime is far off
            left = y - design @ np.linalg.lstsq(design.T * weights @ design, weights * y @ design)[0]
            weights = np.minimum(1.5 * spread(left) / (np.abs(left) + 1e-12), 1)
        gains = (((regimes.T * left * weights) @ table) ** 2 / variances).sum(axis=0)
        if len(picks) == most or gains.max() < (_REGIMES + 2 * np.log(table.shape[1])) * (left * weights).var() + 1e-9:
            return float(np.abs(left).mean()), picks
        picks.append(int(gains.argmax()))
