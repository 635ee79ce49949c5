"""Choose the number of components and their starting points, by comparing the bounds of several starts for each."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from lablag._utils.arrays import Floats, evenly
from lablag.models.mixture.variational import MixtureData, VariationalFit

_MOST_ROWS = 4000  # labelled, and as many unlabelled, to compare on
_FEWEST_ROWS = 15  # for each component
_CLUMP_PENALTY = 1e7  # nats
_TARGET_WEIGHTS = (1.0, 0.0, 4.0)  # of the target beside all inputs together, in each start
_TRIAL_ITERATIONS = 8  # iterations that each start gets before one is kept
_PATIENCE = 2  # further numbers tried after the best so far
_REQUIRED_ERROR_RATIO = 0.97  # of the forward error with fewer components
_ROUGH, _FINE = 3e-4, 1e-5  # tolerances


def fit_variational(
    data: MixtureData,
    components: int | None,
    most: int,
    freedom: float | None,
    random: np.random.Generator,
    *,
    forward: bool,
) -> VariationalFit:
    """Fit the mixture by variational Bayes, choosing up to `most` components if `components` is None.

    `forward` keeps no more components than lower the error on the last labelled rows when fitted to the first.
    """
    sample = data.subset(evenly(len(data.y), _MOST_ROWS), evenly(len(data.x) - len(data.y), _MOST_ROWS))
    single = VariationalFit(sample, np.ones((1, len(sample.x))), np.zeros(data.x.shape[1] + 1), freedom)
    fits = [single.run(100, _ROUGH)]
    if components is None:
        for count in range(2, min(most, len(sample.y) // _FEWEST_ROWS) + 1):
            if count > 1 + _PATIENCE + np.argmax(list(map(_evidence, fits))):
                break
            fits.append(_best_start(fits[0], fits[-1], count, random))
        fits = fits[: 1 + np.argmax(list(map(_evidence, fits)))]
        best = _best_forward(fits) if forward and len(fits) > 1 else fits[-1]
        best = _without_empty(best)
    elif components == 1:
        best = fits[0]
    else:
        best = max((_best_start(fits[0], None, components, random) for _ in range(2)), key=_evidence)
    if len(sample.x) < len(data.x):
        best = replace(best, data=data, responsibilities=_responsibilities(best, data), bounds=[])
    return best.run(int(np.clip(6e7 / (len(data.x) * len(best.responsibilities)), 20, 500)), _FINE)


def _evidence(fit: VariationalFit) -> float:
    """Score a fit by its bound, allowing for the orders in which the same components could be numbered.

    A component of a few rows is penalised: it is a clump of outliers, which the others' tails should take.
    """
    clumps = (fit.counts > 1) & (fit.counts < min(_FEWEST_ROWS + 2 * fit.means.shape[1], fit.counts.max() / 4))
    return fit.bound + float(gammaln(1 + (fit.counts > 1).sum()) - _CLUMP_PENALTY * clumps.sum())


def _best_start(
    single: VariationalFit, fewer: VariationalFit | None, count: int, random: np.random.Generator
) -> VariationalFit:
    """Fit `count` components briefly from several starts, and run the best of them on.

    `single` is the fit with one component, and `fewer` the one with a component less than `count`.
    """
    data = single.data
    x, y = data.x.clip(-4, 4), np.append(data.y, single.gains[0] @ data.design[:, len(data.y) :]).clip(-4, 4)
    points = [np.column_stack([x / np.sqrt(x.shape[1]), weight * y]) for weight in _TARGET_WEIGHTS]
    starts = [np.eye(count)[:, k_means(one, count, random)] for one in points]
    if fewer is not None and count > 2:
        # Split the component that fits its rows worst.
        own = fewer.responsibilities
        worst = np.argmin(own @ (fewer.row_bounds - fewer.row_bounds.max()))
        rows, upper = own.argmax(axis=0) == worst, np.zeros(len(x))
        upper[rows] = k_means(points[0][rows], 2, random) if rows.any() else 0
        starts.append(np.vstack([own * (1 - upper), upper]))
    # Components may share the overall gains, or share nothing. The bound decides that too.
    options = [(start, single.gains[0]) for start in starts] + [(starts[0], single.shared_gains)]
    fits = (VariationalFit(data, *option, single.fixed_freedom).run(_TRIAL_ITERATIONS, _ROUGH) for option in options)
    return max(fits, key=_evidence).run(100, _ROUGH)


def k_means(points: Floats, count: int, random: np.random.Generator) -> np.ndarray:
    """Give each point's cluster by k-means, seeded as in k-means++ but with capped distances, against outliers."""
    norms, centres = (points**2).sum(axis=1), points[random.integers(len(points), size=1)]

    def distances(centres: Floats) -> Floats:
        """Give the squared distance from each centre to each point."""
        return (norms - 2 * centres @ points.T + (centres**2).sum(axis=1)[:, None]).clip(1e-12)

    while len(centres) < count:
        nearest = distances(centres).min(axis=0)
        nearest = nearest.clip(max=np.quantile(nearest, 0.9, method="higher"))
        tried = points[random.choice(len(points), 4, p=nearest / nearest.sum())]
        centres = np.vstack([centres, tried[np.minimum(distances(tried), nearest).sum(axis=1).argmin()]])
    for _ in range(8):
        members = np.eye(count)[:, distances(centres).argmin(axis=0)]
        centres = (members @ points + 1e-9 * centres) / (members.sum(axis=1)[:, None] + 1e-9)
    return distances(centres).argmin(axis=0)


def _responsibilities(fit: VariationalFit, data: MixtureData) -> Floats:
    """Give a fit's responsibilities for data that it has not seen."""
    y = np.append(data.y, np.full(len(data.x) - len(data.y), np.nan))
    return fit.components.responsibilities(data.x, y, data.rounding)


def _without_empty(fit: VariationalFit) -> VariationalFit:
    """Drop the components that hold no more than one row, and refit the rest briefly."""
    kept = fit.responsibilities[(fit.counts > 1) | (fit.counts == fit.counts.max())]
    if len(kept) == len(fit.counts):
        return fit
    return replace(fit, responsibilities=kept / kept.sum(axis=0), bounds=[]).run(8, _ROUGH)


def _best_forward(fits: list[VariationalFit]) -> VariationalFit:
    """Choose among fits by their error on later rows, preferring fewer components.

    A plant's rows are far from independent, so the bound alone would cut every drift into modes.
    """
    errors, best = list(map(_forward_error, fits)), 0
    for place, error in enumerate(errors):
        best = place if error < _REQUIRED_ERROR_RATIO * errors[best] else best
    fits[best].forward_ratio = errors[best] / errors[0]
    return fits[best]


def _forward_error(fit: VariationalFit) -> float:
    """Refit on the first two thirds of the labelled rows, and give the capped mean square error on the rest."""
    data, cut = fit.data, 2 * len(fit.data.y) // 3
    earlier, later = data.subset(np.arange(cut), np.arange(0)), slice(cut, len(data.y))
    refit = replace(fit, data=earlier, responsibilities=fit.responsibilities[:, :cut], bounds=[])
    own = refit.run(20, _ROUGH).components
    errors = data.y[later] - (own.gates(data.x[later]) * (own.gains @ data.design[:, later])).sum(axis=0)
    # Lab feedback takes care of a slow offset.
    errors = errors[1:] - np.convolve(errors, 0.3 * 0.7 ** np.arange(20))[: len(errors) - 1]
    return float(np.mean(np.minimum(errors**2, 9))) + 1e-12
